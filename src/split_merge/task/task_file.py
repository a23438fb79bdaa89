"""From a task file and its overrides to a `Task`, or to a message with file, line and cause."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import PurePath
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from split_merge.model.errors import SplitMergeError
from split_merge.model.files import as_text
from split_merge.model.spelling import could_be_programs, did_you_mean, starts_a_command
from split_merge.model.task import COMMAND_KEYS, KEYS, STEPS, Task
from split_merge.task.errors import BadOverride
from split_merge.task.yaml_file import Keys

DEFAULT_FILES = (".github/split-merge.yml", ".github/split-merge.yaml")
# A line after which a program's name goes on with the same command.
_AWAITS_PROGRAM = re.compile(
    r"^(uvx|uv run|npx|env|docker|poetry run|pipx run)\b.*(\s-\S+( \S+)?|=\S*)$|(\s--|\s-m|\b(run|exec|npx|uvx))$"
)


def named_task_file(name: str) -> str:
    """Return the path at which `init --name` writes a task."""
    return f".github/split-merge/{name}.yml"


def build_task(file: Keys | None, overrides: Mapping[str, Any]) -> Task:
    """Make a task from a file's keys and from `overrides`, which are flags or action inputs."""
    values = {**(file.values if file else {}), **overrides}
    if file:
        values.setdefault("name", _as_name(PurePath(file.file).stem))
        _refuse_joined_commands(file, overrides)
    try:
        return Task.model_validate(values)
    except ValidationError as error:
        problems = [problem for problem in error.errors() if problem["type"] != "default_factory_not_called"]
        # A misspelled key comes first, since it is often why another key is missing.
        problems.sort(key=lambda problem: problem["type"] != "extra_forbidden")
        blamed = [(problem, _overrides_at_fault(problem, values, overrides)) for problem in problems[:10]]
        kind = BadOverride if all(keys for _, keys in blamed) else SplitMergeError
        raise kind("\n".join(_explain(problem, file, keys) for problem, keys in blamed)) from None


def _refuse_joined_commands(file: Keys, overrides: Collection[str]) -> None:
    """Without `|` or dashes, YAML joins the lines of a value, so a second command would become arguments."""
    for key, lines in file.folded.items():
        # Inside the quotes of a script, the lines are the script's own business.
        if key not in COMMAND_KEYS or key in overrides or re.search(r"\s-\w*c\s", " ".join(lines)):
            continue
        for above, line in pairwise(lines):
            if starts_a_command(line.split()[0]) and not _AWAITS_PROGRAM.search(above):
                raise SplitMergeError(
                    f"{file.place(key)}: {key}: YAML joins these lines into one command. For a command on each line, "
                    f"write `{key}: |`; for one command, put it on one line."
                )


def command_list_warnings(file: Keys, overrides: Collection[str]) -> Iterator[str]:
    """Warn of each list of bare words that is read as one command, and that may be meant as several."""
    for key, words in file.values.items():
        if key.replace("-", "_") in STEPS and key not in overrides and could_be_programs(words):
            line = " ".join(words)
            several = ", ".join(f"[{word}]" for word in words)
            yield (
                f"{file.place(key)}: {key}: this list is read as the one command `{line}`. "
                f"For several commands, write `{key}: [{several}]`; for one, write `{key}: {line}`."
            )


def name_despite_errors(given: object, file: tuple[str, bytes] | None) -> str:
    """Return the name that a task would have if it loaded. `file` is its file's path and content."""
    if given or not file:
        return _as_name(str(given or "split-merge"))
    written = re.search(r"""(?m)^name *: *["']?([\w.-]+)""", as_text(file[1]))
    return _as_name(written[1] if written else PurePath(file[0]).stem)


def _as_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]+", "-", text).strip("-._")[:64] or "task"


def _overrides_at_fault(problem: ErrorDetails, values: Mapping[str, Any], overrides: Collection[str]) -> list[str]:
    if problem["loc"]:
        return [key for key in overrides if key == problem["loc"][0]]

    def is_valid_without(key: str) -> bool:
        with suppress(ValidationError):
            return bool(Task.model_validate({name: value for name, value in values.items() if name != key}))
        return False

    # Keys disagree. An override is at fault if the message names it, or if the task is valid without it.
    return [key for key in overrides if key in re.findall(r"[\w-]+", problem["msg"]) or is_valid_without(key)]


def _explain(problem: ErrorDetails, file: Keys | None, overridden: list[str]) -> str:
    key = str(problem["loc"][0]) if problem["loc"] else None
    place = f"{file.place(key)}: " if file else ""
    if file and overridden:
        place = f"The workflow or a flag sets `{'` and `'.join(overridden)}`, over {file.file}: "
    message = problem["msg"].removeprefix("Value error, ")
    match problem["type"]:
        case "extra_forbidden":
            return f"{place}{key!r} is not a key of a task. {did_you_mean(str(key), KEYS)}"
        case "value_error":
            return f"{place}{key}: {message}." if key else f"{place}{message}."
        case "string_type" if isinstance(problem["input"], dict):
            return f"{place}{key}: YAML reads a value with braces or a colon as a mapping. Put it in quotes."
        case _:
            return f"{place}{key}: {message.replace('Input should', 'should')}, not {str(problem['input'])[:80]!r}."
