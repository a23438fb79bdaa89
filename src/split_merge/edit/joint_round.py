"""One round of the joint repair: a subagent gets the whole failure, and its patch is divided among the units."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from split_merge.drivers.job import LAST_TIER, View
from split_merge.edit.audit import audit_draft
from split_merge.edit.check import Failure
from split_merge.edit.jobs import JointJob, describe_rights
from split_merge.edit.lone_subagent import run_lone_subagent
from split_merge.edit.shared_state import SharedState
from split_merge.edit.unit_state import States, UnitState, draft_from, edits_of, owners
from split_merge.model.files import Change, Draft
from split_merge.model.patch import Patch, as_overlay
from split_merge.model.report import Problem
from split_merge.model.values import some_of

# The subagent needs to see enough of the failures to tell what they have in common.
_FAILURE_CHARACTERS = 40_000
_MOST_LISTED = 20
_MOST_REPEATED_LINES = 5


class JointRound:
    """One subagent's turn at the failure. It sees the units' states as they were when this object was created."""

    def __init__(self, shared: SharedState) -> None:
        self._shared, self._context = shared, shared.context
        self._units: States = {}
        """The units that the subagent may change."""
        for name, state in shared.states.items():
            if state.phase == "drafted":
                self._units[name] = state
            elif state.declined:
                # A file that its own editor left unfinished often needs only a change in another file.
                self._units[name] = replace(state, after_fix=())
        self._owners = owners(self._units)
        self._selected = [source.path for state in self._units.values() for source in state.unit.sources]
        self.rights = shared.rights(set(self._selected), protected=owners(shared.states).keys() - set(self._selected))

    async def run(self, number: int, failure: Failure) -> Patch | Problem:
        """Run the subagent, and return its patch. The patch starts from the units' work, and is not yet applied."""
        context, shared = self._context, self._shared
        named = {complaint.path for complaint in failure.all_complaints}
        job = JointJob(
            view=View(context.workspaces, edits_of(self._units.values())),
            tier=LAST_TIER,
            start=as_overlay(self._unfinished_edits()),
            brief=shared.brief({*self._selected, *named}),
            may_write=self.rights.may,
            rights=describe_rights(context.task, self._selected, whole_tree=shared.plan.whole_tree),
            failure=context.secrets.redact("\n\n".join(self._describe(failure))),
        )

        async def validate(patch: Patch) -> Problem | None:
            return self.audit(patch)

        return await run_lone_subagent(context, f"joint-{number}", job, validate)

    def audit(self, patch: Patch) -> Problem | None:
        """Find a change that the subagent may not make, a secret or damage."""
        if problem := self.rights.audit(patch.changes):
            return problem
        for state, draft in self._drafts_by_unit(patch.changes):
            if problem := self._audit_unit(state, draft):
                return problem
        return None

    def apply(self, patch: Patch) -> None:
        """Add a patch to the work of the units that own its files. A file that has no unit gets a new unit."""
        states = self._shared.states
        for state, draft in self._drafts_by_unit(patch.changes):
            name = state.unit.name
            states.setdefault(name, state)
            author = patch.author or state.patch.author
            work = replace(state.patch, changes=draft, notes=patch.notes, author=author, finished=True, problem=None)
            self._shared.record_patch(name, work, from_joint_repair=True)
            if not author:
                # No subagent of this run has touched the unit, so the result lists the unit as cached.
                states[name] = replace(states[name], origin=patch.origin)

    def _drafts_by_unit(self, changes: Draft) -> Iterator[tuple[UnitState, Draft]]:
        """Yield each unit whose files are changed, with the unit's whole work after those changes."""
        by_unit: dict[str, list[Change]] = {}
        for change in changes:
            by_unit.setdefault(self._owners.get(change.path, change.path), []).append(change)
        for name, unit_changes in by_unit.items():
            state = self._units.get(name) or UnitState.unplanned(name, unit_changes[0].before)
            # Only a change that the subagent called done has a summary.
            if state.phase != "drafted" and not all(change.summary for change in unit_changes):
                continue
            summaries = {change.path: change.summary for change in state.after_fix}
            for change in unit_changes:
                summaries[change.path] = " ".join(filter(None, [summaries.get(change.path), change.summary])) or None
            yield state, draft_from(state.unit, {**state.files, **as_overlay(unit_changes)}, summaries)

    def _unfinished_edits(self) -> list[Change]:
        """Return the edits that editors made before they declined to finish, if those edits pass the audit."""
        edits = []
        for state in self._units.values():
            if state.declined and not self._audit_unit(state, state.last_attempt):
                edits += [change for change in state.last_attempt if change.after != state.files[change.path]]
        return edits

    def _audit_unit(self, state: UnitState, draft: Draft) -> Problem | None:
        return audit_draft(state.unit, draft, self._context.task, self._context.secrets.leaked_by)

    def _describe(self, failure: Failure) -> Iterator[str]:
        """Yield the paragraphs that tell the subagent about the failure."""
        if untested := [change.path for change in self._unfinished_edits()]:
            yield f"This ran without the last edits of {some_of(untested, _MOST_LISTED)}, which are now in place."
        shortened = replace(failure, output=_without_repeats(failure.output))
        yield f"`{failure.check.name}` fails. {shortened.message(_FAILURE_CHARACTERS)}"
        if self._context.before:
            changed = some_of(self._context.before, _MOST_LISTED)
            yield f"Before any editor, the task's own commands changed {changed}. Do not take that back."
        yield from self._describe_baseline(failure)
        yield from self._describe_editors_notes()

    def _describe_baseline(self, failure: Failure) -> Iterator[str]:
        name, baseline = failure.check.name, self._shared.runner.baseline.unedited_result
        if not (failure.check.counts_tests and baseline):
            return
        if not baseline.failure:
            yield f"`{name}` passed before any subagent's edit."
        elif baseline.failure.output == failure.output:
            yield f"`{name}` failed in the very same way before any subagent's edit."
        else:
            yield f"`{name}` failed before any subagent's edit too. {baseline.failure.message(2000)}"

    def _describe_editors_notes(self) -> Iterator[str]:
        notes, unfinished = [], []
        for name, state in self._units.items():
            if state.declined and state.phase == "drafted":
                notes.append(f"{name}: {state.declined.message}")
            elif state.declined and state.phase == "failed":
                unfinished.append(f"{name}: {state.declined.message}")
        for state in self._units.values():
            notes += state.patch.notes
        if notes:
            yield "\n- ".join(["Earlier editors noted:", *list(dict.fromkeys(notes))[:_MOST_LISTED]])
        if unfinished:
            request = "These files were left unfinished. Finish them if you can, and list each that is done as edited:"
            yield "\n".join([request, *unfinished])


def _without_repeats(output: str) -> str:
    """Shorten each long run of lines that were printed before, such as the frames that many tracebacks share."""
    lines = output.split("\n")
    first_index: dict[str, int] = {}
    for index, line in enumerate(lines):
        first_index.setdefault(line, index)
    kept = []
    for is_repeat, indexes in groupby(range(len(lines)), lambda index: first_index[lines[index]] < index):
        run = [lines[index] for index in indexes]
        if is_repeat and len(run) > _MOST_REPEATED_LINES:
            run = [run[0], "[as above]", run[-1]]
        kept += run
    return "\n".join(kept)
