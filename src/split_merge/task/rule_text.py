"""Parsing one rule file: its front matter, its severities, and a notice for each setting that has no effect."""

import re
from collections.abc import Mapping, Sequence

from split_merge.model import limits
from split_merge.model.errors import SplitMergeError
from split_merge.model.files import as_text
from split_merge.model.finding import Severity
from split_merge.task.front_matter import GLOB_KEYS, ignored_keys, split_front_matter, unquoted
from split_merge.task.globs import patterns_from
from split_merge.task.headings import prose_lines, sections
from split_merge.task.reach import Reach
from split_merge.task.rule_places import Convention
from split_merge.task.rules import Rule, Section
from split_merge.task.tree import TreeFile

_SEVERITIES: dict[str, Severity] = {
    **dict.fromkeys(("high", "critical", "blocker", "blocking", "error", "p0", "p1"), "high"),
    **dict.fromkeys(("medium", "moderate", "major", "warning", "warn", "p2"), "medium"),
    **dict.fromkeys(("low", "minor", "info", "note", "nit", "suggestion", "p3"), "low"),
}
# `Severity: high`, which may be bold, in a list or in an HTML comment.
_SEVERITY_LINE = re.compile(r"(?i)[\s*_>-]*(?:<!--\s*)?severity[*_]*\s*:[\s*_`\"']*(\w+)[\s*_`\"'.]*(?:-->)?")
_STRAY_KEY = re.compile(r"(?i)\s*(globs|paths|apply-?to|always-?apply|severity)\s*[:=]")
_OPENING_LINES = 15
_EVERYTHING = ("*", "**", "**/*")


def parse_rule(file: TreeFile, convention: Convention, kind: str, *, named: bool) -> tuple[Rule, list[str]]:
    """Return the rule and its notices. `named` says that a task or another rule asked for this very file."""
    path = file.path
    if file.size > limits.TASK_FILE_BYTES:
        raise SplitMergeError(
            f"rules: {path} is over {limits.TASK_FILE_BYTES:,} bytes. Split it, or leave it out with `!{path}`."
        )
    text = re.sub(r"\r\n?", "\n", as_text(file.content))
    if "\0" in text:
        raise SplitMergeError(f"rules: {path} is not text. Name Markdown files, saved as UTF-8.")
    keys, skipped = split_front_matter(text)
    lines = tuple(line.rstrip() for line in text.split("\n")[skipped:])
    parser = _Parser(path, keys)
    parser.note_ignored_keys(lines)
    rule = Rule(
        path,
        lines,
        first_line=skipped + 1,
        reaches=parser.reaches(convention, kind, named=named),
        name=unquoted(keys.get("name", "")) or None,
        description=unquoted(keys.get("description", "")),
        severity=parser.severity(unquoted(keys.get("severity") or keys.get("severitydefault", ""))),
        sections=parser.sections_with_severity(lines, skipped + 1),
    )
    return rule, parser.notices


class _Parser:
    def __init__(self, path: str, keys: Mapping[str, str]) -> None:
        self.notices: list[str] = []
        self._path = path
        self._keys = keys

    def note_ignored_keys(self, lines: Sequence[str]) -> None:
        if ignored := ignored_keys(self._keys):
            self.notices.append(
                f"The front matter of `{self._path}` sets `{'`, `'.join(ignored[:10])}`, which split-merge ignores. "
                "It reads `paths`, `globs`, `applyTo`, `alwaysApply`, `severity`, `name` and `description`."
            )
        below_heading = False
        for line in prose_lines(lines[:_OPENING_LINES]):
            below_heading = below_heading or line.startswith("#")
            stray = _STRAY_KEY.match(line)
            if stray and not (below_heading and _SEVERITY_LINE.fullmatch(line)):
                self.notices.append(
                    f"`{self._path}` has no front matter between two lines of --- at its very top around "
                    f"`{stray[1]}`, so that setting is ignored."
                )

    def severity(self, word: str) -> Severity | None:
        word = word.lower()
        if word and word not in _SEVERITIES:
            self.notices.append(f"`{self._path}` sets the severity {word[:40]!r}, which is not low, medium or high.")
        return _SEVERITIES.get(word)

    def sections_with_severity(self, lines: Sequence[str], first_line: int) -> tuple[Section, ...]:
        """Find the sections whose first line is `Severity: high` or the like."""
        words = {}
        for index, line in enumerate(prose_lines(lines)):
            if match := _SEVERITY_LINE.fullmatch(line):
                words[index] = match[1]
        if not words:
            return ()
        spans = [span for _, span in sections(lines)]
        found = []
        for span in spans:
            opening = next((index for index in span[1:] if lines[index]), -1)
            if severity := self.severity(words.pop(opening, "")):
                found.append(Section(range(span.start + first_line, span.stop + first_line), severity))
        # The words that are left open no section.
        for index, word in words.items():
            if spans and index > spans[0].start and word.lower() in _SEVERITIES:
                self.notices.append(
                    f"The severity on line {index + first_line} of `{self._path}` is ignored. To give a section a "
                    "severity, put that line right under the heading."
                )
        return tuple(found)

    def reaches(self, convention: Convention, kind: str, *, named: bool) -> tuple[Reach, ...]:
        """Say which files the rule governs. Empty if its own tool would not apply the rule unasked."""
        own_agents = ("code-review",) if kind == "review" else ("coding-agent", "cloud-agent")
        if not named and any(agent in self._keys.get("excludeagent", "") for agent in own_agents):
            return ()
        always = self._switch("root" if convention.tool == "rulesync" else "alwaysapply")
        try:
            patterns = self._patterns(convention, always=always)
            reach = Reach(convention.directory, patterns, convention.tool if patterns else "")
            reach.covers(f"{reach.directory}/")  # A bad pattern raises at its first use.
        except (ValueError, SplitMergeError) as error:
            self.notices.append(f"The globs of `{self._path}` cannot be read, so they do not narrow it: {error}")
            return (Reach(convention.directory),)
        if convention.on_request and not (named or always or patterns or self._keys.get("description")):
            return ()
        return (reach,)

    def _patterns(self, convention: Convention, *, always: bool) -> tuple[str, ...]:
        globs = [self._keys[key] for key in GLOB_KEYS if key in self._keys]
        if convention.has_globs and not always:
            return tuple(pattern for value in globs for pattern in patterns_from(value))
        if any(value and unquoted(value.strip("[]")) not in _EVERYTHING for value in globs):
            why = "it is set to apply always" if always else "an included file, or a file of this name, takes none"
            self.notices.append(f"The globs of `{self._path}` are ignored, since {why}.")
        return ()

    def _switch(self, key: str) -> bool:
        word = unquoted(self._keys.get(key, "")).lower()
        if word not in ("", "true", "yes", "false", "no"):
            self.notices.append(f"`{self._path}` sets `{key}` to {word[:40]!r}, which is neither true nor false.")
        return word in ("true", "yes")
