"""Tells the steps of `action.yml` what to install, restore, download, save and upload."""

import json
import secrets
import shlex
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import click

from split_merge.action.inputs import Inputs
from split_merge.drivers.base import BaseDriver
from split_merge.drivers.claude.program import OVERRIDE
from split_merge.github import runner
from split_merge.model.errors import SplitMergeError
from split_merge.model.markup import printable
from split_merge.model.task import COMMAND_KEYS, Task
from split_merge.process.child import run_child
from split_merge.process.environment import Environment
from split_merge.process.sandbox import NoSandbox, find_bubblewrap
from split_merge.replay.runs import in_work_tree
from split_merge.run.destination import artifact_name
from split_merge.run.options import Options
from split_merge.run.publish import find_last_run
from split_merge.run.shutdown import until_interrupted
from split_merge.run.startup import open_run

# Anyone can start these, and they run on the default branch, so GitHub lets them only read its cache.
_READ_ONLY_EVENTS = ("pull_request_target", "workflow_run", "issue_comment", "issues", "discussion_comment")
_INSTALL = "apt-get install --yes --no-install-recommends bubblewrap"
# A kernel may have either of these switches, both or neither, hence --ignore.
_ALLOW = "sysctl --ignore kernel.apparmor_restrict_unprivileged_userns=0 kernel.unprivileged_userns_clone=1"
_SUDO_SECONDS = 300


@dataclass(frozen=True)
class _Needs:
    name: str
    """The task's name, from which the names of its cache and its artifact are made."""
    extra: str = ""
    """The package extra that the task's driver needs installed."""
    restores_cache: bool = False
    saves_cache: bool = False


def prepare(options: Options, inputs: Inputs) -> int:
    """Set the outputs that steer the later steps of `action.yml`."""
    if not options.directory.is_dir():
        raise SplitMergeError(f"working-directory: {options.directory} is not a directory.")
    environ, step, shard = options.environ, inputs.step, options.shard
    needs = until_interrupted(lambda: _find_needs(options, inputs))
    if step == "replay":
        # A replay's cache and artifact must not take the place of the gate's.
        needs = replace(needs, name=f"{needs.name}@replay")
    artifact, home = artifact_name(needs.name), Path(environ["SPLIT_MERGE_HOME"])
    # actions/cache restores only to the path that was saved, so this one cannot lie in the new home.
    cache = Path(environ["RUNNER_TEMP"]) / "split-merge-cache" / needs.name
    cache.mkdir(parents=True, exist_ok=True)
    # No name holds a colon, so no task's prefix is the start of another's.
    prefix = f"split-merge:{needs.name}:"
    run_id = inputs.given.get("run-id", "")
    upload = f"{artifact}@shard-{shard.number}" if shard else artifact
    outputs = {
        "extra": needs.extra,
        "restore-cache": json.dumps(needs.restores_cache),
        "save-cache": json.dumps(needs.saves_cache),
        "cache-dir": str(cache),
        "cache-prefix": prefix,
        "cache-key": prefix + secrets.token_hex(8),
        "download": {"merge": f"{artifact}@shard-*", "publish": artifact}.get(step, ""),
        "run-id": str(find_last_run(options, needs.name)) if run_id == "last" else run_id,
        "downloads-dir": str(home / "downloads"),
        "upload": upload if step in ("all", "run", "merge", "replay") else "",
        "upload-needed": json.dumps(step in ("run", "merge")),
    }
    runner.set_outputs(outputs, environ)
    return 0


async def _find_needs(options: Options, inputs: Inputs) -> _Needs:
    step = inputs.step
    if step in ("publish", "rerun"):
        return _Needs(inputs.task_to_publish().name)
    source = in_work_tree(options) if step == "replay" else options
    try:
        async with open_run(replace(source, cache=False)) as context:
            task, driver, repo = context.task, context.driver, context.repo
            successor = context.loaded.successor
    except SplitMergeError:
        # `work` meets the same error, and can say so on the pull request.
        return _Needs(inputs.task_to_publish().name)
    # If the base's task cannot run, the pull request's own takes its place.
    tasks = [task, successor.loaded.task] if successor else [task]
    if any(_needs_sandbox(candidate, step) for candidate in tasks):
        await provide_bubblewrap(options.environment, repo.checkout.root)
    saves_cache = _may_save_cache(options, step) and not repo.untrusted
    if saves_cache and _cache_is_read_only(options):
        saves_cache = False
        caches_work = driver.reuse if task.reuse is None else task.reuse
        if caches_work:
            runner.warn(_not_saved(options.environ["GITHUB_EVENT_NAME"]), options.environ)
    return _Needs(task.name, _extra_to_install(driver, step, options), options.cache, saves_cache)


def _extra_to_install(driver: BaseDriver, step: str, options: Options) -> str:
    if step not in ("all", "run", "replay"):
        return ""
    if driver.extra == "claude" and options.environ.get(OVERRIDE):
        return ""  # The workflow brings its own Claude Code.
    return driver.extra or ""


def _may_save_cache(options: Options, step: str) -> bool:
    # Shards leave the saving to the merge, so that there is one cache and it holds the work of them all.
    return options.cache and step != "plan" and not options.shard


def _needs_sandbox(task: Task, step: str) -> bool:
    keys = ("before", "find") if step == "plan" else COMMAND_KEYS
    return bool(task.sandbox) and any(map(task.commands, keys))


def _cache_is_read_only(options: Options) -> bool:
    """Whether the job may only read the Actions cache.

    The runner gives ACTIONS_CACHE_MODE only to JavaScript actions, so here only the workflow can have set it.
    """
    default = "read" if options.environ.get("GITHUB_EVENT_NAME") in _READ_ONLY_EVENTS else "write"
    return not (options.environ.get("ACTIONS_CACHE_MODE") or default).startswith("write")


def _not_saved(event: str) -> str:
    return (
        f"The Actions cache is read-only in this {event} job, so its work is not kept and the next run pays for it "
        "again. Use the pull_request event, or give the job `cache-mode: write` and this step "
        "`ACTIONS_CACHE_MODE: write` in `env`. `cache: false` ends this warning."
    )


async def provide_bubblewrap(environment: Environment, checkout: Path) -> None:
    """Make bubblewrap work on a runner that GitHub hosts, which is thrown away after the job.

    It changes only what is needed, and logs each change. If that is not enough, the run itself stops and says so.
    """
    env = environment.for_git()
    is_hosted = environment.variables.get("RUNNER_ENVIRONMENT") == "github-hosted"
    if not is_hosted or not shutil.which("apt-get", path=env["PATH"]):
        return
    if not shutil.which("bwrap", path=env["PATH"]) and not await _sudo(_INSTALL, "Installing bubblewrap", env):
        await _sudo("apt-get update", "Updating the package lists", env)
        await _sudo(_INSTALL, "Installing bubblewrap", env)
    try:
        await find_bubblewrap(environment, checkout)
    except NoSandbox:
        await _sudo(_ALLOW, "Allowing user namespaces for the rest of this job", env)


async def _sudo(command: str, purpose: str, env: dict[str, str]) -> bool:
    click.echo(f"{purpose}, for the sandbox: sudo {command}", err=True)
    try:
        done = await run_child(["sudo", "-n", *shlex.split(command)], cwd=Path("/"), env=env, seconds=_SUDO_SECONDS)
    except FileNotFoundError:
        click.echo("This machine has no sudo.", err=True)
        return False
    if not done.ok:
        click.echo(printable(done.explain("It")), err=True)
    return done.ok
