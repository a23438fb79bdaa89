"""A task's rules: which files each governs, how subagents are shown them, and which one a finding cites."""

import json
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import NamedTuple

from split_merge.git.selection import matcher
from split_merge.model.finding import CitedRule, Severity
from split_merge.model.preview import PlannedRule
from split_merge.model.values import fingerprint
from split_merge.task.globs import as_meant_by

_FENCE = re.compile(r"\s*(```|~~~)")


@dataclass(frozen=True)
class Reach:
    """The files of a directory, or those of them that match some patterns."""

    directory: str = ""
    patterns: tuple[str, ...] = ()
    tool: str = ""
    """The tool whose meaning the patterns have."""

    def covers(self, path: str) -> bool:
        if self.directory and not path.startswith(f"{self.directory}/"):
            return False
        if not self.patterns:
            return True
        # Below the root, people write globs from the rule's own directory and from the root alike.
        return self._matches(path if self._from_root else path.removeprefix(f"{self.directory}/"))

    def __str__(self) -> str:
        patterns = ", ".join(self.patterns)
        if not self.directory:
            return patterns or "every file"
        return f"{patterns} in {self.directory}/" if patterns else f"{self.directory}/"

    @cached_property
    def _from_root(self) -> bool:
        return all(p.lstrip("!/").startswith(f"{self.directory}/") or "/" not in p for p in self.patterns)

    @cached_property
    def _matches(self) -> Callable[[str], bool]:
        patterns = list(self.patterns)
        if not self._from_root:
            inner = re.compile(rf"^(!?)/?{re.escape(self.directory)}/")
            patterns += [inner.sub(r"\1/", pattern) for pattern in patterns if inner.match(pattern)]
        case = str.casefold if self.tool in ("claude", "copilot") else str
        matches = matcher([case(as_meant_by(self.tool, pattern)) for pattern in patterns])
        return lambda path: matches(case(path))


class _ReachIndex:
    """Finds the reaches that cover a path without trying them all.

    A path can match a pattern only if it holds the pattern's plain text. So each pattern is filed under the rarest
    three characters of that text, or under "" if it has none.
    """

    def __init__(self, reaches: Iterable[Reach]) -> None:
        needs = [
            (reach, self._triples(f"/{reach.directory}/", *re.split(r"\[.*\]|\\.|[*?]", pattern)))
            for reach in reaches
            for pattern in reach.patterns or [""]
            if not pattern.startswith("!")
        ]
        counts = Counter(triple for _, triples in needs for triple in triples)
        self._filed: dict[str, list[tuple[Reach, set[str]]]] = {}
        self.covering = cache(self._covering)
        for reach, triples in needs:
            self._filed.setdefault(min(triples, key=counts.__getitem__, default=""), []).append((reach, triples))

    def _covering(self, path: str) -> list[Reach]:
        held = self._triples(f"/{path}/")
        likely = {reach for triple in ("", *held) for reach, needed in self._filed.get(triple, ()) if needed <= held}
        return [reach for reach in likely if reach.covers(path)]

    @staticmethod
    def _triples(*texts: str) -> set[str]:
        plain = (text.casefold().replace("\n", " ") for text in texts)
        return {text[start : start + 3] for text in plain for start in range(len(text) - 2)}


class Section(NamedTuple):
    lines: range
    """Line numbers in the file."""
    severity: Severity


