"""Foreseeing a run. This runs only `before` and `find`, needs no key and changes nothing."""

from collections import Counter
from collections.abc import Sequence

from split_merge.context import RunContext
from split_merge.edit.before import run_before
from split_merge.model.errors import SplitMergeError
from split_merge.model.preview import LeftOut, Places, PlannedBucket, Preview
from split_merge.model.result import State
from split_merge.model.shard import Shard
from split_merge.model.task import Role
from split_merge.model.values import first_few
from split_merge.plan.planning import NOT_SHARDED
from split_merge.results.record import unmet_requirements
from split_merge.run.options import Options
from split_merge.run.startup import log_plan_warnings, open_run, plan_work


async def preview(options: Options, shards: int | None = None) -> Preview:
    async with open_run(options, dry=True) as context:
        task, driver, budget = context.task, context.driver, context.pool.budget
        if shards and task.kind == "review":
            raise SplitMergeError(NOT_SHARDED)
        context = await run_before(context)
        plan, pipeline = await plan_work(context, options)
        forecast = pipeline.preview()
        log_plan_warnings(context, plan)
        context.warn_if_dear(forecast.cost_usd)
        for warning in costly_rules(context, [(bucket.paths, bucket.weight) for bucket in forecast.buckets]):
            context.log.warn(warning)
        for problem in set(unmet_requirements(plan.closed, task).values()):
            context.log.warn(problem.message)

    def left_out(state: State) -> tuple[LeftOut, ...]:
        files = sorted((file for file in plan.closed if file.state == state), key=lambda file: file.path)
        return tuple(LeftOut(path=file.path, reason=file.reason, message=file.message) for file in files)

    skipped = {file.path for file in plan.closed if file.state == "skipped" and file.reason != "no_rule"}
    governable = sorted(path for path in plan.selected if path not in skipped)
    priced = driver.forecast(task.roles[0], "", 0, 0) is not None
    learned = f"; times {budget.ratio:.1f}, as the task's last run cost" if budget and budget.ratio else ""
    places = (
        Places(path=path, count=len(found), part=plan.part_of(path) if plan.part_of else None)
        for path, found in sorted(plan.places.items())
    )
    # GitHub refuses an empty matrix, and an empty plan still needs its verdict.
    count = max(1, min(shards or 1, len(plan.units)))
    return Preview(
        task=task.name,
        buckets=tuple(
            PlannedBucket(subagent_id=bucket.id, paths=bucket.paths, weight=bucket.weight, concern=bucket.concern)
            for bucket in forecast.buckets
        ),
        skipped=left_out("skipped"),
        failed=left_out("failed"),
        rules=context.loaded.rules.planned(governable),
        ungoverned=context.loaded.rules.ungoverned(governable),
        cached=tuple(forecast.cached),
        before=tuple(context.before),
        places=tuple(places) if task.find else None,
        cost_usd=round(context.expected_cost(forecast.cost_usd), 4) if priced else None,
        cost_basis=driver.cost_basis + learned,
        budget_usd=task.budget,
        notices=tuple(context.log.notices),
        matrix={"shard": [str(Shard(number, count)) for number in range(1, count + 1)]} if shards else None,
    )


def costly_rules(context: RunContext, buckets: Sequence[tuple[Sequence[str], int]]) -> list[str]:
    """Warn if rules are most of what buckets with these paths and weights cost. Without prices, bytes stand in."""
    loaded = context.loaded
    role: Role = "searcher" if context.task.kind == "review" else "editor"
    sent: Counter[tuple[str, int]] = Counter()
    bare = whole = 0.0

    def cost(words: str, paths: Sequence[str], weight: int) -> float:
        return context.driver.forecast(role, words, weight, len(paths), 0, len(buckets)) or len(words) + weight

    if not loaded.rules:
        return []
    for paths, weight in buckets:
        bare += cost(loaded.prompt, paths, weight)
        whole += cost(loaded.prompt + loaded.rules.text_for(paths), paths, weight)
        sizes = {rule.place or rule.path: len(rule.shown.encode()) for p in paths for rule in loaded.rules.governing(p)}
        sent.update({rule: rule[1] for rule in sizes.items()})
    if whole <= 2 * bare:
        return []
    # A file of under a kilobyte is worth naming only if all are.
    files = [(path, size) for (path, size), _ in sent.most_common()]
    large = [f"`{path}` ({size / 1000:,.0f} kB)" for path, size in files if size >= 1000]
    largest = first_few(large or [f"`{path}` ({size} bytes)" for path, size in files], 3)
    return [
        f"Rules are about {1 - bare / whole:.0%} of the bill: {largest}. In `rules`, leave files out with `!PATTERN`, "
        "or pick a section with `FILE#Heading`."
    ]
