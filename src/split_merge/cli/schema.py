"""`split-merge schema`."""

import click

from split_merge.task.schema import task_schema


@click.command()
def schema() -> None:
    """Print the JSON Schema of a task file, with which a text editor can complete and check one."""
    click.echo(task_schema(), nl=False)
