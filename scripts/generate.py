"""Write what follows from the task model: the action's task inputs, the JSON Schema and the reference tables.

uv run python -m scripts.generate
"""

import inspect
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import click
import yaml

from split_merge.cli.main import COMMANDS, cli
from split_merge.model.task import KEY_GROUPS, KEYS, Task, default_in_words
from split_merge.task.schema import task_schema

ROOT = Path(__file__).parents[1]
FIELDS = dict(zip(KEYS, Task.model_fields.values(), strict=True))


def generated() -> dict[Path, str]:
    """Each file as it should be."""
    action_file, reference_file = ROOT / "action.yml", ROOT / "docs/reference.md"
    action_text = filled(action_file.read_text(), {"task keys": task_inputs()})
    action = yaml.safe_load(action_text)
    tables = {
        "task keys": "\n".join(map(key_section, KEY_GROUPS)),
        "inputs": input_table(action["inputs"]),
        "outputs": table(("Output", "Meaning"), ((f"`{n}`", o["description"]) for n, o in action["outputs"].items())),
        "commands": command_tables(),
    }
    return {
        action_file: action_text,
        reference_file: filled(reference_file.read_text(), {name: f"\n{text}\n" for name, text in tables.items()}),
        ROOT / "split-merge.schema.json": task_schema(),
    }


def filled(text: str, parts: Mapping[str, str]) -> str:
    for name, part in parts.items():
        gap = re.search(rf"begin generated: {name}\b.*\n((?:.*\n)*?).*end generated", text)
        if not gap:
            raise SystemExit(f"The marker 'begin generated: {name}' or its end is missing.")
        text = text[: gap.start(1)] + part + text[gap.end(1) :]
    return text


def task_inputs() -> str:
    # An input with a default would override the task file.
    return "".join(f"  {key}:\n    description: {json.dumps(described(key))}\n" for key in KEYS)


def described(key: str) -> str:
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


def command_tables() -> str:
    """A row for each command, and one for each flag that several have. `--help` explains a command's own flags."""
    commands = {name: command for name in COMMANDS if (command := cli.get_command(click.Context(cli), name))}
    flags = {name: flags_of(command) for name, command in commands.items()}
    users = {flag: [name for name in flags if flag in flags[name]] for own in flags.values() for flag in own}
    rows = (
        command_row(name, command, [flag[0] for flag in flags[name] if len(users[flag]) == 1])
        for name, command in commands.items()
    )
    shared = ((f"`{flag}`", ", ".join(names), meaning) for (flag, meaning), names in users.items() if len(names) > 1)
    return f"{table(('Command', 'Does', 'Own flags'), rows)}\n{table(('Shared flag', 'Commands', 'Meaning'), shared)}"


def flags_of(command: click.Command) -> list[tuple[str, str]]:
    """Each flag with its meaning. The task keys count as one."""
    context = click.Context(command)
    options = [option for option in command.params if isinstance(option, click.Option)]
    flags = {option.opts[0].removeprefix("--"): option for option in options}
    takes_keys = flags.keys() >= set(KEYS)
    records = (option.get_help_record(context) for flag, option in flags.items() if not (takes_keys and flag in KEYS))
    return [*filter(None, records)] + [("--KEY VALUE", "Any [task key](#task-keys).")] * takes_keys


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
