"""The start of a run: opening the repository, loading the task, and making the pipeline that will do the work."""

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
from split_merge.model.shard import Shard
from split_merge.model.stored import StoredCost
from split_merge.model.task import Task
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
from split_merge.render.words import quoted_keys
from split_merge.results.folder import NAMES
from split_merge.run.options import Options
from split_merge.run.selecting import open_edit_run, plan_files
from split_merge.task.load import LoadedTask, TaskSource, Vet, load_task
from split_merge.workspaces.lending import Workspaces

Load = Callable[[TaskSource, Repo, Vet], Awaitable[LoadedTask]]
"""The type of `load_task`."""


@contextlib.asynccontextmanager
async def open_run(options: Options, *, dry: bool = False, load: Load = load_task) -> AsyncIterator[RunContext]:
    """Open the repository, load the task, and yield the run's context. Its temporary files are removed afterwards.

    A `dry` run writes nothing to the cache.
    """
    started = anyio.current_time()
    options.environment.check_depth()
    with scratch_space(options.environ) as scratch:
        repo = await _open_repo(options, scratch)
        loaded = await load(options.source, repo, _check_agents_fit_driver)
        task = loaded.task
        secrets = Secrets(options.environ, task.env)
        log = RunLog(secrets, started)
        cache = Cache(options.cache_folder, log.warn, read_only=dry or repo.untrusted)
        shell = _make_shell(options, task, repo, scratch, dry=dry)
        driver = _make_driver(options, loaded, replace(shell, for_subagent=True), scratch, secrets)

        # The cache keeps the ratio of the last run's real cost to its forecast. The budget scales forecasts by it.
        cost_key = fingerprint(["cost", task.driver, loaded.words])
        last_cost = cache.get(cost_key, StoredCost)
        budget = _make_budget(task, options.shard, last_cost) if driver.spends else None
        yield RunContext(
            repo=repo,
            task=task,
            loaded=loaded,
            driver=driver,
            shell=shell,
            cache=cache,
            pool=Pool(log, workers=task.workers, retries=task.retries, timeout=task.timeout, budget=budget),
            workspaces=Workspaces(repo, task, shell, scratch, for_codemod=driver.sees_checkout_form),
            log=log,
            secrets=secrets,
            scratch=scratch,
            shard=options.shard,
        )
        if budget and budget.ratio and log.attempts:
            cache.put(cost_key, StoredCost(ratio=budget.ratio))


async def _open_repo(options: Options, scratch: Scratch) -> Repo:
    """Make the private repository in which the run works."""
    checkout = await Checkout.find(options.directory, options.environment)
    _check_cache_is_outside(options.cache_folder, checkout)
    outputs = _outputs_in_checkout(options.folder, checkout)
    store = Store(checkout, scratch.root / "store", options.login)
    repo = await Repo.take(store, options.trigger, staged=options.staged, index=options.environ.get("GIT_INDEX_FILE"))
    return replace(repo, outputs=outputs)


def _check_cache_is_outside(directory: Path | None, checkout: Checkout) -> None:
    if directory and (checkout.locate(directory) or checkout.locate(directory.resolve())):
        raise SplitMergeError(
            f"The cache directory {directory} is inside the work tree, where a pull request could supply its entries. "
            "Give --cache-dir a place outside it, or use --no-cache."
        )


def _outputs_in_checkout(folder: Path | None, checkout: Checkout) -> tuple[str, ...]:
    """Return the paths that a result folder inside the checkout takes up, so that the run does not select them."""
    inside = checkout.locate(folder) if folder else None
    if not inside:
        return ()
    if behind_link(checkout.root / inside):
        raise SplitMergeError(f"--out {inside} goes through a link in the work tree. Give it another place.")
    return tuple(f"{inside}/{name}".removeprefix("./") for name in NAMES)


def _check_agents_fit_driver(loaded: LoadedTask) -> None:
    driver_class(loaded.task).validate_agents(loaded.agents)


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
    if options.driver:
        return FunctionDriver(options.driver, *arguments)
    return driver_class(loaded.task)(*arguments)


def _make_budget(task: Task, shard: Shard | None, last_cost: StoredCost | None) -> Budget:
    """Make the run's budget. Each shard gets an equal share of the task's."""
    dollars = task.budget / shard.count if shard else task.budget
    return Budget(dollars, task.workers, last_cost.ratio if last_cost else None)


async def plan_work(context: RunContext, options: Options) -> tuple[Plan, Pipeline]:
    """Select the files, and make the pipeline for the task's kind. A run imports only the pipeline that it uses."""
    plan = await plan_files(context, options)
    await context.driver.locate()
    if context.task.kind == "repair":
        from split_merge.repair.hooks import RepairHooks

        hooks = await RepairHooks.open(context, plan.listing)
        return plan, await open_edit_run(context, plan, options, hooks)
    if context.task.kind == "edit":
        return plan, await open_edit_run(context, plan, options)
    if options.resume:
        raise SplitMergeError("--resume keeps the edits of an earlier result, and a review makes none. Remove it.")
    from split_merge.review.pipeline import ReviewPipeline

    return plan, await ReviewPipeline.open(context, plan, options.discussion, may_leave_out=options.everything)


def log_plan_warnings(context: RunContext, plan: Plan) -> None:
    """Log the warnings that loading the task and planning its work gave rise to."""
    task = context.task
    for warning in (*context.loaded.notices, *plan.notices, *context.driver.warnings):
        context.log.warn(warning)
    if exposed := exposure_warning(task, context.repo.trigger, context.shell.environment):
        context.log.warn(exposed)
    if task.kind == "edit" and task.scope == "lines" and not plan.listing.merge_base:
        context.log.warn("`scope: lines` needs a change to measure by. Without one, every line is in scope.")


def exposure_warning(task: Task, trigger: Trigger | None, environment: Environment) -> str | None:
    """Return a warning if a fork's code would run without a sandbox in a job that holds a secret."""
    keys = task.command_keys
    if task.sandbox or not keys or not (trigger and trigger.fork):
        return None
    # A private repository can send its secrets to a fork's `pull_request` too.
    has_key = any(is_model_key(name) and value.strip() for name, value in environment.variables.items())
    if not (trigger.privileged or has_key or environment.variables.get("ACTIONS_ID_TOKEN_REQUEST_TOKEN")):
        return None
    return (
        f"A fork's code can run in this task's {quoted_keys(keys)}, and from there read the job's secrets. "
        "Remove `sandbox: false`."
    )
