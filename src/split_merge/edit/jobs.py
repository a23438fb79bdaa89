"""What the subagents of an edit run are told: an editor, the lead and the joint repair."""

import difflib
import posixpath
import shlex
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from split_merge.drivers.assignment import Assignment
from split_merge.drivers.file_blocks import LEGEND, block, format_for_editor, quoted
from split_merge.drivers.job import LINES_RULE, Action, Words, WritingJob
from split_merge.drivers.prompts import paragraphs
from split_merge.edit.check import checks_of, fix_of
from split_merge.edit.manifests import is_lock_file
from split_merge.model.diff import text_lines
from split_merge.model.files import Change, Source, Unit, as_text
from split_merge.model.patch import Patch
from split_merge.model.task import Task

# Every request pays for the list of the run's files.
_LIST_CHARACTERS = 600
_LONG_LIST_CHARACTERS = 4800
_LEAD_CHARACTERS = 40_000
_IMPORT_CHARACTERS = 8_000
# A file of up to this many lines is shown whole in its diff, which costs less than a request to read it.
_SHORT_FILE = 40
_ALONE = """\
What you were told about other editors working beside you, about being shown your files and about answering for each \
of them does not apply."""
_LEAD = f"""\
You are the lead. You work alone. {_ALONE}

Afterwards, editors carry out the task in parallel, each on a few of the selected files, and they can create no file. \
Do all of the work that is described below, in whichever files it needs, and leave the rest of the task to the \
editors. Read and search what you need, and then edit. If the work is there already, change nothing.

Every editor is shown your diff and your notes. Use `notes` to tell them how to use what you made, such as what to \
import from where."""
_JOINT = f"""\
This is a joint repair. The tree fails as shown below. You now work alone. {_ALONE}

Find the causes. Many failures often share one, and it is usually in the code under test, not in the file that a \
failure names. Read and search what you need, and then edit. Fix all that you can in this response: the commands are \
run again afterwards, and you will be asked again while the failures fall.

Do not get there by weakening tests. Never delete or skip one, loosen an assertion or silence a checker. Change a test \
only where the task changes what it must call or expect, and say so in your notes. A maintainer is shown every file \
that you touch. In `notes`, say what the cause was. If you cannot mend it, say there what a maintainer has to do."""


@dataclass(frozen=True)
class Brief:
    """What a subagent is told before its job. It is the same for all subagents whose files have the same rules."""

    prompt: str
    about_run: str = ""
    rules: str = ""
    about_lead: str = ""
    extra: str = ""
    """Text from the run's hooks."""

    @property
    def text(self) -> str:
        task = f"# The task\n\n{self.prompt}" if self.prompt else ""
        return paragraphs(task, self.about_run, self.about_lead, self.extra, self.rules)


