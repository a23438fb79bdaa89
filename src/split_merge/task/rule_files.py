"""Reading the files that `rules` names, and those that they include."""

import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple
from urllib.parse import unquote

from split_merge.git.repo import Repo
from split_merge.git.selection import matcher
from split_merge.model.errors import SplitMergeError
from split_merge.model.files import as_text
from split_merge.model.values import first_few, some_of
from split_merge.task.front_matter import split_front_matter
from split_merge.task.globs import expand_braces
from split_merge.task.headings import headings, prose_lines, section
from split_merge.task.reach import Reach
from split_merge.task.rule_places import (
    MARKDOWN,
    Convention,
    convention_for,
    conventional_files,
    is_rule_in_directory,
    near_misses,
)
from split_merge.task.rule_text import parse_rule
from split_merge.task.rules import Rule, Rulebook
from split_merge.task.tree import CommitTree, Folder, TreeFile

AUTO = "auto"
_INCLUDED_BYTES = 100_000
# Cursor's `[text](mdc:path)` and Copilot's `#file:path`, and then any link, which only Copilot follows.
_REFERENCE = re.compile(r"(?:\]\(mdc:|#file:)([^\s)#`]+)")
_LINK = re.compile(r"(?:\]\(|#file:)([^\s)#`]+)")
# An inline link, a link's definition, or a Markdown file's name in backticks.
_ANY_LINK = re.compile(r"(?:(?<=\]\()<?(?:mdc:)?|^ *\[[^\]]+\]: +<?|#file:)([^\s)>#`]+)|`([^`\s]+\.md)`")
_MENTION = re.compile(r"""(?<![^\s(\[*_:"'“>|])@["']?((?:\\ |[^\s`)\]*,;"'”|])+)""")
_FILE_NAME = re.compile(
    r"(?i)^[.~]*/|\.(md[cx]?|markdown|txt|rst|adoc|json\w?|ya?ml|toml|ini|cfg|xml|html|css|sql|sh|py|[cm]?[jt]sx?|go|rs"
    r"|rb|java|kt|cs|php|[ch]|[ch]pp|proto|prisma|graphql)$"
)


class _Exclusion(NamedTuple):
    """An entry of `rules` that starts with `!`."""

    matches: Callable[[str], bool]
    heading: str
    """The section to leave out of the matching files. If empty, the whole files are left out."""

    @classmethod
    def parse(cls, text: str) -> "_Exclusion":
        pattern, _, heading = text.partition("#")
        return cls(_path_matcher(pattern), heading)


