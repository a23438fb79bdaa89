"""`split-merge replay`."""

from collections.abc import Mapping
from typing import Any

import click

from split_merge.cli import options as shared
from split_merge.github.runner import print_json
from split_merge.model.markup import printable
from split_merge.replay.cases import LAST
from split_merge.replay.report import print_markdown
from split_merge.replay.runs import ReplayRequest, perform_replay


@click.command(cls=shared.TaskCommand)
@click.argument("revisions", required=False, metavar="[RANGE]")
@click.option(
    "--last",
    type=click.IntRange(1),
    metavar="N",
    help=f"Only the latest N changes. [default: all of OLD..NEW, else {LAST}]",
)
@click.option(
    "--regressions", is_flag=True, help="Replay the changes that later commits blame, and score the findings."
)
@click.option("--cases", type=shared.PATH, metavar="FILE", help="Replay labelled changes, and fail on a wrong answer.")
@click.option("--plan", is_flag=True, help="Only list the changes and forecast their cost.")
@click.option("--out", type=shared.FOLDER, metavar="DIR", help="The result folder. [default: a new temporary one]")
@shared.json_option
@shared.cache_options
@shared.task_options
@click.pass_obj
def replay(environ: Mapping[str, str], /, **flags: Any) -> int:
    """Run the review task on past commits, to see what it would have blocked.

    It takes the first-parent commits of RANGE, which defaults to HEAD. The exit status is 1 if a change could not be
    reviewed. Findings do not fail it.
    """
    request = ReplayRequest(flags["revisions"], flags["last"], flags["cases"], flags["regressions"], flags["plan"])
    if request.cases and (request.revisions or request.last or request.regressions):
        raise click.UsageError("--cases names the changes itself, so it takes no RANGE, --last or --regressions.")
    report = perform_replay(shared.read_options(environ, flags), request)
    if flags["as_json"]:
        print_json(report.json)
    else:
        print_markdown(report.markdown)
    if report.folder:
        click.echo(printable(f"Result folder: {report.folder}"), err=True)
    return report.exit_status
