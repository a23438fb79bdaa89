"""Write what follows from the task model: the action's task inputs, the JSON Schema and the reference tables.

uv run python -m scripts.generate
"""

import inspect
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import click
import yaml

from split_merge.cli.main import COMMANDS, cli
from split_merge.model.task import KEY_GROUPS, KEYS, Task, default_in_words
from split_merge.task.schema import task_schema

ROOT = Path(__file__).parents[1]
FIELDS = dict(zip(KEYS, Task.model_fields.values(), strict=True))


class Flag(NamedTuple):
    usage: str
    meaning: str


def generated() -> dict[Path, str]:
    """Return the text that each generated file should have."""
    action_file, reference_file = ROOT / "action.yml", ROOT / "docs/reference.md"
    action_text = fill_in(action_file.read_text(), {"task keys": task_inputs()})
    action = yaml.safe_load(action_text)
    tables = {
        "task keys": "\n".join(map(key_section, KEY_GROUPS)),
        "inputs": input_table(action["inputs"]),
        "outputs": output_table(action["outputs"]),
        "commands": command_tables(),
    }
    return {
        action_file: action_text,
        reference_file: fill_in(reference_file.read_text(), {name: f"\n{text}\n" for name, text in tables.items()}),
        ROOT / "split-merge.schema.json": task_schema(),
    }


def fill_in(text: str, parts: Mapping[str, str]) -> str:
    """Put each part between the markers that have its name."""
    for name, part in parts.items():
        gap = re.search(rf"begin generated: {name}\b.*\n((?:.*\n)*?).*end generated", text)
        if not gap:
            raise SystemExit(f"The marker 'begin generated: {name}' or its end is missing.")
        text = text[: gap.start(1)] + part + text[gap.end(1) :]
    return text


def task_inputs() -> str:
    # An input with a default would override the task file.
    return "".join(f"  {key}:\n    description: {json.dumps(describe_key(key))}\n" for key in KEYS)


def describe_key(key: str) -> str:
    default = default_in_words(FIELDS[key])
    return f"{FIELDS[key].description} Default: {default}." if default else str(FIELDS[key].description)


def key_section(title: str) -> str:
    rows = ((f"`{key}`", default_in_words(FIELDS[key]), str(FIELDS[key].description)) for key in KEY_GROUPS[title])
    return f"### {title}\n\n{table(('Key', 'Default', 'Meaning'), rows)}"


def input_table(inputs: Mapping[str, Mapping[str, str]]) -> str:
    rows = (
        (f"`{name}`", f"`{about['default']}`" if "default" in about else "", about["description"])
        for name, about in inputs.items()
        if name not in KEYS
    )
    return table(("Input", "Default", "Meaning"), rows)


def output_table(outputs: Mapping[str, Mapping[str, str]]) -> str:
    return table(("Output", "Meaning"), ((f"`{name}`", about["description"]) for name, about in outputs.items()))


def command_tables() -> str:
    """Make a table of the commands, and a table of the flags that several commands share."""
    commands = {}
    commands_by_flag: dict[Flag, list[str]] = {}
    for name in COMMANDS:
        command = cli.get_command(click.Context(cli), name)
        assert command
        commands[name] = command
        for flag in flags_of(command):
            commands_by_flag.setdefault(flag, []).append(name)

    command_rows = []
    for name, command in commands.items():
        own_flags = [flag.usage for flag, users in commands_by_flag.items() if users == [name]]
        command_rows.append(command_row(name, command, own_flags))
    shared_rows = [
        (f"`{flag.usage}`", ", ".join(users), flag.meaning)
        for flag, users in commands_by_flag.items()
        if len(users) > 1
    ]
    command_table = table(("Command", "Does", "Own flags"), command_rows)
    shared_table = table(("Shared flag", "Commands", "Meaning"), shared_rows)
    return f"{command_table}\n{shared_table}"


def flags_of(command: click.Command) -> list[Flag]:
    """List a command's flags. If the command takes the task keys, one entry stands for all of those."""
    context = click.Context(command)
    options = {param.opts[0].removeprefix("--"): param for param in command.params if isinstance(param, click.Option)}
    takes_keys = options.keys() >= set(KEYS)
    flags = []
    for name, option in options.items():
        if takes_keys and name in KEYS:
            continue
        if help_record := option.get_help_record(context):
            flags.append(Flag(*help_record))
    if takes_keys:
        flags.append(Flag("--KEY VALUE", "Any [task key](#task-keys)."))
    return flags


def command_row(name: str, command: click.Command, flags: Sequence[str]) -> tuple[str, str, str]:
    arguments = [piece for piece in command.collect_usage_pieces(click.Context(command)) if piece != "[OPTIONS]"]
    summary = inspect.cleandoc(command.help or "").partition("\n\n")[0].replace("\n", " ")
    return f"`{' '.join([name, *arguments])}`", summary, ", ".join(f"`{flag.split()[0]}`" for flag in flags)


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n"

    return line(heading) + "|---" * len(heading) + "|\n" + "".join(map(line, rows))


if __name__ == "__main__":
    for path, content in generated().items():
        path.write_text(content)
