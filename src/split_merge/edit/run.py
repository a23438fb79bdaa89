"""An edit run, as a list of steps over private commits.

    before -> lead -> fan out -> final pass -> result
                         ^           |
                         +- repair --+     by file, then jointly

Each step yields a `Patch`. Those of `before` and the lead become commits, and the units' patches lie on the last of
these. Earlier work, from the cache, `--resume` or a shard, is a patch that is offered for a job and tested like a new
one. `before` comes ahead of the plan, which selects files from the tree that it leaves.
"""

from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from split_merge.context import Forecast, PipelineResult, RunContext
from split_merge.edit.always_tested import always_tested
from split_merge.edit.blame import Action, Repair, RepairJointly, RepairOptions, Withdraw
from split_merge.edit.cache_passed import cache_passed
from split_merge.edit.check import Rejection, verify_of
from split_merge.edit.checks import Checks
from split_merge.edit.fan_out import FanOut
from split_merge.edit.final_pass import FinalPass
from split_merge.edit.hooks import Hooks
from split_merge.edit.lead import Lead
from split_merge.edit.outcome import for_merge, in_parts, outcome
from split_merge.edit.repair import Repairs
from split_merge.edit.resume import Resumed
from split_merge.edit.state import drafted
from split_merge.edit.tree import Tree
from split_merge.edit.work import Work
from split_merge.model.errors import RunnerError, SplitMergeError
from split_merge.model.events import FilesEnded
from split_merge.model.patch import Patch
from split_merge.model.report import Problem
from split_merge.model.result import FileResult, FullResult
from split_merge.model.stored import StoredWork
from split_merge.model.values import some_of
from split_merge.plan.planning import Plan

Replan = Callable[[RunContext, Plan], Awaitable[Plan]]
"""Plans the files of an earlier plan again, on the commit of a new context."""

_SHARDS_NEED_A_LEAD = (
    "Every shard must build on the same lead, and this shard has none. Run the task once without --shard, for example "
    "with `--sample 1`. Then give each shard that result with --resume, or that run's cache."
)