class RuleReader:
    """Collects a task's rules. A file that is reached twice is one rule with two reaches."""

    def __init__(self, kind: str, left_out: Sequence[str] = ()) -> None:
        """`left_out` holds each `PATTERN` and `PATTERN#Heading` that had a `!` in front."""
        self._notices: list[str] = []
        self._kind = kind
        self._rules: dict[str, Rule] = {}
        self._aliases: dict[str, str] = {}
        self._lookalikes: dict[str, TreeFile | None] = {}
        """The files that look like rules. Each gets a notice, unless its text is read after all."""
        self._left_out = tuple(left_out)
        self._exclusions = {given: _Exclusion.parse(given) for given in left_out}
        self._used_exclusions: set[str] = set()

    @property
    def rulebook(self) -> Rulebook:
        """The rules collected so far. The widest come first, so that prompts for different files start alike."""
        rules = []
        for rule in self._rules.values():
            if not any(map(str.strip, rule.lines)):
                continue
            alias = self._aliases.get(rule.path)
            rules.append(replace(rule, path=alias, place=rule.path) if alias else rule)
        ordered = sorted(rules, key=lambda rule: (Reach() not in rule.reaches, not rule.place, rule.path.count("/")))
        return Rulebook(tuple(ordered), self._left_out)

    @property
    def notices(self) -> list[str]:
        known = {line.strip() for rule in self._rules.values() for line in rule.lines}
        unread = []
        for path, file in self._lookalikes.items():
            was_read = file and (file.path in self._rules or _is_copy(file, known))
            if not self._is_left_out(path) and not was_read:
                unread.append(f"`{path}`")
        notices = list(dict.fromkeys(self._notices))
        if unread:
            advice = "Name each in `rules`, or leave it out with `!` before its name."
            notices.append(f"These look like rules, and were not read: {some_of(unread, 10)}. {advice}")
        return notices

    def idle_exclusions(self, tree: CommitTree) -> list[str]:
        """Return a notice for each `!` that left nothing out, and names no file of the tree either."""
        return [
            f"rules: `!{given}` matches {'no section of a rule' if heading else 'no file'}. Correct it, or remove it."
            for given, (matches, heading) in self._exclusions.items()
            if given not in self._used_exclusions and (heading or not any(map(matches, tree.entries)))
        ]

    async def add_conventional(self, tree: CommitTree, checkout: Folder | None = None) -> None:
        """Add what `auto` stands for. `checkout` may have files that git ignores, and that no pull request will see."""
        paths = await conventional_files(tree)
        lookalikes = await near_misses(tree)
        await tree.fetch(lookalikes)
        self._lookalikes |= {path: await tree.read(path) for path in lookalikes}
        if checkout and not any(_convention(path).is_source for path in paths):
            for name in ("AGENTS.md", "CLAUDE.md"):
                file = await checkout.read(f"{checkout.root}/{name}")
                if file and name not in tree.entries:
                    self._lookalikes[name] = file
        await self._add_found(tree, paths, asked=False)

    async def add(self, tree: CommitTree | Folder, name: str) -> bool:
        """Add a file, a `FILE#Heading`, a directory or a glob. False if the tree has no rule file there."""
        for end in (len(name), *(found.start() for found in re.finditer("#", name))):
            if file := await tree.read(name[:end]):
                rule = self._parse(file, _convention(name[:end]), named=True, commit=tree.commit)
                await self._add_with_includes(tree, _only_section(rule, name[end + 1 :]))
                return True
        paths = await tree.files_under(name)
        start = before_wildcards(name)
        if not paths and start != name:
            paths = list(filter(_path_matcher(f"/{name.lstrip('/')}"), await tree.files_under(start)))
        paths = [path for path in paths if is_rule_in_directory(path) or name.endswith(f"/{posixpath.basename(path)}")]
        await self._add_found(tree, paths, asked=True)
        return bool(paths)

    async def _add_found(self, tree: CommitTree | Folder, paths: Sequence[str], *, asked: bool) -> None:
        """Add these files. `asked` says that the task named their directory or glob, which turns manual rules on."""
        await tree.fetch(paths)
        for path in paths:
            file = await tree.read(path)
            convention = _convention(path)
            if self._is_left_out(path) or (file and self._is_left_out(file.path)):
                continue
            if not file:
                self._notices.append(f"The rule file `{path}` is a link to nothing in the repository.")
                continue
            convention = replace(convention, on_request=convention.on_request and not asked)
            rule = self._parse(file, convention, named=False, commit=tree.commit)
            if asked or not (convention.is_source and self._has_generated_copy(rule, convention.directory)):
                await self._add_with_includes(tree, rule, _LINK if convention.tool == "copilot" else _REFERENCE)

    def _is_left_out(self, path: str) -> bool:
        matching = {given for given, (matches, heading) in self._exclusions.items() if not heading and matches(path)}
        self._used_exclusions |= matching
        return bool(matching)

    def _has_generated_copy(self, source: Rule, directory: str) -> bool:
        """Whether a rule that is already collected holds all of this rule's text, and reaches at least as far."""
        text = "\n".join(source.lines).strip()
        as_wide = {Reach(), Reach(directory)}
        wide = (rule for rule in self._rules.values() if as_wide.intersection(rule.reaches))
        return any(
            rule.severity == source.severity and f"\n{text}\n" in "\n".join(("", *rule.lines, "")) for rule in wide
        )

    async def _add_with_includes(
        self, tree: CommitTree | Folder, first: Rule, links: re.Pattern[str] = _REFERENCE
    ) -> None:
        """Add a rule, and every file that it includes with `@path`. An included file gets the includer's reach."""
        waiting = [first]
        while waiting:
            rule = waiting.pop(0)
            linked = (path for path in _linked_files(tree, rule) if not self._is_left_out(path))
            if not self._keep(replace(rule, links=tuple(linked))):
                continue
            if isinstance(tree, Folder) and tree.alias:
                self._aliases.setdefault(rule.path, f"{tree.alias}/{posixpath.relpath(rule.path, tree.root)}")
            for mention, alone in _mentions(rule.lines):
                if included := await self._included(tree, rule, mention, alone=alone):
                    waiting.append(replace(included, reaches=rule.reaches, severity=included.severity or rule.severity))
            for link in links.findall("\n".join(prose_lines(rule.lines))):
                file = await _mentioned(tree, rule, link) if link.endswith(MARKDOWN) else None
                if file:
                    self._lookalikes[file.path] = file

    async def _included(self, tree: CommitTree | Folder, rule: Rule, mention: str, *, alone: bool) -> Rule | None:
        file = await _mentioned(tree, rule, mention)
        if self._is_left_out(file.path if file else mention):
            return None
        if not file:
            if alone or _names_a_file(tree, rule, mention):
                where = "in the repository" if isinstance(tree, CommitTree) else f"Markdown in {tree.root}"
                self._notices.append(f"`{rule.path}` includes `{mention}`, which is not {where}, or is a directory.")
        elif file.size > _INCLUDED_BYTES or "\0" in as_text(file.content):
            self._notices.append(
                f"`{rule.path}` includes `{file.path}`, which was left out: it is binary or over 100 kB."
            )
        else:
            return self._parse(file, Convention(has_globs=False), named=True, commit=tree.commit)
        return None

    def _keep(self, rule: Rule) -> bool:
        """Record a rule, and say whether it now has more lines or reaches further than before."""
        known = self._rules.get(rule.path, replace(rule, reaches=()))
        given = tuple(dict.fromkeys((*known.severities, *((reach, rule.severity) for reach in rule.reaches))))
        reaches = tuple(dict.fromkeys(reach for reach, _ in given))
        severity = rule.severity if rule.severity == known.severity else None
        lines = tuple(old or new for old, new in zip_longest(known.lines, rule.lines, fillvalue=""))
        links = tuple(dict.fromkeys((*known.links, *rule.links)))
        self._rules[rule.path] = replace(
            known, lines=lines, reaches=reaches, severity=severity, severities=given, links=links
        )
        return bool(given) and (given, lines) != (known.severities, known.lines)

    def _parse(self, file: TreeFile, convention: Convention, *, named: bool, commit: str | None) -> Rule:
        rule, notices = parse_rule(file, convention, self._kind, named=named)
        self._notices += notices
        cut: set[int] = set()
        for given, (matches, heading) in self._exclusions.items():
            found = section(rule.lines, heading) if heading and matches(file.path) else None
            if found:
                cut.update(found)
                self._used_exclusions.add(given)
        lines = tuple("" if index in cut else line for index, line in enumerate(rule.lines))
        return replace(rule, lines=lines, commit=commit)


