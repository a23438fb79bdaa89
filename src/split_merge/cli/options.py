"""The flags that several commands share. The flags for a task's keys are generated from `Task`."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_origin

import click
from pydantic.fields import FieldInfo

from split_merge.model.shard import Shard
from split_merge.model.task import COMMAND_KEYS, KEY_GROUPS, KEYS, Task, default_in_words
from split_merge.run.options import Options

Command = TypeVar("Command", bound=Callable[..., Any])
PATH = click.Path(path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)


class TaskCommand(click.Command):
    """A command that takes the task's keys as flags. Its help lists them by topic, after its own options."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = (option for option in self.get_params(ctx) if isinstance(option, click.Option))
        records = {option.opts[0].removeprefix("--"): option.get_help_record(ctx) for option in options}
        sections = {
            "Options": [flag for flag in records if flag not in KEYS],
            **{f"Task keys ({title})": list(keys) for title, keys in KEY_GROUPS.items()},
        }
        for title, flags in sections.items():
            with formatter.section(title):
                formatter.write_dl([record for flag in flags if (record := records[flag])])


def _all_of(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """Combine several click decorators into one."""

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _key_option(name: str, key: str, field: FieldInfo) -> Callable[[Command], Command]:
    """Make the flag for a task key. `name` is the key's field in `Task`."""
    text = str(field.description)
    if default := default_in_words(field):
        text += f" [default: {default}]"
    text = text.replace("`", "")
    if field.annotation is bool or key == "sandbox":
        return click.option(f"--{key}/--no-{key}", name, default=None, help=text)
    if key in COMMAND_KEYS:
        return click.option(f"--{key}", name, multiple=True, metavar="COMMAND", help=text)
    if get_origin(field.annotation) in (tuple, dict):
        return click.option(f"--{key}", name, multiple=True, metavar="VALUE...", help=text)
    return click.option(f"--{key}", name, metavar="VALUE", help=text)


selection_options = _all_of(
    click.argument("paths", nargs=-1, type=PATH, metavar="[PATH]..."),
    click.option(
        "--base", metavar="REF", help="Select what differs from the merge base with REF, uncommitted work too."
    ),
    click.option("--all", "everything", is_flag=True, help="Select the whole repository."),
    click.option("--staged", is_flag=True, help="Select what is staged, as it is staged. If that is nothing, pass."),
)
task_options = _all_of(
    click.option(
        "--config",
        type=PATH,
        metavar="FILE",
        help="The task file. [default: .github/split-merge.yml, or none with --prompt]",
    ),
    *(_key_option(name, key, field) for key, (name, field) in zip(KEYS, Task.model_fields.items(), strict=True)),
)
cache_options = _all_of(
    click.option(
        "--cache-dir", type=FOLDER, metavar="DIR", help="Where finished work is kept. [default: the user's cache]"
    ),
    click.option("--no-cache", is_flag=True, help="Neither read nor write the cache."),
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
shard_option = click.option("--shard", metavar="I/N", help="Do only the I-th of N balanced shares, counting from 1.")
publish_option = click.option("--publish", is_flag=True, help="In a GitHub job, also do what `publish` does.")
resume_option = click.option(
    "--resume", type=FOLDER, metavar="DIR", help="Keep what this result finished, if it still passes the checks."
)


def _task_keys(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Return the task keys that the flags set. An empty value sets nothing, and a repeated flag gives one line each."""
    keys = {}
    for key, name in zip(KEYS, Task.model_fields, strict=True):
        value = flags.get(name)
        if isinstance(value, tuple):
            value = "\n".join(value)
        if value is not None and str(value).strip():
            keys[key] = value
    return keys


def read_options(environ: Mapping[str, str], flags: Mapping[str, Any]) -> Options:
    """Turn the flags that click parsed into `Options`."""
    return Options(
        environ,
        follows_event=not flags.get("staged"),
        may_ask=True,
        config=flags.get("config"),
        keys=_task_keys(flags),
        paths=flags.get("paths", ()),
        base=flags.get("base") or None,
        everything=flags.get("everything", False),
        staged=flags.get("staged", False),
        cache=not flags.get("no_cache"),
        cache_dir=flags.get("cache_dir"),
        out=flags.get("out"),
        resume=flags.get("resume"),
        shard=Shard.parse(flags["shard"]) if flags.get("shard") else None,
    )
