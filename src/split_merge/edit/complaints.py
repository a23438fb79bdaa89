"""Cutting what a command prints into complaints about files."""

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
    """How a test runner prints a failure: its first line, the line after it, and the index of its innermost frame."""

    first: re.Pattern[str]
    after: re.Pattern[str]
    innermost: int


_RUNNERS = [
    _Runner(re.compile(first), re.compile(after), innermost)
    for first, after, innermost in [
        (r"_+ (?!_ ).* _+$", r"=+ .* =+$|!+ .* !+$|\d+ (failed|passed|error).* in \d", -1),  # pytest
        (r"(ERROR|FAIL): [\w.]+ \(\w+\.[\w.]+\)", r"={70}$|Ran \d+ test", -1),  # unittest
        (r"Traceback \(most recent call last\)", r"$|\S+:\d", -1),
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
    """The line that says what is wrong, without the path."""
    lines: list[str] = field(default_factory=list)
    of_test: bool = False
    """It is the whole of a test's failure, and `message` is its title."""

    @property
    def located(self) -> bool:
        """Whether it gives a line number, which sets it apart from a mere list of files."""
        return self.line is not None

    @property
    def warning(self) -> bool:
        """Whether it calls itself a warning, and so is unlikely to be why the command failed."""
        return bool(re.match(r"[\W\d]*(warning\b|\w*Warning: )", self.message))

    @property
    def text(self) -> str:
        return "\n".join(self.lines).rstrip()


class _Mention(NamedTuple):
    path: str
    line: int | None
    rest: str


class Reader:
    """Cuts output into complaints about some files, in time that does not depend on their number."""

    def __init__(self, paths: Collection[str], tracked: Collection[str] = (), *, as_printed: bool = False) -> None:
        """Look for `paths`. The name of another `tracked` file is not taken for the end of one of them.

        With `as_printed`, a name that could be any of several files counts too, as a path of its own.
        """
        self._paths = set(paths)
        self._known = {*paths, *tracked}
        self._as_printed = as_printed
        self._last_words = {word for path in paths for word in _WORD.findall(posixpath.basename(path))[-1:]}
        # A tool that runs in a subdirectory leaves the subdirectory out of its paths.
        self._by_ending: dict[str, list[str]] = {}
        for path in self._paths:
            for ending in _endings(path):
                self._by_ending.setdefault(ending, []).append(path)

    def complaints(self, output: str) -> list[Complaint]:
        """A failed test is one complaint, about the innermost of the files in its traceback."""
        output = _GIT_QUOTED.sub(lambda quoted: _unescape(quoted[1]), output)
        found: list[Complaint] = []
        for lines, innermost in _sections(self._with_go_packages(output.split("\n"))):
            if innermost is not None:
                found += self._failure(lines, innermost)
                continue
            position = 0
            for trace in _stack_traces(lines):
                found += self._diagnostics(lines[position : trace.start])
                found += self._thrown(lines[trace.start : trace.end], trace.message)
                position = trace.end
            found += self._diagnostics(lines[position:])
        return [complaint for complaint in found if self._is_wanted(complaint.path)]

    def _thrown(self, lines: list[str], message: str) -> list[Complaint]:
        """Give each file of a stack trace the whole trace, since a frame alone does not say what went wrong."""
        complaints: dict[str, Complaint] = {}
        for line in lines:
            mention = self._mention(line)
            if mention and mention.line is not None:
                complaints.setdefault(mention.path, Complaint(mention.path, mention.line, message, lines))
        return list(complaints.values())

    def _failure(self, lines: list[str], innermost: int) -> list[Complaint]:
        captured = next((at for at, line in enumerate(lines) if re.match("-+ Captured ", line)), None)
        # TAP's `location` is where the test is declared, and no frame.
        spoken = (line for line in lines[:captured] if not line.lstrip().startswith("location: "))
        mentions = (self._mention(line) for line in spoken if not QUOTED_SOURCE.match(line))
        frames = [one for one in mentions if one and one.line is not None and self._is_wanted(one.path)]
        frame = frames[innermost] if frames else self._mention(lines[0])
        return [Complaint(frame.path, frame.line, lines[0], lines, of_test=True)] if frame else []

    def _diagnostics(self, lines: list[str]) -> list[Complaint]:
        """The path stands on the line itself, above a list, or under the message."""
        found = [Complaint("", None, "")]
        heading = previous = ""
        for line, following in pairwise([*lines, ""]):
            arrow = line.lstrip().startswith("--> ")
            quoted = QUOTED_SOURCE.match(line) or CARETS.match(following)
            aside = quoted or _NOTE.match(line) or (arrow and previous.startswith("note: "))
            number = _UNDER_HEADING.match(line) if heading else None
            mention = None if aside or number else self._mention(line)
            if number:
                found.append(Complaint(heading, int(number[1]), line, [heading]))
            elif mention:
                heading = "" if re.search(r"\w", mention.rest) else mention.path
                above = [found[-1].lines.pop()] if arrow and found[-1].lines else []
                found.append(Complaint(mention.path, mention.line, previous if arrow else mention.rest, above))
            elif line[:1].strip():
                heading = ""
            found[-1].lines.append(line)
            previous = line
        return [
            one
            for one, following in pairwise([*found, found[0]])
            if one.located or one.path != following.path or not following.located or re.search(r"\w", one.message)
        ]

    def _mention(self, line: str) -> _Mention | None:
        """Find the file that a line is about. If the line starts with one, any other is only quoted."""

        def at(path: str, start: int, end: int) -> _Mention:
            number = _LINE_NUMBER.match(line, end)
            return _Mention(path, int(number[1]) if number else None, line[:start] + line[end:])

        if first := _FIRST_FIELD.match(line):
            leading = at(self._resolve(first[1]), *first.span(1))
            if leading.path or (leading.line is not None and _LOOKS_LIKE_A_PATH.fullmatch(first[1])):
                return leading
        mentions = [at(*place) for place in self._places(line)]
        elsewhere = _Mention("", None, line) if _ANY_PLACE.search(line) else None
        return max(mentions, key=lambda one: (one.line is not None, self._is_wanted(one.path)), default=elsewhere)

    def _places(self, line: str) -> Iterator[tuple[str, int, int]]:
        """Find the paths in a line. One may hold spaces or brackets, so the longest that ends at a word counts."""
        for word in _WORD.finditer(line, 0, 10 * _LONGEST_PATH):
            end = word.start() + len(word[0].rstrip("."))
            if posixpath.basename(line[word.start() : end]) in self._last_words:
                starts = range(max(0, end - _LONGEST_PATH), word.start() + 1)
                for start in (start for start in starts if not (start and _WORD.match(line[start - 1]))):
                    if path := self._resolve(line[start:end]):
                        yield path, start, end
                        break

    def _resolve(self, name: str) -> str:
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
        return path in self._paths or (self._as_printed and "." in path and posixpath.basename(path) in self._by_ending)

    def _with_go_packages(self, lines: list[str]) -> list[str]:
        """`go test` prints a file's bare name, and only further down its package."""
        package = ""
        for at, line in reversed(list(enumerate(lines))):
            if ended := re.match(r"(?:FAIL|ok  )\t(\S+)", line):
                package = ended[1]
            elif package and (name := re.match(r" +(\w+\.go):\d", line)):
                paths = filter(None, map(self._resolve, _endings(f"{package}/{name[1]}")))
                lines[at] = line.replace(name[1], next((p for p in paths if p in self._known), name[1]), 1)
        return lines


def _sections(lines: list[str]) -> Iterator[tuple[list[str], int | None]]:
    """Set each test's failure apart from the lines around it, with the index of its innermost frame."""
    start = 0
    runner: _Runner | None = None
    for at, line in enumerate(lines):
        if runner and not (runner.first.match(line) or runner.after.match(line)):
            continue
        following = next((one for one in _RUNNERS if one.first.match(line)), None)
        if runner or following:
            if not line.startswith(("--- PASS: ", "--- SKIP: ")):
                yield lines[start:at], runner.innermost if runner else None
            start, runner = at, following
    yield lines[start:], runner.innermost if runner else None


class _Trace(NamedTuple):
    start: int
    end: int
    message: str


def _stack_traces(lines: list[str]) -> Iterator[_Trace]:
    """Find the traces that Node and Java print: an error, and under it frames that start with `at`."""
    floor = 0
    for is_frame, run in groupby(range(len(lines)), lambda at: bool(_FRAME.match(lines[at]))):
        frames = list(run)
        if not is_frame:
            continue
        above = range(frames[0] - 1, max(floor, frames[0] - _LONGEST_MESSAGE_LINES) - 1, -1)
        thrown = next((at for at in above if _THROWN.match(lines[at])), None)
        if thrown is not None:
            start = thrown
            # Above an uncaught error, Node prints its place, its line of source and carets.
            for at in range(max(floor + 2, thrown - 2), thrown):
                if CARETS.match(lines[at]):
                    start = at - 2
            yield _Trace(start, frames[-1] + 1, lines[thrown])
        floor = frames[-1] + 1


def _endings(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[at:]) for at in range(len(parts))]


def _unescape(path: str) -> str:
    return codecs.decode(path, "unicode_escape").encode("latin-1").decode(errors="replace")
