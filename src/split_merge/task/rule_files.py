"""Reading the files that `rules` names, and those that they include."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from split_merge.git.repo import Repo
from split_merge.git.selection import matcher
from split_merge.model import limits
from split_merge.model.errors import SplitMergeError
from split_merge.model.files import as_text
from split_merge.model.finding import Severity
from split_merge.task.front_matter import split_front_matter, unquoted
from split_merge.task.globs import patterns_from
from split_merge.task.rule_places import MARKDOWN, Convention, convention_for, conventional_files
from split_merge.task.rules import Reach, Rule, Rulebook, prose_lines
from split_merge.task.tree import File, Tree

AUTO = "auto"
_INCLUDED_BYTES = 100_000
_SEVERITIES: dict[str, Severity] = {
    **dict.fromkeys(("high", "critical", "blocker", "blocking", "error", "p0", "p1"), "high"),
    **dict.fromkeys(("medium", "moderate", "major", "warning", "warn", "p2"), "medium"),
    **dict.fromkeys(("low", "minor", "info", "note", "nit", "suggestion", "p3"), "low"),
}
_LEFT_TO = {"review": ("code-review",), "edit": ("coding-agent", "cloud-agent")}


class RuleReader:
    """Collects a task's rules. A file that is reached twice is one rule with two reaches."""

    def __init__(self, kind: str) -> None:
        self.notices: list[str] = []
        self._kind = kind
        self._rules: dict[str, Rule] = {}

    @property
    def rulebook(self) -> Rulebook:
        """The widest rules come first, so that prompts for different files start alike."""
        rules = (rule for rule in self._rules.values() if any(map(str.strip, rule.lines)))
        return Rulebook(tuple(sorted(rules, key=lambda rule: (Reach() not in rule.reaches, rule.path.count("/")))))

    async def add(self, tree: Tree, name: str) -> bool:
        """Add `auto`, a file or a directory. False if the tree has no rule file there."""
        if named := name != AUTO and await tree.read(name) is not None:
            paths = [name]
        elif name == AUTO:
            paths = await conventional_files(tree)
        else:
            paths = [path for path in await tree.files_under(name) if _is_rule_in_directory(path)]
        await tree.fetch(paths)
        for path in paths:
            if not (file := await tree.read(path)):
                self.notices.append(f"The rule file `{path}` is a link to nothing in the repository.")
                continue
            convention = convention_for(path) or Convention()
            rule = self._parse(file, convention, named=named, commit=tree.commit)
            await self._add_with_includes(tree, rule)
        return bool(paths)

    def add_from_disk(self, place: Path) -> bool:
        """Add a file or a directory that git does not track. It cannot include others."""
        files = [file for file in sorted(place.rglob("*")) if _is_rule_in_directory(file.as_posix())]
        files = [file for file in files or [place] if file.is_file()]
        for file in files:
            try:
                with file.open("rb") as opened:
                    content = opened.read(limits.TASK_FILE_BYTES + 1)
            except OSError as error:
                raise SplitMergeError(f"rules: {file} cannot be read: {error.strerror}.") from None
            self._keep(self._parse(File(str(file), len(content), content), Convention(), named=True, commit=None))
        return bool(files)

    async def _add_with_includes(self, tree: Tree, first: Rule) -> None:
        waiting = [first]
        while waiting:
            if not self._keep(rule := waiting.pop(0)):
                continue
            for mention, alone in _mentions(rule.lines):
                if included := await self._included(tree, rule, mention, alone=alone):
                    waiting.append(replace(included, reaches=rule.reaches, severity=included.severity or rule.severity))

    async def _included(self, tree: Tree, rule: Rule, mention: str, *, alone: bool) -> Rule | None:
        for path in (posixpath.join(posixpath.dirname(rule.path), mention), mention.lstrip("/")):
            if file := await tree.read(path):
                if file.size <= _INCLUDED_BYTES and "\0" not in as_text(file.content):
                    return self._parse(file, Convention(has_globs=False), named=True, commit=tree.commit)
                self.notices.append(
                    f"`{rule.path}` includes `{file.path}`, which was left out: it is binary or over 100 kB."
                )
                return None
        # Most words after an @ are people, packages or decorators.
        if alone and mention.endswith(MARKDOWN):
            self.notices.append(f"`{rule.path}` includes `{mention}`, which is not in the repository.")
        return None

    def _keep(self, rule: Rule) -> bool:
        """Record a rule, and say whether it now reaches further than before."""
        known = self._rules.get(rule.path, replace(rule, reaches=()))
        given = tuple(dict.fromkeys((*known.severities, *((reach, rule.severity) for reach in rule.reaches))))
        reaches = tuple(dict.fromkeys(reach for reach, _ in given))
        severity = rule.severity if rule.severity == known.severity else None
        self._rules[rule.path] = replace(known, reaches=reaches, severity=severity, severities=given)
        return given != known.severities

    def _parse(self, file: File, convention: Convention, *, named: bool, commit: str | None) -> Rule:
        path = file.path
        if file.size > limits.TASK_FILE_BYTES:
            raise SplitMergeError(f"rules: {path} is over {limits.TASK_FILE_BYTES:,} bytes. Split it by directory.")
        text = re.sub(r"\r\n?", "\n", as_text(file.content))
        if "\0" in text:
            raise SplitMergeError(f"rules: {path} is not text. Name Markdown files, saved as UTF-8.")
        keys, skipped = split_front_matter(text)
        if not skipped and re.match(r"\s*(---+\s*\n)?\s*(globs|paths|applyTo)\s*:", text):
            self.notices.append(
                f"`{path}` has no front matter between two lines of ---, so its globs do not narrow it."
            )
        word = unquoted(keys.get("severity") or keys.get("severitydefault", "")).lower()
        if word and word not in _SEVERITIES:
            self.notices.append(f"`{path}` sets the severity {word[:40]!r}, which is not low, medium or high.")
        lines = tuple(line.rstrip() for line in text.split("\n")[skipped:])
        description = unquoted(keys.get("description", ""))
        reaches = self._reaches(path, keys, convention, named=named)
        name = unquoted(keys.get("name", "")) or None
        return Rule(path, lines, skipped + 1, reaches, name, description, _SEVERITIES.get(word), commit)

    def _reaches(self, path: str, keys: dict[str, str], convention: Convention, *, named: bool) -> tuple[Reach, ...]:
        if not named and any(agent in keys.get("excludeagent", "") for agent in _LEFT_TO[self._kind]):
            return ()
        always = unquoted(keys.get("alwaysapply", "")).lower() in ("true", "yes")
        globs = [keys[key] for key in ("paths", "globs", "applyto") if key in keys and convention.has_globs]
        try:
            patterns = () if always else tuple(pattern for value in globs for pattern in patterns_from(value))
            matcher(patterns)
        except (ValueError, SplitMergeError) as error:
            self.notices.append(f"The globs of `{path}` cannot be read, so they do not narrow it: {error}")
            return (Reach(convention.directory),)
        if convention.on_request and not (named or always or patterns or keys.get("description")):
            return ()
        return (Reach(convention.directory, patterns),)


async def unused_rule_files(repo: Repo, rulebooks: Iterable[Rulebook]) -> list[str]:
    """The conventional rule files that govern something, and that none of these rulebooks holds."""
    tree, reader = Tree(repo.store, await repo.store.entries(repo.commit)), RuleReader("review")
    await reader.add(tree, AUTO)
    used = {rule.meaning for rulebook in rulebooks for rule in rulebook.rules}
    unused = (rule for rule in reader.rulebook.rules if rule.reaches and rule.meaning not in used)
    return sorted(rule.path for rule in unused if convention_for(rule.path))


def _is_rule_in_directory(path: str) -> bool:
    return path.lower().endswith(MARKDOWN) and posixpath.basename(path).lower() != "readme.md"


def _mentions(lines: Sequence[str]) -> Iterable[tuple[str, bool]]:
    """Each `@path` outside code, and whether it has a line to itself."""
    for line in prose_lines(lines):
        for found in re.finditer(r"(?<![^\s(\[*])@((?:\\ |[^\s`)\]*,;])+)", re.sub(r"`[^`]*`", "", line)):
            mention = found[1].replace("\\ ", " ").partition("#")[0].rstrip(".:!?")
            yield mention, line.strip(" -*") == found[0]
