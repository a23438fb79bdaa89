"""A task's rules: which files each governs, how subagents are shown them, and which one a finding cites."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from split_merge.model.finding import CitedRule, Severity
from split_merge.model.preview import PlannedRule
from split_merge.model.values import fingerprint
from split_merge.task.headings import headings
from split_merge.task.reach import Reach, ReachIndex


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
        """Return the rule with its severity for one file, which is the highest that any reach of the file gives it."""
        given = {severity for reach, severity in self.severities if reach.covers(path)}
        # Without a severity a searcher may choose any, so None ranks above `medium`.
        highest = next((level for level in ("high", None, "medium", "low") if level in given), self.severity)
        return self if highest == self.severity else replace(self, severity=highest)

    def at_line(self, line: int | None) -> "Rule":
        """Return the rule with its severity at one line, which the innermost section that sets a severity decides."""
        for section in reversed(self.sections):
            if line in section.lines:
                return replace(self, severity=section.severity)
        return self

    @property
    def every_severity(self) -> set[Severity]:
        """The severities that the file and its sections set."""
        severities = {section.severity for section in self.sections}
        if self.severity:
            severities.add(self.severity)
        return severities

    def cite(self, line: int | None) -> CitedRule:
        """Name the rule at a line: by its front matter, else by the heading above the line, else by its file."""
        if line is None or not 0 <= line - self.first_line < len(self.lines):
            line = self.first_line + next(index for index, text in enumerate(self.lines) if text.strip())
        above = [heading.title for heading in headings(self.lines) if heading.position <= line - self.first_line]
        name = self.name or (above[-1] if above else posixpath.basename(self.path))
        return CitedRule(name=name[:100], path=self.path, line=line, commit=self.commit)

    @cached_property
    def shown(self) -> str:
        """The rule as a subagent sees it, with line numbers."""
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
        """A hash that is the same for two copies of one text, such as an AGENTS.md and a CLAUDE.md."""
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
        """Return the rules for one file. Of two rules with the same text, only the first is kept."""
        if path not in self._governing:
            distinct: dict[str, Rule] = {}
            for rule in (self.rules[number].at(path) for number in self._reaching(path)):
                distinct.setdefault(rule.meaning, rule)
            self._governing[path] = tuple(distinct.values())
        return self._governing[path]

    def text_for(self, paths: Iterable[str]) -> str:
        """Write out the rules that govern any of these files, for a prompt or a cache key. Empty if there are none."""
        all_paths = sorted(set(paths))
        governed = defaultdict(list)
        for path in all_paths:
            for rule in self.governing(path):
                governed[self._numbers[rule.path]].append(path)
        if not governed:
            return ""
        blocks = [
            "These are the repository's rules for your files, with line numbers. Where two disagree, the one nearer "
            "to the file wins. Pass over what is not about the content of files, such as how to build or to commit."
        ]
        for number, its_paths in sorted(governed.items()):
            rule = self.rules[number]
            only = f" only-for={json.dumps(its_paths, ensure_ascii=False)}" if its_paths != all_paths else ""
            blocks.append(f"<rules file={rule.path!r}{only}>\n{rule.shown}\n</rules>")
        return "\n\n".join(blocks)

    def words(self, cited: CitedRule) -> str:
        """Return the cited line. Its text tells apart the items under one heading wherever they move."""
        rule = self.rules[self._numbers[cited.path]]
        return rule.lines[cited.line - rule.first_line].strip()

    def cite_again(self, earlier: CitedRule, path: str) -> str | None:
        """Cite a rule where it stands now. None if its file or its section is gone."""
        for rule in self.governing(path):
            if earlier.path not in (rule.path, rule.place):
                continue
            for line in (earlier.line, *(rule.first_line + heading.position for heading in headings(rule.lines))):
                if rule.cite(line).name == earlier.name:
                    return f"{rule.path}:{line}"
        return None

    def cited(self, citation: str | None, path: str) -> tuple[Rule, int | None] | None:
        """Find the rule of `path`, and the line, that a searcher means by `AGENTS.md:12` or by a rule's name.

        The rule has the severity that holds at that line. A citation that fits several rules gives None.
        """
        found = re.fullmatch(r"(?s)(.*?)(?:(?::|#L|,? lines? ) ?(\d{1,9})\b.*)?", (citation or "").strip(" `'\""))
        assert found
        name = found[1].strip(" `'\"").removeprefix("./").lower()
        line = int(found[2]) if found[2] else None
        rules = self.governing(path)
        by_path = [rule for rule in rules if rule.path.lower() == name]
        by_short_name = [rule for rule in rules if name in _short_names(rule)]
        for fitting in (by_path, by_short_name):
            if name and len(fitting) == 1:
                return fitting[0].at_line(line), line
        return None

    def planned(self, paths: Sequence[str]) -> tuple[PlannedRule, ...]:
        """Describe each rule for `split-merge plan`, with those of `paths` that the rule governs."""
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
    def _index(self) -> ReachIndex:
        return ReachIndex(self._by_reach)


def _short_names(rule: Rule) -> set[str]:
    file = posixpath.basename(rule.path).lower()
    return {file, file.partition(".")[0], (rule.name or "").lower()}