@dataclass(frozen=True)
class Rule:
    """One Markdown file."""

    path: str
    lines: tuple[str, ...]
    """The lines below the front matter."""
    first_line: int = 1
    reaches: tuple[Reach, ...] = ()
    """The reach of the file, and of each file that includes it. Empty for a rule that is only used on request."""
    name: str | None = None
    description: str = ""
    severity: Severity | None = None
    commit: str | None = None
    severities: tuple[tuple[Reach, Severity | None], ...] = ()
    """For a file that others include, the severity that each of them gives it."""
    place: str | None = None
    """For a file outside the repository, where it is. `path` is then a name that stays when the file moves."""
    sections: tuple[Section, ...] = ()
    """The sections that set a severity of their own. A section comes before the sections inside it."""
    links: tuple[str, ...] = ()
    """The files that it links to."""

    def at(self, path: str) -> "Rule":
        """The rule with the severity that it has for one file: the highest of those that reach the file."""
        given = {severity for reach, severity in self.severities if reach.covers(path)}
        # Without a severity a searcher may choose any, so None ranks above `medium`.
        highest = next((one for one in ("high", None, "medium", "low") if one in given), self.severity)
        return self if highest == self.severity else replace(self, severity=highest)

    def at_line(self, line: int | None) -> "Rule":
        """The rule with the severity of the innermost section around a line that sets a severity."""
        for own in reversed(self.sections):
            if line in own.lines:
                return replace(self, severity=own.severity)
        return self

    @property
    def every_severity(self) -> set[Severity]:
        """The severities that the file and its sections set."""
        severities = {own.severity for own in self.sections}
        if self.severity:
            severities.add(self.severity)
        return severities

    def cite(self, line: int | None) -> CitedRule:
        """Name the rule at a line: by its front matter, else by the heading above the line, else by its file."""
        if line is None or not 0 <= line - self.first_line < len(self.lines):
            line = self.first_line + next(index for index, text in enumerate(self.lines) if text.strip())
        above = [title for index, _, title in headings(self.lines) if index <= line - self.first_line]
        name = self.name or (above[-1] if above else posixpath.basename(self.path))
        return CitedRule(name=name[:100], path=self.path, line=line, commit=self.commit)

    @cached_property
    def shown(self) -> str:
        numbered = (f"{number}\t{text}" for number, text in enumerate(self.lines, self.first_line) if text.strip())
        notes = []
        if self.description:
            notes.append(f"About: {self.description}")
        if self.severity:
            exception = ", unless its section gives another" if self.sections else ""
            notes.append(f"A breach has {self.severity} severity{exception}.")
        return "\n".join([*notes, *numbered])

    @cached_property
    def meaning(self) -> str:
        """The same for two copies of one text, such as an AGENTS.md and a CLAUDE.md."""
        return fingerprint([" ".join(self.lines).split(), self.severity])


