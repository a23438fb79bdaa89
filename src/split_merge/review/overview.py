"""Describing a change for the searcher that looks at the change as a whole."""

from split_merge.drivers.file_blocks import LEGEND, format_for_reviewer, quoted
from split_merge.model.batches import batches
from split_merge.model.diff import hunk_ranges
from split_merge.model.values import first_few
from split_merge.review.change import Change
from split_merge.review.excerpts import smallest_that_fit

_DIFF_BYTES = 60_000
_RANGES_NAMED = 8


def describe_change(change: Change, most_bytes: int) -> str:
    """List the changed files, and show the diffs of as many of the selected files as fit."""
    rows = [f"- {quoted(path)} {change.status_of(path)}{_changed_lines(change, path)}" for path in change.paths]
    listed = next(batches(rows, len, most_bytes), [])
    parts = ["\n".join(["The files are:", *listed])]
    if len(listed) < len(rows):
        parts.append(f"{len(rows) - len(listed):,} more do not fit here.")

    sources = [change.documents[path].source for path in change.selected if change.documents.has(path)]
    shown = smallest_that_fit(sources, min(_DIFF_BYTES, most_bytes))
    if shown:
        parts.append(LEGEND)
        parts += [format_for_reviewer(source, quoted(source.path)) for source in shown]
    if len(shown) < len(rows):
        parts.append("Read the other files, and their old versions, where a rule could concern them.")
    return "\n\n".join(parts)


def _changed_lines(change: Change, path: str) -> str:
    source = change.sources.get(path)
    if not (source and source.base and source.diff):
        return ""
    ranges = [f"{first}-{last}" for first, last in hunk_ranges(source.diff)]
    if not ranges:
        return ""
    return f", within lines {first_few(ranges, _RANGES_NAMED)}"
