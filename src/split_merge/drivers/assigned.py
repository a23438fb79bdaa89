"""Running a model on an `Assignment`, for the callers that do not describe their work as a job yet."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

from split_merge.drivers import disk
from split_merge.drivers.answers import UNFINISHED, Searched
from split_merge.drivers.base import Answer, Assignment, BaseDriver
from split_merge.drivers.editor_prompt import about_own_files, joint_repair
from split_merge.drivers.file_blocks import LEGEND, block, quoted, to_edit, to_search
from split_merge.drivers.job import Action, Job, ReadingJob, View, Words, WritingJob
from split_merge.model.files import Source
from split_merge.model.finding import Findings, Rulings, Scoping
from split_merge.workspaces.lending import Workspaces

_LINES_RULE = (
    "Only what the change touched is in scope: the lines that it added, which are marked +. You may insert lines "
    "anywhere, but alter or remove only those. Code enforces this."
)


_WORKSPACES: WeakKeyDictionary[object, dict[str, Workspaces]] = WeakKeyDictionary()


@dataclass(frozen=True, kw_only=True)
class _Assigned(Job):
    given: Assignment
    branches: int

    def words(self) -> Words:
        given = self.given
        heading = "# The task" if given.role == "editor" else "# The brief"
        concern = f"Your concern: {given.concern}" if given.concern else ""
        return Words(
            _joined(heading, given.prompt, given.briefing, given.rules),
            _joined(*_material(given, self.branches)),
            _joined(concern, _feedback_on_unedited(given) or _feedback(given.feedback, kept=bool(given.draft))),
            given.siblings > 0 and not given.feedback,
        )

    @property
    def sources(self) -> Sequence[Source]:
        if self.given.failure or self.given.role == "scoper":
            return ()
        return [source for unit in self.given.units for source in unit.sources]


@dataclass(frozen=True, kw_only=True)
class _Reading(_Assigned, ReadingJob[Any]):
    @property
    def role(self) -> Any:  # type: ignore[override]
        return self.given.role

    @property
    def form(self) -> Any:
        return {"scoper": Scoping, "searcher": Findings, "judge": Rulings}[self.given.role]


@dataclass(frozen=True, kw_only=True)
class _Writing(_Assigned, WritingJob):
    def may(self, action: Action, path: str) -> bool:
        return path in self.given.paths or path in self.given.companions


async def run_assignment(driver: BaseDriver, given: Assignment) -> Answer:
    assert given.repo
    meter, task = given.receipt, driver.task
    made = Workspaces(given.repo, task, driver.shell, driver.scratch)
    workspaces = _WORKSPACES.setdefault(given.repo.store, {}).setdefault(given.repo.commit, made)
    view = View(workspaces, given.overlay)
    meter.extend(task.timeout)
    if given.role != "editor":
        reading = _Reading(view=view, given=given, branches=task.branches)
        said = await driver.ask(reading, given.subagent_id, meter)
        answer: Answer = said.answer
        return Searched(findings=said.answer.findings, problems=tuple(said.problems)) if given.units and given.role == "searcher" else answer
    sources = [source for unit in given.units for source in unit.sources]
    now = given.read([source.path for source in sources])
    start = {s.path: now[s.path] for s in sources if now[s.path] != s.blob or s.old_path or s.path in given.overlay}
    start |= {source.old_path: None for source in sources if source.old_path}
    job = _Writing(view=view, given=given, branches=0, tier=given.tier, start=start)
    try:
        written = await driver.write(job, given.subagent_id, meter)
    finally:
        for path, change in meter.written.items():
            if change.after:
                (given.workspace / path).parent.mkdir(parents=True, exist_ok=True)
                (given.workspace / path).write_bytes(change.after.content)
    if not given.failure:
        return written.report
    summaries = {path: change.summary for path, change in written.changes.items()}
    summaries |= {p.path: UNFINISHED + p.message for p in written.report.problems if p.final and p.path}
    found = disk.read_owned(given)[0].values()
    edited = [replace(one, summary=summaries.get(one.path)) for one in found if one.before != one.after]
    problems = [p for p in written.report.problems if p.kind == "unfinished" and not p.final]
    unchanged = [one.path for one in found if one.before == one.after]
    return disk.make_report(given.subagent_id, edited, unchanged, problems, written.report.notes)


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