@dataclass(frozen=True, kw_only=True)
class EditorJob(WritingJob):
    """An editor's work on one bucket, either the first edit or a repair."""

    brief: Brief
    units: tuple[Unit, ...] = ()
    draft: Mapping[str, bytes | None] = field(default_factory=dict)
    """What the last attempt made of the files. `feedback` is about these bytes."""
    feedback: str | None = None
    rejected_by_check: bool = False
    places: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The places that `find` named, by path."""
    imports: Sequence[Patch] = ()
    """The work on the units that the bucket imports."""
    package_of: Callable[[str], str] = lambda _: "."

    @property
    def sources(self) -> Sequence[Source]:
        return [source for unit in self.units for source in unit.sources]

    def words(self) -> Words:
        return Words(self.brief.text, paragraphs(*self._files(), *self._imports(), self._places()), self._feedback())

    def assignment(self, subagent_id: str) -> Assignment:
        return Assignment(
            subagent_id,
            self._paths,
            prompt=paragraphs(self.brief.prompt, self.brief.extra),
            feedback=self.feedback,
            units=self.units,
            draft=self.draft,
            overlay=self.view.overlay,
            package_of=self.package_of,
            rules=self.brief.rules,
            places=self.places,
        )

    @property
    def _paths(self) -> tuple[str, ...]:
        return tuple(sorted(path for unit in self.units for path in unit.paths))

    def _files(self) -> Iterator[str]:
        companions = [source.path for unit in self.units for source, _ in unit.companions]
        yield "\n".join(["Your files:", *(f"- {quoted(path)}" for path in (*self._paths, *companions))])
        inputs = [source for unit in self.units for source in unit.inputs]
        if any(source.hunks_only for source in inputs):
            yield LEGEND
        if any(source.diff is not None for source in inputs):
            yield LINES_RULE
        for unit in self.units:
            remarks = {}
            for source in unit.inputs:
                if source.old_path:
                    remarks[source.path] = f", moved here from {quoted(source.old_path)},"
            for source, owner in unit.companions:
                remarks[source.path] = f", a companion of {quoted(owner)},"
            for source in unit.sources:
                yield format_for_editor(
                    source, quoted(source.path) + remarks.get(source.path, ""), self.draft.get(source.path)
                )

    def _imports(self) -> Iterator[str]:
        if changes := [change for patch in self.imports for change in patch.changes]:
            yield f"Your files import these, which have been edited:\n{_diffs(changes, _IMPORT_CHARACTERS)}"
        if notes := dict.fromkeys(note for patch in self.imports for note in patch.notes):
            yield "The editors of your files' imports noted:\n" + block("notes", "\n".join(notes))

    def _places(self) -> str:
        # In a file with a draft the lines have moved, and the feedback names the places that are left.
        places = [line for path, lines in self.places.items() if path not in self.draft for line in lines]
        if not places:
            return ""
        return "These places are still to do. Do each of them:\n" + block("places", "\n".join(places))

    def _feedback(self) -> str:
        if self.feedback and self.rejected_by_check and not self.draft:
            elsewhere = "If the cause is in a file that you do not own, report yours as unfinished, and name that file"
            return f"These files fail as they stand. {elsewhere}:\n{block('failure', self.feedback)}"
        return _describe_last_attempt(self.feedback, kept=bool(self.draft))


@dataclass(frozen=True, kw_only=True)
class LoneJob(WritingJob):
    """The work of a subagent that chooses its own files."""

    brief: Brief
    may_write: Callable[[Action, str], bool]
    feedback: str | None = None
    start_changes: Sequence[Change] = ()
    """The changes of the last attempt, if they are in `start`."""

    def may(self, action: Action, path: str) -> bool:
        return self.may_write(action, path)

    @abstractmethod
    def instructions(self) -> list[str]:
        """Return the paragraphs that say what to do."""

    def words(self) -> Words:
        last_attempt = _describe_last_attempt(self.feedback, kept=bool(self.start))
        if self.start_changes:
            diffs = _diffs(self.start_changes, _IMPORT_CHARACTERS)
            last_attempt = paragraphs(f"The last attempt made these changes:\n{diffs}", last_attempt)
        return Words(self.brief.text, paragraphs(*self.instructions()), last_attempt)


@dataclass(frozen=True, kw_only=True)
class LeadJob(LoneJob):
    rights: str
    work: str = ""
    """The task's `lead`."""
    needs: Sequence[str] = ()
    """In place of `work`, why editors left their files unfinished."""

    def instructions(self) -> list[str]:
        if self.work:
            return [_LEAD, self.rights, f"Your work:\n{self.work}"]
        work = (
            "Editors left files unfinished, for the reasons below. Your work is what they need and could not make "
            "themselves, such as a shared helper. If they need nothing of the kind, change nothing."
        )
        return [_LEAD, self.rights, work + "\n" + block("needs", "\n".join(self.needs))]


@dataclass(frozen=True, kw_only=True)
class JointJob(LoneJob):
    rights: str
    failure: str

    def instructions(self) -> list[str]:
        edited = f"Edited so far: {_list_paths(self.view.overlay, _LONG_LIST_CHARACTERS)}." if self.view.overlay else ""
        return [_JOINT, self.rights, edited, block("failure", self.failure)]


def describe_run(task: Task, paths: Collection[str]) -> str:
    """Tell a subagent which files go to editors, and which commands will check the work."""
    lines = [f"The files in this run are {_list_paths(paths)}."] if len(paths) > 1 else []
    lines += [f"- `{shlex.join(command)}` has already run on the whole tree" for command in task.commands("before")]
    for check in (fix_of(task), *checks_of(task)):
        lines += [f"- `{shlex.join(command)}` {check.demand}" for command in check.commands]
    return "\n".join(["# The run", "", *lines]) if lines else ""


