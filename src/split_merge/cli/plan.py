"""`split-merge plan`."""

import json
from collections.abc import Mapping
from typing import Any

import click

from split_merge.cli import options as shared
from split_merge.github.runner import print_json
from split_merge.model import limits
from split_merge.render.plan import plan_text
from split_merge.run.preview import preview
from split_merge.run.shutdown import until_interrupted


@click.command(cls=shared.TaskCommand)
@shared.selection_options
@shared.json_option
@shared.cache_options
@shared.resume_option
@shared.shard_option
@click.option(
    "--shards", type=click.IntRange(1, limits.SHARDS), metavar="N", help="Also give a job matrix of at most N shards."
)
@shared.task_options
@click.pass_obj
def plan(environ: Mapping[str, str], /, **flags: Any) -> None:
    """Show what `run` would do: its buckets, cache hits and rough cost. It starts no subagent and needs no key."""
    planned = until_interrupted(lambda: preview(shared.read_options(environ, flags), flags["shards"]))
    if flags["as_json"]:
        print_json(json.dumps(planned.model_dump(), indent=1))
    else:
        click.echo(plan_text(planned))