class EditRun:
    def __init__(self, work: Work, replan: Replan | None = None, *, has_subagents: bool = True) -> None:
        """Without `replan` there is no lead. The merge of shards has no subagents, and only tests its offers."""
        self._work, self._replan, self._has_subagents = work, replan, has_subagents
        self._resumed: Resumed | None = None
        self._numbers = Counter[str]()
        self._final = FinalPass(work.checks, work.states, work.hooks, Tree({}, {}))
        self._repairs: Repairs | None = None
        self._first_count = _count_files(work.plan)
        self._announced = FilesEnded()
        self._in_parts: Sequence[FileResult] = ()

    async def run(self) -> None:
        """Do every step after `before`. Raises `RunnerError` for a problem that ends the run."""
        await self._try_verify()
        await self._lead()
        await self._fan_out()
        if await self._lead_on_notes():
            await self._fan_out()

        final, repairs = await self._open_final_pass()
        try_all_packages = False
        while failure := await final.test_patch():
            if self._has_subagents and await repairs.try_earlier(failure):
                continue
            action = await self._decide(failure, try_all_packages=try_all_packages)
            try_all_packages = isinstance(action, Withdraw) and action.failure_did_not_recur
            match action:
                case Repair(guilty):
                    await repairs.by_file(guilty)
                case RepairJointly():
                    await repairs.jointly(failure)
                case Withdraw():
                    final.withdraw(action, failure)
                    if action.hopeless:
                        break
        final.ended = True
        if final.error:
            raise RunnerError(final.error.kind, final.error.message)

        if not self._work.context.shard:
            cache_passed(self._work, self.result().files)
            await self._cut_into_parts()

    async def recall(self, resumed: FullResult | None) -> None:
        """Look for earlier work. This costs nothing, so `plan` does it too."""
        work = self._work
        self._resumed = Resumed(resumed) if resumed else None
        if work.context.task.lead and not work.context.driver.is_model:
            raise SplitMergeError("`lead` needs a model that chooses its own files: the driver `claude` or `api`.")
        if self._replan and work.plan.owned and (offer := await self._earlier_lead()):
            await self._build_on(Lead(work), offer)
        elif not self._needs_lead:
            await work.find_offers(self._resumed)
        elif work.context.shard and work.context.shard.count > 1:
            raise SplitMergeError(_SHARDS_NEED_A_LEAD)

    async def prepare(self, preflight: Callable[[], Awaitable[None]]) -> bool:
        context = self._work.context
        has_work = bool(self._work.plan.owned or context.prepared or context.task.kind == "repair")
        if has_work:
            await preflight()
        return has_work

    def preview(self) -> Forecast:
        work = self._work
        forecast = FanOut(work, Counter()).preview()
        if not self._needs_lead:
            return forecast
        # A lead reads about as much as the editor of one bucket does.
        lead = sum(work.context.forecast("editor", bucket, tier=-1) for bucket in forecast.buckets[:1])
        return replace(forecast, cost_usd=forecast.cost_usd + lead)

    def result(self) -> PipelineResult:
        work = outcome(self._work, self._final)
        return replace(work, files=self._in_parts or work.files, fields=self._fields(work))

    @property
    def diagnosis(self) -> str | None:
        return self._repairs.diagnosis if self._repairs else None

    @property
    def _needs_lead(self) -> bool:
        work = self._work
        return bool(work.context.task.lead and self._replan and work.plan.owned and not work.lead)

    async def _try_verify(self) -> None:
        """Run `verify` on the unedited tree, if subagents are about to be paid."""
        work, context = self._work, self._work.context
        verify = verify_of(context.task)
        if verify and context.driver.spends and not context.shard and (work.due or self._needs_lead):
            tree = replace(Tree.of(work.states.values(), {}), prepared=context.prepared)
            await work.checks.baseline.try_first(verify, tree)

    async def _lead(self) -> None:
        """Do the task's `lead`, unless earlier work has stood in for it."""
        if not self._needs_lead:
            return
        lead = Lead(self._work)
        patch = await lead.run()
        if isinstance(patch, Problem):
            self._final.error = Problem(
                kind=patch.kind, message=f"The lead failed, so no editor started. {patch.message}"
            )
            raise RunnerError(patch.kind, self._final.error.message)
        await self._build_on(lead, patch)

    async def _fan_out(self) -> None:
        if not self._has_subagents:
            return
        # Progress counts the files of the first plan. It starts again here, with those that the lead saw to as done.
        by_lead = self._first_count - _count_files(self._work.plan)
        correction = FilesEnded(by_lead - self._announced.done, -self._announced.failed)
        if correction != FilesEnded():
            self._work.context.log.emit(correction)
        fan_out = FanOut(self._work, self._numbers)
        await fan_out.run()
        self._announced = fan_out.ended

    async def _lead_on_notes(self) -> bool:
        """If editors left files unfinished, have a lead make what they need. True if they are to try again."""
        work, context = self._work, self._work.context
        blocked = [state for state in work.states.values() if state.phase == "failed" and state.obstacle]
        if not (blocked and self._replan and context.driver.is_model) or work.lead or context.shard:
            return False
        by_reason: dict[str, list[str]] = {}
        for state in blocked:
            assert state.obstacle
            by_reason.setdefault(state.obstacle.message, []).append(state.unit.name)
        needs = [f"{some_of(names)}: {reason}" for reason, names in by_reason.items()]
        lead = Lead(work, [*needs, *dict.fromkeys(note for state in blocked for note in state.patch.notes)])
        patch = await lead.recall() or await lead.run()
        if isinstance(patch, Problem):
            context.log.warn(f"The lead could not make what the editors need ({patch.kind}): {patch.message}")
            return False
        if not patch.changes and all(state.origin == "run" for state in blocked):
            return False
        for state in blocked:
            # With these answers in the cache, the next run comes to the same lead without paying for them again.
            unfinished = replace(state.patch, finished=False, problem=state.obstacle)
            work.cache.store(state.unit, unfinished, needs_lead=True)
        await self._build_on(lead, patch)
        return True

    async def _earlier_lead(self) -> Patch | None:
        """Return the lead's patch from `--resume` or from the cache."""
        context, lead, resumed = self._work.context, Lead(self._work), self._resumed
        if resumed and (offer := resumed.lead()):
            if resumed.result.config.lead == context.task.lead and await lead.fits(offer):
                return offer
            context.log.warn("--resume keeps nothing: that result was built on a lead whose work no longer fits.")
            self._resumed = None
        return await lead.recall() if context.task.lead else None

    async def _build_on(self, lead: Lead, patch: Patch) -> None:
        """Commit the lead's patch, and plan the same files again on that commit."""
        assert self._replan
        old, context = self._work, await lead.commit(patch)
        plan = await self._replan(context, old.plan) if context.lead else old.plan
        work = self._work = Work(context, plan, old.hooks, patch, old.checks.baseline)
        self._final = FinalPass(work.checks, work.states, work.hooks, Tree({}, {}))
        # What editors have done or failed at stands, unless they needed the lead or it changed their files.
        for name in old.planned & work.planned:
            state = old.states[name]
            if state.phase != "due" and not state.obstacle and state.unit == work.states[name].unit:
                work.states[name] = state
        await work.find_offers(self._resumed)

    async def _open_final_pass(self) -> tuple[FinalPass, Repairs]:
        work = self._work
        self._final = FinalPass(work.checks, work.states, work.hooks, await always_tested(work.context, work.plan))
        self._repairs = Repairs(work, self._final, self._numbers)
        return self._final, self._repairs

    async def _decide(self, failure: Rejection, *, try_all_packages: bool) -> Action:
        """Find out what to do about a failure. The trials keep to the packages that failed, unless told not to."""
        assert self._repairs
        options = RepairOptions()
        if self._has_subagents:
            failure = await self._repairs.with_named_files(failure)
            options = await self._repairs.options(failure)
        return await self._final.decide(drafted(self._work.states), failure, options, narrow=not try_all_packages)

    async def _cut_into_parts(self) -> None:
        if label := self._work.plan.part_of:
            checks, so_far = self._work.checks, self.result()
            if self._work.context.prepared:
                checks = Checks(checks.baseline.head, checks.tracked, checks.selected)
            self._in_parts = await in_parts(so_far.files, so_far.changes, label, checks)

    def _fields(self, so_far: PipelineResult) -> Mapping[str, Any]:
        work, lead = self._work, self._work.lead
        fields: dict[str, Any] = {"selection_sha256": work.plan.selection_sha256}
        if work.context.shard:
            return fields | for_merge(work)
        if lead:
            fields["lead"] = StoredWork.of(lead.changes, with_old=True, notes=lead.notes)
        joint_paths = {*(self._repairs.joint_paths if self._repairs else ())}
        joint_paths.update(self._resumed.joint_files() if self._resumed else ())
        fields["joint_paths"] = tuple(sorted(joint_paths.intersection(change.path for change in so_far.changes)))
        if self._final.error or any(file.state == "failed" for file in so_far.files):
            fields["diagnosis"] = self.diagnosis
        return {**fields, "tests": self._final.tests, **work.hooks.fields(self.diagnosis)}


def _count_files(plan: Plan) -> int:
    return sum(len(unit.paths) for unit in plan.units)


async def open_edit(
    context: RunContext,
    plan: Plan,
    replan: Replan | None = None,
    hooks: Hooks | None = None,
    resumed: FullResult | None = None,
) -> EditRun:
    """Return a run of this plan, with the earlier work that can be found for it."""
    run = EditRun(Work(context, plan, hooks or Hooks()), replan)
    await run.recall(resumed)
    return run
