"""Applying a result to the checkout, whole or in part. A unit is never cut, and no edit goes without the lead's."""

from collections.abc import Collection, Sequence
from pathlib import Path

from split_merge.git.apply import Stale, apply_changes, find_stale
from split_merge.git.checkout import Checkout
from split_merge.git.listing import lineage
from split_merge.model.batches import batches
from split_merge.model.errors import SplitMergeError
from split_merge.model.result import FullResult, Result
from split_merge.model.values import some_of
from split_merge.plan.parts import units_of
from split_merge.process.scratch import scratch_space
from split_merge.render.edits import is_untested
from split_merge.render.words import counted
from split_merge.run.options import Options

_MOST_NAMED = 50


async def apply_result(
    full: FullResult,
    options: Options,
    *,
    partial: bool = False,
    paths: Sequence[Path] = (),
    skip_stale: bool = False,
) -> str:
    """Write the edits, or those of the units with a file in `paths`, and say what was done."""
    result = full.result
    if (result.has_failures or result.shard) and not partial:
        why = f"This is only shard {result.shard}" if result.shard else "The run has failures"
        cure = "Give --partial to apply the part that it finished" if full.changes else "It has no finished edits"
        raise SplitMergeError(f"{why}, so nothing was written. {cure}.")
    if not full.changes:
        return "The run has no edits to apply."
    directory = options.directory
    checkout = await Checkout.find(directory, options.environment)
    named = _files_in([directory / path for path in paths], result, checkout) if paths else set(full.changes)
    wanted = _with_their_units(named, result) & full.changes.keys()
    # Any edit may call what the lead made.
    led = _with_their_units([file.path for file in result.edited if file.by_lead], result) & full.changes.keys()
    chosen = {path: full.changes[path] for path in sorted(wanted | led if wanted else wanted)}
    if not chosen:
        return "The run has no edits there."
    with scratch_space() as scratch:
        stale = await find_stale(chosen, checkout, scratch) if skip_stale else set()
        held_back = set(chosen) if led & stale else _with_their_units(stale, result) & chosen.keys()
        changes = {path: change for path, change in chosen.items() if path not in held_back}
        try:
            written = await apply_changes(changes, checkout, scratch) if changes else []
        except Stale as error:
            raise Stale(f"{error} To apply the rest, use `split-merge apply --skip-stale`.") from None
    ignored = await _ignored([path for path in written if not changes[path].before], checkout)

    # A renamed file counts once, under its new name.
    new_names = {old: new for new, old in result.renames.items()}
    written, named = (
        list({new_names.get(path, path) for path in written}),
        {new_names.get(path, path) for path in named},
    )
    said = [f"Applied the edits to {counted(len(written), 'file')}." if written else "The edits were already applied."]
    if not changes:
        said = ["Nothing was written."]
    if pulled_in := set(written) - named:
        said.append(f"These belong with the files that you named: {some_of(pulled_in)}.")
    if ignored:
        said.append(f"git ignores these new files, so add them with `git add -f`: {some_of(ignored, _MOST_NAMED)}.")
    if stale:
        said.append(f"Skipped {counted(len(stale), 'stale file')}: {some_of(stale, _MOST_NAMED)}.")
    if held_back - stale:
        said.append(f"Also skipped, since they belong with those: {some_of(held_back - stale, _MOST_NAMED)}.")
    if changes and result.config.verify and (len(changes) < len(full.changes) or is_untested(result)):
        said.append("`verify` has not passed them: run it yourself.")
    elif changes and result.config.checks_buckets and is_untested(result):
        said.append("The checks have not passed them together: run them yourself.")
    return " ".join(said)


async def _ignored(paths: Collection[str], checkout: Checkout) -> list[str]:
    """Return the new files that `git add` would leave out, although the checks passed with them."""
    listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--")
    return [path for some in batches(paths, len, 50_000) for path in await checkout.git.records(*listing, *some)]


def _files_in(paths: Sequence[Path], result: Result, checkout: Checkout) -> set[str]:
    names = {checkout.locate(path) or str(path) for path in paths}
    lineages = {file.path: lineage(file.path) for file in result.files}
    if unknown := names.difference(name for above in lineages.values() for name in above):
        raise SplitMergeError(f"Nothing was written: the run has no file in {some_of(unknown)}. Check the path.")
    return {path for path, above in lineages.items() if not names.isdisjoint(above)}


def _with_their_units(paths: Collection[str], result: Result) -> set[str]:
    units = units_of(result.files)
    wanted = {units[path] for path in paths}
    return {path for path, unit in units.items() if unit in wanted}
