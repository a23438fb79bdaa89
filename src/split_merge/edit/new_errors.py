"""Telling new errors from old ones, for `no-new-errors`. An error is what a tool says, and where it says it."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from itertools import pairwise
from typing import Self

from split_merge.edit.complaints import CARETS, QUOTED_SOURCE, Complaint, Reader
from split_merge.edit.output import GOLANGCI, count_tests, crashed, cut_short
from split_merge.model.files import Blob, as_text

# Totals, progress and successes, which name files too.
_NO_ERROR = re.compile(r"=* ?\d+ (failed|passed)\b|Found \d+ | +\d+  :\d+$| *(PASS|✓) |.* (PASSED|\[ *\d+%\]$)")
# What changes while an error stays: numbers, times and addresses, suggestions, and whether the tool could fix it.
_VARIES = re.compile(
    r"(::\w+\[[^\]]*\]|Argument \d+)|\b(?:0x[0-9a-f]+|\d+(?:\.\d+)?(?:m?s)?|TS\d+|FIXABLE)\b"
    r"""|(?i:did you mean|maybe) [^?]{1,200}\?|\[\*\]"""
)
_COMPOUND_TYPE = re.compile(r"""(?<!\w)(["'`])(?=[^'"`]*[\[{(<|]).*?\1(?!\w)""")
_DEFINITION = re.compile(
    r"[\w\s]*?\b(?:def|class|func|function|fn|const(?=.*=>))\s+(?:\(.*?\)\s*)?(\w+)"
    r"|[\w\s<>\[\],]*?\b(?!(?:if|for|while|switch|catch)\b)(\w+)\(.*\)[^()=]*\{$"
)


@dataclass(frozen=True)
class Revision:
    """The lines of a file before and after an edit. Line numbers count from 1."""

    old_path: str
    old: Sequence[str]
    new: Sequence[str]

    @classmethod
    def between(cls, old_path: str, old: Blob | None, new: Blob | None) -> Self:
        return cls(old_path, *(as_text(blob.content).split("\n") if blob else [] for blob in (old, new)))

    def origin(self, line: int) -> int | None:
        """The number that a line had, if the edit changed no more than its spaces and quotes."""
        return line if self._origins is None else self._origins.get(line)

    def is_same_place(self, old: int, new: int) -> bool:
        """Whether a line became another, in the same hunk or by moving with the function that it is in."""
        # An error about a whole file stands on whichever line comes first.
        if old == new == 1:
            return True
        was, now, origin = _scope(self.old, old), _scope(self.new, new), self.origin(new)
        if was != now and {*was, *now} <= self._lasting_names:
            return False
        # One about a block does too, so one of the two lines may lie just after the hunk, or just before it.
        if origin == old or any(
            (a < old <= b and c <= new <= d + 1) or (c < new <= d and a <= old <= b + 1)
            for tag, a, b, c, d in self._opcodes
            if tag != "equal"
        ):
            return True
        if origin and _scope(self.old, origin) == now:
            return False
        text = _line(self.new, new)
        if _defined_name(text):
            return _defined_name(text) == _defined_name(_line(self.old, old))
        return text == _line(self.old, old) != "" and bool(now or self.new[new - 1][:1].strip())

    @cached_property
    def _opcodes(self) -> Sequence[tuple[str, int, int, int, int]]:
        old, new = ([re.sub(r"""[\s'"]""", "", line) for line in side] for side in (self.old, self.new))
        return SequenceMatcher(None, old, new).get_opcodes()

    @cached_property
    def _origins(self) -> dict[int, int] | None:
        if self.old == self.new:
            return None
        return {c + at + 1: a + at + 1 for tag, a, b, c, _ in self._opcodes if tag == "equal" for at in range(b - a)}

    @cached_property
    def _lasting_names(self) -> set[str]:
        return set(map(_defined_name, self.old)) & set(map(_defined_name, self.new))


_UNEDITED = Revision("", (), ())


@dataclass(frozen=True, eq=False)
class _Error:
    complaint: Complaint
    says: str
    line: int = 0
    """Zero if it has no place in the file."""


def ended_worse(before: int, after: int, output: str) -> bool:
    """Whether an exit status shows more than the errors do. Pylint's falls as kinds of error go, and tsc's wavers."""
    return not 0 < after <= before and not ({before, after} == {1, 2} and re.search(r"\berror TS\d", output))


def may_hide_errors(output: str, command: Sequence[str], revisions: Mapping[str, Revision]) -> str | None:
    """If a new error could be missing from the output, say so, and how to see it."""
    if (cut := cut_short(output, command)) or "--uniq-by-line" in " ".join(command) or not GOLANGCI.search(output):
        return cut
    issues = Reader(revisions).complaints(output)
    if any(one.line and not revisions[one.path].origin(one.line) for one in issues):
        return "The tool reports only one error for each line. Pass `--uniq-by-line=false`."
    return None


def find_new_errors(before: str, after: str, reader: Reader, revisions: Mapping[str, Revision]) -> str | None:
    """What the failure `after` has that the failure `before` had not. All of it if that cannot be told."""
    old, new = reader.complaints(before), reader.complaints(after)
    failed_before, failed_after = (tally.failed if (tally := count_tests(text)) else 0 for text in (before, after))
    if not old or not new or crashed(after) or _unplaced_errors(after, new) - _unplaced_errors(before, old):
        return after
    olds, fresh = _by_file(old), set[int]()
    for path, errors in _by_file(new).items():
        # A tool that runs in a subdirectory prints a name that several files may end in.
        known = [revisions[path]] if path in revisions else [_UNEDITED]
        known += [one for name, one in revisions.items() if path not in revisions and name.endswith(f"/{path}")]
        earlier = olds.get(known[0].old_path or path, [])
        fresh.update(id(error.complaint) for error in min((_unmatched(earlier, errors, one) for one in known), key=len))
    texts = [complaint.text for complaint in new if id(complaint) in fresh]
    return "\n".join(texts) or (after if failed_after > failed_before else None)


def _unmatched(old: list[_Error], new: list[_Error], revision: Revision) -> list[_Error]:
    """Pair each error with an old one, the surest pairs first, and return those that are left."""

    def in_place(was: _Error, now: _Error) -> bool:
        return revision.is_same_place(was.line, now.line) if was.line and now.line else was.line == now.line

    def exact(error: _Error, _: Sequence[str], line: int | None) -> object:
        return _words(error.says), line or 0

    def reworded(error: _Error, lines: Sequence[str], _: int | None) -> object:
        # A tool spells out types that are declared elsewhere, so they change while the faulty line does not.
        source = _line(lines, error.line)
        says = _COMPOUND_TYPE.sub(lambda quoted: quoted[0] if quoted[0][1:-1] in source else "", error.says)
        return _words(says), source

    keys: list[Callable[[_Error, Sequence[str], int | None], object]]
    keys = [exact, lambda error, *_: _words(error.says), reworded]
    for key in keys:
        waiting: dict[object, list[_Error]] = {}
        for error in old:
            waiting.setdefault(key(error, revision.old, error.line), []).append(error)
        left = []
        for error in new:
            alike = waiting.get(key(error, revision.new, revision.origin(error.line)), [])
            if match := next((was for was in alike if in_place(was, error)), None):
                alike.remove(match)
            else:
                left.append(error)
        old, new = [error for alike in waiting.values() for error in alike], left
    return new


def _by_file(complaints: list[Complaint]) -> dict[str, list[_Error]]:
    errors: dict[str, list[_Error]] = {}
    for one in complaints:
        errors.setdefault(one.path, []).extend(() if _NO_ERROR.match(one.message) else _errors(one))
    return errors


def _errors(complaint: Complaint) -> list[_Error]:
    if complaint.of_test:
        # A test's place is its name, numbers and all.
        names = [complaint.message, *(line for line in complaint.lines if line.lstrip().startswith("--- FAIL"))]
        return [_Error(complaint, re.sub(r"\([\d.]+s\)|[\W_]", "", name)) for name in names]
    if complaint.line is not None and re.search(r"[^\W\d]{2}", complaint.message):
        return [_Error(complaint, " ".join([complaint.message, *_details(complaint)]), complaint.line)]
    # The form is not known, so each line may be an error.
    lines = [complaint.message, *filter(str.strip, complaint.lines[1:])]
    return [_Error(complaint, line) for line in lines if not _NO_ERROR.match(line)]


def _details(complaint: Complaint) -> Iterator[str]:
    """The lines under a message that carry it on, such as the symbol that javac cannot find, but no quoted source."""
    lines = [line.removeprefix("[ERROR] ") for line in complaint.lines[1:] if line != complaint.message]
    quote = next((at for at, line in enumerate(lines) if CARETS.match(line)), 0)
    for at, (line, following) in enumerate(pairwise([*lines, ""])):
        if QUOTED_SOURCE.match(line) or line.lstrip().startswith("--> ") or (line[:1].strip() and at >= quote):
            return
        if not (CARETS.match(line) or CARETS.match(following)):
            yield line


def _words(message: str) -> tuple[str, ...]:
    """What a message says, however it is padded or wrapped, and in whatever order it lists a union."""
    steady = re.sub(r"\b\w+(?: \| \w+)+", _in_order, " ".join(re.sub("[\"']", "", message).split()))
    return tuple(re.findall(r"\w+|[-+*/<>=!]", _VARIES.sub(r"\1", steady)))


def _in_order(union: re.Match[str]) -> str:
    return " ".join(sorted(union[0].split(" | ")))


def _line(lines: Sequence[str], number: int) -> str:
    return "".join(lines[number - 1 : number]).strip()


def _scope(lines: Sequence[str], number: int) -> list[str]:
    """The names of the functions and classes that a line is in or begins, going by indentation."""
    names, depth = [], math.inf
    for line in filter(str.strip, reversed(lines[:number])):
        # The line that closes a long signature, or opens a body, belongs to the one above it.
        if (indent := len(line) - len(line.lstrip()) + line.lstrip().startswith((")", "{"))) < depth:
            names.append(_defined_name(line))
            if not (depth := indent):
                break
    return list(filter(None, names))


def _defined_name(line: str) -> str:
    return (match[1] or match[2]) if (match := _DEFINITION.match(line.strip()[:300])) else ""


def _unplaced_errors(output: str, complaints: list[Complaint]) -> Counter[str]:
    """Count the lines that announce an error of the tool itself, or of a file that git does not track."""
    placed = {line for complaint in complaints for line in complaint.lines[:1]}
    lines = (line for line in output.split("\n") if re.match(r"(?i)(\w+: |\S+\d\)?:? (- )?)?(fatal|error)\b", line))
    return Counter(re.sub(r"\b\d+\b|s\b", "", line) for line in lines if line not in placed)
