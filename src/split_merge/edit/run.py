"""An edit run, as a list of steps.

    before -> lead -> fan out -> final pass -> result
                                  ^      |
                                  +------+   repair by file, repair jointly, or withdraw

Each step yields a `Patch`. The patches of `before` and the lead are committed, and the editors work on top of those
commits. Earlier work, from the cache, `--resume` or a shard, is called an *offer*, and is tested like new work.

`before` has already run when an `EditRun` is made, because the plan selects files from the tree that `before` leaves.
"""

from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from split_merge.context import Forecast, PipelineResult, RunContext
from split_merge.drivers.job import LAST_TIER
from split_merge.edit.always_tested import always_tested
from split_merge.edit.blame import RepairByFile, RepairJointly, RepairOptions, Withdraw
from split_merge.edit.cache_passed import cache_passed
from split_merge.edit.check import verify_of
from split_merge.edit.check_runner import CheckRunner
from split_merge.edit.fan_out import FanOut
from split_merge.edit.final_pass import FinalPass
from split_merge.edit.hooks import Hooks
from split_merge.edit.lead import Lead, needs_of
from split_merge.edit.outcome import assign_parts, list_outcome, shard_fields
from split_merge.edit.repairs import Repairs
from split_merge.edit.resume import Resumed
from split_merge.edit.shared_state import SharedState
from split_merge.edit.tree import Tree
from split_merge.edit.unit_state import drafted
from split_merge.model.errors import RunnerError, SplitMergeError
from split_merge.model.events import FilesEnded
from split_merge.model.patch import Patch
from split_merge.model.report import Problem
from split_merge.model.result import FileResult, FullResult
from split_merge.model.stored import StoredWork
from split_merge.plan.planning import Plan

Replan = Callable[[RunContext, Plan], Awaitable[Plan]]
"""Plans the files of an earlier plan again, on the commit of a new context."""

_SHARDS_NEED_A_LEAD = (
    "Every shard must build on the same lead, and this shard has none. Run the task once without --shard, for example "
    "with `--sample 1`. Then give each shard that result with --resume, or that run's cache."
)


async def open_edit(
    context: RunContext,
    plan: Plan,
    replan: Replan | None = None,
    hooks: Hooks | None = None,
    resumed: FullResult | None = None,
) -> "EditRun":
    """Return a run of this plan, with the earlier work that can be found for it."""
    run = EditRun(SharedState(context, plan, hooks or Hooks()), replan)
    await run.find_earlier_work(resumed)
    return run


