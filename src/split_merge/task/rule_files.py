"""Reading the files that `rules` names, and those that they include."""

import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import zip_longest

from split_merge.git.repo import Repo
from split_merge.git.selection import matcher
from split_merge.model import limits
from split_merge.model.errors import SplitMergeError
from split_merge.model.files import as_text
from split_merge.model.finding import Severity
from split_merge.model.values import first_few, some_of
from split_merge.task.front_matter import split_front_matter, unquoted
from split_merge.task.globs import expand_braces, patterns_from
from split_merge.task.rule_places import (
    MARKDOWN,
    Convention,
    convention_for,
    conventional_files,
    is_rule_in_directory,
    near_misses,
)
from split_merge.task.rules import Reach, Rule, Rulebook, headings, prose_lines, section
from split_merge.task.tree import CommitTree, Folder, TreeFile

AUTO = "auto"
_INCLUDED_BYTES = 100_000
_SEVERITIES: dict[str, Severity] = {
    **dict.fromkeys(("high", "critical", "blocker", "blocking", "error", "p0", "p1"), "high"),
    **dict.fromkeys(("medium", "moderate", "major", "warning", "warn", "p2"), "medium"),
    **dict.fromkeys(("low", "minor", "info", "note", "nit", "suggestion", "p3"), "low"),
}
_LEFT_TO = {"review": ("code-review",), "edit": ("coding-agent", "cloud-agent")}
# Cursor's `[text](mdc:path)` and Copilot's `#file:path`, and then any link, which only Copilot follows.
_REFERENCE, _LINK = re.compile(r"(?:\]\(mdc:|#file:)([^\s)#`]+)"), re.compile(r"(?:\]\(|#file:)([^\s)#`]+)")


