"""The many ways in which people write a key's value. Each function brings a value to one form, ahead of validation."""

import difflib
import json
import posixpath
import re
import shlex
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

# Programs that check a project when they are given no argument, or that start a whole command line.
_CHECKERS = re.compile(
    r"pytest|mypy|pyright|pylint|flake8|ruff|black|isort|bandit|tox|nox|pre-commit|eslint|prettier|stylelint|biome|tsc"
    r"|jest|vitest|mocha|rspec|rubocop|rake|phpunit|phpstan|golangci-lint|staticcheck|shellcheck|actionlint|make|ctest"
    r"|ninja|gradlew|mvnw"
)
# Programs that do nothing by themselves, and so take the next item of a list for an argument.
_LAUNCHERS = re.compile(
    r"(ba|da|z|k|a)?sh|python[\d.]*|node|deno|bunx?|tsx|ruby|perl|php|java|env|xargs|timeout|nice|sudo|np[mx]|pnp[mx]"
    r"|yarn|uvx?|pip[\dx]?|poetry|pdm|hatch|pipenv|pixi|conda|coverage|bundle|composer|cargo|go|mvnw?|gradlew?|dotnet"
    r"|docker|git|cp|mv|rm|cat|cmp|diff|chmod|touch|test|echo|printf|grep|sed"
)


def word(value: object) -> object:
    """Normalise a word: `Edit` becomes `edit`, and both `max_turns` and `maxTurns` become `max-turns`."""
    if not isinstance(value, str):
        return value
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[_ ]", "-", value.strip()).lower()


def lines(value: object) -> object:
    """Read a string as a list with one item on each line."""
    return [line.strip() for line in value.splitlines() if line.strip()] if isinstance(value, str) else value


def items(value: object) -> object:
    """Split a string at line breaks, and at commas outside braces. The items of a real list keep their commas."""
    return lines(re.sub(r",(?![^{}]*\})", "\n", value)) if isinstance(value, str) else value


def models(value: object) -> object:
    """Read one model as its name, and several as a list. A flag or an input may spell a list `a, b` or `[a, b]`."""
    if isinstance(value, str):
        bracketed = re.fullmatch(r"\s*\[(.*)\]\s*", value, re.DOTALL)
        if bracketed:
            value = re.sub("[\"']", "", bracketed[1])
    names = [] if value is None else items(value)
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) and name.strip() for name in names):
        raise ValueError(
            "give a model's name, or a list such as [haiku, sonnet]; no space may follow a provider's colon"
        )
    if len(names) == 1:
        return names[0]
    return names or None


def pairs(value: object) -> object:
    """Read a mapping, which a flag or an action input spells `key=value` or `key: value`."""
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
    """Read a duration such as `90s`, `10m` or `1h` as seconds."""
    if not isinstance(value, str):
        return value
    if match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smh])", value.strip()):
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
    after_commas = re.findall(r"[^\s,],\s+([^\s,]+)", unquoted)
    if re.match(r"\[[^\s\[]|\[\[\S|\[ .*,|- ", unquoted) or any(map(starts_a_command, after_commas)):
        raise ValueError(
            f"{text!r} is read as one command, and not as a list. Write each command on a line of its own, without "
            "brackets, commas or dashes; on the command line, repeat the flag"
        )
    return words


