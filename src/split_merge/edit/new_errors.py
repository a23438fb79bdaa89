"""Telling new errors from old ones, for `no-new-errors`. An error is what a tool says, and where it says it."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from itertools import pairwise
from typing import Self

from split_merge.edit.complaints import CARETS, QUOTED_SOURCE, Complaint, Reader
from split_merge.edit.output import (
    GOLANGCI,
    JAVAC_REPORTS_ALL,
    SYNTAX_ERROR,
    Stop,
    count_tests,
    crashed,
    needs_flag,
    stopped_early,
)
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
_IMPORT = re.compile(r"(import|from|use|using|#\s*include)\b")
_TOKEN = re.compile(r"""\w+|[^\w\s'";]""")
_MOST_TOKENS = 5000
_Sides = tuple[set[str], set[str]]
"""The old and the new lines of a part of a diff."""

_SYNTAX_ERROR = re.compile(
    r"(?i)syntax[ -]?error|invalid[ -]syntax|pars(e|ing) error|(Indentation|Tab)Error|\b(E999|SC1072)\b|\d parse ━"
)
_TYPESCRIPT_ERROR = re.compile(r"(?m)^(?:\S+(?:\(\d+,\d+\):|:\d+:\d+ -) )?error TS\d")
# tsc reports these only once the syntax and the options are sound. Four codes from 2000 on are the parser's own.
_TYPE_CHECKED = re.compile(
    r"(?m)^\S+(?<!\.json)(?:\(\d+,\d+\):|:\d+:\d+ -) error TS(?!2657|2754|2809|2819)"
    r"([247]\d{3}|180[4-9]\d|613[38]|619[268]|5097|1192|1205|1259|1343|137[158]|1479|1484):"
)
_JAVA_ERROR = re.compile(r"(?m)^\S+\.java:\d+: error: ")
# Code that does not compile keeps a build from checking the code that depends on it, tests included.
_FAILED_BUILD = re.compile(
    r"(?m)^(\[ERROR\] COMPILATION ERROR|Execution failed for task '\S*:compile\w+'|(\S+ )?error\[E0\d{3}\]"
    r"|FAIL\t\S+ \[(build|setup) failed\])"
)
# Go prints the errors of its compiler and the findings of `go vet` under the same heading.
_GO_PACKAGE_ERROR = re.compile(r"(?m)^# [\w./-]+(?: \[\S+\])?\n\S+\.go:\d+:\d+: (.*)")
_GO_COMPILER_WORDS = re.compile(
    r"undefined|^cannot |^invalid |and not used|^missing return|^(too many|not enough) |^assignment mismatch|redeclared"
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

    @cached_property
    def is_edited(self) -> bool:
        return self.old != self.new

    def origin(self, line: int) -> int | None:
        """The number that a line had, if the edit changed no more than its spaces and quotes."""
        return self._diff.kept.get(line) if self.is_edited else line

    def is_same_place(self, old: int, new: int) -> bool:
        """Whether the diff pairs an old line with a new line."""
        if not self.is_edited:
            return old == new
        # An error about a whole file, or about the order of its imports, stands on whichever line comes first.
        if old == new == 1 or (old, new) == self._first_imports:
            return True
        text = "".join(self.new[new - 1 : new])
        # Sorting moves an import further than a diff can follow.
        if _IMPORT.match(text) and text.strip() == _line(self.old, old):
            return True
        was, now = self._old_scopes.get(old, ()), self._new_scopes.get(new, ())
        if was != now and {*was, *now} <= self._lasting_names:
            return False
        if self._diff.pairs(old, new):
            return True
        # The diff of a whole file loses a function that has moved, so compare the function alone.
        return bool(now) and was == now and self._diff_of_scope(now).pairs(old, new)

    def _diff_of_scope(self, scope: tuple[str, ...]) -> "_Diff":
        return _Diff(
            {number: self.old[number - 1] for number, names in self._old_scopes.items() if names == scope},
            {number: self.new[number - 1] for number, names in self._new_scopes.items() if names == scope},
        )

    @cached_property
    def _diff(self) -> "_Diff":
        return _Diff(dict(enumerate(self.old, 1)), dict(enumerate(self.new, 1)))

    @cached_property
    def _first_imports(self) -> tuple[int, ...]:
        sides = (enumerate(lines, 1) for lines in (self.old, self.new))
        return tuple(next((number for number, line in side if _IMPORT.match(line)), 0) for side in sides)

    @cached_property
    def _old_scopes(self) -> dict[int, tuple[str, ...]]:
        return _scopes(self.old)

    @cached_property
    def _new_scopes(self) -> dict[int, tuple[str, ...]]:
        return _scopes(self.new)

    @cached_property
    def _lasting_names(self) -> set[str]:
        return set(map(_defined_name, self.old)) & set(map(_defined_name, self.new))


class _Diff:
    """Which old line each new line comes from. Both sides are given by line number."""

    def __init__(self, old: Mapping[int, str], new: Mapping[int, str]) -> None:
        self._old = {number: _TOKEN.findall(line) for number, line in old.items()}
        self._new = {number: _TOKEN.findall(line) for number, line in new.items()}
        self.kept: dict[int, int] = {}
        self._hunks: dict[int, tuple[list[int], list[int]]] = {}
        self._rewritten: dict[int, set[tuple[int, int]]] = {}
        old_numbers, new_numbers = list(old), list(new)
        old_texts, new_texts = (list(map("".join, side.values())) for side in (self._old, self._new))
        opcodes = SequenceMatcher(None, old_texts, new_texts).get_opcodes()
        texts = [(set(old_texts[a:b]), set(new_texts[c:d])) for _, a, b, c, d in opcodes]
        for index, (tag, old_start, old_end, new_start, new_end) in enumerate(opcodes):
            removed, added = old_numbers[old_start:old_end], new_numbers[new_start:new_end]
            if tag != "equal":
                self._hunks.update(dict.fromkeys(added, (removed, added)))
            elif index in (0, len(opcodes) - 1) or not _is_toss_up(*texts[index - 1 : index + 2]):
                self.kept.update(zip(added, removed, strict=True))

    def pairs(self, old: int, new: int) -> bool:
        if new not in self._hunks:
            return self.kept.get(new) == old
        removed, added = self._hunks[new]
        if added[0] not in self._rewritten:
            self._rewritten[added[0]] = self._pair_hunk(removed, added)
        return (old, new) in self._rewritten[added[0]]

    def _pair_hunk(self, removed: list[int], added: list[int]) -> set[tuple[int, int]]:
        """Pair the lines of one hunk: in order if there are as many as before, and otherwise by a diff of words."""
        if len(removed) == len(added):
            return set(zip(removed, added, strict=True))
        old = [(number, token) for number in removed for token in self._old[number]]
        new = [(number, token) for number in added for token in self._new[number]]
        is_long = max(len(old), len(new)) > _MOST_TOKENS
        matcher = SequenceMatcher(None, [token for _, token in old], [token for _, token in new], autojunk=is_long)
        shared: Counter[tuple[int, int]] = Counter()
        # By old line, the position of the last new token that it matched.
        last: dict[int, int] = {}
        for old_start, new_start, size in matcher.get_matching_blocks():
            for offset in range(size):
                was, position = old[old_start + offset][0], new_start + offset
                previous = last.get(was, position)
                # A wrapped line goes on directly. Words that turn up after other code belong to another statement.
                if position <= previous + 1 or new[previous][0] == new[position][0]:
                    shared[was, new[position][0]] += 1
                    last[was] = position
        return {
            (was, now)
            for (was, now), count in shared.items()
            if 2 * count >= min(len(self._old[was]), len(self._new[now]))
        }


def _is_toss_up(above: _Sides, kept: _Sides, below: _Sides) -> bool:
    """Whether as many lines moved across the `kept` lines, so that a diff could as well have kept the moved lines."""
    crossing = (above[0] & below[1]) | (above[1] & below[0])
    moved, stayed = (sum(1 for text in texts if re.search(r"\w", text)) for texts in (crossing, kept[0]))
    return 0 < stayed <= moved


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


def hidden_errors(output: str, command: Sequence[str], revisions: Mapping[str, Revision]) -> Stop | None:
    """Say whether a new error could be missing from a failed command's output, and how to see it."""
    return (
        stopped_early(output, command)
        or _stopped_between_phases(output, " ".join(command))
        or _hidden_in_edited_files(output, " ".join(command), revisions)
    )


def _stopped_between_phases(output: str, command: str) -> Stop | None:
    """Find the tools that skip their later work after an error, and do not say so."""
    go_errors = _GO_PACKAGE_ERROR.findall(output)
    if re.search(r"\bvet\b", command):
        go_errors = list(filter(_GO_COMPILER_WORDS.search, go_errors))
    if go_errors or _FAILED_BUILD.search(output):
        return Stop("Make the code compile first")
    if _TYPESCRIPT_ERROR.search(output) and not _TYPE_CHECKED.search(output):
        return Stop("Fix the errors in syntax and options first")
    # After an unknown name, javac no longer looks for a missing `return` or an uncaught exception.
    if _JAVA_ERROR.search(output) and JAVAC_REPORTS_ALL not in command:
        return needs_flag(JAVAC_REPORTS_ALL)
    if re.search(r"(?m)^g?make\S*: \*\*\* \[.*\.o\] Error", output) and "not remade because of errors" not in output:
        return needs_flag("-k")
    if re.search(r"(?m)^error: test failed, to rerun pass", output) and "--no-fail-fast" not in command:
        return needs_flag("--no-fail-fast")
    if re.search(r"(?m)^panic: ", output):
        return Stop("Fix the test that panics first")
    return None


def _hidden_in_edited_files(output: str, command: str, revisions: Mapping[str, Revision]) -> Stop | None:
    """Find an old error that keeps a tool from checking an edited file, or an edited line."""
    edited = {path: revision for path, revision in revisions.items() if revision.is_edited}
    for complaint in Reader(edited).complaints(output):
        statements = [complaint.message, *(line for line in complaint.lines if re.match(r"\w+Error: ", line))]
        if not complaint.of_test and _SYNTAX_ERROR.search("\n".join(statements)):
            return SYNTAX_ERROR
        is_rewritten = complaint.line and not edited[complaint.path].origin(complaint.line)
        if is_rewritten and GOLANGCI.search(complaint.text) and "--uniq-by-line" not in command:
            return needs_flag("--uniq-by-line=false")
    # A denied lint fails a library, and cargo then leaves out the programs, tests and crates that use the library.
    if re.search(r"(?m)^error: could not compile `.*` \(lib\)", output):
        checked = set(map(_rust_library, re.findall(r"(?m)^(?: *--> )?(\S+\.rs):\d", output)))
        if any(path.endswith(".rs") and _rust_library(path) not in checked for path in edited):
            return Stop("Fix the errors in the library first")
    return None


def _rust_library(path: str) -> str:
    """The directory of the library that a file belongs to. A program or a test is its own."""
    return re.sub(r"\bsrc/(?!main\.rs|bin/).*", "src/", path)


def find_new_errors(before: str, after: str, reader: Reader, revisions: Mapping[str, Revision]) -> str | None:
    """Give the errors that the output `after` has and `before` had not, or all of `after` if they cannot be told."""
    old, new = reader.complaints(before), reader.complaints(after)
    if not old or not new or crashed(after) or _unplaced_errors(after, new) - _unplaced_errors(before, old):
        return after
    old_errors = _by_file(old)
    fresh: set[int] = set()
    for path, errors in _by_file(new).items():
        if path in revisions:
            earlier = old_errors.get(revisions[path].old_path, [])
            candidates = [revisions[path]]
        else:
            earlier = old_errors.get(path, [])
            # A tool that runs in a subdirectory prints a name that several files may end in.
            candidates = [_UNEDITED, *(revisions[name] for name in revisions if name.endswith(f"/{path}"))]
        unmatched = min((_unmatched(earlier, errors, revision) for revision in candidates), key=len)
        fresh.update(id(error.complaint) for error in unmatched)
    if fresh:
        return "\n".join(dict.fromkeys(complaint.text for complaint in new if id(complaint) in fresh))
    return after if _failed_tests(after) > _failed_tests(before) else None


def _failed_tests(output: str) -> int:
    tally = count_tests(output)
    return tally.failed if tally else 0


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
    for complaint in complaints:
        if not _NO_ERROR.match(complaint.message):
            errors.setdefault(complaint.path, []).extend(_errors(complaint))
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


def _scopes(lines: Sequence[str]) -> dict[int, tuple[str, ...]]:
    """By line number, the names of the functions and classes that a line is in or begins, going by indentation."""
    scopes = {}
    open_blocks: list[tuple[int, str]] = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        indent = len(line) - len(line.lstrip())
        # The line that closes a long signature, or opens a body, belongs to the line above.
        if line.lstrip().startswith((")", "{")):
            indent += 1
        while open_blocks and open_blocks[-1][0] >= indent:
            open_blocks.pop()
        open_blocks.append((indent, _defined_name(line)))
        scopes[number] = tuple(name for _, name in open_blocks if name)
    return scopes


def _defined_name(line: str) -> str:
    return (match[1] or match[2]) if (match := _DEFINITION.match(line.strip()[:300])) else ""


def _unplaced_errors(output: str, complaints: list[Complaint]) -> Counter[str]:
    """Count the lines that announce an error of the tool itself, or of a file that git does not track."""
    placed = {line for complaint in complaints for line in complaint.lines[:1]}
    lines = (line for line in output.split("\n") if re.match(r"(?i)(\w+: |\S+\d\)?:? (- )?)?(fatal|error)\b", line))
    return Counter(re.sub(r"\b\d+\b|s\b", "", line) for line in lines if line not in placed)