class RuleReader:
    """Collects a task's rules. A file that is reached twice is one rule with two reaches."""

    def __init__(self, kind: str, left_out: Sequence[str] = ()) -> None:
        """`left_out` holds each `PATTERN` and `PATTERN#Heading` that had a `!` in front."""
        self._notices: list[str] = []
        self._kind = kind
        self._rules: dict[str, Rule] = {}
        self._aliases: dict[str, str] = {}
        self._suspects: dict[str, TreeFile | None] = {}
        """What looks like rules. Each gets a notice, unless its text is read after all."""
        self._left_out = tuple(left_out)
        self._cuts = {given: (_chooser(given.partition("#")[0]), given.partition("#")[2]) for given in left_out}
        self._used_cuts: set[str] = set()

    @property
    def rulebook(self) -> Rulebook:
        """The widest rules come first, so that prompts for different files start alike."""
        rules = (rule for rule in self._rules.values() if any(map(str.strip, rule.lines)))
        rules = (replace(r, path=self._aliases[r.path], place=r.path) if r.path in self._aliases else r for r in rules)
        ordered = sorted(rules, key=lambda rule: (Reach() not in rule.reaches, not rule.place, rule.path.count("/")))
        return Rulebook(tuple(ordered), self._left_out)

    @property
    def notices(self) -> list[str]:
        known = {line.strip() for rule in self._rules.values() for line in rule.lines}
        unread = [
            f"`{path}`"
            for path, file in self._suspects.items()
            if not self._is_left_out(path) and not (file and (file.path in self._rules or _is_copy(file, known)))
        ]
        advice = "Name each in `rules`, or leave it out with `!` before its name."
        missed = [f"These look like rules, and were not read: {some_of(unread, 10)}. {advice}"] if unread else []
        return [*dict.fromkeys(self._notices), *missed]

    def idle_exclusions(self, tree: CommitTree) -> list[str]:
        """A notice for each `!` that left nothing out, and names no file of the tree either."""
        return [
            f"rules: `!{given}` matches {'no section of a rule' if heading else 'no file'}. Correct it, or remove it."
            for given, (matches, heading) in self._cuts.items()
            if given not in self._used_cuts and (heading or not any(map(matches, tree.entries)))
        ]

    async def add_conventional(self, tree: CommitTree, checkout: Folder | None = None) -> None:
        """Add what `auto` stands for. `checkout` may have files that git ignores, and that no pull request will see."""
        paths, suspects = await conventional_files(tree), await near_misses(tree)
        await tree.fetch(suspects)
        self._suspects |= {path: await tree.read(path) for path in suspects}
        if checkout and not any(_convention(path).is_source for path in paths):
            for name in ("AGENTS.md", "CLAUDE.md"):
                if name not in tree.entries and (file := await checkout.read(f"{checkout.root}/{name}")):
                    self._suspects[name] = file
        await self._add_found(tree, paths, asked=False)

    async def add(self, tree: CommitTree | Folder, name: str) -> bool:
        """Add a file, a `FILE#Heading`, a directory or a glob. False if the tree has no rule file there."""
        for end in (len(name), *(found.start() for found in re.finditer("#", name))):
            if file := await tree.read(name[:end]):
                rule = self._parse(file, _convention(name[:end]), named=True, commit=tree.commit)
                await self._add_with_includes(tree, _only_section(rule, name[end + 1 :]))
                return True
        paths = await tree.files_under(name)
        if not paths and (start := before_wildcards(name)) != name:
            paths = list(filter(_chooser(f"/{name.lstrip('/')}"), await tree.files_under(start)))
        paths = [path for path in paths if is_rule_in_directory(path) or name.endswith(f"/{posixpath.basename(path)}")]
        await self._add_found(tree, paths, asked=True)
        return bool(paths)

    async def _add_found(self, tree: CommitTree | Folder, paths: Sequence[str], *, asked: bool) -> None:
        """`asked` says that the task named their directory or glob, which turns manual rules on."""
        await tree.fetch(paths)
        for path in paths:
            file, convention = await tree.read(path), _convention(path)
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
        cuts = {given for given, (matches, heading) in self._cuts.items() if not heading and matches(path)}
        self._used_cuts |= cuts
        return bool(cuts)

    def _has_generated_copy(self, source: Rule, directory: str) -> bool:
        text, as_wide = "\n".join(source.lines).strip(), {Reach(), Reach(directory)}
        wide = (rule for rule in self._rules.values() if as_wide.intersection(rule.reaches))
        return any(
            rule.severity == source.severity and f"\n{text}\n" in "\n".join(("", *rule.lines, "")) for rule in wide
        )

    async def _add_with_includes(
        self, tree: CommitTree | Folder, first: Rule, links: re.Pattern[str] = _REFERENCE
    ) -> None:
        waiting = [first]
        while waiting:
            if not self._keep(rule := waiting.pop(0)):
                continue
            if isinstance(tree, Folder) and tree.alias:
                self._aliases.setdefault(rule.path, f"{tree.alias}/{posixpath.relpath(rule.path, tree.root)}")
            for mention, alone in _mentions(rule.lines):
                if included := await self._included(tree, rule, mention, alone=alone):
                    waiting.append(replace(included, reaches=rule.reaches, severity=included.severity or rule.severity))
            for link in links.findall("\n".join(prose_lines(rule.lines))):
                if link.endswith(MARKDOWN) and (file := await _mentioned(tree, rule, link)):
                    self._suspects[file.path] = file

    async def _included(self, tree: CommitTree | Folder, rule: Rule, mention: str, *, alone: bool) -> Rule | None:
        file = await _mentioned(tree, rule, mention)
        if self._is_left_out(file.path if file else mention):
            return None
        if not file:
            # Most words after an @ are people, packages or decorators.
            if (
                mention.endswith(MARKDOWN)
                or mention.startswith(("./", "../", "~/"))
                or (alone and re.search(r"\.\w+$|/$", mention))
            ):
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
        self._rules[rule.path] = replace(known, lines=lines, reaches=reaches, severity=severity, severities=given)
        return bool(given) and (given, lines) != (known.severities, known.lines)

    def _parse(self, file: TreeFile, convention: Convention, *, named: bool, commit: str | None) -> Rule:
        path = file.path
        if file.size > limits.TASK_FILE_BYTES:
            raise SplitMergeError(
                f"rules: {path} is over {limits.TASK_FILE_BYTES:,} bytes. Split it, or leave it out with `!{path}`."
            )
        text = re.sub(r"\r\n?", "\n", as_text(file.content))
        if "\0" in text:
            raise SplitMergeError(f"rules: {path} is not text. Name Markdown files, saved as UTF-8.")
        keys, skipped = split_front_matter(text)
        if not skipped and re.match(r"\s*(---+\s*\n)?\s*(globs|paths|applyTo)\s*:", text):
            self._notices.append(
                f"`{path}` has no front matter between two lines of ---, so its globs do not narrow it."
            )
        word = unquoted(keys.get("severity") or keys.get("severitydefault", "")).lower()
        if word and word not in _SEVERITIES:
            self._notices.append(f"`{path}` sets the severity {word[:40]!r}, which is not low, medium or high.")
        lines = tuple(line.rstrip() for line in text.split("\n")[skipped:])
        cut: set[int] = set()
        for given, (matches, heading) in self._cuts.items():
            if heading and matches(path) and (found := section(lines, heading)):
                cut.update(found)
                self._used_cuts.add(given)
        lines = tuple("" if index in cut else line for index, line in enumerate(lines))
        description = unquoted(keys.get("description", ""))
        reaches = self._reaches(path, keys, convention, named=named)
        name = unquoted(keys.get("name", "")) or None
        return Rule(path, lines, skipped + 1, reaches, name, description, _SEVERITIES.get(word), commit)

    def _reaches(self, path: str, keys: dict[str, str], convention: Convention, *, named: bool) -> tuple[Reach, ...]:
        if not named and any(agent in keys.get("excludeagent", "") for agent in _LEFT_TO[self._kind]):
            return ()
        switch = "root" if convention.tool == "rulesync" else "alwaysapply"
        always = unquoted(keys.get(switch, "")).lower() in ("true", "yes")
        globs = [keys[key] for key in ("paths", "globs", "applyto") if key in keys and convention.has_globs]
        try:
            patterns = () if always else tuple(pattern for value in globs for pattern in patterns_from(value))
            reach = Reach(convention.directory, patterns, convention.tool if patterns else "")
            reach.covers(f"{reach.directory}/")  # A bad pattern raises at its first use.
        except (ValueError, SplitMergeError) as error:
            self._notices.append(f"The globs of `{path}` cannot be read, so they do not narrow it: {error}")
            return (Reach(convention.directory),)
        if convention.on_request and not (named or always or patterns or keys.get("description")):
            return ()
        return (reach,)


