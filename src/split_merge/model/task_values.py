"""Checks of one key's value. Each function returns the value, or raises `ValueError` with what to write instead."""

import re
from typing import Any

from split_merge.model.values import check_path


def check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", name):
        raise ValueError("use up to 64 letters, digits, dots, dashes and underscores, starting with a letter or digit")
    return name


def tidy_prompt(prompt: str) -> str:
    return prompt.replace("\r\n", "\n").strip()


def check_pattern(pattern: str) -> str:
    # Each of these would match nothing, and a gate over nothing is green.
    if re.search(r"(?<!\\)\{.*,.*\}", pattern):
        raise ValueError(f"gitignore patterns have no braces; list each alternative of {pattern!r} on its own")
    if re.search(r"\\[A-Za-z0-9]|\\$|^\S*\\\*\*?[.\\]", pattern):
        raise ValueError(f"part directories with / in {pattern!r}; a backslash escapes the next character")
    if re.search(r"\*\S*\s+\S*\*", pattern):
        raise ValueError(f"{pattern!r} looks like several patterns; put each on a line of its own")
    return re.sub(r"^(!?)\./", r"\1/", pattern)


def check_expression(expression: str) -> str:
    try:
        re.compile(expression)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return expression


def check_template(template: str) -> str:
    if unknown := re.search(r"\{(?!dir\}|stem\}|name\})[^{}]*\}", template):
        raise ValueError(f"{unknown[0]} is not one of {{dir}}, {{stem}} and {{name}}")
    check_path(template.removeprefix("./"))
    return template


def check_variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name):
        raise ValueError("list the names of variables only; their values come from the environment")
    if re.fullmatch(r"(GITHUB|GH)_(\w*TOKEN|ENV|OUTPUT|PATH|STATE|STEP_SUMMARY)|(ACTIONS|INPUT|SPLIT_MERGE)_\w+", name):
        raise ValueError(f"{name} belongs to the runner, and no child may see it")
    return name


def check_sandbox(value: object) -> object:
    """Refuse an unknown word with one message, where pydantic would give one for each type of the union."""
    if str(value).strip().lower() not in ("online", "true", "false", "yes", "no", "on", "off", "1", "0"):
        raise ValueError("use online, true or false")
    return value


def check_command(command: tuple[str, ...]) -> tuple[str, ...]:
    if not command or not command[0]:
        raise ValueError("name a program")
    if any("{files}" in part and part != "{files}" for part in command):
        raise ValueError("""{files} must be a word of its own; for a shell, write sh -c 'tool "$@"' - {files}""")
    if any("\0" in part for part in command):
        raise ValueError("a command cannot hold a NUL character")
    return command


def check_commands(value: Any) -> Any:
    """Check one command, or each of several."""
    if value and isinstance(value[0], tuple):
        return tuple(map(check_command, value))
    return check_command(value)