async def unused_rule_files(repo: Repo, rulebooks: Sequence[Rulebook]) -> list[str]:
    """List the conventional rule files that govern something, and that no rulebook holds or leaves out on purpose."""
    tree = CommitTree(repo.store, await repo.store.entries(repo.commit))
    reader = RuleReader("review", [pattern for rulebook in rulebooks for pattern in rulebook.left_out])
    await reader.add_conventional(tree)
    used = {mark for rulebook in rulebooks for rule in rulebook.rules for mark in (rule.path, rule.meaning)}
    unused = (rule for rule in reader.rulebook.rules if rule.reaches and not {rule.path, rule.meaning} & used)
    return sorted(rule.path for rule in unused if convention_for(rule.path))


def is_named_rule(path: str, given: Sequence[str]) -> bool:
    """Whether a Markdown file at this path would be read for a directory or a glob in a task's `rules`."""
    names = [posixpath.normpath(name) for name in given if not name.startswith(("!", "/")) and name.lower() != AUTO]
    return is_rule_in_directory(path) and any(name == "." or _path_matcher(f"/{name}")(path) for name in names)


def before_wildcards(glob: str) -> str:
    """Return the directory that holds all that a glob matches, or the path itself if it is no glob."""
    return re.sub(r"(?s)/?[^/]*[*?\[{].*", "", glob) or ("/" if glob.startswith("/") else ".")


