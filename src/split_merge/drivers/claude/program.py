"""Finds the Claude Code binary, and the credentials to run it with."""

import contextlib
import importlib.util
import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from split_merge.drivers.base import MissingKey
from split_merge.model.errors import SplitMergeError
from split_merge.process.child import run_child
from split_merge.process.environment import Environment

TESTED_VERSION = "2.1.358"
OVERRIDE = "SPLIT_MERGE_CLAUDE"
"""The variable with which a user names another Claude Code binary."""
QUIET = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
NOT_INSTALLED = (
    "Claude Code was not found. Install split-merge with its `claude` extra, put `claude` on PATH, or name the binary "
    f"in {OVERRIDE}."
)


@dataclass(frozen=True)
class Program:
    path: Path
    version: str

    @property
    def warning(self) -> str | None:
        if self.version == TESTED_VERSION:
            return None
        return (
            f"Claude Code {self.version} has not been tested with split-merge. The `claude` extra installs "
            f"{TESTED_VERSION}, which has."
        )


async def find_program(environment: Environment, home: Path) -> Program | None:
    """Find the binary that the environment names, else the pinned binary, else the user's own."""
    env = environment.for_claude((), as_user=False)
    named = environment.variables.get(OVERRIDE)
    pinned = None if named else _pinned()
    if pinned:
        return pinned
    found = shutil.which(named or "claude", path=env["PATH"])
    if not found:
        if named:
            raise SplitMergeError(f"{OVERRIDE} names {named}, which is not a program. Correct it, or unset it.")
        return None
    path = Path(found).absolute()
    finished = await run_child([path, "--version"], cwd=home, env={"PATH": env["PATH"], "HOME": str(home)}, seconds=30)
    version = re.search(rb"\d+\.\d+\.\d+", finished.stdout)
    return Program(path, version[0].decode() if version else "of an unknown version")


async def make_ripgrep(program: Program, directory: Path) -> Path | None:
    """Write an `rg` that obeys no ignore file, and return the directory to put on PATH. None if it does not work.

    Claude Code's own search skips the tracked files that a .gitignore, .ignore or .rgignore names, so a pull request
    could hide code from its reviewers. The binary is ripgrep when it is started under the name `rg`.
    """
    bundled, script = directory / "rg", directory / "bin/rg"
    bundled.symlink_to(program.path)
    script.parent.mkdir()
    script.write_text(f'#!/bin/sh\nexec {shlex.quote(str(bundled))} --no-config --no-ignore "$@"\n')
    script.chmod(0o700)
    with contextlib.suppress(OSError):
        finished = await run_child([script, "--version"], cwd=directory, env={"HOME": str(directory)}, seconds=30)
        if finished.stdout.startswith(b"ripgrep"):
            return script.parent
    return None


async def needs_login(program: Program, environment: Environment, home: Path) -> bool:
    """Whether subagents must use the user's own login. Raises `MissingKey` if there is neither a key nor a login."""
    if environment.provider or environment.claude_key:
        return False
    if environment.in_ci:
        raise MissingKey(
            "There is no model key. Give the action `anthropic-api-key` or `claude-code-oauth-token` from a secret, or "
            "set ANTHROPIC_API_KEY, CLAUDE_CODE_OAUTH_TOKEN or, to store no key, ANTHROPIC_FEDERATION_RULE_ID."
        )
    env = {"HOME": str(home), **environment.for_claude((), as_user=True), **QUIET}
    auth_status = await run_child([program.path, "auth", "status"], cwd=home, env=env, seconds=30)
    if not auth_status.ok:
        raise MissingKey(
            "There is no model key, and Claude Code is not logged in. Set ANTHROPIC_API_KEY or "
            f"CLAUDE_CODE_OAUTH_TOKEN, or run `{program.path} auth login`. For another provider, set `driver: api`."
        )
    return True


def _pinned() -> Program | None:
    """Find the binary that the `claude` extra installs."""
    # Importing the package takes over a second, and we only need the path of its binary.
    spec = importlib.util.find_spec("claude_agent_sdk")
    path = Path(spec.origin).parent / "_bundled/claude" if spec and spec.origin else None
    if path and path.exists() and path.with_suffix(".version").exists():
        return Program(path, path.with_suffix(".version").read_text().split()[0])
    return None
