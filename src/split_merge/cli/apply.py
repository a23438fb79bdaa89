"""`split-merge apply`."""

from collections.abc import Mapping
from pathlib import Path

import click

from split_merge.cli import options as shared
from split_merge.results.folder import read_folder
from split_merge.run.apply import apply_result
from split_merge.run.options import Options
from split_merge.run.shutdown import until_interrupted


@click.command()
@click.argument("folder", type=shared.FOLDER, metavar="DIR")
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path, readable=False), metavar="[PATH]...")
@click.option("--partial", is_flag=True, help="Apply what a run that has failures finished.")
@click.option("--skip-stale", is_flag=True, help="Leave out the files that have changed since the run, and name them.")
@click.pass_obj
def apply(environ: Mapping[str, str], folder: Path, paths: tuple[Path, ...], partial: bool, skip_stale: bool) -> None:
    """Write the edits of the result folder DIR into the checkout: all of them, or none.

    With a PATH, only the edits there. A file always comes with its companions, and a rename is never cut in two.

    Hashes are checked before and after. The index is left alone, so `git diff` shows what changed.
    """
    options = Options(environ)

    async def work() -> str:
        full = await read_folder(folder, options.git)
        return await apply_result(full, options, partial=partial, paths=paths, skip_stale=skip_stale)

    click.echo(until_interrupted(work))