def commands(value: object) -> object:
    """Read one command as a list of words, or several as a list of such lists.

    A single command that could be mistaken for several stays inside its outer list, so that it can be read again.
    """
    if isinstance(value, str):
        # A line break inside quotes, or after a backslash, belongs to its command.
        value = re.findall(r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\n])+""", value, flags=re.DOTALL)
    elif not isinstance(value, list | tuple):
        return value
    elif not any(isinstance(item, list | tuple | dict) for item in value):
        words = [str(item) for item in value]
        if not _holds_whole_lines(words):
            if _reads_both_ways(words):
                raise ValueError(_explain_both_readings(words))
            return value
    each = [argv(command) for command in value if str(command).strip()]
    if not all(isinstance(words, list | tuple) and all(isinstance(word, str) for word in words) for words in each):
        raise ValueError("give each command as a line or a list of words; put a word with braces or a colon in quotes")
    return _in_shortest_form(each)


def stored_commands(value: object) -> object:
    """Read commands from a stored task, where a list of words is always one command."""
    if isinstance(value, list | tuple) and value and all(isinstance(word, str) for word in value):
        return [value]
    return value


def _in_shortest_form(each: Sequence[Any]) -> object:
    """Drop the outer list around a single command, if the command would still be read as one without it."""
    if len(each) == 1 and not _holds_whole_lines(each[0]) and not _reads_both_ways(each[0]):
        return each[0]
    return each


def _holds_whole_lines(items: Sequence[str]) -> bool:
    """Whether a list cannot be the words of one command."""
    if not items:
        return False
    first, *rest = items
    # A path to a program may hold a space. A name on PATH does not, and no path goes on with an option.
    if re.match(r"[^\s/]+\s|\S+\s+[-{]|\S+\.(sh|bash|py|[cm]?js)\s", first):
        return True
    return not any(word.startswith("-") for word in rest) and any(" {files}" in word for word in rest)


def _reads_both_ways(items: Sequence[str]) -> bool:
    """Whether a list that could be the words of one command could as well be several commands.

    Read as one, a program would get the others for arguments, and a script that ignores them would pass.
    """
    if len(items) < 2:
        return False
    first, *rest = items
    could_be_lines = not any(word.startswith(("-", "{")) or word == "." for word in rest)
    if could_be_lines and not _LAUNCHERS.fullmatch(posixpath.basename(first)):
        if _is_own_script(first) or any(re.search(r"\s", word) for word in items):
            return True
        beside_first = (posixpath.dirname(word) == posixpath.dirname(first) != "" for word in rest)
        return any(map(starts_a_command, rest)) or any(beside_first)
    # The words of one command may be followed by a whole line. The value of an option is no such line.
    return any(
        " " in word.strip() and starts_a_command(word.split()[0]) and not previous.startswith("-")
        for previous, word in pairwise(rest)
    )


def could_be_programs(value: object) -> bool:
    """Whether a list that is read as one command, such as `[mylint, mytest]`, could be meant as several programs.

    Such a list cannot be refused, because `[mytool, check]` looks just the same.
    """
    if not isinstance(value, list) or len(value) < 2:
        return False
    if not all(isinstance(item, str) and re.fullmatch(r"[A-Za-z][\w-]*", item) for item in value):
        return False
    return not (_LAUNCHERS.fullmatch(value[0]) or _CHECKERS.fullmatch(value[0]))


def _is_own_script(program: str) -> bool:
    """Whether a program is the repository's own. Unlike an installed tool, it may well ignore its arguments."""
    return "/" in program and not program.startswith("/") and not _CHECKERS.fullmatch(posixpath.basename(program))


def starts_a_command(word: str) -> bool:
    """Whether a word looks more like a program than like an argument."""
    name = posixpath.basename(word)
    if "/" not in word:
        return bool(_CHECKERS.fullmatch(name) or re.fullmatch(r"np[mx]|pnpm|yarn|uvx?|cargo|mvn|python3?|bash", name))
    return bool(re.fullmatch(r"\./[\w./-]*\w|.*\.(sh|bash)|(.*/)?(\.?bin|scripts?)/[\w.-]+", word))


def _explain_both_readings(items: Sequence[str]) -> str:
    several = json.dumps([shlex.split(item) for item in items], ensure_ascii=False)
    one = json.dumps([list(items)], ensure_ascii=False)
    if any(word.startswith("-") for word in items):
        return f"this list mixes words and whole lines. Give each command a list of its own; for one, write {one}"
    return f"this list could be one command or several. For several, write {several}; for one, write {one}"


def did_you_mean(given: str, known: Iterable[str]) -> str:
    """Suggest a known name in place of an unknown one, in a sentence that ends an error message."""
    names = {name.lower(): name for name in known}
    if close := difflib.get_close_matches(given.lower(), names, n=1):
        return f"Did you mean {names[close[0]]!r}?"
    return f"The choices are {', '.join(names.values())}."
