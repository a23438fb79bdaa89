"""Choosing what a subagent is shown of the files: which lines of a file, and which files if not all of them fit."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from split_merge.model.batches import batches
from split_merge.model.diff import GAP, Touched, around, numbered, reindented, text_lines
from split_merge.model.files import Source, as_text
from split_merge.model.finding import Candidate
from split_merge.review.locate import QUOTE_CHARACTERS, Document

_LINES_AROUND_FINDING = 40
_WIDE_CONTEXT_LINES = 40
_LONGEST_LINE = 1000


def smallest_that_fit(sources: Iterable[Source], most_bytes: int) -> list[Source]:
    """Return as many of the files as fit into `most_bytes` together, in the order of their paths."""
    small_enough = [source for source in sources if source.size <= most_bytes]
    small_enough.sort(key=lambda source: (source.size, source.path))
    chosen = next(batches(small_enough, lambda source: source.size, most_bytes), [])
    return sorted(chosen, key=lambda source: source.path)


def excerpt_for_judge(document: Document, findings: Sequence[Candidate], most_diff_bytes: int) -> Source:
    """Return the lines around some findings in a file, with the file's whole diff if that diff is small enough."""
    source = document.source
    shown: set[int] = set()
    for finding in findings:
        line = finding.head_line or 1
        shown.update(range(max(line - _LINES_AROUND_FINDING, 1), line + _LINES_AROUND_FINDING + 1))

    if source.size > most_diff_bytes:
        return _only_around_findings(document, findings, shown)
    is_unchanged = source.diff == ""
    if not source.hunks_only and not is_unchanged:
        # The searchers were shown all of this file, and so is the judge.
        return source
    touched = document.touched or Touched()
    shown |= around(document.lines, touched, source.fill)
    return replace(source, hunks_only=True, part=numbered(document.lines, touched, shown, document.reindented))


def _only_around_findings(document: Document, findings: Sequence[Candidate], shown: set[int]) -> Source:
    """Cut a large file down to the lines in `shown`, and to the removed lines around the findings."""
    shown_of_base: set[int] = set()
    for finding in findings:
        if finding.removed:
            shown_of_base.update(range(finding.line - _LINES_AROUND_FINDING, finding.line + _LINES_AROUND_FINDING))
    touched = (document.touched or Touched()).within(shown if document.source.blob else (), shown_of_base)

    # A fixture or a minified script may be one line that is longer than a model's context.
    quotes = [finding.quote for finding in findings]
    lines = [_shorten(line, quotes) for line in document.lines]
    removals = []
    for removal in touched.removed:
        removals.append(replace(removal, lines=tuple(_shorten(line, quotes) for line in removal.lines)))
    touched = replace(touched, removed=tuple(removals))
    return replace(document.source, hunks_only=True, part=numbered(lines, touched, shown, document.reindented))


def _shorten(line: str, quotes: Sequence[str]) -> str:
    """Cut a long line down to the passages around the quotes that it holds, or else to its start."""
    if len(line) <= _LONGEST_LINE:
        return line
    first_lines = [quote.strip().partition("\n")[0] for quote in quotes if quote.strip()]
    offsets = sorted({line.index(text) for text in first_lines if text in line}) or [0]
    passages = [line[max(offset - QUOTE_CHARACTERS, 0) : offset + QUOTE_CHARACTERS] for offset in offsets]
    joined = f" {GAP} ".join(passages)
    return f"(Parts of a line of {len(line):,} characters:) {joined}"


def with_more_context(source: Source) -> Source:
    """Show more of each changed function, since the code that decides a claim often lies just past a hunk."""
    if not source.hunks_only or source.diff is None:
        return source
    lines = text_lines(as_text(source.content))
    touched = Touched.by(source.diff)
    shown = around(lines, touched, _WIDE_CONTEXT_LINES)
    changed_lines = {*touched.added, *(removal.new_line for removal in touched.removed)}
    for line in changed_lines:
        is_last_of_its_run = line + 1 not in touched.added
        if is_last_of_its_run:
            shown.update(_rest_of_block(lines, line))
    return replace(source, fill=_WIDE_CONTEXT_LINES, part=numbered(lines, touched, shown, reindented(source.diff)))


def _rest_of_block(lines: Sequence[str], start: int) -> range:
    """Return the numbers of the lines that follow line `start` in its block.

    The block ends at a line that is not indented, or at a paragraph that is indented less than line `start`.
    """
    last = min(start + _WIDE_CONTEXT_LINES, len(lines))
    for number in range(start + 1, last + 1):
        line = lines[number - 1]
        if not line.strip():
            continue
        starts_paragraph = not lines[number - 2].strip()
        if _indent(line) == 0 or (starts_paragraph and _indent(line) < _indent(lines[start - 1])):
            return range(start + 1, number)
    return range(start + 1, last + 1)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
