"""Putting an assignment into words.

What requests share comes first and never varies, so that a provider's prompt cache serves them all.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace

from split_merge.drivers.base import Assignment
from split_merge.drivers.editor_prompt import about_own_files, joint_repair
from split_merge.drivers.file_blocks import LEGEND, block, quoted, to_edit, to_search
from split_merge.model.files import Source

# Claude Code derives a header from a prompt's first words, and takes a leading slash for a command.
OPENING = "Here is your assignment, which is one part of a larger run."
# The shortest prefix that every model caches is 4,096 tokens.
WORTH_WAITING = 16_000
_LINES_RULE = (
    "Only what the change touched is in scope: the lines that it added, which are marked +. You may insert lines "
    "anywhere, but alter or remove only those. Code enforces this."
)


@dataclass(frozen=True)
class Prompt:
    system: str
    """The same for all subagents of a role whose files have the same rules."""
    shared: str
    """The files, which are the same for each concern that is looked for in them."""
    own: str
    reused: bool = False
    """Other requests will start with `system` and `shared`, so it pays to cache them."""

    @property
    def user(self) -> str:
        return f"{self.shared}\n\n{self.own}" if self.own else self.shared

    @property
    def long_prefixes(self) -> list[str]:
        """What it shares with other requests, where that is worth waiting for a cache entry. The shortest is first."""
        prefixes = [self.system] if len(self.system) >= WORTH_WAITING else []
        return prefixes + [self.system + self.shared] * (self.reused and len(self.shared) >= WORTH_WAITING)


def for_command(assignment: Assignment) -> str:
    """Standard input for a program that reads its files from disk."""
    parts = [assignment.prompt, assignment.rules, f"Change only these files:\n{_owned(assignment)}"]
    if assignment.diff is not None:
        parts += [_LINES_RULE, block("diff", assignment.diff)]
    parts += about_own_files(replace(assignment, edited_imports=()))
    return _joined(*parts, _feedback(assignment.feedback, kept=False)) + "\n"


def compose(assignment: Assignment, instructions: str, branches: int) -> Prompt:
    """The prompt for a model. `instructions` are its agent file's, and `branches` the most that a scoper may name."""
    heading = "The task" if assignment.role == "editor" else "The brief"
    concern = f"Your concern: {assignment.concern}" if assignment.concern else ""
    return Prompt(
        system=_joined(instructions, f"# {heading}", assignment.prompt, assignment.briefing, assignment.rules) + "\n",
        shared=_joined(OPENING, *_material(assignment, branches)),
        own=_joined(
            concern, _feedback_on_unedited(assignment) or _feedback(assignment.feedback, kept=bool(assignment.draft))
        ),
        # A retry is on its own: its siblings have moved on.
        reused=assignment.siblings > 0 and not assignment.feedback,
    )


def _material(assignment: Assignment, branches: int) -> Iterator[str]:
    if assignment.role == "scoper":
        sizes = "\n".join(f"{quoted(source.path)} {_extent(source)}" for u in assignment.units for source in u.inputs)
        yield f"Name at most {branches} branches. The files are:\n{sizes}"
    elif assignment.failure:
        yield from joint_repair(assignment)
    elif assignment.role == "judge":
        yield assignment.material
        yield "Rule on these candidates."
        yield block("candidates", json.dumps(assignment.candidates, indent=1, ensure_ascii=False))
    else:
        yield from _files(assignment) if assignment.units else ()
        yield from about_own_files(assignment)
        yield assignment.material


def _files(assignment: Assignment) -> Iterator[str]:
    searches = assignment.role == "searcher"
    yield f"Your files:\n{_owned(assignment)}"
    if any(source.hunks_only or (source.diff and searches) for unit in assignment.units for source in unit.inputs):
        yield LEGEND
    if not searches and assignment.diff is not None:
        yield _LINES_RULE
    for unit in assignment.units:
        notes = {
            source.path: f", moved here from {quoted(source.old_path)}," for source in unit.inputs if source.old_path
        }
        notes |= {source.path: f", a companion of {quoted(owner)}," for source, owner in unit.companions}
        for source in unit.sources:
            title = quoted(source.path) + notes.get(source.path, "")
            yield to_search(source, title) if searches else to_edit(source, title, assignment.draft.get(source.path))


def _feedback(feedback: str | None, *, kept: bool) -> str:
    if kept:
        go_on = "The edits of the last attempt are in the files. Keep what is right, and finish the task"
        return (
            f"{go_on}. This is why they were not accepted:\n{block('failure', feedback)}" if feedback else f"{go_on}."
        )
    failed = "The last attempt at these files failed, and nothing of it was kept. Do not repeat its mistake:"
    return f"{failed}\n{block('failure', feedback)}" if feedback else ""


def _feedback_on_unedited(assignment: Assignment) -> str:
    """What to say if a command rejects files that nobody has edited."""
    feedback = assignment.feedback or ""
    if assignment.draft or not feedback.startswith(("check_failed", "verify_failed")):
        return ""
    elsewhere = "If the cause is in a file that you do not own, report yours as unfinished, and name that file"
    return f"These files fail as they stand. {elsewhere}:\n{block('failure', feedback)}"


def _extent(source: Source) -> str:
    return f"({len(source.content)} bytes)" if source.blob else "(deleted)"


def _owned(assignment: Assignment) -> str:
    return "\n".join(f"- {quoted(path)}" for path in (*assignment.paths, *assignment.companions))


def _joined(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