def _path_matcher(pattern: str) -> Callable[[str], bool]:
    """Match a gitignore-style pattern with braces. A file outside the repository needs one that starts with a slash."""
    try:
        matches = matcher([re.sub(r"^\./", "/", glob) for glob in expand_braces(pattern)])
    except ValueError as error:
        raise SplitMergeError(f"rules: `{pattern}` cannot be read: {error}.") from None
    return lambda path: (pattern.startswith("/") or not path.startswith("/")) and matches(path)


def _convention(path: str) -> Convention:
    """Return the convention for a rule file. A file outside the repository follows none."""
    if path.startswith("/"):
        return Convention()
    return convention_for(path) or Convention()


def _only_section(rule: Rule, heading: str) -> Rule:
    """Keep one section of a rule. The other lines are left blank, so that the section's lines keep their numbers."""
    if not heading:
        return rule
    kept = section(rule.lines, heading)
    if not kept:
        titles = first_few([f"`{other.title}`" for other in headings(rule.lines)], 20) or "none"
        raise SplitMergeError(f"rules: {rule.path} has no heading `{heading}`. It has {titles}.")
    return replace(rule, lines=tuple(line if index in kept else "" for index, line in enumerate(rule.lines)))


def _is_copy(file: TreeFile, known: set[str]) -> bool:
    """Whether a file says nothing but these lines. An `@AGENTS.md` that stands alone says nothing."""
    text = re.sub(r"\r\n?", "\n", as_text(file.content))
    lines = map(str.strip, text.split("\n")[split_front_matter(text)[1] :])
    return all(line in known or line in ("", "@AGENTS.md", "@./AGENTS.md") for line in lines)


async def _mentioned(tree: CommitTree | Folder, rule: Rule, mention: str) -> TreeFile | None:
    """Read the file that a rule names. On disk it must be Markdown, since what git does not track may be a secret."""
    if isinstance(tree, Folder) and not mention.endswith(MARKDOWN):
        return None
    beside, from_root = _places_of(rule, mention)
    return await tree.read(beside) or await tree.read(from_root)


def _mentions(lines: Sequence[str]) -> Iterable[tuple[str, bool]]:
    """Yield each `@path` outside code, and whether the mention has a line to itself."""
    for line in prose_lines(lines):
        for found in _MENTION.finditer(re.sub(r"`[^`]*`", "", line)):
            mention = found[1].replace("\\ ", " ").partition("#")[0].rstrip(".:!?_")
            # Four spaces make a line code, where an @ starts a decorator.
            alone = line.strip(" -*") == found[0] and not line.startswith("    @")
            if mention:
                yield mention, alone


def _names_a_file(tree: CommitTree | Folder, rule: Rule, mention: str) -> bool:
    """Whether a word after an @ is meant as a path. Most such words are people, packages or decorators."""
    top, separator, _ = mention.replace("\\", "/").partition("/")
    if _FILE_NAME.search(mention):
        return True
    return bool(separator) and any(map(tree.has_directory, _places_of(rule, top)))


def _linked_files(tree: CommitTree | Folder, rule: Rule) -> list[str]:
    """List the files that a rule links to, apart from pictures. A Markdown file counts even if it is missing."""
    paths = []
    for line in prose_lines(rule.lines):
        for link, quoted in _ANY_LINK.findall(re.sub(r"!\[[^\]]*\]\([^)]*\)", "", line)):
            if re.match(r"\w+:|//", link):
                continue
            places = _places_of(rule, unquote(link or quoted))
            found = list(filter(tree.has, places))
            if found or link.endswith(MARKDOWN):
                paths.append((found or places)[0])
    return paths


def _places_of(rule: Rule, name: str) -> list[str]:
    """Return the two paths that a name in a rule may mean: beside the rule, or from the root."""
    beside = posixpath.join(posixpath.dirname(rule.path), name)
    return [posixpath.normpath(beside), posixpath.normpath(name.lstrip("/"))]