async def unused_rule_files(repo: Repo, rulebooks: Sequence[Rulebook]) -> list[str]:
    """The conventional rule files that govern something, and that no rulebook holds or leaves out on purpose."""
    tree = CommitTree(repo.store, await repo.store.entries(repo.commit))
    reader = RuleReader("review", [pattern for rulebook in rulebooks for pattern in rulebook.left_out])
    await reader.add_conventional(tree)
    used = {mark for rulebook in rulebooks for rule in rulebook.rules for mark in (rule.path, rule.meaning)}
    unused = (rule for rule in reader.rulebook.rules if rule.reaches and not {rule.path, rule.meaning} & used)
    return sorted(rule.path for rule in unused if convention_for(rule.path))


def before_wildcards(glob: str) -> str:
    """The directory that holds all that a glob matches, or the path itself if it is no glob."""
    return re.sub(r"(?s)/?[^/]*[*?\[{].*", "", glob) or ("/" if glob.startswith("/") else ".")


def _chooser(pattern: str) -> Callable[[str], bool]:
    """Match a gitignore-style pattern with braces. A file outside the repository needs one that starts with a slash."""
    try:
        matches = matcher([re.sub(r"^\./", "/", one) for one in expand_braces(pattern)])
    except ValueError as error:
        raise SplitMergeError(f"rules: `{pattern}` cannot be read: {error}.") from None
    return lambda path: (pattern.startswith("/") or not path.startswith("/")) and matches(path)


def _convention(path: str) -> Convention:
    return (not path.startswith("/") and convention_for(path)) or Convention()


def _only_section(rule: Rule, heading: str) -> Rule:
    """The rule with all other lines left blank, so that those of the section keep their numbers."""
    if not heading:
        return rule
    if not (kept := section(rule.lines, heading)):
        titles = first_few([f"`{title}`" for _, _, title in headings(rule.lines)], 20) or "none"
        raise SplitMergeError(f"rules: {rule.path} has no heading `{heading}`. It has {titles}.")
    return replace(rule, lines=tuple(line if index in kept else "" for index, line in enumerate(rule.lines)))


def _is_copy(file: TreeFile, known: set[str]) -> bool:
    """Whether a file says nothing but these lines. An `@AGENTS.md` that stands alone says nothing."""
    text = re.sub(r"\r\n?", "\n", as_text(file.content))
    lines = map(str.strip, text.split("\n")[split_front_matter(text)[1] :])
    return all(line in known or line in ("", "@AGENTS.md", "@./AGENTS.md") for line in lines)


async def _mentioned(tree: CommitTree | Folder, rule: Rule, mention: str) -> TreeFile | None:
    """The file that a rule names. On disk it must be Markdown, since what git does not track may be a secret."""
    if isinstance(tree, Folder) and not mention.endswith(MARKDOWN):
        return None
    beside = posixpath.join(posixpath.dirname(rule.path), mention)
    return await tree.read(beside) or await tree.read(mention.lstrip("/"))


def _mentions(lines: Sequence[str]) -> Iterable[tuple[str, bool]]:
    """Each `@path` outside code, and whether it has a line to itself."""
    for line in prose_lines(lines):
        for found in re.finditer(r"(?<![^\s(\[*])@((?:\\ |[^\s`)\]*,;])+)", re.sub(r"`[^`]*`", "", line)):
            mention = found[1].replace("\\ ", " ").partition("#")[0].rstrip(".:!?")
            yield mention, line.strip(" -*") == found[0]
