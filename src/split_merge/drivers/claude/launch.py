"""Builds Claude Code's command line, so that the repository cannot configure it and it edits only its own files."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from split_merge.drivers.answers import form_of, schema_of
from split_merge.drivers.claude.directories import Directories
from split_merge.drivers.claude.program import QUIET
from split_merge.drivers.job import Job, WritingJob
from split_merge.drivers.prompts import Prompt
from split_merge.process.environment import Environment
from split_merge.task.agent import Agent

_FLAGS = (
    *("-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose", "--no-session-persistence"),
    # Without these, a repository's settings could run hooks, or send the key to another server.
    *("--restricted", "--safe-mode", "--setting-sources", "", "--strict-mcp-config", "--disable-slash-commands"),
    *("--permission-mode", "dontAsk"),
)
_FIXED_VARIABLES = {
    **QUIET,
    # Otherwise `@/some/path` in a file's text would pull that file into the prompt.
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",
    # Five retries take 15 seconds, which saves a paid conversation from a brief outage. The pool handles longer ones.
    "CLAUDE_CODE_MAX_RETRIES": "5",
    # With a login, Claude Code would cache prompts for an hour. That costs more, and the API refuses a one-hour cache
    # mark that follows our five-minute mark.
    "FORCE_PROMPT_CACHING_5M": "1",
}


def build_arguments(
    job: Job, agent: Agent, prompt: Prompt, directories: Directories, allowance_usd: float | None
) -> list[str | Path]:
    """Build Claude Code's arguments, and write the system prompt and the settings file that they name."""
    system = directories.temporary / "system.md"
    system.write_text(prompt.system, "utf-8", "replace")
    settings = directories.temporary / "settings.json"
    settings.write_text(json.dumps({"permissions": _permissions(job, directories.tree)}))

    line: list[str | Path] = [*_FLAGS, "--tools", ",".join(agent.tools)]
    if directories.old:
        line += ["--add-dir", directories.old]
    if directories.installed:
        line += ["--add-dir", directories.installed.root]
    line += ["--settings", settings, "--system-prompt-file", system]
    line += ["--json-schema", json.dumps(schema_of(form_of(job)))]
    line += ["--model", agent.model, "--max-turns", str(agent.max_turns)]
    if allowance_usd is not None:
        line += ["--max-budget-usd", f"{max(allowance_usd, 0.0001):.4f}"]
    if prompt.long_prefixes:
        # Other subagents wait to hear that the first response has begun.
        line.append("--include-partial-messages")
    return line


def build_environment(
    temporary: Path, environment: Environment, named: Sequence[str], *, login: bool
) -> dict[str, str]:
    """Build Claude Code's environment. `named` is the task's `env`. With `login`, the user's configuration is kept."""
    env = {"HOME": str(temporary), **environment.for_claude(named, as_user=login or bool(environment.provider))}
    # With an API key, Claude Code ignores the workspace's id, so send it as a header. A federated token needs no id.
    workspace = env.pop("ANTHROPIC_WORKSPACE_ID", "").strip()
    headers = env.get("ANTHROPIC_CUSTOM_HEADERS", "")
    has_key = environment.claude_key in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN") and not environment.provider
    if workspace and has_key and "anthropic-workspace-id" not in headers.lower():
        env["ANTHROPIC_CUSTOM_HEADERS"] = f"anthropic-workspace-id: {workspace}\n{headers}".strip()
    if not login:
        env["CLAUDE_CONFIG_DIR"] = str(temporary / "config")
    return {**env, "TMPDIR": str(temporary), "CLAUDE_CODE_TMPDIR": str(temporary), **_FIXED_VARIABLES}


def build_input(prompt: Prompt, *, tested: bool) -> bytes:
    """Build standard input: the prompt as two blocks, so that the first block can be cached by itself.

    A request may have four cache marks. We add a mark only for the `tested` version, which is known to use three.
    """
    mark = {"cache_control": {"type": "ephemeral"}} if prompt.reused and tested else {}
    content = [{"type": "text", "text": prompt.shared, **mark}, {"type": "text", "text": prompt.own}]
    line = json.dumps({"type": "user", "message": {"role": "user", "content": content}}, ensure_ascii=False)
    return f"{line}\n".encode(errors="replace")


def _permissions(job: Job, tree: Path | None) -> dict[str, list[str]]:
    """Build the permission rules. They go in a file, since on the command line a comma in a name could grant more."""
    if not tree:
        return {}
    if not isinstance(job, WritingJob):
        allowed = []
    elif job.works_alone:
        # Rules cannot express the job's limits. The tree is private, and what was written is checked afterwards.
        allowed = [f"Edit(/{_escape(tree)}/**)"]
    else:
        allowed = [f"Edit(/{_escape(tree / source.path)})" for source in job.sources]
    return {"allow": allowed, "deny": [f"Read(/{_escape(tree)}/.git/**)"]}


def _escape(path: Path) -> str:
    """Escape a path for a permission rule: first as a glob, and then for the parentheses of `Edit(...)`."""
    as_glob = re.sub(r"([\\\[\]*])", r"\\\1", str(path))
    return re.sub(r"([\\()])", r"\\\1", as_glob)