@dataclass(frozen=True)
class Rulebook:
    rules: tuple[Rule, ...] = ()
    left_out: tuple[str, ...] = ()
    """The patterns that the task gave with a `!`."""
    _governing: dict[str, tuple[Rule, ...]] = field(default_factory=dict, compare=False)

    def __bool__(self) -> bool:
        return bool(self.rules)

    def governing(self, path: str) -> tuple[Rule, ...]:
        """The rules for one file. Of two copies of a text, only the first."""
        if path not in self._governing:
            distinct: dict[str, Rule] = {}
            for rule in (self.rules[number].at(path) for number in self._reaching(path)):
                distinct.setdefault(rule.meaning, rule)
            self._governing[path] = tuple(distinct.values())
        return self._governing[path]

    def text_for(self, paths: Iterable[str]) -> str:
        """The rules that govern any of these files, for a prompt or a cache key. Empty if there are none."""
        every = sorted(set(paths))
        governed = defaultdict(list)
        for path in every:
            for rule in self.governing(path):
                governed[self._numbers[rule.path]].append(path)
        if not governed:
            return ""
        blocks = [
            "These are the repository's rules for your files, with line numbers. Where two disagree, the one nearer "
            "to the file wins. Pass over what is not about the content of files, such as how to build or to commit."
        ]
        for number, own in sorted(governed.items()):
            rule = self.rules[number]
            only = f" only-for={json.dumps(own, ensure_ascii=False)}" if own != every else ""
            blocks.append(f"<rules file={rule.path!r}{only}>\n{rule.shown}\n</rules>")
        return "\n\n".join(blocks)

    def words(self, cited: CitedRule) -> str:
        """The cited line, which tells apart the items under one heading wherever they move."""
        rule = self.rules[self._numbers[cited.path]]
        return rule.lines[cited.line - rule.first_line].strip()

    def cite_again(self, earlier: CitedRule, path: str) -> str | None:
        """Cite a rule where it stands now. None if its file or its section is gone."""
        for rule in self.governing(path):
            if earlier.path not in (rule.path, rule.place):
                continue
            for line in (earlier.line, *(rule.first_line + index for index, _, _ in headings(rule.lines))):
                if rule.cite(line).name == earlier.name:
                    return f"{rule.path}:{line}"
        return None

    def cited(self, citation: str | None, path: str) -> tuple[Rule, int | None] | None:
        """The rule of `path` that a searcher means by `AGENTS.md:12` or a rule's name, and the line.

        The rule has the severity that holds at that line. A citation that fits several rules gives None.
        """
        found = re.fullmatch(r"(?s)(.*?)(?:(?::|#L|,? lines? ) ?(\d{1,9})\b.*)?", (citation or "").strip(" `'\""))
        assert found
        name = found[1].strip(" `'\"").removeprefix("./").lower()
        line = int(found[2]) if found[2] else None
        rules = self.governing(path)
        for fitting in (
            [rule for rule in rules if rule.path.lower() == name],
            [rule for rule in rules if name in _short_names(rule)],
        ):
            if name and len(fitting) == 1:
                return fitting[0].at_line(line), line
        return None

    def planned(self, paths: Sequence[str]) -> tuple[PlannedRule, ...]:
        """For `plan`: each rule with those of `paths` that it governs."""
        files = defaultdict(list)
        for path in paths:
            for number in self._reaching(path):
                files[number].append(path)
        read = {rule.place or rule.path for rule in self.rules if rule.reaches}
        return tuple(
            PlannedRule(
                path=rule.place or rule.path,
                applies_to="every file" if Reach() in rule.reaches else "; ".join(map(str, rule.reaches)),
                severity=rule.severity,
                files=tuple(files[number]),
                bytes=len(rule.shown.encode()),
                unread_links=tuple(link for link in rule.links if link not in read),
            )
            for number, rule in enumerate(self.rules)
        )

    def ungoverned(self, paths: Iterable[str]) -> tuple[str, ...]:
        return tuple(path for path in paths if not self.governing(path)) if self.rules else ()

    @property
    def digest(self) -> str:
        return fingerprint([[rule.path, rule.shown, list(map(str, rule.reaches))] for rule in self.rules])

    def _reaching(self, path: str) -> list[int]:
        return sorted({number for reach in self._index.covering(path) for number in self._by_reach[reach]})

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {rule.path: number for number, rule in enumerate(self.rules)}

    @cached_property
    def _by_reach(self) -> dict[Reach, list[int]]:
        numbers = defaultdict(list)
        for number, rule in enumerate(self.rules):
            for reach in rule.reaches:
                numbers[reach].append(number)
        return numbers

    @cached_property
    def _index(self) -> _ReachIndex:
        return _ReachIndex(self._by_reach)


def headings(lines: Sequence[str]) -> list[tuple[int, int, str]]:
    """The index, level and title of each heading."""
    found = (re.match(r"(#{1,6})\s+(.*\w.*)", line) for line in prose_lines(lines))
    return [(index, len(one[1]), one[2].rstrip("# ")) for index, one in enumerate(found) if one]


def sections(lines: Sequence[str]) -> list[tuple[str, range]]:
    """Each heading's title, and the indexes of the heading and of the lines under it."""
    every = headings(lines)
    found = []
    for position, (start, level, title) in enumerate(every):
        end = next((index for index, depth, _ in every[position + 1 :] if depth <= level), len(lines))
        found.append((title, range(start, end)))
    return found


def section(lines: Sequence[str], heading: str) -> set[int]:
    """The indexes of the lines under a heading, which may be spelled as in a link: `safe-sql` for "Safe SQL"."""
    indexes: set[int] = set()
    for title, span in sections(lines):
        if re.findall(r"\w", title.casefold()) == re.findall(r"\w", heading.casefold()):
            indexes.update(span)
    return indexes


def prose_lines(lines: Sequence[str]) -> list[str]:
    """The lines, with those of fenced code left blank."""
    kept = []
    fence = None
    for line in lines:
        found = _FENCE.match(line)
        kept.append("" if found or fence else line)
        if found and fence in (None, found[1]):
            fence = None if fence else found[1]
    return kept


def _short_names(rule: Rule) -> set[str]:
    file = posixpath.basename(rule.path).lower()
    return {file, file.partition(".")[0], (rule.name or "").lower()}
