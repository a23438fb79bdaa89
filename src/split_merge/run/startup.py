"""What comes before any subagent: opening the repository, loading the task and planning the work."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace
from pathlib import Path

import anyio

from split_merge.cache.store import Cache
from split_merge.context import Pipeline, RunContext
from split_merge.drivers.base import BaseDriver
from split_merge.drivers.choose import driver_class
from split_merge.drivers.programs import FunctionDriver
from split_merge.git.checkout import Checkout, behind_link
from split_merge.git.repo import Repo
from split_merge.git.store import Store
from split_merge.model.errors import SplitMergeError
from split_merge.model.stored import StoredCost
from split_merge.model.task import COMMAND_KEYS, Task
from split_merge.model.trigger import Trigger
from split_merge.model.values import fingerprint
from split_merge.plan.planning import Plan
from split_merge.pool.budget import Budget
from split_merge.pool.log import RunLog
from split_merge.pool.pool import Pool
from split_merge.process.command import Shell
from split_merge.process.environment import Environment, is_model_key
from split_merge.process.policy import make_shell
from split_merge.process.scratch import Scratch, scratch_space
from split_merge.process.secrets import Secrets
from split_merge.results.folder import NAMES
from split_merge.run.options import Options
from split_merge.run.selecting import open_edit_run, plan_files
from split_merge.task.load import LoadedTask, TaskSource, Vet, load_task
from split_merge.workspaces.lending import Workspaces

Load = Callable[[TaskSource, Repo, Vet], Awaitable[LoadedTask]]


@contextlib.asynccontextmanager
async def open_run(options: Options, *, dry: bool = False, load: Load = load_task) -> AsyncIterator[RunContext]:
    """Open the repository and load the task. A `dry` run writes nothing to the cache."""
    started = anyio.current_time()
    options.environment.check_depth()
    with scratch_space(options.environ) as scratch:
        repo = await _open_repo(options, scratch)
        loaded = await load(options.source, repo, lambda one: driver_class(one.task).vet(one.agents))
        task = loaded.task
        secrets = Secrets(options.environ, task.env)
        log = RunLog(secrets, started)
        cache = Cache(options.cache_folder, log.warn, read_only=dry or repo.untrusted)
        shell = _make_shell(options, task, repo, scratch, dry=dry)
        driver = _make_driver(options, loaded, replace(shell, for_subagent=True), scratch, secrets)

        cost_key = fingerprint(["cost", task.driver, loaded.words])
        earlier = cache.get(cost_key, StoredCost)
        share = task.budget / (options.shard.count if options.shard else 1)
        budget = Budget(share, task.workers, earlier.ratio if earlier else None) if driver.spends else None
        pool = Pool(log, workers=task.workers, retries=task.retries, timeout=task.timeout, budget=budget)
        workspaces = Workspaces(repo, task, shell, scratch, for_codemod=driver.sees_checkout_form)
        yield RunContext(
            repo, task, loaded, driver, shell, cache, workspaces, pool, log, secrets, scratch, options.shard
        )
        if budget and budget.ratio and log.attempts:
            cache.put(cost_key, StoredCost(ratio=budget.ratio))


async def _open_repo(options: Options, scratch: Scratch) -> Repo:
    checkout = await Checkout.find(options.directory, options.environment)
    _check_cache_place(options.cache_folder, checkout)
    inside = checkout.locate(options.folder) if options.folder else None
    if inside and behind_link(checkout.root / inside):
        raise SplitMergeError(f"--out {inside} goes through a link in the work tree. Give it another place.")
    store, index = Store(checkout, scratch.root / "store", options.login), options.environ.get("GIT_INDEX_FILE")
    repo = await Repo.take(store, options.trigger, staged=options.staged, index=index)
    return replace(repo, outputs=tuple(f"{inside}/{name}".removeprefix("./") for name in NAMES if inside))


def _make_shell(options: Options, task: Task, repo: Repo, scratch: Scratch, *, dry: bool) -> Shell:
    return make_shell(
        options.environment,
        task,
        repo.checkout.root,
        scratch,
        private=[repo.checkout.common, options.cache_folder, options.folder],
        planning=dry,
        may_ask=options.may_ask,
        grant=options.grant,
    )


def _make_driver(options: Options, loaded: LoadedTask, shell: Shell, scratch: Scratch, secrets: Secrets) -> BaseDriver:
    arguments = (loaded.task, loaded.agents, options.environment, shell, scratch, secrets)
    return FunctionDriver(options.driver, *arguments) if options.driver else driver_class(loaded.task)(*arguments)


def _check_cache_place(directory: Path | None, checkout: Checkout) -> None:
    if directory and (checkout.locate(directory) or checkout.locate(directory.resolve())):
        raise SplitMergeError(
            f"The cache directory {directory} is inside the work tree, where a pull request could supply its entries. "
            "Give --cache-dir a place outside it, or use --no-cache."
        )


async def plan_work(context: RunContext, options: Options) -> tuple[Plan, Pipeline]:
    """Select the files, and make the pipeline for the task's kind."""
    plan = await plan_files(context, options)
    await context.driver.locate()
    if context.task.kind == "repair":
        from split_merge.repair.hooks import RepairHooks

        return plan, await open_edit_run(context, plan, options, await RepairHooks.open(context, plan.listing))
    if context.task.kind == "edit":
        return plan, await open_edit_run(context, plan, options)
    if options.resume:
        raise SplitMergeError("--resume keeps the edits of an earlier result, and a review makes none. Remove it.")
    from split_merge.review.pipeline import ReviewPipeline

    return plan, await ReviewPipeline.open(context, plan, options.discussion, may_leave_out=options.everything)


def log_plan_warnings(context: RunContext, plan: Plan) -> None:
    task = context.task
    for warning in (*context.loaded.notices, *plan.notices, *context.driver.warnings):
        context.log.warn(warning)
    if exposed := exposure_warning(task, context.repo.trigger, context.shell.environment):
        context.log.warn(exposed)
    if task.kind == "edit" and task.scope == "lines" and not plan.listing.merge_base:
        context.log.warn("`scope: lines` needs a change to measure by. Without one, every line is in scope.")


def exposure_warning(task: Task, trigger: Trigger | None, environment: Environment) -> str | None:
    """Warn of a fork's code that runs beside a secret with no sandbox."""
    keys = [f"`{key}`" for key in COMMAND_KEYS if task.commands(key)]
    if task.sandbox or not keys or not (trigger and trigger.fork):
        return None
    # A private repository can send its secrets to a fork's `pull_request` too.
    has_key = any(is_model_key(name) and value.strip() for name, value in environment.variables.items())
    if not (trigger.privileged or has_key or environment.variables.get("ACTIONS_ID_TOKEN_REQUEST_TOKEN")):
        return None
    return (
        f"A fork's code can run in this task's {' and '.join(keys)}, and from there read the job's secrets. "
        "Remove `sandbox: false`."
    )
