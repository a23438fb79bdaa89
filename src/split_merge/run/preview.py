"""Foreseeing a run. This starts nothing, needs no key and changes nothing."""

from split_merge.drivers.claude.prices import BASIS
from split_merge.model.errors import SplitMergeError
from split_merge.model.preview import LeftOut, PlannedBucket, Preview
from split_merge.model.result import State
from split_merge.model.shard import Shard
from split_merge.plan.planning import NOT_SHARDED, make_plan, unmet_requirement
from split_merge.run.equipment import Equipment
from split_merge.run.execute import pipeline_for, warn_first
from split_merge.run.session import Session
from split_merge.run.workshop import Workshop


async def preview(session: Session, shards: int | None = None) -> Preview:
    task = session.task
    if shards and task.kind == "review":
        raise SplitMergeError(NOT_SHARDED)
    plan = await make_plan(session)
    shop = Workshop(await Equipment.gather(session, plan.listing), plan, lambda _: None, dry=True)
    forecast = pipeline_for(shop).forecast()
    warn_first(shop, forecast)
    if unmet := unmet_requirement(plan.closed, task):
        shop.journal.warn(unmet.message)

    def left_out(state: State) -> tuple[LeftOut, ...]:
        files = sorted((file for file in plan.closed if file.state == state), key=lambda file: file.path)
        return tuple(LeftOut(path=file.path, reason=file.reason, message=file.message) for file in files)

    basis = BASIS if task.kind == "edit" else f"{BASIS}, searchers only"
    # GitHub refuses an empty matrix, and an empty plan still needs its verdict.
    count = max(1, min(shards or 1, len(plan.units)))
    return Preview(
        task=task.name,
        buckets=tuple(
            PlannedBucket(subagent_id=job.id, paths=job.paths, weight=job.weight, concern=job.concern)
            for job in forecast.jobs
        ),
        skipped=left_out("skipped"),
        failed=left_out("failed"),
        cached=tuple(forecast.cached),
        cost_usd=None if forecast.cost_usd is None else round(forecast.cost_usd, 4),
        cost_basis=f"the {task.driver} driver's prices are not known" if forecast.cost_usd is None else basis,
        budget_usd=task.budget,
        notices=tuple(shop.journal.notices),
        matrix={"shard": [str(Shard(number, count)) for number in range(1, count + 1)]} if shards else None,
    )