def describe_lead(patch: Patch) -> str:
    """Show the lead's diff and notes to the subagents that work after the lead."""
    parts = []
    if changes := [change for change in patch.changes if not is_lock_file(change.path)]:
        parts.append(f"A lead has made these changes, for you to build on:\n{_diffs(changes, _LEAD_CHARACTERS)}")
    if patch.notes:
        parts.append("The lead noted:\n" + block("notes", "\n".join(patch.notes)))
    return paragraphs("# The lead's work", *parts) if parts else ""


def describe_rights(task: Task, selected: Collection[str], *, whole_tree: bool) -> str:
    """Tell a subagent that works alone what it may write, and how to answer."""
    allowed = "any file"
    if task.include:
        allowed = f"files that match {_list_paths(task.include, _LONG_LIST_CHARACTERS)}"
    if task.exclude:
        allowed += f", other than {_list_paths(task.exclude, _LONG_LIST_CHARACTERS)}"
    sentences = [f"The selected files are {_list_paths(selected, _LONG_LIST_CHARACTERS)}."] if selected else []
    if task.scope == "lines":
        sentences.append("You may edit them, but alter or remove only the lines that the change under review added.")
    elif whole_tree:
        sentences.append(f"You may edit, create or delete {allowed}.")
    else:
        sentences.append(f"You may edit or delete them, and create {allowed}.")
    sentences.append("Never write to workflows, rule files or lock files: commands bring lock files up to date.")
    sentences.append("In your answer, list only the files that you touched, and any left unfinished that are now done.")
    if task.scope != "lines":
        sentences.append("To delete a file, list it with the outcome `deleted`. To move one, also Write the new file.")
    return " ".join(sentences)


def _list_paths(paths: Collection[str], most: int = _LIST_CHARACTERS) -> str:
    """List the paths. If the list would have more than `most` characters, count the paths by directory."""
    text = ", ".join(map(quoted, sorted(paths)))
    if len(text) <= most:
        return text
    counts = Counter(posixpath.dirname(path) or "." for path in paths).most_common()
    shown = [f"{count} in {quoted(directory)}" for directory, count in counts[: most // 120]]
    if len(shown) < len(counts):
        shown.append("and others")
    return f"{len(paths):,} in all: {', '.join(shown)}"


def _diffs(changes: Iterable[Change], room: int) -> str:
    """Show the shortest diffs that fit in `room` characters, and name the other files."""
    diffs = {change.path: _diff(change) for change in changes}
    shown, left_out = [], []
    for path in sorted(diffs, key=lambda path: len(diffs[path])):
        diff = diffs[path]
        if len(diff) <= room:
            shown.append(diff)
            room -= len(diff)
        else:
            left_out.append(path)
    parts = [block("diff", "\n".join(shown))] if shown else []
    if left_out:
        parts.append(
            f"The diffs of these are too long to show. Read the files if that matters: {_list_paths(left_out)}."
        )
    return "\n".join(parts)


def _diff(change: Change) -> str:
    if not change.after:
        return f"{quoted(change.path)} was deleted."
    old = text_lines(as_text(change.before.content)) if change.before else []
    new = text_lines(as_text(change.after.content))
    name = quoted(change.path)
    context = _SHORT_FILE if len(new) <= _SHORT_FILE else 2
    old_name = name if change.before else "/dev/null"
    return "\n".join(difflib.unified_diff(old, new, old_name, name, n=context, lineterm=""))


def _describe_last_attempt(feedback: str | None, *, kept: bool) -> str:
    go_on = "The edits of the last attempt are in the files. Keep what is right, and finish the task."
    if not feedback:
        return go_on if kept else ""
    if kept:
        return f"{go_on} This is why they were not accepted:\n{block('failure', feedback)}"
    failed = "The last attempt at these files failed, and nothing of it was kept. Do not repeat its mistake:"
    return f"{failed}\n{block('failure', feedback)}"
