"""Choosing the branches of a review: what to look for, and in which files."""

from collections.abc import Sequence
from dataclasses import dataclass

from split_merge.model.errors import RunnerError
from split_merge.model.finding import Branch, Scoping
from split_merge.model.task import Role
from split_merge.model.values import fingerprint
from split_merge.pool.bucket import QueuedBucket
from split_merge.review.asking import Asking, Review
from split_merge.review.jobs import ScopeJob

WHOLE_BRIEF = "Anything that the brief asks for"


@dataclass(frozen=True)
class Scope:
    branches: tuple[Branch, ...]
    out_of_scope: tuple[str, ...] = ()
    dropped_paths: int = 0


@dataclass(frozen=True)
class _FileList:
    paths: tuple[str, ...]
    name: str = "the file list"

    @property
    def weight(self) -> int:
        return sum(len(path) + 20 for path in self.paths)


class Scoper(Asking[_FileList, Scoping]):
    role: Role = "scoper"

    def __init__(self, review: Review, *, may_leave_out: bool) -> None:
        super().__init__(review)
        self._files = _FileList(tuple(review.change.sources))
        self._may_leave_out = may_leave_out

    @property
    def scope(self) -> Scope | None:
        """None until the scoper has answered."""
        return self._settle(self.outcomes[0].answer) if self.outcomes else None

    def buckets(self) -> list[QueuedBucket[_FileList]]:
        return [QueuedBucket("scoper", (self._files,))]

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
        self._settle(answer)

    def _settle(self, answer: Scoping) -> Scope:
        most = self.review.context.task.branches
        return settle_scope(answer, self._files.paths, most, may_leave_out=self._may_leave_out)


def given_scope(concerns: Sequence[str], paths: Sequence[str]) -> Scope:
    return Scope(tuple(Branch(concern=concern, paths=tuple(paths)) for concern in dict.fromkeys(concerns)))


def settle_scope(answer: Scoping, offered: Sequence[str], most: int, *, may_leave_out: bool) -> Scope:
    """Keep what is real in the answer. Files that it leaves out get one last branch, unless `may_leave_out`."""
    known = set(offered)
    chosen: dict[str, set[str]] = {}
    for branch in answer.branches:
        if paths := known.intersection(branch.paths):
            chosen.setdefault(" ".join(branch.concern.split()) or WHOLE_BRIEF, set()).update(paths)
    if may_leave_out and not chosen:
        raise RunnerError("invalid_report", "It put none of the offered files in scope, so nothing would be reviewed.")

    in_scope = set().union(*chosen.values()) if may_leave_out else known
    kept = dict(list(chosen.items())[:most])
    # The files of a branch too many still need its concern, which only the whole brief is sure to cover.
    surplus = set().union(*list(chosen.values())[most:])
    if rest := in_scope.difference(*kept.values()) | surplus:
        kept.setdefault(WHOLE_BRIEF, set()).update(rest)
    return Scope(
        tuple(Branch(concern=concern, paths=tuple(sorted(paths))) for concern, paths in kept.items()),
        tuple(sorted(known - in_scope)),
        len({path for branch in answer.branches for path in branch.paths} - known),
    )


def remember_scope(scope: Scope) -> tuple[Branch, ...]:
    """Return the scope as `Records` keeps it. The files that were left out form a branch without a concern."""
    branches = (*scope.branches, Branch(concern="", paths=scope.out_of_scope))
    return tuple(Branch(concern=b.concern, paths=tuple(map(_short, b.paths))) for b in branches if b.paths)


def resume_scope(earlier: Sequence[Branch], offered: Sequence[str]) -> Scope | None:
    """Keep each file's earlier concerns, so that its searches stay cached. A new file is searched for the whole brief.

    None if no file was in scope before, since this is then another change.
    """
    named: dict[str, list[str]] = {}
    for path in offered:
        named.setdefault(_short(path), []).append(path)
    chosen = {branch.concern: {path for short in branch.paths for path in named.get(short, ())} for branch in earlier}
    left_out = chosen.pop("", set()).difference(*chosen.values())
    if not any(chosen.values()):
        return None
    chosen.setdefault(WHOLE_BRIEF, set()).update(set(offered).difference(left_out, *chosen.values()))
    branches = (Branch(concern=concern, paths=tuple(sorted(paths))) for concern, paths in chosen.items() if paths)
    return Scope(tuple(branches), tuple(sorted(left_out)))


def _short(path: str) -> str:
    return fingerprint(path)[:12]
