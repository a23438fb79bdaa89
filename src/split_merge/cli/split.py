"""`split-merge split`."""

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

import click

from split_merge.cli import options as shared
from split_merge.model.errors import HARMLESS_TO_EDITS, SplitMergeError
from split_merge.model.markup import one_line, printable
from split_merge.model.result import Result
from split_merge.model.task import CHECKS, SplitBy, Task
from split_merge.model.values import some_of
from split_merge.process.policy import Grant
from split_merge.render.edits import listed_edits
from split_merge.render.words import counted, quoted_keys
from split_merge.results.folder import NAMES, RESULT, read_folder
from split_merge.results.parts import ANY_FINAL_CHECK, PART_NOTICE, Part, why_joined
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
    fails the checks alone is joined to those that it needs. Exits 1 if files have changed since the run, and so are in
    no part.
    """
    options = Options(environ, follows_event=False, cache=False, may_ask=True, grant=Grant(sandbox, env))
    earlier = _earlier_parts(out, folder)

    async def work() -> tuple[Result, Split]:
        full = await read_folder(folder, options.git)
        _check_whole(full.result)
        async with open_run(replace(options, task=_with_only_checks(full.result.config))) as context:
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
        raise SplitMergeError(
            f"The run ended in `{result.error.kind}`, which leaves its edits in doubt. To finish it, run the task "
            "again and give this folder to --resume."
        )
    if not result.edited:
        raise SplitMergeError("The run has no edits to split.")


def _with_only_checks(task: Task) -> Task:
    """Keep only what runs the task's checks. Its agent, context and rule files may not exist on this machine."""
    # A part holds only some of the edits, so `find` would still name the rest.
    checks = set(CHECKS) - {"find"}
    keys = task.model_dump(include={"name", "setup", *checks, "packages", "bucket_files", "timeout", "env", "sandbox"})
    return Task(**keys, prompt="Only the commands are run.")


def _earlier_parts(out: Path, source: Path) -> list[Path]:
    """Return the parts that an earlier split left in `out`, which are to be removed. Raises if `out` holds more."""
    entries = sorted(out.iterdir()) if out.exists() else []
    for entry in entries:
        if entry.is_symlink() or entry.resolve() == source.resolve() or not _holds_a_part(entry):
            raise SplitMergeError(f"{out} holds {entry.name}, which is no part. Give --out a new or empty directory.")
    return entries


def _holds_a_part(folder: Path) -> bool:
    """Whether a folder holds a part and nothing else. A whole run's result is paid work, and must never be removed."""
    if not (folder / RESULT).is_file() or any(path.name not in NAMES for path in folder.iterdir()):
        return False
    try:
        return any(notice.startswith(PART_NOTICE) for notice in json.loads((folder / RESULT).read_bytes())["notices"])
    except (ValueError, KeyError, TypeError, AttributeError):
        return False


def _folder_names(parts: Sequence[Part]) -> list[str]:
    """Name each part's folder by its slug, with a number if an earlier part has taken that name."""
    names: list[str] = []
    for part in parts:
        name, number = part.slug, 1
        while name in names:
            number += 1
            name = f"{part.slug}-{number}"
        names.append(name)
    return names


def _report(result: Result, cut: Split, out: Path, folders: Mapping[str, Part]) -> Iterator[str]:
    if not folders:
        yield "No edit is left to make a part of."
    elif final_checks := result.config.final_checks:
        yield f"{counted(len(folders), 'part')}, each of which passes {quoted_keys(final_checks)} alone:"
    else:
        yield f"{counted(len(folders), 'part')}, untested, as the task has no {ANY_FINAL_CHECK}:"
    for name, part in folders.items():
        files = counted(len(listed_edits(part.full.result)), "file")
        line = f"  {out / name}: {files} for {part.title}"
        if len(part.labels) > 1:
            line += f" (joined, as {why_joined(result.config, part.full.result.files)})"
        yield one_line(line)
    left_out = {
        "failed": [file.path for file in result.in_state("failed")],
        "changed since the run": cut.stale,
        "already applied": cut.applied,
    }
    for reason, paths in left_out.items():
        if paths:
            yield one_line(f"In no part, {reason}: {some_of(paths)}.")
