"""`split-merge run`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import click

from split_merge.cli import options as shared
from split_merge.drivers.base import MissingKey
from split_merge.model.errors import SplitMergeError
from split_merge.model.markup import printable
from split_merge.model.result import FullResult
from split_merge.results.folder import CHANGELOG
from split_merge.run.commands import perform_run
from split_merge.run.options import Options
from split_merge.run.publish import report_failure_to_run
from split_merge.run.shutdown import until_interrupted
from split_merge.run.startup import open_run


@click.command(cls=shared.TaskCommand)
@shared.selection_options
@click.option("--out", type=shared.FOLDER, metavar="DIR", help="The result folder. [default: a new temporary one]")
@click.option("--apply", is_flag=True, help="Write the edits into the checkout, if nothing failed.")
@shared.json_option
@click.option("--changelog", is_flag=True, help="Print the whole changelog, in Markdown, rather than a summary.")
@click.option(
    "--hook",
    is_flag=True,
    help=(
        "For a git hook: as --staged, but print no progress, pay for tests and fixes only if the verdict needs them, "
        "and pass if there is no model key."
    ),
)
@shared.cache_options
@shared.resume_option
@shared.shard_option
@shared.publish_option
@shared.task_options
@click.pass_obj
def run(environ: Mapping[str, str], /, **flags: Any) -> int:
    """Run the task on the selected files, verify the work, and write a result folder.

    With no selection it takes the pull request of the GitHub event, else what differs from the default branch. The
    checkout stays untouched unless you give --apply.
    """
    flags["staged"] = flags["staged"] or flags["hook"]
    _check_flags(flags)
    options = shared.read_options(environ, flags)
    if flags["hook"]:
        options = until_interrupted(lambda: _for_hook(options))
    try:
        full, destination = perform_run(options, publish=flags["publish"])
    except SplitMergeError as error:
        if flags["hook"] and isinstance(error.__cause__, MissingKey):
            click.echo(printable(f"split-merge did not check this commit. {error}"), err=True)
            return 0
        if not flags["publish"]:
            raise
        return report_failure_to_run(options, error)

    will_apply = flags["apply"] and not full.result.has_failures
    if flags["changelog"]:
        click.echo(printable((destination.folder / CHANGELOG).read_text("utf-8")))
        click.echo(printable(f"Result folder: {destination.folder}"), err=True)
    else:
        destination.show(full, as_json=flags["as_json"], applied=will_apply)
    if flags["apply"]:
        _apply(full, options)
    return full.exit_status


def _check_flags(flags: Mapping[str, Any]) -> None:
    if flags["shard"] and (flags["apply"] or flags["publish"]):
        raise click.UsageError("A shard is only part of a result. Join the shards with `split-merge merge` first.")
    if flags["staged"] and flags["publish"]:
        raise click.UsageError("--staged judges what is not committed yet, which cannot be published. Give one.")
    if flags["changelog"] and flags["as_json"]:
        raise click.UsageError("--changelog and --json both want standard output. Give one.")


def _apply(full: FullResult, options: Options) -> None:
    if full.result.has_failures:
        click.echo("Nothing was applied, since the run has failures.", err=True)
    elif full.changes:
        from split_merge.run.apply import apply_result

        click.echo(until_interrupted(lambda: apply_result(full, options)), err=True)
        if full.result.repair:
            click.echo("Read the repair, and commit it. The next run then tests that commit.", err=True)


async def _for_hook(options: Options) -> Options:
    """Switch off a review's tests and fixes, unless the verdict depends on them. A flag can switch them on again."""
    async with open_run(options, dry=True) as context:
        task = context.task
    switched_off: dict[str, Any] = {}
    # A fix is part of a proof: the test of a new function cannot pass on the base, but only with a fix.
    if (task.reproduce or task.autofix) and "reproduced" not in task.fail_on:
        switched_off = {"reproduce": None, "autofix": False}
    return replace(options, quiet=True, keys={**switched_off, **options.keys})
