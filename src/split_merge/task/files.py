"""Finding a task's files: on a pull request in the base, which it cannot change, and otherwise on disk."""

import os
from collections.abc import Sequence
from itertools import chain, count

from split_merge.git.repo import Repo
from split_merge.model import limits
from split_merge.model.errors import SplitMergeError
from split_merge.model.task import Task
from split_merge.task.rule_files import AUTO, RuleReader, before_wildcards
from split_merge.task.rules import Rulebook
from split_merge.task.task_file import named_task_file
from split_merge.task.tree import CommitTree, Folder

_FROM_HEAD = "`rules: {}` finds nothing on the base branch yet, so this pull request's were used."


class TaskFiles:
    """Files by their path from the repository's root."""

    def __init__(self, repo: Repo, trusted: CommitTree | None = None, head: CommitTree | None = None) -> None:
        """`head` supplies what `trusted` lacks, so that the pull request which adds a task can run it."""
        self.notices: list[str] = []
        self.task_file: tuple[str, bytes] | None = None
        self._used_trusted = self._used_head = False
        self.reads_base = bool(trusted and trusted.commit)
        self.absence = "does not exist."
        """What an error says of a missing file, in words that follow the file's name."""
        if self.reads_base:
            self.absence = "is not on the base branch, and a pull request cannot supply it. Merge it first."
        self._repo = repo
        self._root = repo.checkout.root
        self._trusted = trusted
        self._head = head
        self._aliases = (f"../outside{number}" for number in chain([""], count(2)))

    @property
    def all_from_base(self) -> bool:
        """Whether files were read, and the base supplied each of them."""
        return self._used_trusted and not self._used_head

    def name(self, given: str) -> str:
        """Return a path from the repository's root, or an absolute path for a file outside the repository."""
        return self._repo.checkout.locate(self._root / given) or os.path.normpath(self._root / given)

    def mention_unused(self, names: Sequence[str]) -> None:
        """Warn on a laptop that a prompt replaces the task file. In a workflow, a prompt is a second task."""
        for name in names:
            if not self._repo.trigger and (self._root / name).exists():
                self.notices.append(f"`{name}` was not loaded, since a prompt was given. Add --config to use both.")

    def refuse_namesake(self, name: str, used: str) -> None:
        """Raise on a laptop if `--name` names another task file. The wrong task would pass under that name."""
        other = named_task_file(name)
        if not self._repo.trigger and (self._root / other).exists():
            raise SplitMergeError(f"--name would only rename the task in {used}. To run {name}, give --config {other}.")

    async def read_task_file(self, candidates: Sequence[str]) -> tuple[str, bytes] | None:
        if found := await self._first(candidates):
            self.task_file = found
            # A task from the base must not be completed by files that the pull request brings.
            if not self._used_head:
                self._head = None
        return found

    async def require(self, given: str, key: str) -> bytes:
        if found := await self._first([given]):
            return found[1]
        raise self._missing(given, key)

    async def rules(self, task: Task) -> Rulebook:
        """Read the rules that the task's `rules` names."""
        if not task.rules:
            return Rulebook()
        repo = self._repo
        named = [given for given in task.rules if not given.startswith("!")]
        reader = RuleReader(task.kind, [given[1:] for given in task.rules if given.startswith("!")])
        # Off a pull request, `commit` holds the uncommitted work too.
        linkable = repo.commit if repo.trigger else None
        tree = self._trusted or CommitTree(repo.store, await repo.store.entries(repo.commit), linkable)
        for given in named:
            if given.lower() == AUTO:
                await reader.add_conventional(tree, None if repo.trigger else Folder(self._root))
            else:
                await self._add_named(reader, tree, self.name(given), task.kind)
        if self._head and not reader.rulebook and AUTO in map(str.lower, named):
            await reader.add_conventional(self._head)
            if reader.rulebook:
                self.notices.append(_FROM_HEAD.format(AUTO))
        self.notices += [*reader.notices, *reader.idle_exclusions(tree)]
        if not any(rule.reaches for rule in reader.rulebook.rules):
            self._report_no_rules(task, reader, from_base=bool(tree.commit and self._trusted))
        return reader.rulebook

    def _report_no_rules(self, task: Task, reader: RuleReader, *, from_base: bool) -> None:
        """Raise if the task has nothing to do without rules, and otherwise add a notice."""
        where = " on the base branch" if from_base else ""
        cause = f"rules: there is no rule{where} for `{'`, `'.join(task.rules)}`."
        if task.prompt or task.kind == "repair":
            self.notices.append(f"{cause} Only the prompt counts. Write an AGENTS.md, or remove `rules`.")
            return
        cure = "Write an AGENTS.md, name other Markdown files, or give a prompt."
        if all(given.startswith("!") for given in task.rules):
            cure = "Add `auto`."
        raise SplitMergeError(" ".join([cause, cure, *reader.notices]))

    async def _add_named(self, reader: RuleReader, tree: CommitTree, name: str, kind: str) -> None:
        """Add one entry of `rules`: from the commit, else from the disk, else from the pull request."""
        outside = name.startswith("/")
        if not outside and await reader.add(tree, name):
            return
        # On a laptop a rule may be a file that git ignores. A glob searches neither ignored files nor a whole disk.
        start = before_wildcards(name)
        place = self._root / (start if outside else name)
        ignored = not (outside or self._trusted) and (start == name or place.exists())
        if ignored or (outside and start != "/"):
            # An action's directory changes with each version, which must not make a review forget its findings.
            alias = next(self._aliases) if outside and kind == "review" else None
            folder = Folder(place if place.is_dir() else place.parent, alias)
            if await reader.add(folder, str(self._root / name)):
                return
        elif self._head and not outside and await reader.add(self._head, name):
            self.notices.append(_FROM_HEAD.format(name))
            return
        raise SplitMergeError(f"{self._missing(name, 'rules')} A directory or a glob must hold a Markdown file.")

    def _missing(self, given: str, key: str) -> SplitMergeError:
        return SplitMergeError(f"{key}: {self.name(given)} {self.absence} Paths start at the repository's root.")

    async def _first(self, candidates: Sequence[str]) -> tuple[str, bytes] | None:
        """Return the name and content of the first file that exists. The head is tried only if the base has none."""
        names = [self.name(given) for given in candidates]
        for name in names:
            tree = None if name.startswith("/") else self._trusted
            content = await _committed(tree, name) if tree else self._from_disk(name)
            if content is not None:
                self._used_trusted |= bool(tree)
                return name, content
        for name in names:
            content = await _committed(self._head, name) if self._head else None
            if content is not None:
                self._used_head = True
                self.notices.append(f"`{name}` is not on the base branch yet, so this pull request's own was used.")
                return name, content
        return None

    def _from_disk(self, name: str) -> bytes | None:
        try:
            with (self._root / name).open("rb") as file:
                content = file.read(limits.FILE_BYTES + 1)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise SplitMergeError(f"{name} cannot be read: {error.strerror}. Name a text file.") from None
        return _within_limit(content, len(content), name)


async def _committed(tree: CommitTree, name: str) -> bytes | None:
    found = await tree.read(name)
    return _within_limit(found.content, found.size, name) if found else None


def _within_limit(content: bytes, size: int, name: str) -> bytes:
    if size > limits.FILE_BYTES:
        raise SplitMergeError(f"{name} is over {limits.FILE_BYTES:,} bytes, which is too much to tell a subagent.")
    return content
