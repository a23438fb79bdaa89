"""The edits in words: what changed in each file, and how to apply it."""

from collections.abc import Callable, Iterator

from split_merge.model.diff import hunks_of
from split_merge.model.markup import code, fence, html_code, html_prose, prose
from split_merge.model.result import FileResult, FullResult, Result
from split_merge.model.values import first_few
from split_merge.render.document import Block, Rank, Section, folded, paragraph, titled
from split_merge.render.overview import apply_line
from split_merge.render.words import counted

_OPEN_FILES = 25


def changes(full: FullResult) -> Section:
    blocks = [_change(file, full) for file in listed_edits(full.result)]
    if len(blocks) <= _OPEN_FILES:
        return titled("What changed", blocks)
    return titled("What changed", [folded(counted(len(blocks), "file"), blocks)])


def how_it_was_made(result: Result, show: Callable[[str], str]) -> Iterator[str]:
    """What came from `before` and from a joint repair, and what became of the tests. `show` writes untrusted text."""
    if ahead := [file for file in result.edited if file.by_before]:
        further = sum(file.sha256 != file.start_sha256 for file in ahead)
        also = f", and subagents went on to edit {further:,} of them" if further else ""
        yield f"`before` changed {counted(len(ahead), 'file')}{also}."
    joint = {path for one in result.subagents if one.subagent_id.startswith("joint-") for path in one.paths}
    if joint:
        yield f"A joint repair touched {counted(len(joint), 'file')}: {first_few(sorted(joint), _OPEN_FILES, show)}."
    if tests := result.tests:
        totals = f"{show(tests.before)} on the commit, and " if tests.before else ""
        yield f"`verify`: {totals}{show(tests.after)} with the patch. Its output is in `runs/verify.log`."


def how_to_apply(result: Result, command: str | None) -> list[Section]:
    if not (command and result.edited):
        return []
    title = "Apply the edits that were verified" if result.has_failures else "Apply the edits"
    return [titled(title, [paragraph(fence(apply_line(result, command), "sh"), Rank.SUMMARY)])]


def _change(file: FileResult, full: FullResult) -> Block:
    own = file.message if file.state == "edited" else None
    summary = "; ".join(filter(None, ["changed by the before step" * file.by_before, own]))
    line = paragraph(_caption(code(file.path), diffstat(file, full, code), prose(summary)), Rank.CHANGE, "changed file")
    if not (hunks := hunks_of(full.patches.get(file.path, b""))):
        return line
    fold = folded(_caption(html_code(file.path), diffstat(file, full, html_code), html_prose(summary)), [])
    diff = fence(hunks.decode(errors="backslashreplace"), "diff")
    return Block(f"{fold.opening}{diff}\n\n{fold.closing}", Rank.DIFF, "diff", replaces=line)


def _caption(path: str, stat: str, summary: str) -> str:
    return f"{path} {stat} · {summary}" if summary else f"{path} {stat}"


def listed_edits(result: Result) -> list[FileResult]:
    """The edited files, with a renamed one listed once, under its new path."""
    old_paths = set(result.renames.values())
    return [file for file in result.edited if file.path not in old_paths]


def diffstat(file: FileResult, full: FullResult, show_path: Callable[[str], str]) -> str:
    """Lines added and removed, and whatever else became of the file."""
    hunks = hunks_of(full.patches.get(file.path, b""))
    added, removed = hunks.count(b"\n+"), hunks.count(b"\n-")
    phrases = [f"+{added:,} -{removed:,}"] if hunks else []
    if file.renamed_from:
        phrases.append(f"renamed from {show_path(file.renamed_from)}")
    elif file.sha256 is None:
        phrases.append("deleted")
    elif file.before_sha256 is None and file.mode:
        phrases.append("new")
    elif file.before_mode and file.before_mode != file.mode:
        phrases.append(f"mode {file.mode}")
    return ", ".join(phrases) or "changed"
