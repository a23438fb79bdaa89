"""Splits a command's output into complaints about files.

Output comes in three forms: a test runner's failures, stack traces, and diagnostics such as `cart.py:3: error`.
"""

import codecs
import posixpath
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from typing import NamedTuple

_WORD = re.compile(r"""[^\s:'"`(),;<>\[\]|=]+""")
_LONGEST_PATH = 300
_LINE_NUMBER = re.compile(r"""(?::\[?|\(|"?[,:]? line |,line=)(\d{1,9})""")
_FIRST_FIELD = re.compile(r"\s*(.*?)(?=:|\(\d+,\d+\)|$)")
_LOOKS_LIKE_A_PATH = re.compile(r"\S*[/.][^\W\d]\w*")
_GIT_QUOTED = re.compile(r'(?m)^"((?:[ !#-\[\]-~]|\\[0-3][0-7]{2}|\\["\\t])+)"(?=:|$)')
_ANY_PLACE = re.compile(r"\w\.\w+[:(]\d+")
_UNDER_HEADING = re.compile(r"\s*(\d{1,9}):")
_NOTE = re.compile(r"[^:]+(:\d+)+: note: ")
QUOTED_SOURCE = re.compile(r"[\s>\d]*[|│]")
_FRAME = re.compile(r"#?\s+at .*(:\d+(:\d+)?|<anonymous>|\(index \d+)\)?( \{)?$")
_THROWN = re.compile(r"[#\s]*(Uncaught |Exception in thread .* |Caused by: )?[\w.$]*(Error|Exception)\b")
_LONGEST_MESSAGE_LINES = 100
CARETS = re.compile(r"\s*[~^]+\s*$")


class _Runner(NamedTuple):
    """How a test runner prints a failed test."""

    first_line: re.Pattern[str]
    line_after: re.Pattern[str]
    innermost: int
    """The index of the innermost frame in the traceback: 0 if it is printed first, and -1 if last."""


_RUNNERS = [
    _Runner(re.compile(first_line), re.compile(line_after), innermost)
    for first_line, line_after, innermost in [
        (r"_+ (?!_ ).* _+$", r"=+ .* =+$|!+ .* !+$|\d+ (failed|passed|error).* in \d", -1),  # pytest
        (r"(ERROR|FAIL): [\w.]+ \(\w+\.[\w.]+\)", r"={70}$|Ran \d+ test", -1),  # unittest
        (r"Traceback \(most recent call last\)", r"$|\S+:\d", -1),  # Python itself
        (r"  ● (?!Console$)", r"\S| (FAIL|PASS) |  ● ", 0),  # jest
        (r" FAIL  .* (>|\[) ", "⎯", 0),  # vitest
        (r"--- FAIL: |=== (RUN|NAME) ", r"--- |(FAIL|PASS|ok)\b", 0),  # go test
        (r"---- .* stdout ----$", "failures:$", 0),  # cargo test
        (r" *not ok \d+ - ", r" +\.\.\.$| *ok \d", 0),  # node:test, as TAP
    ]
]


@dataclass
class Complaint:
    """One thing that a command says about a file."""

    path: str
    line: int | None
    message: str
    """The line of output that says what is wrong, without the path."""
    lines: list[str] = field(default_factory=list)
    """All the lines of output that belong to the complaint."""
    is_test_failure: bool = False
    """The complaint is the whole of a failed test's output, and `message` is its title."""

    @property
    def has_line(self) -> bool:
        """Whether the complaint gives a line number. Without one, it may come from a mere list of files."""
        return self.line is not None

    @property
    def is_warning(self) -> bool:
        """Whether the message calls itself a warning, and so is unlikely to be why the command failed."""
        return bool(re.match(r"[\W\d]*(warning\b|\w*Warning: )", self.message))

    @property
    def text(self) -> str:
        return "\n".join(self.lines).rstrip()


class _Mention(NamedTuple):
    """A file's name in a line of output."""

    path: str
    """Empty for a file that the reader does not know."""
    line: int | None
    rest: str
    """The line of output without the name."""


