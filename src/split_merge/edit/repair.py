"""Repairing what the final pass rejects: first by each file's own subagent, and then by one that has them all."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import groupby

from split_merge.drivers.answers import UNFINISHED
from split_merge.drivers.base import Meter
from split_merge.edit.attempt import Editor
from split_merge.edit.audit import audit_draft
from split_merge.edit.blame import Means, Rejection
from split_merge.edit.finish import FINAL_STEPS, FinalPass
from split_merge.edit.output import count_tests
from split_merge.edit.state import States, as_overlay, draft_from, drafted, edits_of
from split_merge.model.events import Notice
from split_merge.model.files import Draft, Source, Unit
from split_merge.model.report import Problem
from split_merge.model.values import some_of
from split_merge.pool.bucket import AttemptResult, History, QueuedBucket
from split_merge.pool.stage import Stage

# The whole failure has to show what the failures have in common.
_FAILURE_CHARACTERS = 40_000
_MOST_LISTED = 20


class Repairer(Stage[Unit, None]):
    """Its subagents work on the tree with all other edits. The final pass tests their work, so no early check does."""

    def __init__(self, editor: Editor, final: FinalPass) -> None:
        self._editor, self._final, self._context, self._states = editor, final, editor.context, editor.states
        self._has_joint = self._context.driver.is_model and not self._context.shard and self._context.task.retries > 0
        self._joint_tried = False
        self._last: tuple[int, int, int] | None = None

    def means(self, rejection: Rejection) -> Means:
        if (budget := self._context.pool.budget) and budget.spent_up:
            return Means()
        joint = self._has_joint and not self._joint_tried
        stalled = self._last is not None and _progress(rejection) <= self._last
        self._last = _progress(rejection)
        # If a round of repairs by file has mended nothing, the cause lies in other files.
        if joint and stalled and rejection.key == "verify":
            return Means(joint=True)
        repairable = {name for name, state in self._states.items() if state.may_repair(self._context.task.retries)}
        # Of `verify`, only an earlier run's "needs no edit" is doubted. A broken branch must not pay at every push.
        doubted = (
            name
            for name in (() if self._has_joint else repairable)
            if rejection.key != "verify" or (self._states[name].subagent_id is None and not self._states[name].raw)
        )
        unasked = {
            n for n in doubted if not (self._states[n].idle or self._editor.cache.was_asked(self._ask(rejection, n)))
        }
        return Means(repairable, unasked, joint)

    async def by_file(self, problems: Mapping[str, Problem], blind: Rejection | None = None) -> None:
        old = {name: self._states[name] for name in problems}
        histories = {name: History(s.fixed, problems[name], failures=s.attempts) for name, s in old.items()}
        await self._context.pool.run(self, self._editor.pack(histories, "repair"), proven=True)
        for name, state in old.items():
            new = self._states[name]
            if not new.stuck and new.files == state.files and (blind or self._has_joint):
                self._states[name] = replace(new, stuck=problems[name].model_copy(update={"kind": "check_failed"}))
                if blind:
                    self._editor.cache.note_asked(self._ask(blind, name))

    def forecast(self, bucket: QueuedBucket[Unit]) -> float:
        return self._editor.forecast(bucket)

    async def attempt(self, bucket: QueuedBucket[Unit], meter: Meter) -> AttemptResult[None]:
        own = {unit.name for unit in bucket.units}
        others = (state for name, state in drafted(self._states).items() if name not in own)
        return await self._editor.edit(bucket, meter, edits_of(others))

    def accept(self, bucket: QueuedBucket[Unit], unit: Unit, value: None, history: History) -> None:
        self._editor.end(unit, history)

    def give_up(self, bucket: QueuedBucket[Unit], unit: Unit, problem: Problem, history: History) -> None:
        self._editor.end(unit, history, problem)

    async def jointly(self, rejection: Rejection) -> None:
        """Go on while the failures fall, until `retries` rounds have brought no progress. Keep the best round."""
        log, cache, states, self._joint_tried = self._context.log, self._editor.cache, self._states, True
        if cache.was_asked(self._ask_jointly(rejection)):
            log.warn("An earlier joint repair got no further with this very failure. Raise `retries` to try again.")
            return
        best, best_states, stalls, number = rejection, dict(states), 0, 0
        while stalls < self._context.task.retries:
            number, edits = number + 1, edits_of(drafted(states).values())
            if not await _JointRound(self._editor).run(number, rejection):
                break
            failure = rejection if edits == edits_of(drafted(states).values()) else await self._final.test()
            if isinstance(failure, dict):
                return
            log.emit(Notice(f"repair {number}: {_failing(rejection)} → {_failing(failure) if failure else 0} failing"))
            if not failure:
                return
            stalls = 0 if _progress(failure) > _progress(best) else stalls + 1
            if _progress(rejection := failure) >= _progress(best):
                best, best_states = failure, dict(states)
        for name, state in best_states.items():
            if state.raw != states[name].raw:
                cache.store(state, None if state.phase == "drafted" else state.problem)
        states |= best_states
        if stalls == self._context.task.retries:
            cache.note_asked(self._ask_jointly(best))

    def _ask(self, rejection: Rejection, name: str) -> list[object]:
        return [self._context.task.commands(rejection.key), self._editor.cache.question(self._states[name])]

    def _ask_jointly(self, rejection: Rejection) -> list[object]:
        work = [self._ask(rejection, name) for name in sorted(drafted(self._states))]
        return [
            self._context.task.retries,
            _progress(rejection),
            sorted({one.path for one in rejection.elsewhere}),
            work,
        ]


class _JointRound(Stage[Unit, None]):
    """One subagent that may write to every selected file. To the pool, those files as they are now make one unit."""

    def __init__(self, editor: Editor) -> None:
        self._editor, self._context, self._failure, self._answered = editor, editor.context, "", False
        # A file that its own subagent called unfinished often needs just this: a change in another file.
        self._open: States = {
            name: state if state.phase == "drafted" else replace(state, raw=(), fixed=())
            for name, state in editor.states.items()
            if not name.startswith("~")
            and (
                state.phase == "drafted"
                or (state.problem and state.problem.kind == "unfinished" and state.problem.final)
            )
        }

    async def run(self, number: int, rejection: Rejection) -> bool:
        """False if no subagent got as far as an answer."""
        sources = tuple(Source(s.path, st.files[s.path]) for st in self._open.values() for s in st.unit.sources)
        if not sources:
            return False
        unit, self._failure = Unit(sources), self._context.secrets.redact("\n\n".join(self._describe(rejection)))
        sound = (state.begun for state in self._open.values() if not self._audit(state.unit, state.begun))
        begun = History(draft_from(unit, as_overlay(change for draft in sound for change in draft), {}))
        # It works alone, so it starts with the allowance of one that has overrun: all that is left.
        bucket = QueuedBucket(f"joint-{number}", (unit,), histories={unit.name: begun}, interruptions=1)
        await self._context.pool.run(self, [bucket], proven=True)
        return self._answered

    async def attempt(self, bucket: QueuedBucket[Unit], meter: Meter) -> AttemptResult[None]:
        editor, (unit,) = self._editor, bucket.units
        under = edits_of(self._open.values())
        result = await editor.run_subagent(bucket, meter, under, lambda *_: None, tier=-1, failure=self._failure)
        changes = result.drafts.get(unit.name, ())
        result = replace(result, paths=tuple(change.path for change in changes))
        drafts = self._by_owner(changes) if result.accepted else {}
        for name, draft in drafts.items():
            if problem := self._audit(self._open[name].unit, draft):
                return replace(result, accepted={}, problems={unit.name: problem})
        for name, draft in drafts.items():
            editor.enter(name, draft, bucket.id, result.notes)
        return result

    def accept(self, bucket: QueuedBucket[Unit], unit: Unit, value: None, history: History) -> None:
        self._answered = True

    def give_up(self, bucket: QueuedBucket[Unit], unit: Unit, problem: Problem, history: History) -> None:
        self._context.log.warn(f"The joint repair stopped ({problem.kind}): {problem.message}")

    def _audit(self, unit: Unit, draft: Draft) -> Problem | None:
        return audit_draft(unit, draft, self._context.task, self._context.secrets.leaked_by)

    def _describe(self, rejection: Rejection) -> Iterator[str]:
        brief = replace(rejection, output=_without_repeats(rejection.output))
        states = self._open.items()
        if begun := [change.path for _, state in states for change in state.begun]:
            yield f"This ran without the last edits of {some_of(begun, _MOST_LISTED)}, which are now in place."
        yield f"`{rejection.key}` fails. {brief.message(_FAILURE_CHARACTERS)}"
        if before := self._context.before:
            yield f"Before any editor, the task's own commands changed {some_of(before, _MOST_LISTED)}."
        said = [f"{name}: {s.stuck.message}" for name, s in states if s.stuck and s.stuck.kind == "unfinished"]
        if notes := list(dict.fromkeys([*said, *(note for _, s in states for note in s.notes)]))[:_MOST_LISTED]:
            yield "\n- ".join(["Earlier editors noted:", *notes])
        if left := [f"{name}: {s.problem.message}" for name, s in states if s.phase == "failed" and s.problem]:
            ask = "These files were left unfinished. Finish them if you can, and list each that is done as edited:"
            yield "\n".join([ask, *left])

    def _by_owner(self, changes: Draft) -> dict[str, Draft]:
        """The new draft of each unit whose files it changed."""
        files, drafts = as_overlay(changes), {}
        for name, state in self._open.items():
            own = [change for change in changes if change.path in state.files]
            called_done = all(change.summary and not change.summary.startswith(UNFINISHED) for change in own)
            if own and (called_done or state.phase == "drafted"):
                summaries = {change.path: change.summary for change in state.fixed}
                for change in own:
                    summaries[change.path] = (
                        " ".join(filter(None, [summaries.get(change.path), change.summary])) or None
                    )
                drafts[name] = draft_from(state.unit, {**state.files, **files}, summaries)
        return drafts


def _without_repeats(output: str) -> str:
    """Leave out each long run of lines that was printed before, as the frames that many tracebacks share are."""
    first: dict[str, int] = {}
    kept = []
    for repeated, run in groupby(enumerate(output.split("\n")), lambda at: first.setdefault(at[1], at[0]) < at[0]):
        lines = [line for _, line in run]
        kept += [lines[0], "[as above]", lines[-1]] if repeated and len(lines) > 5 else lines
    return "\n".join(kept)


def _failing(rejection: Rejection) -> int:
    tally = count_tests(rejection.output)
    return (tally.failed if tally else len(rejection.complaints) + len(rejection.elsewhere)) or 1


def _progress(rejection: Rejection) -> tuple[int, int, int]:
    """How far a failure is from none. Tests that pass count first, since a broken import hides all of a module's."""
    tally = count_tests(rejection.output)
    return ("fix", *FINAL_STEPS).index(rejection.key), tally.passed if tally else 0, -_failing(rejection)
