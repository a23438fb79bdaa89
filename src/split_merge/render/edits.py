"""The edits in words: what changed in each file, and how to apply it."""

from collections.abc import Callable, Collection, Iterator

from split_merge.model.diff import hunks_of
from split_merge.model.errors import HARMLESS_TO_EDITS
from split_merge.model.markup import code, fence, html_code, html_prose, prose
from split_merge.model.repair import is_test_file
from split_merge.model.result import FileResult, FullResult, Result, TestRuns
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
    """Say what came from steps other than the editors, and what became of the tests. `show` writes untrusted text."""

    def named(paths: Collection[str]) -> str:
        return f"{counted(len(paths), 'file')}: {first_few(sorted(paths), _OPEN_FILES, show)}"

    if by_before := [file for file in result.edited if file.by_before]:
        edited_again = sum(file.by_lead or file.sha256 != file.start_sha256 for file in by_before)
        also = f", and subagents went on to edit {edited_again:,} of them" if edited_again else ""
        yield f"`before` changed {counted(len(by_before), 'file')}{also}."
    if by_lead := [file.path for file in result.edited if file.by_lead]:
        why = "" if result.config.lead else ", called because editors needed something shared,"
        yield f"The lead{why} changed {named(by_lead)}."
    if result.joint_paths:
        yield f"A joint repair touched {named(result.joint_paths)}."
    if result.tests:
        yield f"{_test_totals(result, result.tests, show)} Its output is in `runs/verify.log`."


def _test_totals(result: Result, tests: TestRuns, show: Callable[[str], str]) -> str:
    """Say how many tests passed without the patch and with it. `verify` is the only check whose tests are counted."""
    if not tests.before:
        return f"`verify`{' with the patch' if result.edited else ''}: {show(tests.after)}."
    # A repair is compared with the base if the broken commit could not run all its tests.
    baseline = "before" if result.kind == "repair" else "without the patch"
    return f"`verify` {baseline}: {show(tests.before)}. With the patch: {show(tests.after)}."


def how_to_apply(result: Result, command: str | None) -> list[Section]:
    if not (command and result.edited):
        return []
    title = "Apply the edits"
    if result.has_failures:
        title += " that were finished" if is_untested(result) else " that were verified"
    return [titled(title, [paragraph(fence(apply_line(result, command), "sh"), Rank.SUMMARY)])]


def is_untested(result: Result) -> bool:
    """Whether the run may have ended before the final pass had accepted its edits."""
    return bool(result.shard or (result.error and result.error.kind not in HARMLESS_TO_EDITS))


def _change(file: FileResult, full: FullResult) -> Block:
    """Show one file's diff, folded under its caption. If the diff does not fit, only the caption is shown."""
    steps = {
        "changed by the before step": file.by_before,
        "changed by the lead": file.by_lead,
        "updated to follow its manifest": file.by_command,
    }
    remarks = [remark for remark, applies in steps.items() if applies]
    if file.state == "edited" and file.message:
        remarks.append(file.message)
    summary = "; ".join(remarks)
    line = paragraph(_caption(code(file.path), diffstat(file, full, code), prose(summary)), Rank.CHANGE, "changed file")
    if not (hunks := hunks_of(full.patches.get(file.path, b""))):
        return line
    fold = folded(_caption(html_code(file.path), diffstat(file, full, html_code), html_prose(summary)), [])
    diff = fence(hunks.decode(errors="backslashreplace"), "diff")
    return Block(f"{fold.opening}{diff}\n\n{fold.closing}", Rank.DIFF, "diff", replaces=line)


def _caption(path: str, stat: str, summary: str) -> str:
    return f"{path} {stat} · {summary}" if summary else f"{path} {stat}"


def listed_edits(result: Result) -> list[FileResult]:
    """Return the edited files, with a renamed one listed once, under its new path.

    What most needs a person's eye comes first: a repair's edits to tests, and then new and deleted files.
    """
    old_paths = set(result.renames.values())

    def order(file: FileResult) -> tuple[bool, bool]:
        is_repaired_test = result.kind == "repair" and is_test_file(file.path)
        is_new_or_deleted = not file.renamed_from and not (file.before_sha256 and file.sha256)
        return not is_repaired_test, not is_new_or_deleted

    return sorted((file for file in result.edited if file.path not in old_paths), key=order)


def diffstat(file: FileResult, full: FullResult, show_path: Callable[[str], str]) -> str:
    """Count the lines added and removed, and say if the file was renamed, deleted, created or given a new mode."""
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
