"""The ways in which people write a value, each brought to one form before it is validated."""

import difflib
import re
import shlex
from collections.abc import Iterable, Sequence


def word(value: object) -> object:
    """`Edit`, `max_turns` and `maxTurns` become `edit`, `max-turns` and `max-turns`."""
    if not isinstance(value, str):
        return value
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[_ ]", "-", value.strip()).lower()


def lines(value: object) -> object:
    """One string where a list is expected holds an item a line."""
    return [line.strip() for line in value.splitlines() if line.strip()] if isinstance(value, str) else value


def items(value: object) -> object:
    """As `lines`, and commas part items too, except between braces. A real list keeps its commas."""
    return lines(re.sub(r",(?![^{}]*\})", "\n", value)) if isinstance(value, str) else value


def models(value: object) -> object:
    """One model as its name, and several as a list. A flag or an action input may spell that `a, b` or `[a, b]`."""
    if isinstance(value, str) and (listed := re.fullmatch(r"\s*\[(.*)\]\s*", value, re.DOTALL)):
        value = re.sub("[\"']", "", listed[1])
    names = [] if value is None else items(value)
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) and name.strip() for name in names):
        raise ValueError(
            "give a model's name, or a list such as [haiku, sonnet]; no space may follow a provider's colon"
        )
    return names[0] if len(names) == 1 else names or None


def pairs(value: object) -> object:
    """A mapping with `word` keys, which a flag or an action input spells `key=value` or `key: value`."""
    listed = items(value)
    if isinstance(listed, list | tuple):
        parted = [re.split(r"\s*[=:]\s*", str(item), maxsplit=1) for item in listed]
        if any(len(pair) != 2 for pair in parted):
            raise ValueError("give each as ROLE=FILE, such as editor=.claude/agents/editor.md")
        value = dict(parted)
    return {word(key): item for key, item in value.items()} if isinstance(value, dict) else value


def dollars(value: object) -> object:
    return re.sub(r"(?i)^(US)?\$\s*|\s*(USD|\$)$", "", value.strip()) if isinstance(value, str) else value


def seconds(value: object) -> object:
    if isinstance(value, str) and (match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smh])", value.strip())):
        return float(match[1]) * {"s": 1, "m": 60, "h": 3600}[match[2]]
    return value


def argv(value: object) -> object:
    """Split a command as a shell would, and refuse what only a shell could carry out."""
    if not isinstance(value, str):
        return value
    text = value.replace("\\\n", " ").strip()
    words = shlex.split(text)
    unquoted = re.sub(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""", "_", text, flags=re.DOTALL)
    if operator := re.search(r"(?<!\S)(&&|\|\|?|\d?>[>&]?|<)|;(?!\S)|\n", unquoted):
        raise ValueError(f"no shell runs, so {operator[0]!r} would not work; wrap the command in sh -c '...'")
    return words


def commands(value: object) -> object:
    """One command as a list of words, or several as a list of such lists."""
    if isinstance(value, str):
        # A line break inside quotes, or after a backslash, belongs to its command.
        value = re.findall(r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\n])+""", value, flags=re.DOTALL)
    elif not isinstance(value, list | tuple) or _is_one_command(value):
        return value
    each = [argv(command) for command in value if str(command).strip()]
    if not all(isinstance(words, list | tuple) and all(isinstance(word, str) for word in words) for words in each):
        raise ValueError("give each command as a line or a list of words; put a word with braces or a colon in quotes")
    return each[0] if len(each) == 1 else each


def _is_one_command(items: Sequence[object]) -> bool:
    """Tell a list of words from a list of whole command lines."""
    if any(isinstance(item, list | tuple | dict) for item in items):
        return False
    first, *rest = map(str, items or [""])
    # A path to a program may hold a space. A name on PATH does not, and no path goes on with an option.
    if re.match(r"[^\s/]+\s|\S+\s+[-{]", first):
        return False
    return any(word.startswith("-") for word in rest) or not any(" {files}" in word for word in rest)


def did_you_mean(given: str, known: Iterable[str]) -> str:
    """A sentence to add to the complaint about a name that is not known."""
    names = {name.lower(): name for name in known}
    if close := difflib.get_close_matches(given.lower(), names, n=1):
        return f"Did you mean {names[close[0]]!r}?"
    return f"The choices are {', '.join(names.values())}."
