"""Agent files: Markdown with front matter, in the format of `.claude/agents/`.

They are parsed here rather than by Claude Code, which drops a misspelled tool silently and ignores `maxTurns`.
"""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import resources
from typing import Self

from split_merge.model.errors import SplitMergeError
from split_merge.model.spelling import did_you_mean
from split_merge.model.task import Role
from split_merge.task.yaml_file import Keys, read_keys

_FOLDER = resources.files("split_merge") / "agents"
_READING = ("Read", "Glob", "Grep")
_ALLOWED: dict[Role, tuple[str, ...]] = {
    "editor": (*_READING, "Edit", "Write"),
    "prover": (*_READING, "Edit", "Write"),
    "searcher": _READING,
    "scoper": (),
    "judge": _READING,
}
_WRITING = ("Edit", "Write", "MultiEdit", "NotebookEdit")
_OTHER_TOOLS = (
    *("Agent", "Task", "Bash", "BashOutput", "KillShell", "PowerShell", "LS", "LSP", "NotebookRead"),
    *("WebFetch", "WebSearch", "TodoWrite", "Skill", "SlashCommand", "AskUserQuestion", "ExitPlanMode"),
    *("TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "TaskOutput", "TaskStop", "ToolSearch", "EnterPlanMode"),
)
_KEYS = ("name", "description", "tools", "disallowed-tools", "model", "max-turns", "color")
_IGNORED_KEYS = (
    *("permission-mode", "skills", "hooks", "mcp-servers", "memory"),
    *("background", "effort", "isolation", "initial-prompt"),
)


@dataclass(frozen=True)
class Agent:
    instructions: str
    tools: tuple[str, ...]
    model: str
    max_turns: int
    warnings: tuple[str, ...] = ()
    repair_models: tuple[str, ...] = ()
    """The models that follow `model`, one for each repair."""

    @property
    def models(self) -> tuple[str, ...]:
        return (self.model, *self.repair_models)

    def at(self, tier: int) -> Self:
        """Return the agent with one model: the first for tier 0, and a later one for each repair."""
        return replace(self, model=self.models[min(tier, len(self.repair_models))], repair_models=())

    def with_models(self, role: Role, models: Sequence[str]) -> Self:
        """Give the agent its share of a task's models.

        An editor gets all of them. The judge and the prover get the last, and the other roles the first.
        """
        if not models:
            return replace(self, repair_models=())
        if role == "editor":
            return replace(self, model=models[0], repair_models=tuple(models[1:]))
        return replace(self, model=models[-1] if role in ("judge", "prover") else models[0], repair_models=())


def built_in_agent(role: Role) -> Agent:
    content = (_FOLDER / f"{role}.md").read_bytes()
    keys, body = _split(content, f"{role}.md")
    return Agent(body, _tools(keys, role)[0], keys.values["model"], int(keys.values["max-turns"]))


def read_agent(content: bytes, file: str, role: Role) -> Agent:
    """Read a user's agent file. A setting that the file leaves out comes from the built-in agent."""
    keys, body = _split(content, file)
    tools, warnings = _tools(keys, role)
    for key in keys.values:
        if key in _IGNORED_KEYS:
            warnings.append(f"{keys.place(key)}: {key} has no effect in split-merge.")
        elif key not in _KEYS:
            raise SplitMergeError(f"{keys.place(key)}: {key!r} is not a key of an agent. {did_you_mean(key, _KEYS)}")
    default = built_in_agent(role)
    model = keys.values.get("model", "inherit")
    turns = str(keys.values.get("max-turns", default.max_turns))
    if not isinstance(model, str):
        raise SplitMergeError(f"{keys.place('model')}: model should be one id or alias, such as haiku.")
    if not re.fullmatch(r"[1-9]\d{0,5}", turns):
        raise SplitMergeError(f"{keys.place('max-turns')}: maxTurns should be a whole number from 1, not {turns!r}.")
    return Agent(body, tools, default.model if model == "inherit" else model, int(turns), tuple(warnings))


def decode(content: bytes, file: str) -> str:
    """Decode a file that configures a task, and give it plain line endings."""
    try:
        return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise SplitMergeError(f"{file}:{line}: this is not UTF-8. Save the file as UTF-8.") from None


def _split(content: bytes, file: str) -> tuple[Keys, str]:
    """Split an agent file into its front matter and its instructions."""
    parts = re.fullmatch(r"(\s*)---[ \t]*(\n.*?)^---[ \t]*$(.*)", decode(content, file), re.DOTALL | re.MULTILINE)
    if not parts:
        raise SplitMergeError(f"{file}:1: an agent file starts with front matter between two lines of ---.")
    if not parts[3].strip():
        raise SplitMergeError(f"{file}: there are no instructions. Write them below the front matter.")
    # Nothing uses the description, and people write it as prose that is seldom valid YAML.
    front = re.sub(r"(?m)^description:.*(\n(?![\w-]+ *:).*)*", lambda found: "\n" * found[0].count("\n"), parts[2])
    return read_keys(parts[1] + front, file), parts[3].strip()


def _tools(keys: Keys, role: Role) -> tuple[tuple[str, ...], list[str]]:
    """Return the tools that an agent file gives a role, and warnings about the tools that the role may not have."""
    allowed = _ALLOWED[role]
    place = keys.place("tools")
    refused = _tool_names(keys, "disallowed-tools")
    wanted = set(allowed) if keys.values.get("tools", "*") == "*" else _tool_names(keys, "tools")
    wanted -= refused
    warnings = []
    writing = wanted.intersection(_WRITING)
    if writing and "Write" not in allowed:
        raise SplitMergeError(
            f"{place}: the {role} is read-only. Remove {' and '.join(sorted(writing))} from its tools."
        )
    if "Bash" in wanted and allowed:
        wanted = (wanted - {"Bash"}) | ({"Grep", "Glob"} - refused)
        warnings.append(
            f"{place}: Bash can write any file, even with Write and Edit disallowed, "
            f"so the {role} gets Grep and Glob in its place."
        )
    if dropped := wanted.difference(allowed):
        instead = f"may use only {', '.join(allowed)}" if allowed else "answers from its prompt alone"
        warnings.append(f"{place}: the {role} {instead}, so it runs without {', '.join(sorted(dropped))}.")
    if role == "editor" and not wanted & {"Edit", "Write"}:
        raise SplitMergeError(f"{place}: an editor without Edit or Write can change nothing. Add Edit to its tools.")
    if role == "prover" and "Write" not in wanted:
        raise SplitMergeError(f"{place}: a prover without Write cannot create its test. Add Write to its tools.")
    return tuple(tool for tool in allowed if tool in wanted), warnings


def _tool_names(keys: Keys, key: str) -> set[str]:
    known = {tool.lower(): tool for tool in (*_READING, *_WRITING, *_OTHER_TOOLS)}
    value = keys.values.get(key, "")
    listed = " ".join(map(str, value)) if isinstance(value, list) else str(value)
    names = re.findall(r"[^\s,]+", re.sub(r"\([^)]*\)", "", listed))
    for name in names:
        if name.lower() not in known and not name.startswith("mcp__"):
            raise SplitMergeError(f"{keys.place(key)}: {name!r} is not a tool. {did_you_mean(name, known.values())}")
    return {known.get(name.lower(), name) for name in names}
