"""Starting Claude Code so that nothing in the repository configures it and it can edit only what it owns."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from split_merge.drivers.answers import schema_of
from split_merge.drivers.base import Assignment
from split_merge.drivers.claude.program import QUIET
from split_merge.drivers.prompts import Prompt
from split_merge.process.environment import Environment
from split_merge.task.agent import Agent

_FLAGS = (
    *("-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose", "--no-session-persistence"),
    # Without these, a repository's settings could run hooks, or send the key to another server.
    *("--restricted", "--safe-mode", "--setting-sources", "", "--strict-mcp-config", "--disable-slash-commands"),
    *("--permission-mode", "dontAsk"),
)
_SETTINGS = {
    **QUIET,
    # Otherwise `@/some/path` in a file's text would pull that file into the prompt.
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",
    # These 15 seconds of retries keep a paid conversation through a blip. Longer waits are the pool's business.
    "CLAUDE_CODE_MAX_RETRIES": "5",
    # With a login it would cache for an hour. That costs more, and the API refuses it after our shorter cache mark.
    "FORCE_PROMPT_CACHING_5M": "1",
}


def arguments(assignment: Assignment, agent: Agent, prompt: Prompt) -> list[str | Path]:
    """The command line after the program. This writes the files that it names."""
    assert assignment.temporary
    system, settings = assignment.temporary / "system.md", assignment.temporary / "settings.json"
    system.write_text(prompt.system, "utf-8", "replace")
    settings.write_text(json.dumps({"permissions": _permissions(assignment)}))
    allowance = assignment.receipt.allowance_usd
    return [
        *(*_FLAGS, "--tools", ",".join(agent.tools)),
        *(("--add-dir", assignment.tree) if assignment.tree else ()),
        *(("--add-dir", assignment.installed.root) if assignment.installed else ()),
        *("--settings", settings, "--system-prompt-file", system),
        *("--json-schema", json.dumps(schema_of(assignment.role))),
        *("--model", agent.model, "--max-turns", str(agent.max_turns)),
        *(("--max-budget-usd", f"{max(allowance, 0.0001):.4f}") if allowance is not None else ()),
        # Others wait to hear that its first response has begun.
        *(("--include-partial-messages",) if prompt.long_prefixes else ()),
    ]


def variables(assignment: Assignment, environment: Environment, named: Sequence[str], *, login: bool) -> dict[str, str]:
    """`named` are the task's `env`. With `login`, Claude Code keeps the user's own configuration directory."""
    assert assignment.temporary
    temporary = str(assignment.temporary)
    env = environment.for_claude(named, as_user=login or bool(environment.provider))
    # Claude Code sends no workspace with a key, and a federated token names its own.
    workspace, headers = env.pop("ANTHROPIC_WORKSPACE_ID", "").strip(), env.get("ANTHROPIC_CUSTOM_HEADERS", "")
    keyed = environment.claude_key in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN") and not environment.provider
    if workspace and keyed and "anthropic-workspace-id" not in headers.lower():
        env["ANTHROPIC_CUSTOM_HEADERS"] = f"anthropic-workspace-id: {workspace}\n{headers}".strip()
    own = {} if login else {"CLAUDE_CONFIG_DIR": f"{temporary}/config"}
    return {"HOME": temporary, **env, **own, "TMPDIR": temporary, "CLAUDE_CODE_TMPDIR": temporary, **_SETTINGS}


def message(assignment: Assignment, prompt: Prompt, *, tested: bool) -> bytes:
    """Standard input: the prompt as two blocks, so that the first can be cached by itself.

    A request may have four cache marks. Only of the `tested` version do we know that it leaves us one.
    """
    where = f"Your working directory is {assignment.workspace}, and paths are relative to it."
    if assignment.tree:
        where += f" It holds little but your own files. Read and search the whole repository at {assignment.tree}."
    if assignment.installed:
        where += f" {assignment.installed.directions(absolute=True)}"
    mark = {"cache_control": {"type": "ephemeral"}} if prompt.reused and tested else {}
    own = f"{where}\n\n{prompt.own}".strip()
    content = [{"type": "text", "text": prompt.shared, **mark}, {"type": "text", "text": own}]
    line = json.dumps({"type": "user", "message": {"role": "user", "content": content}}, ensure_ascii=False)
    return f"{line}\n".encode(errors="replace")


def _permissions(assignment: Assignment) -> dict[str, list[str]]:
    """These go in a file: on the command line, a name with a comma or a bracket could grant other rights."""
    owned = (*assignment.paths, *assignment.companions) if assignment.role == "editor" else ()
    return {
        "allow": [f"Edit(/{_escape(assignment.workspace / path)})" for path in owned],
        "deny": [f"Read(/{_escape(root)}/.git/**)" for root in (assignment.workspace, assignment.tree) if root],
    }


def _escape(path: Path) -> str:
    as_glob = re.sub(r"([\\\[\]*])", r"\\\1", str(path))
    return re.sub(r"([\\()])", r"\\\1", as_glob)