class ComplaintReader:
    """Finds the complaints about a set of files, in a time that does not depend on the number of files."""

    def __init__(self, paths: Collection[str], tracked: Collection[str] = (), *, keep_ambiguous: bool = False) -> None:
        """Look for complaints about `paths`.

        A tool that runs in a subdirectory prints only the end of a path. Such an ending is resolved to the one path
        that has it, unless it is the full name of a `tracked` file. An ending that fits several paths is ignored, or
        with `keep_ambiguous` is treated as a path of its own.
        """
        self._paths = set(paths)
        self._known = {*paths, *tracked}
        self._keep_ambiguous = keep_ambiguous
        self._last_words: set[str] = set()
        self._by_ending: dict[str, list[str]] = {}
        for path in self._paths:
            self._last_words.update(_WORD.findall(posixpath.basename(path))[-1:])
            for ending in _endings(path):
                self._by_ending.setdefault(ending, []).append(path)

    def complaints(self, output: str) -> list[Complaint]:
        """Return the complaints about the reader's files, in the order of the output."""
        output = _GIT_QUOTED.sub(lambda quoted: _unescape(quoted[1]), output)
        complaints: list[Complaint] = []
        for lines, runner in _sections(self._with_go_packages(output.split("\n"))):
            if runner:
                complaints += self._read_failed_test(lines, runner)
                continue
            position = 0
            for trace in _stack_traces(lines):
                complaints += self._read_diagnostics(lines[position : trace.start])
                complaints += self._read_stack_trace(lines[trace.start : trace.end], trace.message)
                position = trace.end
            complaints += self._read_diagnostics(lines[position:])
        return [complaint for complaint in complaints if self._is_wanted(complaint.path)]

    def _read_failed_test(self, lines: list[str], runner: _Runner) -> list[Complaint]:
        """Make one complaint of a failed test, about the innermost of the reader's files in its traceback."""
        frames = []
        for line in lines:
            if re.match("-+ Captured ", line):
                break
            # TAP's `location` is where the test is declared, and is not a frame.
            if line.lstrip().startswith("location: ") or QUOTED_SOURCE.match(line):
                continue
            mention = self._subject_of(line)
            if mention and mention.line is not None and self._is_wanted(mention.path):
                frames.append(mention)
        frame = frames[runner.innermost] if frames else self._subject_of(lines[0])
        if not frame:
            return []
        return [Complaint(frame.path, frame.line, lines[0], lines, is_test_failure=True)]

    def _read_stack_trace(self, lines: list[str], message: str) -> list[Complaint]:
        """Give each file of a stack trace the whole trace, since a frame alone does not say what went wrong."""
        complaints: dict[str, Complaint] = {}
        for line in lines:
            mention = self._subject_of(line)
            if mention and mention.line is not None:
                complaints.setdefault(mention.path, Complaint(mention.path, mention.line, message, lines))
        return list(complaints.values())

    def _read_diagnostics(self, lines: list[str]) -> list[Complaint]:
        """Read a compiler's or a linter's errors.

        The path may be on the error's own line (mypy), in a heading above a list of errors (ESLint), or after an arrow
        under the message (rustc). A line that starts no complaint belongs to the complaint above it.
        """
        # The first entry only collects the lines above the first real complaint.
        complaints = [Complaint("", None, "")]
        heading = previous = ""
        for line, following in pairwise([*lines, ""]):
            number = _UNDER_HEADING.match(line) if heading else None
            mention = None if number or _is_aside(previous, line, following) else self._subject_of(line)
            if number:
                complaints.append(Complaint(heading, int(number[1]), line, [heading]))
            elif mention:
                heading = "" if re.search(r"\w", mention.rest) else mention.path
                complaint = Complaint(mention.path, mention.line, mention.rest)
                if is_arrow(line):
                    complaint.message = previous
                    if complaints[-1].lines:
                        complaint.lines.append(complaints[-1].lines.pop())
                complaints.append(complaint)
            elif line[:1].strip():
                heading = ""
            complaints[-1].lines.append(line)
            previous = line
        # The empty first entry also serves as the neighbour below the last complaint.
        neighbours = pairwise([*complaints, complaints[0]])
        return [complaint for complaint, below in neighbours if not _is_heading(complaint, below)]

    def _subject_of(self, line: str) -> _Mention | None:
        """Find the file that a line is about. If the line starts with a file, any other file is only quoted."""
        if first_field := _FIRST_FIELD.match(line):
            leading = _mention_at(line, self._resolve(first_field[1]), *first_field.span(1))
            if leading.path or (leading.line is not None and _LOOKS_LIKE_A_PATH.fullmatch(first_field[1])):
                return leading
        if mentions := list(self._mentions_in(line)):
            return max(mentions, key=lambda mention: (mention.line is not None, self._is_wanted(mention.path)))
        return _Mention("", None, line) if _ANY_PLACE.search(line) else None

    def _mentions_in(self, line: str) -> Iterator[_Mention]:
        """Find the paths in a line. A path may hold spaces or brackets, so the longest that ends at a word counts."""
        for word in _WORD.finditer(line, 0, 10 * _LONGEST_PATH):
            end = word.start() + len(word[0].rstrip("."))
            if posixpath.basename(line[word.start() : end]) not in self._last_words:
                continue
            for start in range(max(0, end - _LONGEST_PATH), word.start() + 1):
                if start and _WORD.match(line[start - 1]):
                    continue
                if path := self._resolve(line[start:end]):
                    yield _mention_at(line, path, start, end)
                    break

    def _resolve(self, name: str) -> str:
        """Return the path that a printed name stands for, or an empty string."""
        name = name.removeprefix("./")
        if name.startswith("../"):
            # A tool's cache, such as golangci-lint's, can hold the path into another workspace.
            name = next((ending for ending in _endings(name) if ending in self._known), name)
        if name in self._known:
            return name
        fitting = self._by_ending.get(name, [])
        if "." in name and len(fitting) == 1:
            return fitting[0]
        return name if _WORD.fullmatch(name) and self._is_wanted(name) else ""

    def _is_wanted(self, path: str) -> bool:
        if path in self._paths:
            return True
        return self._keep_ambiguous and "." in path and posixpath.basename(path) in self._by_ending

    def _with_go_packages(self, lines: list[str]) -> list[str]:
        """Put full paths into the output of `go test`, which prints a file's bare name and its package further down."""
        package = ""
        for index, line in reversed(list(enumerate(lines))):
            if result_line := re.match(r"(?:FAIL|ok  )\t(\S+)", line):
                package = result_line[1]
                continue
            name = re.match(r" +(\w+\.go):\d", line)
            if package and name:
                paths = map(self._resolve, _endings(f"{package}/{name[1]}"))
                full_path = next((path for path in paths if path in self._known), name[1])
                lines[index] = line.replace(name[1], full_path, 1)
        return lines


