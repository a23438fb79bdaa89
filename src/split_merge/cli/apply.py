"""`split-merge apply`."""

from collections.abc import Mapping
from pathlib import Path

import click

from split_merge.cli import options as shared
from split_merge.git.apply import apply_changes
from split_merge.git.checkout import Checkout
from split_merge.model.errors import FATAL, SplitMergeError
from split_merge.model.result import FullResult
from split_merge.process.scratch import scratch_space
from split_merge.render.words import counted
from split_merge.results.folder import read_folder
from split_merge.run.invocation import Invocation, until_interrupted


@click.command()
@click.argument("folder", type=shared.FOLDER, metavar="DIR")
@click.option("--partial", is_flag=True, help="Apply what a run that has failures finished.")
@click.pass_obj
def apply(environ: Mapping[str, str], folder: Path, partial: bool) -> None:
    """Write the edits of the result folder DIR into the checkout: all of them, or none.

    Hashes are checked before and after. The index is left alone, so `git diff` shows what changed.
    """
    invocation = Invocation(environ)

    async def work() -> str:
        return await apply_outcome(await read_folder(folder, invocation.git), invocation, partial=partial)

    click.echo(until_interrupted(work))


async def apply_outcome(full: FullResult, invocation: Invocation, *, partial: bool) -> str:
    """Apply, and say in a sentence what was done."""
    result = full.result
    if (result.has_failures or result.shard) and not partial:
        why = f"This is only shard {result.shard}" if result.shard else "The run has failures"
        raise SplitMergeError(f"{why}, so nothing was written. Give --partial to apply the part that it finished.")
    if not full.changes:
        return "The run has no edits to apply."
    with scratch_space() as scratch:
        checkout = await Checkout.find(invocation.directory, invocation.environment)
        written = await apply_changes(full.changes, checkout, scratch)
    said = f"Applied the edits to {counted(len(written), 'file')}." if written else "The edits were already applied."
    cut_short = result.shard or (result.error and result.error.kind in ("cancelled", "bad_shard", *FATAL))
    return f"{said} `verify` has not passed them: run it yourself." if result.config.verify and cut_short else said
