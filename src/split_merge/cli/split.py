"""`split-merge split`."""

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import get_args

import click

from split_merge.cli import options as shared
from split_merge.github.delivery import HARMLESS_TO_EDITS
from split_merge.model.errors import SplitMergeError
from split_merge.model.markup import one_line, printable
from split_merge.model.result import Result
from split_merge.model.task import CHECKS, SplitBy, Task
from split_merge.model.values import some_of
from split_merge.process.policy import Grant
from split_merge.render.edits import listed_edits
from split_merge.render.words import counted
from split_merge.results.folder import NAMES, RESULT, read_folder
from split_merge.results.parts import PART_NOTICE, Part
from split_merge.results.split import Split, split_result
from split_merge.run.destination import Destination
from split_merge.run.options import Options
from split_merge.run.shutdown import until_interrupted
from split_merge.run.startup import open_run


@click.command()
@click.argument("folder", type=shared.FOLDER, metavar="DIR")
@click.option("--by", required=True, type=click.Choice(get_args(SplitBy)), help="What the files of a part share.")
@click.option("--out", required=True, type=shared.FOLDER, metavar="DIR", help="Gets one result folder for each part.")
@click.option("--env", multiple=True, metavar="NAME", help="A variable that the recorded commands may see.")
@click.option("--sandbox/--no-sandbox", default=None, help="Take their network away, or run them with your rights.")
@click.pass_obj
def split(
    environ: Mapping[str, str], folder: Path, by: SplitBy, out: Path, env: tuple[str, ...], sandbox: bool | None
) -> int:
    """Cut the edits of the result folder DIR into parts that can each be applied alone.

    This runs the commands that are recorded in the result, in a sandbox, on the checkout as it is now. A part that
    fails `verify` alone is joined to those that it needs. Exits 1 if files have changed since the run, and so are in
    no part.
    """
    options = Options(environ, follows_event=False, cache=False, may_ask=True, grant=Grant(sandbox, env))
    earlier = _earlier_parts(out, folder)

    async def work() -> tuple[Result, Split]:
        full = await read_folder(folder, options.git)
        _check_whole(full.result)
        async with open_run(replace(options, task=_only_verifying(full.result.config))) as context:
            with options.progress() as view:
                context.log.subscribers.append(view)
                return full.result, await split_result(context, full, by)

    result, cut = until_interrupted(work)
    for old in earlier:
        shutil.rmtree(old)
    folders = dict(zip(_folder_names(cut.parts), cut.parts, strict=True))
    for name, part in folders.items():
        Destination(options, result.task, out / name).write(part.full)
    click.echo(printable("\n".join(_report(result, cut, out, folders))))
    return 1 if cut.stale else 0


def _check_whole(result: Result) -> None:
    if result.shard:
        raise SplitMergeError(f"This is only shard {result.shard}. Merge the shards first.")
    if result.error and result.error.kind not in HARMLESS_TO_EDITS:
        raise SplitMergeError(f"The run ended in `{result.error.kind}`, which leaves its edits in doubt. Resume it.")
    if not result.edited:
        raise SplitMergeError("The run has no edits to split.")


def _only_verifying(task: Task) -> Task:
    """The task without its agent, context and rule files, which may have been the author's own."""
    # A part holds only some of the edits, so `find` would still name the rest.
    checks = set(CHECKS) - {"find"}
    keys = task.model_dump(include={"name", "setup", *checks, "packages", "bucket_files", "timeout", "env", "sandbox"})
    return Task(**keys, prompt="Only the commands are run.")


def _earlier_parts(out: Path, source: Path) -> list[Path]:
    """The parts that an earlier split left in `out`, which would be taken for this one's if they stayed."""
    entries = sorted(out.iterdir()) if out.exists() else []
    for entry in entries:
        is_part = (entry / RESULT).is_file() and {path.name for path in entry.iterdir()} <= set(NAMES)
        if not is_part or entry.is_symlink() or entry.resolve() == source.resolve() or not _holds_a_part(entry):
            raise SplitMergeError(f"{out} holds {entry.name}, which is no part. Give --out a new or empty directory.")
    return entries


def _holds_a_part(folder: Path) -> bool:
    """A whole run's result holds paid work, and must never be removed."""
    try:
        return any(notice.startswith(PART_NOTICE) for notice in json.loads((folder / RESULT).read_bytes())["notices"])
    except (ValueError, KeyError, TypeError, AttributeError):
        return False


def _folder_names(parts: Sequence[Part]) -> list[str]:
    names: list[str] = []
    for part in parts:
        choices = (part.slug if number == 1 else f"{part.slug}-{number}" for number in count(1))
        names.append(next(name for name in choices if name not in names))
    return names


def _report(result: Result, cut: Split, out: Path, folders: Mapping[str, Part]) -> Iterator[str]:
    tested = "each of which passes `verify` alone" if result.config.verify else "untested, as the task has no `verify`"
    yield f"{counted(len(folders), 'part')}, {tested}:" if folders else "No edit is left to make a part of."
    for name, part in folders.items():
        why = "some files must land together" if any(f.unit for f in part.full.result.files) else "they fail apart"
        joined = f" (joined, as {why})" if len(part.labels) > 1 else ""
        files = counted(len(listed_edits(part.full.result)), "file")
        yield one_line(f"  {out / name}: {files} for {part.title}{joined}")
    failed = [file.path for file in result.in_state("failed")]
    for why, paths in (("failed", failed), ("changed since the run", cut.stale), ("already applied", cut.applied)):
        if paths:
            yield one_line(f"In no part, {why}: {some_of(paths)}.")
