"""Choosing the scope of a review. A scope is a list of branches, and a branch is a concern with the files to search."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from split_merge.model.errors import RunnerError
from split_merge.model.finding import Branch, Scoping
from split_merge.model.record import Records
from split_merge.model.task import Role
from split_merge.model.values import fingerprint
from split_merge.pool.bucket import QueuedBucket
from split_merge.review.asking import Asking, Failure
from split_merge.review.context import Review
from split_merge.review.jobs import ScopeJob

WHOLE_BRIEF = "Anything that the brief asks for"
_LEFT_OUT = ""
"""In stored branches, the concern under which the files that the scoper left out are listed."""
_LIST_BYTES_PER_FILE = 20


@dataclass(frozen=True)
class Scope:
    branches: tuple[Branch, ...]
    out_of_scope: tuple[str, ...] = ()
    dropped_paths: int = 0
    """How many paths the scoper named that it had not been offered."""


class ScopeChoice:
    """Chooses one run's scope: from the task, from the scoper's answer for an earlier push, or by asking the scoper.

    An earlier answer is kept because a new answer would word its concerns anew, and then no search of an unchanged
    file would be found in the cache.
    """

    def __init__(self, review: Review, earlier: Records, *, may_leave_out: bool, may_ask: bool) -> None:
        task, paths = review.context.task, review.change.reviewed_paths
        self._scoper = _Scoper(review, may_leave_out=may_leave_out)
        self._uses_scoper = bool(paths) and not (task.concerns or review.rules or review.change.is_small)

        brief = [review.context.loaded.prompt, review.identity("scoper"), task.branches, may_leave_out]
        self.brief_digest = fingerprint(brief)[:16]
        """A digest of all that the scoper is asked, apart from the list of files."""
        self._stored_branches = earlier.branches if earlier.brief == self.brief_digest else ()

        self.scope: Scope | None = fixed_scope(task.concerns or [WHOLE_BRIEF], paths)
        """None while the scoper still has to be asked."""
        if self._uses_scoper:
            if resumed := _resume_scope(self._stored_branches, paths):
                self.scope = resumed
            elif may_ask:
                self.scope = None

    @property
    def failures(self) -> list[Failure]:
        return self._scoper.failures

    async def look_in_cache(self) -> None:
        """If the scoper has to be asked, take its answer to the very same request from the cache."""
        if not self.scope:
            await self._scoper.plan([self._scoper.bucket])
            self.scope = self._scoper.scope

    async def ask_scoper(self) -> None:
        await self._scoper.run()
        self.scope = self._scoper.scope

    def forecast(self) -> float:
        return sum(map(self._scoper.forecast, self._scoper.queued))

    def branches_to_store(self) -> tuple[Branch, ...]:
        """Return the scoper's choice as `Records` keeps it, with a short digest in place of each path."""
        if not (self.scope and self._uses_scoper):
            return self._stored_branches
        stored = []
        for branch in (*self.scope.branches, Branch(concern=_LEFT_OUT, paths=self.scope.out_of_scope)):
            if branch.paths:
                stored.append(Branch(concern=branch.concern, paths=tuple(map(_path_digest, branch.paths))))
        return tuple(stored)


@dataclass(frozen=True)
class _FileList:
    """The scoper's only unit of work."""

    paths: tuple[str, ...]
    name: str = "the file list"

    @property
    def weight(self) -> int:
        return sum(len(path) + _LIST_BYTES_PER_FILE for path in self.paths)