def _mention_at(line: str, path: str, start: int, end: int) -> _Mention:
    number = _LINE_NUMBER.match(line, end)
    return _Mention(path, int(number[1]) if number else None, line[:start] + line[end:])


def is_arrow(line: str) -> bool:
    """Whether a line gives the place of the message above it, as rustc's `--> src/cart.rs:3:5` does."""
    return line.lstrip().startswith("--> ")


def _is_aside(previous: str, line: str, following: str) -> bool:
    """Whether a line is quoted source or a note, which starts no complaint even if it names a file."""
    if QUOTED_SOURCE.match(line) or CARETS.match(following) or _NOTE.match(line):
        return True
    return is_arrow(line) and previous.startswith("note: ")


def _is_heading(complaint: Complaint, below: Complaint) -> bool:
    """Whether a complaint is only a file's name above a list of the file's errors."""
    is_bare_name = not complaint.has_line and not re.search(r"\w", complaint.message)
    return is_bare_name and below.path == complaint.path and below.has_line


class _Section(NamedTuple):
    lines: list[str]
    runner: _Runner | None
    """Set if the lines are a failed test."""


def _sections(lines: list[str]) -> Iterator[_Section]:
    """Split output into failed tests and the lines between them."""
    start = 0
    runner: _Runner | None = None
    for index, line in enumerate(lines):
        if runner and not (runner.first_line.match(line) or runner.line_after.match(line)):
            continue
        next_runner = next((candidate for candidate in _RUNNERS if candidate.first_line.match(line)), None)
        if runner or next_runner:
            # `go test -v` starts every test alike, and says only at the end that the test did not fail.
            if not line.startswith(("--- PASS: ", "--- SKIP: ")):
                yield _Section(lines[start:index], runner)
            start, runner = index, next_runner
    yield _Section(lines[start:], runner)


class _Trace(NamedTuple):
    start: int
    end: int
    message: str


def _stack_traces(lines: list[str]) -> Iterator[_Trace]:
    """Find the traces that Node and Java print: an error, followed by frames that start with `at`."""
    previous_end = 0
    for is_frame, indexes in groupby(range(len(lines)), lambda index: bool(_FRAME.match(lines[index]))):
        if not is_frame:
            continue
        frames = list(indexes)
        above = range(max(previous_end, frames[0] - _LONGEST_MESSAGE_LINES), frames[0])
        error = next((index for index in reversed(above) if _THROWN.match(lines[index])), None)
        if error is not None:
            start = error
            # Above an uncaught error, Node prints the place, the line of source and carets.
            for index in range(max(previous_end + 2, error - 2), error):
                if CARETS.match(lines[index]):
                    start = index - 2
            yield _Trace(start, frames[-1] + 1, lines[error])
        previous_end = frames[-1] + 1


def _endings(path: str) -> list[str]:
    """Return `a/b/c`, `b/c` and `c` for `a/b/c`."""
    parts = path.split("/")
    return ["/".join(parts[index:]) for index in range(len(parts))]


def _unescape(path: str) -> str:
    """Undo git's quoting of a path."""
    return codecs.decode(path, "unicode_escape").encode("latin-1").decode(errors="replace")
