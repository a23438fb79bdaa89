"""Makes bubblewrap work on a runner that GitHub hosts, which is thrown away after the job."""

import shlex
import shutil
from pathlib import Path

import click

from split_merge.model.markup import printable
from split_merge.process.child import run_child
from split_merge.process.environment import Environment
from split_merge.process.sandbox import NoSandbox, find_bubblewrap

_INSTALL = "apt-get install --yes --no-install-recommends bubblewrap"
_ALLOW = "sysctl kernel.apparmor_restrict_unprivileged_userns=0"
_SECONDS = 300


async def provide_bubblewrap(environment: Environment, checkout: Path) -> None:
    """Change only what is needed, and log each change. If it is not enough, the run itself stops and says so."""
    env = environment.for_git()
    if environment.variables.get("RUNNER_ENVIRONMENT") != "github-hosted" or not shutil.which(
        "apt-get", path=env["PATH"]
    ):
        return
    if not shutil.which("bwrap", path=env["PATH"]) and not await _sudo(_INSTALL, "Installing bubblewrap", env):
        await _sudo("apt-get update", "Updating the package lists", env)
        await _sudo(_INSTALL, "Installing bubblewrap", env)
    try:
        await find_bubblewrap(environment, checkout)
    except NoSandbox:
        await _sudo(_ALLOW, "Allowing user namespaces for the rest of this job", env)


async def _sudo(command: str, purpose: str, env: dict[str, str]) -> bool:
    click.echo(f"{purpose}, for `sandbox: true`: sudo {command}", err=True)
    try:
        done = await run_child(["sudo", "-n", *shlex.split(command)], cwd=Path("/"), env=env, seconds=_SECONDS)
    except FileNotFoundError:
        click.echo("This machine has no sudo.", err=True)
        return False
    if not done.ok:
        click.echo(printable(done.explain("It")), err=True)
    return done.ok