class _Scoper(Asking[_FileList, Scoping]):
    role: Role = "scoper"

    def __init__(self, review: Review, *, may_leave_out: bool) -> None:
        super().__init__(review)
        self._files = _FileList(tuple(review.change.sources))
        self._may_leave_out = may_leave_out
        self.bucket = QueuedBucket("scoper", (self._files,))

    @property
    def scope(self) -> Scope | None:
        """None until the scoper has answered."""
        return self._scope_from(self.outcomes[0].answer) if self.outcomes else None

    async def run(self) -> None:
        if self.queued and self._files.weight > self.review.context.task.bucket_bytes:
            count = len(self._files.paths)
            message = f"A list of {count:,} files is too long for the scoper. Set `concerns` or `include`."
            raise RunnerError("too_large", message)
        await super().run()

    def job(self, bucket: QueuedBucket[_FileList], feedback: str | None) -> ScopeJob:
        context = self.review.context
        return ScopeJob(
            view=self.review.view,
            brief=context.loaded.prompt,
            feedback=feedback,
            files=list(self.review.change.sources.values()),
            most_branches=context.task.branches,
        )

    def check(self, bucket: QueuedBucket[_FileList], answer: Scoping) -> None:
        self._scope_from(answer)

    def _scope_from(self, answer: Scoping) -> Scope:
        most_branches = self.review.context.task.branches
        return scope_from_answer(answer, self._files.paths, most_branches, may_leave_out=self._may_leave_out)


def fixed_scope(concerns: Sequence[str], paths: Sequence[str]) -> Scope:
    """Return the scope in which every file is searched for every concern."""
    return Scope(tuple(Branch(concern=concern, paths=tuple(paths)) for concern in dict.fromkeys(concerns)))


def scope_from_answer(answer: Scoping, offered: Sequence[str], most_branches: int, *, may_leave_out: bool) -> Scope:
    """Make a scope of the scoper's answer, without the paths that the scoper made up.

    A file that the answer leaves out is searched for the whole brief, unless `may_leave_out`.
    """
    known = set(offered)
    chosen: dict[str, set[str]] = defaultdict(set)
    for branch in answer.branches:
        if paths := known.intersection(branch.paths):
            concern = " ".join(branch.concern.split()) or WHOLE_BRIEF
            chosen[concern].update(paths)
    if may_leave_out and not chosen:
        raise RunnerError("invalid_report", "It put none of the offered files in scope, so nothing would be reviewed.")

    in_scope = set().union(*chosen.values()) if may_leave_out else known
    concerns = list(chosen)
    kept = {concern: chosen[concern] for concern in concerns[:most_branches]}
    for_whole_brief = in_scope.difference(*kept.values())
    for concern in concerns[most_branches:]:
        # This branch is over the limit. Its files still need its concern, which only the whole brief is sure to cover.
        for_whole_brief |= chosen[concern]
    kept.setdefault(WHOLE_BRIEF, set()).update(for_whole_brief)

    made_up = {path for branch in answer.branches for path in branch.paths} - known
    return Scope(_as_branches(kept), out_of_scope=tuple(sorted(known - in_scope)), dropped_paths=len(made_up))


def _resume_scope(stored: Sequence[Branch], offered: Sequence[str]) -> Scope | None:
    """Give each file its earlier concerns, and a new file the whole brief.

    Returns None if none of the files had a concern before. The stored answer was then about an unrelated change.
    """
    paths_by_digest: dict[str, list[str]] = defaultdict(list)
    for path in offered:
        paths_by_digest[_path_digest(path)].append(path)
    chosen: dict[str, set[str]] = {}
    for branch in stored:
        chosen[branch.concern] = {path for digest in branch.paths for path in paths_by_digest[digest]}

    left_out = chosen.pop(_LEFT_OUT, set())
    in_scope = set().union(*chosen.values())
    if not in_scope:
        return None
    new_files = set(offered) - in_scope - left_out
    chosen.setdefault(WHOLE_BRIEF, set()).update(new_files)
    return Scope(_as_branches(chosen), out_of_scope=tuple(sorted(left_out - in_scope)))


def _as_branches(paths_by_concern: Mapping[str, Collection[str]]) -> tuple[Branch, ...]:
    """Make a branch of each concern that has files."""
    return tuple(
        Branch(concern=concern, paths=tuple(sorted(paths))) for concern, paths in paths_by_concern.items() if paths
    )


def _path_digest(path: str) -> str:
    return fingerprint(path)[:12]
