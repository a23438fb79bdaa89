"""Tells new errors from old ones, for `no-new-errors`.

An error is old if the tool said the same thing about the same place before the edit. When in doubt, it is new.
"""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from split_merge.edit.output.complaints import CARETS, QUOTED_SOURCE, Complaint, ComplaintReader, is_arrow
from split_merge.edit.output.incomplete import crashed
from split_merge.edit.output.revision import Revision, line_at
from split_merge.edit.output.totals import count_tests

# Totals, progress and successes, which name files too.
_NO_ERROR = re.compile(r"=* ?\d+ (failed|passed)\b|Found \d+ | +\d+  :\d+$| *(PASS|✓) |.* (PASSED|\[ *\d+%\]$)")
# What changes while an error stays: numbers, times and addresses, suggestions, and whether the tool could fix it.
_VARIES = re.compile(
    r"(::\w+\[[^\]]*\]|Argument \d+)|\b(?:0x[0-9a-f]+|\d+(?:\.\d+)?(?:m?s)?|TS\d+|FIXABLE)\b"
    r"""|(?i:did you mean|maybe) [^?]{1,200}\?|\[\*\]"""
)
_COMPOUND_TYPE = re.compile(r"""(?<!\w)(["'`])(?=[^'"`]*[\[{(<|]).*?\1(?!\w)""")
_ANNOUNCES_ERROR = re.compile(r"(?i)(\w+: |\S+\d\)?:? (- )?)?(fatal|error)\b")
_UNEDITED = Revision("", (), ())


@dataclass(frozen=True, eq=False)
class _Error:
    """One error in a complaint. Most complaints hold exactly one."""

    complaint: Complaint
    message: str
    line: int = 0
    """Zero if the error has no place in the file."""


_MatchKey = Callable[[_Error, Sequence[str], int | None], Hashable]
"""Takes an error, the lines of its file and its line number before the edit. Errors with equal keys may be the same."""


def find_new_errors(before: str, after: str, reader: ComplaintReader, revisions: Mapping[str, Revision]) -> str | None:
    """Return the errors that are in the output `after` and not in the output `before`, or None if there are none.

    If the errors cannot be told apart, return all of `after`.
    """
    old, new = reader.complaints(before), reader.complaints(after)
    if not old or not new or crashed(after) or _unplaced_errors(after, new) - _unplaced_errors(before, old):
        return after
    old_errors = _errors_by_file(old)
    new_ids: set[int] = set()
    for path, errors in _errors_by_file(new).items():
        new_ids.update(id(error.complaint) for error in _new_in_file(path, errors, old_errors, revisions))
    if new_ids:
        return "\n".join(dict.fromkeys(complaint.text for complaint in new if id(complaint) in new_ids))
    return after if _count_failed_tests(after) > _count_failed_tests(before) else None


def ended_worse(old_status: int, new_status: int, output: str) -> bool:
    """Whether a command's exit status got worse, which shows a failure that its errors may not show."""
    # tsc exits with either 1 or 2 for the same errors.
    if {old_status, new_status} == {1, 2} and re.search(r"\berror TS\d", output):
        return False
    # A lower status is no worse: Pylint's falls as kinds of error go away.
    return not 0 < new_status <= old_status


def _new_in_file(
    path: str, errors: list[_Error], old_errors: Mapping[str, list[_Error]], revisions: Mapping[str, Revision]
) -> list[_Error]:
    if path in revisions:
        revision = revisions[path]
        return _unmatched(old_errors.get(revision.old_path, []), errors, revision)
    # A tool that runs in a subdirectory prints a name that several files may end in. Take the file that fits best.
    candidates = [_UNEDITED, *(revisions[name] for name in revisions if name.endswith(f"/{path}"))]
    return min((_unmatched(old_errors.get(path, []), errors, revision) for revision in candidates), key=len)


def _unmatched(old: list[_Error], new: list[_Error], revision: Revision) -> list[_Error]:
    """Pair each new error with an old error, the surest pairs first. Return the new errors that are left over."""
    keys: list[_MatchKey] = [_words_and_line, _words_only, _words_without_types]
    for key in keys:
        unpaired: dict[Hashable, list[_Error]] = {}
        for error in old:
            unpaired.setdefault(key(error, revision.old, error.line), []).append(error)
        left_over = []
        for error in new:
            alike = unpaired.get(key(error, revision.new, revision.old_line_number(error.line)), [])
            twin = next((earlier for earlier in alike if _is_same_place(earlier, error, revision)), None)
            if twin:
                alike.remove(twin)
            else:
                left_over.append(error)
        old = [error for alike in unpaired.values() for error in alike]
        new = left_over
    return new


