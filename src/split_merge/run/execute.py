"""A whole run, which has an outcome however it ends."""

import anyio

from split_merge.drivers.claude.program import MissingKey
from split_merge.drivers.runner import SubagentRunner
from split_merge.edit.pipeline import Editing
from split_merge.model.errors import RunnerError, SplitMergeError
from split_merge.model.events import RunFinished, RunStarted, Subscriber
from split_merge.model.report import Problem
from split_merge.model.result import FullResult
from split_merge.plan.planning import make_plan
from split_merge.pool.pool import CANCELLED
from split_merge.results.folder import clear_folder
from split_merge.run.conclusion import UNEXPLAINED, conclude, unchecked
from split_merge.run.equipment import Equipment
from split_merge.run.session import Session
from split_merge.run.workshop import Forecast, Pipeline, Workshop


async def execute(session: Session, emit: Subscriber) -> FullResult:
    """Run the task. A cancelled run still emits `RunFinished`, with its finished work, before it raises."""
    task, trigger = session.task, session.request.trigger
    if session.untrusted and task.forks != "run":
        why = f"This is a fork's code, and a {trigger and trigger.event} job holds the repository's secrets."
        return _refuse_or_skip(session, emit, why, "Use the pull_request event, or set `forks` to `skip` or `run`.")
    plan = await make_plan(session)
    shop = Workshop(await Equipment.gather(session, plan.listing), plan, emit)
    try:
        runner = SubagentRunner(await shop.equipment.driver(), task.timeout) if plan.owned else None
    except MissingKey:
        if not trigger or not (trigger.fork or trigger.dependabot):
            raise
        author = "a fork" if trigger.fork else "Dependabot"
        why = f"GitHub gives no secrets to a pull request from {author}, so there is no model key."
        cure = (
            "Push the commits to a branch of this repository" if trigger.fork else "Add the key as a Dependabot secret"
        )
        return _refuse_or_skip(session, emit, why, f"{cure}, or set `forks: skip` to pass without checking.")
    return await _run(shop, runner)


async def _run(shop: Workshop, runner: SubagentRunner | None) -> FullResult:
    session, journal = shop.session, shop.journal
    pipeline = pipeline_for(shop)
    clear_folder(session.request.out)
    journal.emit(RunStarted(shop.task, session.repo.head, sum(len(unit.paths) for unit in shop.plan.units)))
    warn_first(shop, pipeline.forecast())
    error: Problem | None = UNEXPLAINED
    try:
        error = await _work(shop, pipeline, runner)
    except anyio.get_cancelled_exc_class():
        error, session.scratch.patience = CANCELLED, 1
        raise
    finally:
        with anyio.CancelScope(shield=True):
            full = await conclude(shop, pipeline.harvest(), error)
            journal.emit(RunFinished(full))
    shop.cache.prune()
    return full


def pipeline_for(shop: Workshop) -> Pipeline:
    if shop.task.kind == "edit":
        return Editing(shop)
    from split_merge.review.pipeline import Reviewing

    return Reviewing(shop)


def warn_first(shop: Workshop, forecast: Forecast) -> None:
    for warning in (*shop.session.loaded.notices, *shop.equipment.warnings()):
        shop.journal.warn(warning)
    if shop.task.kind == "edit" and shop.task.scope == "lines" and not shop.plan.listing.merge_base:
        shop.journal.warn("`scope: lines` needs a change to measure by. Without one, every line is in scope.")
    if (budget := shop.pool.budget) and forecast.cost_usd and forecast.cost_usd > budget.total:
        shop.journal.warn(
            f"This run may cost about ${forecast.cost_usd:.2f}, which is over its budget of ${budget.total:.2f}."
        )


async def _work(shop: Workshop, pipeline: Pipeline, runner: SubagentRunner | None) -> Problem | None:
    if not runner:
        return None
    task, error = shop.task, None
    try:
        try:
            await pipeline.work(runner)
        except RunnerError as stopped:
            if stopped.kind == "system":
                raise
            error = Problem.of(stopped)
        # Claude Code alone cannot reach the checkout, so its users may go on editing while it runs.
        watch = not shop.session.uses_claude or bool(task.setup or task.check or task.verify)
        return await shop.workspaces.trespass(watch_checkout=watch) or error
    except (OSError, SplitMergeError) as broken:
        # If the disk is full, this makes room for the result.
        shop.workspaces.discard()
        return Problem(kind="system", message=str(broken))


def _refuse_or_skip(session: Session, emit: Subscriber, why: str, cure: str) -> FullResult:
    if session.task.forks != "skip":
        raise SplitMergeError(f"{why} {cure}")
    clear_folder(session.request.out)
    full = unchecked(session, why)
    emit(RunFinished(full))
    return full
