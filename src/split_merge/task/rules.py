"""A task's rules: which files each governs, how subagents are shown them, and which one a finding cites."""

import json
import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from split_merge.git.selection import matcher
from split_merge.model.finding import CitedRule, Severity
from split_merge.model.preview import PlannedRule
from split_merge.model.values import fingerprint

_FENCE = re.compile(r"\s*(```|~~~)")


@dataclass(frozen=True)
class Reach:
    """The files of a directory, or those of them that match some patterns."""

    directory: str = ""
    patterns: tuple[str, ...] = ()

    def covers(self, path: str) -> bool:
        if self.directory and not path.startswith(f"{self.directory}/"):
            return False
        if not self.patterns:
            return True
        # Below the root, people write globs from the rule's own directory and from the root alike.
        return self._matches(path if self._from_root else path.removeprefix(f"{self.directory}/"))

    def __str__(self) -> str:
        patterns = ", ".join(pattern for pattern in self.patterns if "\\[" not in pattern)
        if not self.directory:
            return patterns or "every file"
        return f"{patterns} in {self.directory}/" if patterns else f"{self.directory}/"

    @cached_property
    def _from_root(self) -> bool:
        return all(p.lstrip("!/").startswith(f"{self.directory}/") or "/" not in p for p in self.patterns)

    @cached_property
    def _matches(self) -> Callable[[str], bool]:
        if self._from_root:
            return matcher(self.patterns)
        inner = re.compile(rf"^(!?)/?{re.escape(self.directory)}/")
        return matcher([*self.patterns, *(inner.sub(r"\1/", p) for p in self.patterns if inner.match(p))])


@dataclass(frozen=True)
class Rule:
    """One Markdown file."""

    path: str
    lines: tuple[str, ...]
    """Its body."""
    first_line: int = 1
    reaches: tuple[Reach, ...] = ()
    """Its own, and those of the files that include it. Empty for a rule that is only used on request."""
    name: str | None = None
    description: str = ""
    severity: Severity | None = None
    commit: str | None = None
    severities: tuple[tuple[Reach, Severity | None], ...] = ()
    """For a file that others include, the severity that each of them gives it."""

    def at(self, path: str) -> "Rule":
        """The rule with the severity that it has for one file: the gravest that reaches it."""
        given = {severity for reach, severity in self.severities if reach.covers(path)}
        # With none set, a searcher may choose any.
        gravest = next((one for one in ("high", None, "medium", "low") if one in given), self.severity)
        return self if gravest == self.severity else replace(self, severity=gravest)

    def governs(self, path: str) -> bool:
        return any(reach.covers(path) for reach in self.reaches)

    def cite(self, line: int | None) -> CitedRule:
        """Name the rule at a line: by its front matter, else by the heading above the line, else by its file."""
        if line is None or not 0 <= line - self.first_line < len(self.lines):
            line = self.first_line + next(index for index, text in enumerate(self.lines) if text.strip())
        above = prose_lines(self.lines[: line - self.first_line + 1])
        headings = [found[1] for text in above if (found := re.match(r"#{1,6}\s+(.*\w.*)", text))]
        name = self.name or (headings[-1].rstrip("# ") if headings else posixpath.basename(self.path))
        return CitedRule(name=name[:100], path=self.path, line=line, commit=self.commit)

    @cached_property
    def shown(self) -> str:
        numbered = (f"{number}\t{text}" for number, text in enumerate(self.lines, self.first_line) if text.strip())
        notes = [f"About: {self.description}"] * bool(self.description)
        notes += [f"A breach has {self.severity} severity."] * bool(self.severity)
        return "\n".join([*notes, *numbered])

    @cached_property
    def meaning(self) -> str:
        """The same for two copies of one text, such as an AGENTS.md and a CLAUDE.md."""
        return fingerprint([" ".join(self.lines).split(), self.severity])


