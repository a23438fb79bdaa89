"""The `split-merge` command. Each subcommand is imported only when it is called, so that `--help` is quick."""

import gc
import os
import sys
from importlib import import_module
from typing import NoReturn

import click

from split_merge.run.shutdown import exit_with

COMMANDS = {
    "run": "Run the task, verify the work and write a result folder.",
    "plan": "Show the buckets, cache hits and rough cost. Starts nothing.",
    "apply": "Write a result's verified edits into the checkout.",
    "split": "Cut a result into parts that can each be applied alone.",
    "merge": "Join the result folders of shards, or rebuild one.",
    "publish": "Take a result to GitHub.",
    "replay": "Try the review on past changes, and count what it would block.",
    "stats": "Count what people did with each rule's findings on GitHub.",
    "init": "Write a task file and a workflow from a recipe.",
    "doctor": "Check that everything a run needs is in place.",
    "schema": "Print the JSON Schema of a task file.",
    "mcp": "Serve plan, run and apply to an MCP client.",
}


class _Commands(click.Group):
    """Finds each subcommand in the module of its name, when the subcommand is called."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"split_merge.cli.{cmd_name}"), cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(COMMANDS.items())


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="split-merge-action", prog_name="split-merge")
def cli() -> None:
    """Run a task written in words on every file of a change, with parallel subagents whose work is verified in code.

    Exit status: 0 the gate passed, 1 it failed, 2 the run could not be done, 130 interrupted.
    """


def main() -> NoReturn:
    if sys.platform == "win32":
        click.echo("error: split-merge does not run on Windows: use Linux, macOS or WSL.", err=True)
        sys.exit(2)
    # Nearly all that a run allocates lives to its end, so looking for garbage often only costs time.
    gc.set_threshold(100_000)
    environ = dict(os.environ)
    # pydantic would read the metadata of every installed package in search of plugins.
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "1"
    exit_with(lambda: cli.main(prog_name="split-merge", obj=environ, standalone_mode=False), environ)
