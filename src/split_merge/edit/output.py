"""Reading a command's output: which files it complains of, and which complaints are new."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_WORD = re.compile(r"""[^\s:'"`(),;<>\[\]|=]+""")
_LINE_NUMBER = re.compile(r"""[:(]\d|"?[,:]? line \d""")
_ANY_PLACE = re.compile(r"\w\.\w+[:(]\d+")
_UNDER_HEADING = re.compile(r"\s+\d+:\d+\s")
_FRAME = re.compile(r'\s+File ".*", line \d|\S+:\d+: in \S+$')
_NOTE = re.compile(r"\d: note: ")
# Numbers, times and addresses, but not those in the id of a test.
_NUMBER = re.compile(r"(::\w+\[[^\]]*\])|\b(?:0x[0-9a-f]+|\d+(?:\.\d+)?(?:m?s)?)\b")
_TOTALS = re.compile(r"=* ?\d+ (failed|passed)\b|Found \d+ ")
_CRASH = re.compile(
    r"(?m)^Traceback \(most recent call last\)|panicked at|^panic: |INTERNAL ERROR|errors prevented further checking"
)


@dataclass
class Complaint:
    """One thing that a command says about a file."""

    path: str
    located: bool
    """It gives a line number, which sets it apart from a mere list of files."""
    message: str
    """The line that says what is wrong, without the path."""
    lines: list[str] = field(default_factory=list)

    @property
    def errors(self) -> list[str]:
        """What it says, without numbers. If its form is not known, each of its lines may be an error."""
        known = self.located and re.search(r"[^\W\d]{2}", self.message)
        lines = [self.message] if known else [self.message, *filter(str.strip, self.lines[1:])]
        return [" ".join(_NUMBER.sub(r"\1", line).split()) for line in lines if not _TOTALS.match(line)]

    @property
    def text(self) -> str:
        return "\n".join(self.lines).rstrip()


def plain(output: bytes, root: str) -> str:
    """Decode output, drop its colours, and make the paths under `root` relative."""
    text = _COLOUR.sub("", output.decode(errors="replace")).replace("\r\n", "\n")
    return text.replace(f"file://{root}/", "").replace(f"{root}/", "").strip("\n")


class Reader:
    def __init__(self, paths: Collection[str], tracked: Collection[str] = (), *, as_printed: bool = False) -> None:
        """Look for `paths`. The name of another `tracked` file is not taken for the end of one of them.

        With `as_printed`, a name that could be any of several files counts too, as a path of its own.
        """
        self._paths, self._tracked, self._as_printed = paths, tracked, as_printed
        self._by_name: dict[str, list[str]] = {}
        for path in paths:
            self._by_name.setdefault(posixpath.basename(path), []).append(path)
        self._odd = [path for path in paths if not _WORD.fullmatch(path)]

    def complaints(self, output: str) -> list[Complaint]:
        """Cut output into complaints. The path stands on the line itself, above a list, or under the message."""
        found: list[Complaint] = []
        current: Complaint | None = None
        heading = previous = ""
        in_traceback = False
        for line in output.split("\n"):
            path, located, rest = ("", False, "") if _NOTE.search(line) else self._mention(line)
            frame = bool(_FRAME.match(line))
            if path and frame and in_traceback and current:
                # The innermost frame is the likeliest cause.
                current.path, current.message = path, rest
            elif path and line.lstrip().startswith("-->"):
                if current:
                    current.lines.pop()
                found.append(current := Complaint(path, located, previous, [previous]))
            elif path and not (in_traceback and not located):
                heading = "" if re.search(r"\w", rest) else path
                found.append(current := Complaint(path, located, rest))
            elif heading and _UNDER_HEADING.match(line):
                found.append(current := Complaint(heading, True, line, [heading]))
            elif not (frame or _NOTE.search(line)) and _ANY_PLACE.search(line):
                current = None
            elif line[:1].strip():
                heading = ""
            if current:
                current.lines.append(line)
            in_traceback = (frame and bool(path)) or (in_traceback and (frame or line.startswith(" ")))
            previous = line
        return found

    def _mention(self, line: str) -> tuple[str, bool, str]:
        """The path that a line is about, whether a line number follows it, and the rest of the line."""
        spans = [(path, at, at + len(path)) for path in self._odd if (at := line.find(path)) >= 0]
        spans += [(path, *word.span()) for word in _WORD.finditer(line) if (path := self._resolve(word[0]))]
        mentions = [(path, bool(_LINE_NUMBER.match(line, end)), line[:at] + line[end:]) for path, at, end in spans]
        return max(mentions, key=lambda mention: mention[1], default=("", False, ""))

    def _resolve(self, word: str) -> str | None:
        word = word.rstrip(".").removeprefix("./")
        if word in self._paths:
            return word
        # A tool that runs in a subdirectory leaves that out.
        ending = [path for path in self._by_name.get(posixpath.basename(word), ()) if path.endswith(f"/{word}")]
        if len(ending) == 1 and word not in self._tracked and "." in word:
            return ending[0]
        return word if self._as_printed and "." in word and posixpath.basename(word) in self._by_name else None


def find_new_errors(before: str, after: str, reader: Reader, old_paths: Mapping[str, str]) -> str | None:
    """What the failure `after` has that the failure `before` had not. All of it if that cannot be told.

    Errors are compared by file and message with the numbers left out, so moved lines are not new, and they are
    counted, so a second error like an old one is.
    """

    def errors(complaints: list[Complaint]) -> Counter[tuple[str, str]]:
        return Counter((old_paths.get(one.path, one.path), error) for one in complaints for error in one.errors)

    old, new = reader.complaints(before), reader.complaints(after)
    if not old or not new or _CRASH.search(after):
        return after
    surplus = errors(new) - errors(old)
    texts = [complaint.text for complaint in new if errors([complaint]) & surplus]
    if _unplaced_errors(after, new) - _unplaced_errors(before, old):
        return after
    return "\n".join(texts) or None


def _unplaced_errors(output: str, complaints: list[Complaint]) -> set[str]:
    """Find the lines that announce an error of the tool itself, and name no file."""
    placed = {line for complaint in complaints for line in complaint.lines[:1]}
    lines = (line for line in output.split("\n") if re.match(r"(?i)(\w+: )?(fatal|error)\b", line))
    return {re.sub(r"\b\d+\b|s\b", "", line) for line in lines if line not in placed}