class EditRun:
    """The `Pipeline` of an edit, of a repair, and of the merge of shards."""

    def __init__(self, shared: SharedState, replan: Replan | None = None, *, has_subagents: bool = True) -> None:
        """Without `replan` there is no lead. The merge of shards has no subagents, and only tests its offers."""
        self._shared, self._replan, self._has_subagents = shared, replan, has_subagents
        self._resumed: Resumed | None = None
        self._bucket_counts = Counter[str]()
        self._final = FinalPass(shared.runner, shared.states, shared.hooks, Tree())
        self._repairs: Repairs | None = None
        self._files_in_first_plan = _count_files(shared.plan)
        self._reported_progress = FilesEnded()
        self._files_with_parts: Sequence[FileResult] = ()

    async def run(self) -> None:
        """Do every step after `before`. Raises `RunnerError` for a problem that ends the run."""
        await self._run_baseline()
        await self._run_lead()
        await self._fan_out()
        if await self._run_lead_for_blocked_editors():
            await self._fan_out()

        await self._test_and_repair()
        if self._final.error:
            raise RunnerError(self._final.error.kind, self._final.error.message)

        if not self._shared.context.shard:
            cache_passed(self._shared, self.result().files)
            await self._cut_into_parts()

    async def find_earlier_work(self, resumed: FullResult | None) -> None:
        """Look in the cache, and in the result that `--resume` names. This costs nothing, so `plan` does it too."""
        shared, context = self._shared, self._shared.context
        self._resumed = Resumed(resumed) if resumed else None
        if context.task.lead and not context.driver.is_model:
            raise SplitMergeError("`lead` needs a model that chooses its own files: the driver `claude` or `api`.")
        earlier_lead = await self._find_earlier_lead()
        if earlier_lead:
            await self._build_on(Lead(shared), earlier_lead)
        elif not self._needs_lead:
            await shared.find_offers(self._resumed)
        elif context.shard and context.shard.count > 1:
            raise SplitMergeError(_SHARDS_NEED_A_LEAD)

    async def prepare(self, preflight: Callable[[], Awaitable[None]]) -> bool:
        """Run `preflight` if there is anything to edit or test, and return whether there is."""
        context = self._shared.context
        has_work = bool(self._shared.plan.owned or context.prepared or context.task.kind == "repair")
        if has_work:
            await preflight()
        return has_work

    def preview(self) -> Forecast:
        forecast = FanOut(self._shared, Counter()).preview()
        if not (self._needs_lead and forecast.buckets):
            return forecast
        # A lead reads about as much as the editor of one bucket does.
        lead_cost = self._shared.context.forecast("editor", forecast.buckets[0], tier=LAST_TIER)
        return replace(forecast, cost_usd=forecast.cost_usd + lead_cost)

    def result(self) -> PipelineResult:
        """Return the work so far. This can be called at any point, as when the run is cancelled."""
        outcome = list_outcome(self._shared, self._final)
        return replace(outcome, files=self._files_with_parts or outcome.files, fields=self._result_fields(outcome))

    async def _run_baseline(self) -> None:
        """Run `verify` on the unedited tree, if subagents are about to be paid."""
        shared, context = self._shared, self._shared.context
        verify = verify_of(context.task)
        will_pay = context.driver.spends and (shared.due or self._needs_lead)
        if verify and will_pay and not context.shard:
            tree = replace(Tree.of_units(shared.states.values()), committed_changes=context.prepared)
            await shared.runner.baseline.run_unedited(verify, tree)

    async def _run_lead(self) -> None:
        """Do the task's `lead`, unless an earlier lead's work has been found."""
        if not self._needs_lead:
            return
        lead = Lead(self._shared)
        patch = await lead.run()
        if isinstance(patch, Problem):
            message = f"The lead failed, so no editor started. {patch.message}"
            self._final.error = Problem(kind=patch.kind, message=message)
            raise RunnerError(patch.kind, message)
        await self._build_on(lead, patch)

    async def _fan_out(self) -> None:
        if not self._has_subagents:
            return
        self._restart_progress()
        fan_out = FanOut(self._shared, self._bucket_counts)
        await fan_out.run()
        self._reported_progress = fan_out.reported_progress

    async def _run_lead_for_blocked_editors(self) -> bool:
        """If editors left files unfinished, have a lead add what they need. Return whether they should try again."""
        shared, context = self._shared, self._shared.context
        blocked = [state for state in shared.states.values() if state.phase == "failed" and state.declined]
        may_lead = self._replan and context.driver.is_model and not shared.lead and not context.shard
        if not (blocked and may_lead):
            return False
        lead = Lead(shared, needs_of(blocked))
        patch = await lead.find_cached() or await lead.run()
        if isinstance(patch, Problem):
            context.log.warn(f"The lead could not make what the editors need ({patch.kind}): {patch.message}")
            return False
        if not patch.changes and all(state.origin == "run" for state in blocked):
            return False
        for state in blocked:
            # With these answers in the cache, the next run comes to the same lead without paying for them again.
            unfinished = replace(state.patch, finished=False, problem=state.declined)
            shared.cache.store(state.unit, unfinished, needs_lead=True)
        await self._build_on(lead, patch)
        return True

    async def _test_and_repair(self) -> None:
        """Run the final pass until it succeeds, repairing or withdrawing edits after each failure."""
        shared = self._shared
        extra_files = await always_tested(shared.context, shared.plan)
        final = self._final = FinalPass(shared.runner, shared.states, shared.hooks, extra_files)
        repairs = self._repairs = Repairs(shared, final, self._bucket_counts)
        all_packages = False
        while failure := await final.test_patch():
            options = RepairOptions()
            if self._has_subagents:
                await repairs.confirm_first_failure(failure)
                if await repairs.try_cached_repair(failure):
                    continue
                failure = await repairs.add_units_for_named_files(failure)
                if not self._is_budget_spent and not await repairs.joint.skip_if_known_to_be_hopeless(failure):
                    repairs.record_progress(failure)
                    options = repairs.options_for(failure)

            action = await final.decide(drafted(shared.states), failure, options, all_packages=all_packages)
            # Trials run only in the packages that failed. If they all passed, the next trials run in every package.
            all_packages = isinstance(action, Withdraw) and action.failure_did_not_recur
            match action:
                case RepairByFile(at_fault):
                    await repairs.by_file(failure, at_fault)
                case RepairJointly():
                    await repairs.jointly(failure)
                case Withdraw():
                    final.withdraw(action, failure)
                    if action.fails_without_edits:
                        break
        final.ended = True

    async def _cut_into_parts(self) -> None:
        shared = self._shared
        if not shared.plan.part_of:
            return
        runner = shared.runner
        if shared.context.prepared:
            # A part has to pass on the head, without the rest of the work of `before` and the lead.
            runner = CheckRunner(runner.baseline.head_context, runner.tracked, runner.selected)
        result = self.result()
        self._files_with_parts = await assign_parts(result.files, result.changes, shared.plan.part_of, runner)

    @property
    def _is_budget_spent(self) -> bool:
        budget = self._shared.context.pool.budget
        return bool(budget and budget.is_spent)

    @property
    def _needs_lead(self) -> bool:
        shared = self._shared
        return bool(shared.context.task.lead and self._replan and shared.plan.owned and not shared.lead)

    async def _find_earlier_lead(self) -> Patch | None:
        """Return a lead's patch from `--resume` or from the cache."""
        if not (self._replan and self._shared.plan.owned):
            return None
        context, lead, resumed = self._shared.context, Lead(self._shared), self._resumed
        offer = resumed.lead() if resumed else None
        if resumed and offer:
            if resumed.result.config.lead == context.task.lead and await lead.fits(offer):
                return offer
            context.log.warn("--resume keeps nothing: that result was built on a lead whose work no longer fits.")
            self._resumed = None
        return await lead.find_cached() if context.task.lead else None

    async def _build_on(self, lead: Lead, patch: Patch) -> None:
        """Commit the lead's patch, and plan the same files again on that commit."""
        assert self._replan
        old = self._shared
        context = await lead.commit(patch)
        plan = await self._replan(context, old.plan) if context.lead else old.plan
        new = self._shared = SharedState(context, plan, old.hooks, patch, old.runner.baseline)
        self._final = FinalPass(new.runner, new.states, new.hooks, Tree())
        # A unit keeps its success or failure, unless its editor needed the lead or the lead changed its files.
        for name in old.planned & new.planned:
            state = old.states[name]
            if state.phase != "due" and not state.declined and state.unit == new.states[name].unit:
                new.states[name] = state
        await new.find_offers(self._resumed)

    def _restart_progress(self) -> None:
        """Reset the count of finished files before editors start. Files that the lead has finished count as done."""
        done_by_lead = self._files_in_first_plan - _count_files(self._shared.plan)
        correction = FilesEnded(done_by_lead - self._reported_progress.done, -self._reported_progress.failed)
        if correction != FilesEnded():
            self._shared.context.log.emit(correction)

    def _result_fields(self, outcome: PipelineResult) -> Mapping[str, Any]:
        shared = self._shared
        fields: dict[str, Any] = {"selection_sha256": shared.plan.selection_sha256}
        if shared.context.shard:
            return fields | shard_fields(shared)
        if shared.lead:
            fields["lead"] = StoredWork.of(shared.lead.changes, with_old=True, notes=shared.lead.notes)
        joint_paths: set[str] = set()
        if self._repairs:
            joint_paths.update(self._repairs.joint.paths)
        if self._resumed:
            joint_paths.update(self._resumed.joint_files())
        fields["joint_paths"] = tuple(sorted(joint_paths.intersection(change.path for change in outcome.changes)))
        if self._final.error or any(file.state == "failed" for file in outcome.files):
            fields["diagnosis"] = self._repairs.joint.diagnosis if self._repairs else None
        return {**fields, "tests": self._final.tests, **shared.hooks.result_fields()}


def _count_files(plan: Plan) -> int:
    return sum(len(unit.paths) for unit in plan.units)
