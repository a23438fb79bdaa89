"""One round of the joint repair: a subagent gets the whole failure, and its patch is shared out among the units."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from operator import itemgetter

from split_merge.drivers.job import View
from split_merge.edit.alone import work_alone
from split_merge.edit.audit import audit_draft
from split_merge.edit.check import Rejection
from split_merge.edit.jobs import JointJob, about_rights
from split_merge.edit.state import States, UnitState, draft_from, edits_of, owners
from split_merge.edit.work import Work
from split_merge.model.files import Change, Draft
from split_merge.model.patch import Patch, as_overlay
from split_merge.model.report import Problem
from split_merge.model.values import some_of

# The whole failure has to show what the failures have in common.
_FAILURE_CHARACTERS = 40_000
_MOST_LISTED = 20


class JointRound:
    def __init__(self, work: Work) -> None:
        self._work, self._context = work, work.context
        self._open: States = {}
        for name, state in work.states.items():
            if state.phase == "drafted":
                self._open[name] = state
            elif state.obstacle:
                # A file that its own editor left unfinished often needs just this: a change in another file.
                self._open[name] = replace(state, fixed=())
        self._owners = owners(self._open)
        self._selected = [source.path for state in self._open.values() for source in state.unit.sources]
        self.rights = work.rights(set(self._selected), protected=owners(work.states).keys() - {*self._selected})

    async def run(self, number: int, failure: Rejection) -> Patch | Problem:
        """Return the subagent's patch, which starts from the units' work and is not yet entered."""
        context, work = self._context, self._work
        named = {one.path for one in (*failure.complaints, *failure.elsewhere)}
        job = JointJob(
            view=View(context.workspaces, edits_of(self._open.values())),
            tier=-1,
            start=as_overlay(self._begun()),
            brief=work.brief({*self._selected, *named}),
            may_write=self.rights.may,
            rights=about_rights(context.task, self._selected, whole_tree=work.plan.whole_tree),
            failure=context.secrets.redact("\n\n".join(self._describe(failure))),
        )

        async def vet(patch: Patch) -> Problem | None:
            return self.audit(patch)

        return await work_alone(context, f"joint-{number}", job, vet)

    def audit(self, patch: Patch) -> Problem | None:
        if problem := self.rights.audit(patch.changes):
            return problem
        problems = (self._audit(state, draft) for state, draft in self._by_unit(patch.changes))
        return next(filter(None, problems), None)

    def enter(self, patch: Patch) -> None:
        """Add a patch to the work of the units that own its files. A file that has no unit gets one."""
        for state, draft in self._by_unit(patch.changes):
            name = state.unit.name
            self._work.states.setdefault(name, state)
            author = patch.author or state.patch.author
            own = replace(state.patch, changes=draft, notes=patch.notes, author=author, finished=True, problem=None)
            self._work.enter(name, own, jointly=True)
            if not author:
                self._work.states[name] = replace(self._work.states[name], origin=patch.origin)

    def _by_unit(self, changes: Draft) -> Iterator[tuple[UnitState, Draft]]:
        """Yield each unit whose files are changed, with its new draft."""
        shares: dict[str, list[Change]] = {}
        for change in changes:
            shares.setdefault(self._owners.get(change.path, change.path), []).append(change)
        for name, own in shares.items():
            state = self._open.get(name) or UnitState.unplanned(name, own[0].before)
            called_done = all(change.summary for change in own)
            if state.phase != "drafted" and not called_done:
                continue
            summaries = {change.path: change.summary for change in state.fixed}
            for change in own:
                summaries[change.path] = " ".join(filter(None, [summaries.get(change.path), change.summary])) or None
            yield state, draft_from(state.unit, {**state.files, **as_overlay(own)}, summaries)

    def _begun(self) -> list[Change]:
        """Return the sound edits of the editors that left their units unfinished."""
        unfinished = [state for state in self._open.values() if state.obstacle and not self._audit(state, state.draft)]
        return [change for state in unfinished for change in state.draft if change.after != state.files[change.path]]

    def _audit(self, state: UnitState, draft: Draft) -> Problem | None:
        return audit_draft(state.unit, draft, self._context.task, self._context.secrets.leaked_by)

    def _describe(self, failure: Rejection) -> Iterator[str]:
        name, states = failure.check.name, self._open
        if begun := [change.path for change in self._begun()]:
            yield f"This ran without the last edits of {some_of(begun, _MOST_LISTED)}, which are now in place."
        brief = replace(failure, output=_without_repeats(failure.output))
        yield f"`{name}` fails. {brief.message(_FAILURE_CHARACTERS)}"
        if before := self._context.before:
            changed = some_of(before, _MOST_LISTED)
            yield f"Before any editor, the task's own commands changed {changed}. Do not take that back."
        if failure.check.counts_tests and (first := self._work.checks.baseline.first):
            if not first.failure:
                yield f"`{name}` passed before any subagent's edit."
            elif first.failure.output == failure.output:
                yield f"`{name}` failed in the very same way before any subagent's edit."
            else:
                yield f"`{name}` failed before any subagent's edit too. {first.failure.message(2000)}"

        obstacles = {unit: state.obstacle for unit, state in states.items() if state.obstacle}
        said = [f"{unit}: {why.message}" for unit, why in obstacles.items() if states[unit].phase == "drafted"]
        notes = dict.fromkeys([*said, *(note for state in states.values() for note in state.patch.notes)])
        if notes:
            yield "\n- ".join(["Earlier editors noted:", *list(notes)[:_MOST_LISTED]])
        if left := [f"{unit}: {why.message}" for unit, why in obstacles.items() if states[unit].phase == "failed"]:
            ask = "These files were left unfinished. Finish them if you can, and list each that is done as edited:"
            yield "\n".join([ask, *left])


def _without_repeats(output: str) -> str:
    """Leave out each long run of lines that was printed before, as the frames that many tracebacks share are."""
    seen: set[str] = set()
    marked = []
    for line in output.split("\n"):
        marked.append((line in seen, line))
        seen.add(line)
    kept = []
    for repeated, run in groupby(marked, itemgetter(0)):
        lines = [line for _, line in run]
        if repeated and len(lines) > 5:
            lines = [lines[0], "[as above]", lines[-1]]
        kept += lines
    return "\n".join(kept)