def _words_and_line(error: _Error, lines: Sequence[str], old_number: int | None) -> Hashable:
    return _words(error.message), old_number or 0


def _words_only(error: _Error, lines: Sequence[str], old_number: int | None) -> Hashable:
    return _words(error.message)


def _words_without_types(error: _Error, lines: Sequence[str], old_number: int | None) -> Hashable:
    """Key an error by its source line and its words, without any quoted type that the line does not spell out.

    Such a type is declared elsewhere, and can change while the faulty line stays the same.
    """
    source = line_at(lines, error.line).strip()

    def keep_if_in_source(quoted_type: re.Match[str]) -> str:
        return quoted_type[0] if quoted_type[0][1:-1] in source else ""

    return _words(_COMPOUND_TYPE.sub(keep_if_in_source, error.message)), source


def _is_same_place(old: _Error, new: _Error, revision: Revision) -> bool:
    if old.line and new.line:
        return revision.is_same_place(old.line, new.line)
    return old.line == new.line


def _errors_by_file(complaints: list[Complaint]) -> dict[str, list[_Error]]:
    errors: dict[str, list[_Error]] = {}
    for complaint in complaints:
        if not _NO_ERROR.match(complaint.message):
            errors.setdefault(complaint.path, []).extend(_errors_in(complaint))
    return errors


def _errors_in(complaint: Complaint) -> list[_Error]:
    if complaint.is_test_failure:
        # A failed test is known by its name, including any numbers in the name.
        names = [complaint.message, *(line for line in complaint.lines if line.lstrip().startswith("--- FAIL"))]
        return [_Error(complaint, re.sub(r"\([\d.]+s\)|[\W_]", "", name)) for name in names]
    if complaint.line is not None and re.search(r"[^\W\d]{2}", complaint.message):
        return [_Error(complaint, " ".join([complaint.message, *_details(complaint)]), complaint.line)]
    # The form is not known, so each line may be an error.
    lines = [complaint.message, *filter(str.strip, complaint.lines[1:])]
    return [_Error(complaint, line) for line in lines if not _NO_ERROR.match(line)]


def _details(complaint: Complaint) -> Iterator[str]:
    """Yield the lines that continue a message, such as the symbol that javac cannot find. Skip quoted source."""
    lines = [line.removeprefix("[ERROR] ") for line in complaint.lines[1:] if line != complaint.message]
    first_carets = next((index for index, line in enumerate(lines) if CARETS.match(line)), 0)
    for index, (line, following) in enumerate(pairwise([*lines, ""])):
        starts_source = QUOTED_SOURCE.match(line) or is_arrow(line)
        starts_other_text = line[:1].strip() and index >= first_carets
        if starts_source or starts_other_text:
            return
        if not (CARETS.match(line) or CARETS.match(following)):
            yield line


def _words(message: str) -> tuple[str, ...]:
    """Reduce a message to its words, ignoring padding, wrapping, numbers and the order of a union's members."""
    message = " ".join(re.sub("[\"']", "", message).split())
    message = re.sub(r"\b\w+(?: \| \w+)+", _sort_union, message)
    return tuple(re.findall(r"\w+|[-+*/<>=!]", _VARIES.sub(r"\1", message)))


def _sort_union(union: re.Match[str]) -> str:
    return " ".join(sorted(union[0].split(" | ")))


def _unplaced_errors(output: str, complaints: list[Complaint]) -> Counter[str]:
    """Count the lines that announce an error of the tool itself, or of a file that git does not track."""
    placed = {complaint.lines[0] for complaint in complaints if complaint.lines}
    unplaced = [line for line in output.split("\n") if _ANNOUNCES_ERROR.match(line) and line not in placed]
    # Numbers and plural endings are dropped, so that "2 errors" equals "1 error".
    return Counter(re.sub(r"\b\d+\b|s\b", "", line) for line in unplaced)


def _count_failed_tests(output: str) -> int:
    totals = count_tests(output)
    return totals.failed if totals else 0
