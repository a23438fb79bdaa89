"""`split-merge plan`: what a run would do. It needs no key, and changes nothing.

Of the task's commands it runs only `before` and `find`, and `setup` since `find` may need it.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from split_merge.context import Forecast, RunContext
from split_merge.edit.before import run_before
from split_merge.model.errors import SplitMergeError
from split_merge.model.preview import LeftOut, Places, PlannedBucket, Preview
from split_merge.model.result import State
from split_merge.model.shard import Shard
from split_merge.model.task import Role
from split_merge.model.values import first_few
from split_merge.plan.planning import NOT_SHARDED, Plan
from split_merge.results.record import unmet_requirements
from split_merge.run.options import Options
from split_merge.run.startup import log_plan_warnings, open_run, plan_work
from split_merge.task.rules import Rulebook


class BucketSize(NamedTuple):
    paths: Sequence[str]
    weight: int


async def preview(options: Options, shards: int | None = None) -> Preview:
    """Plan a run without starting it. With `shards`, also make a job matrix of at most that many shards."""
    async with open_run(options, dry=True) as context:
        if shards and context.task.kind == "review":
            raise SplitMergeError(NOT_SHARDED)
        context = await run_before(context)
        plan, pipeline = await plan_work(context, options)
        forecast = pipeline.preview()
        _log_warnings(context, plan, forecast)

    rules = context.loaded.rules
    skipped = {file.path for file in plan.closed if file.state == "skipped" and file.reason != "no_rule"}
    # The files for which to say which rules apply. Those skipped for having no rule are listed as such.
    governable = sorted(path for path in plan.selected if path not in skipped)
    return Preview(
        task=context.task.name,
        buckets=tuple(
            PlannedBucket(subagent_id=bucket.id, paths=bucket.paths, weight=bucket.weight, concern=bucket.concern)
            for bucket in forecast.buckets
        ),
        skipped=_left_out(plan, "skipped"),
        failed=_left_out(plan, "failed"),
        rules=rules.planned(governable),
        ungoverned=rules.ungoverned(governable),
        cached=tuple(forecast.cached),
        before=tuple(context.before),
        places=tuple(_places(plan)) if context.task.find else None,
        cost_usd=_expected_cost(context, forecast),
        cost_basis=_cost_basis(context),
        budget_usd=context.task.budget,
        notices=tuple(context.log.notices),
        matrix=_job_matrix(plan, shards) if shards else None,
    )


def _log_warnings(context: RunContext, plan: Plan, forecast: Forecast) -> None:
    log_plan_warnings(context, plan)
    context.warn_if_over_budget(forecast.cost_usd)
    buckets = [BucketSize(bucket.paths, bucket.weight) for bucket in forecast.buckets]
    if warning := costly_rules_warning(context, buckets):
        context.log.warn(warning)
    for problem in set(unmet_requirements(plan.closed, context.task).values()):
        context.log.warn(problem.message)


def _left_out(plan: Plan, state: State) -> tuple[LeftOut, ...]:
    files = sorted((file for file in plan.closed if file.state == state), key=lambda file: file.path)
    return tuple(LeftOut(path=file.path, reason=file.reason, message=file.message) for file in files)


def _places(plan: Plan) -> Iterator[Places]:
    for path, lines in sorted(plan.places.items()):
        yield Places(path=path, count=len(lines), part=plan.part_of(path) if plan.part_of else None)


def _expected_cost(context: RunContext, forecast: Forecast) -> float | None:
    """Return the run's cost in US dollars, or None if the driver knows no prices."""
    knows_prices = context.driver.forecast(context.task.roles[0], prompt="", weight=0, units=0) is not None
    if not knows_prices:
        return None
    return round(context.expected_cost(forecast.cost_usd), 4)


def _cost_basis(context: RunContext) -> str:
    budget = context.pool.budget
    if budget and budget.ratio:
        correction = f"multiplied by {budget.ratio:.1f}, since the last run cost that multiple of its forecast"
        return f"{context.driver.cost_basis}; {correction}"
    return context.driver.cost_basis


def _job_matrix(plan: Plan, most: int) -> dict[str, list[str]]:
    # GitHub refuses an empty matrix, and an empty plan still needs its verdict.
    count = max(1, min(most, len(plan.units)))
    return {"shard": [str(Shard(number, count)) for number in range(1, count + 1)]}


def costly_rules_warning(context: RunContext, buckets: Sequence[BucketSize]) -> str | None:
    """Return a warning if the rules make up more than half of what these buckets would cost."""
    prompt, rules = context.loaded.prompt, context.loaded.rules
    if not rules:
        return None
    role: Role = "searcher" if context.task.kind == "review" else "editor"

    def cost(text: str, bucket: BucketSize) -> float:
        dollars = context.driver.forecast(role, text, bucket.weight, len(bucket.paths), peers=len(buckets))
        # Without prices, the size of the request stands in for its cost.
        return dollars or len(text) + bucket.weight

    without_rules = sum(cost(prompt, bucket) for bucket in buckets)
    with_rules = sum(cost(prompt + rules.text_for(bucket.paths), bucket) for bucket in buckets)
    if with_rules <= 2 * without_rules:
        return None
    return (
        f"Rules are about {1 - without_rules / with_rules:.0%} of the bill: {_name_costliest_rules(rules, buckets)}. "
        "In `rules`, leave files out with `!PATTERN`, or pick a section with `FILE#Heading`."
    )


def _name_costliest_rules(rules: Rulebook, buckets: Sequence[BucketSize]) -> str:
    """Name the three rule files that add the most bytes to the prompts of all the buckets together."""
    bytes_sent: Counter[tuple[str, int]] = Counter()
    for bucket in buckets:
        sizes: dict[str, int] = {}
        for path in bucket.paths:
            sizes |= {rule.place or rule.path: len(rule.shown.encode()) for rule in rules.governing(path)}
        for name, size in sizes.items():
            bytes_sent[name, size] += size
    ranked = [name_and_size for name_and_size, _ in bytes_sent.most_common()]
    # Files under a kilobyte are not worth naming, unless all of the files are that small.
    large = [f"`{name}` ({size / 1000:,.0f} kB)" for name, size in ranked if size >= 1000]
    return first_few(large or [f"`{name}` ({size} bytes)" for name, size in ranked], 3)