@dataclass(frozen=True)
class Rulebook:
    rules: tuple[Rule, ...] = ()
    _governing: dict[str, tuple[Rule, ...]] = field(default_factory=dict, compare=False)

    def __bool__(self) -> bool:
        return bool(self.rules)

    def governing(self, path: str) -> tuple[Rule, ...]:
        """The rules for one file. Of two copies of a text, only the first."""
        if path not in self._governing:
            distinct: dict[str, Rule] = {}
            for rule in self.rules:
                if rule.governs(path):
                    distinct.setdefault(rule.at(path).meaning, rule.at(path))
            self._governing[path] = tuple(distinct.values())
        return self._governing[path]

    def text_for(self, paths: Iterable[str]) -> str:
        """The rules that govern any of these files, for a prompt or a cache key. Empty if there are none."""
        every = sorted(set(paths))
        governed: dict[str, list[str]] = {}
        for path in every:
            for rule in self.governing(path):
                governed.setdefault(rule.path, []).append(path)
        if not governed:
            return ""
        blocks = [
            "These are the repository's rules for your files, with line numbers. Where two disagree, the one nearer "
            "to the file wins. Pass over what is not about the content of files, such as how to build or to commit."
        ]
        for rule in self.rules:
            if own := governed.get(rule.path):
                only = f" only-for={json.dumps(own, ensure_ascii=False)}" if own != every else ""
                blocks.append(f"<rules file={rule.path!r}{only}>\n{rule.shown}\n</rules>")
        return "\n\n".join(blocks)

    def cite_again(self, earlier: CitedRule, path: str) -> str | None:
        """Cite a rule where it stands now. None if its file or its section is gone."""
        for rule in (rule for rule in self.governing(path) if rule.path == earlier.path):
            headings = (number for number, text in enumerate(rule.lines, rule.first_line) if text.startswith("#"))
            for line in (earlier.line, *headings):
                if rule.cite(line).name == earlier.name:
                    return f"{rule.path}:{line}"
        return None

    def cited(self, citation: str | None, path: str) -> tuple[Rule, int | None] | None:
        """The rule of `path` that a searcher means by `AGENTS.md:12` or a rule's name, and the line. Never a guess."""
        found = re.fullmatch(r"(?s)(.*?)(?:(?::|#L|,? lines? ) ?(\d{1,9})\b.*)?", (citation or "").strip(" `'\""))
        assert found
        name, line = found[1].strip(" `'\"").removeprefix("./").lower(), int(found[2]) if found[2] else None
        rules = self.governing(path)
        for fitting in (
            [rule for rule in rules if rule.path.lower() == name],
            [rule for rule in rules if name in _short_names(rule)],
        ):
            if name and len(fitting) == 1:
                return fitting[0], line
        return None

    def planned(self, paths: Sequence[str]) -> tuple[PlannedRule, ...]:
        """For `plan`: each rule with those of `paths` that it governs."""
        return tuple(
            PlannedRule(
                path=rule.path,
                applies_to="every file" if Reach() in rule.reaches else "; ".join(map(str, rule.reaches)),
                severity=rule.severity,
                files=tuple(filter(rule.governs, paths)),
            )
            for rule in self.rules
        )

    def ungoverned(self, paths: Iterable[str]) -> tuple[str, ...]:
        return tuple(path for path in paths if not self.governing(path)) if self.rules else ()

    @property
    def digest(self) -> str:
        return fingerprint([[rule.path, rule.shown, list(map(str, rule.reaches))] for rule in self.rules])


def prose_lines(lines: Sequence[str]) -> list[str]:
    """The lines, with those of fenced code left blank."""
    kept, fence = [], None
    for line in lines:
        found = _FENCE.match(line)
        kept.append("" if found or fence else line)
        if found and fence in (None, found[1]):
            fence = None if fence else found[1]
    return kept


def _short_names(rule: Rule) -> set[str]:
    file = posixpath.basename(rule.path).lower()
    return {file, file.partition(".")[0], (rule.name or "").lower()}
