"""Applying a result's edits to the checkout: all of them, or those of some files.

The files of a unit are applied together or not at all, and every edit brings the lead's edits with it.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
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
_ARGUMENT_BYTES = 50_000


@dataclass(frozen=True)
class _Outcome:
    """What happened to each file's edit. Every field holds paths."""

    requested: Collection[str]
    """The files that the user asked for."""
    applied: Collection[str]
    """The files that now have their edit."""
    written: Collection[str]
    """The applied files that did not have their edit already."""
    stale: set[str]
    """The files that were skipped because they have changed since the run."""
    skipped: set[str]
    """The stale files, and the files that cannot be applied without them."""
    ignored: Collection[str]
    """The new files that git ignores."""


async def apply_result(
    full: FullResult,
    options: Options,
    *,
    partial: bool = False,
    paths: Sequence[Path] = (),
    skip_stale: bool = False,
) -> str:
    """Write the edits into the checkout, and return a report for the user. `paths` limits which edits are written."""
    if not partial:
        _check_is_complete(full)
    if not full.changes:
        return "The run has no edits to apply."
    checkout = await Checkout.find(options.directory, options.environment)
    requested = set(full.changes)
    if paths:
        requested = _files_under([options.directory / path for path in paths], full.result, checkout)
    wanted = _edits_in_units_of(requested, full)
    if not wanted:
        return "The run has no edits there."
    # Any edit may call code that the lead added.
    by_lead = _edits_in_units_of([file.path for file in full.result.edited if file.by_lead], full)
    chosen = {path: full.changes[path] for path in sorted(wanted | by_lead)}

    with scratch_space() as scratch:
        stale = await find_stale(chosen, checkout, scratch) if skip_stale else set()
        # A stale file holds back its whole unit. A stale file of the lead's holds back every edit.
        skipped = set(chosen) if by_lead & stale else _edits_in_units_of(stale, full)
        changes = {path: change for path, change in chosen.items() if path not in skipped}
        try:
            written = await apply_changes(changes, checkout, scratch) if changes else []
        except Stale as error:
            raise Stale(f"{error} To apply the rest, give `split-merge apply` the flag --skip-stale.") from None
    ignored = await _find_ignored([path for path in written if not changes[path].before], checkout)
    return " ".join(_report(_Outcome(requested, changes.keys(), written, stale, skipped, ignored), full))


def _check_is_complete(full: FullResult) -> None:
    result = full.result
    if not (result.has_failures or result.shard):
        return
    cause = f"This is only shard {result.shard}" if result.shard else "The run has failures"
    cure = "Give --partial to apply the part that it finished" if full.changes else "It has no finished edits"
    raise SplitMergeError(f"{cause}, so nothing was written. {cure}.")


def _files_under(paths: Sequence[Path], result: Result, checkout: Checkout) -> set[str]:
    """Return the run's files that are at these paths or below them. Raises if a path has none."""
    names = {checkout.locate(path) or str(path) for path in paths}
    files: set[str] = set()
    unmatched = set(names)
    for file in result.files:
        if matched := names.intersection(lineage(file.path)):
            files.add(file.path)
            unmatched -= matched
    if unmatched:
        raise SplitMergeError(f"Nothing was written: the run has no file in {some_of(unmatched)}. Check the path.")
    return files


def _edits_in_units_of(paths: Collection[str], full: FullResult) -> set[str]:
    """Return the edited files of every unit that has a file in `paths`."""
    unit_of = units_of(full.result.files)
    units = {unit_of[path] for path in paths}
    return {path for path in full.changes if unit_of[path] in units}


async def _find_ignored(paths: Collection[str], checkout: Checkout) -> list[str]:
    """Return the new files that `git add` would leave out, although the checks passed with them."""
    list_ignored = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--")
    ignored = []
    for batch in batches(paths, len, _ARGUMENT_BYTES):
        ignored += await checkout.git.records(*list_ignored, *batch)
    return ignored


def _report(outcome: _Outcome, full: FullResult) -> Iterator[str]:
    # A renamed file counts once, under its new name.
    new_names = {old: new for new, old in full.result.renames.items()}
    written = {new_names.get(path, path) for path in outcome.written}
    requested = {new_names.get(path, path) for path in outcome.requested}

    if not outcome.applied:
        yield "Nothing was written."
    elif written:
        yield f"Applied the edits to {counted(len(written), 'file')}."
    else:
        yield "The edits were already applied."
    if unrequested := written - requested:
        yield f"These belong with the files that you named: {some_of(unrequested)}."
    if outcome.ignored:
        yield f"git ignores these new files, so add them with `git add -f`: {some_of(outcome.ignored, _MOST_NAMED)}."
    if outcome.stale:
        yield f"Skipped {counted(len(outcome.stale), 'stale file')}: {some_of(outcome.stale, _MOST_NAMED)}."
    if dependents := outcome.skipped - outcome.stale:
        yield f"Also skipped, since they belong with those: {some_of(dependents, _MOST_NAMED)}."
    if outcome.applied:
        yield from _checks_to_run(full.result, is_whole_patch=len(outcome.applied) == len(full.changes))


def _checks_to_run(result: Result, *, is_whole_patch: bool) -> Iterator[str]:
    """Name the checks that have not passed on exactly the edits that were applied."""
    task = result.config
    if task.final_checks and (is_untested(result) or not is_whole_patch):
        for key in task.final_checks:
            yield f"`{key}` has not passed them: run it yourself."
    elif task.checks_buckets and is_untested(result):
        yield "The checks have not passed them together: run them yourself."
