"""A review from start to end: choose the branches, search, and settle what was found against the records."""

from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property
from typing import Self

from split_merge.context import Forecast, PipelineResult, RunContext
from split_merge.drivers.base import MissingKey
from split_merge.model.errors import RunnerError
from split_merge.model.events import FilesEnded
from split_merge.model.finding import Branch, Candidate, Funnel
from split_merge.model.record import Discussion, Record, Records
from split_merge.model.report import Problem
from split_merge.model.result import FileResult
from split_merge.model.values import fingerprint
from split_merge.plan.build import as_failed
from split_merge.plan.planning import Plan
from split_merge.review.asking import Failure, Review
from split_merge.review.cases import is_under_review
from split_merge.review.change import Change
from split_merge.review.grounds import Skipped
from split_merge.review.scope import WHOLE_BRIEF, Scope, Scoper, given_scope, remember_scope, resume_scope
from split_merge.review.search import Search
from split_merge.review.settle import Settlement
from split_merge.review.storage import load_records, save_records
from split_merge.review.too_large import unreviewed_findings, unreviewed_records

_CANDIDATE_BYTES = 2500
_NOW_BINARY = "It now looks binary, so its findings cannot be followed. Remove its NUL bytes, or dismiss them:"


class ReviewPipeline:
    def __init__(self, review: Review, plan: Plan, discussion: Discussion, *, may_leave_out: bool) -> None:
        self.review = review
        self._context, self._task, self._change = review.context, review.context.task, review.change
        self._plan, self._discussion, self._may_leave_out = plan, discussion, may_leave_out
        self._earlier = load_records(self._context, discussion.records)
        self._records = [record for record in self._earlier.findings if not record.finding.unreviewed]

        same_commit = self._earlier.reviewed == self._commit_digest
        same_words = self._earlier.author_words == self._words_digest
        # A new description may overturn a ruling that dropped a claim, and only a search finds a forgotten claim again.
        has_claims = same_words or not self._earlier.lacks_dropped_claims
        self._skipped = Skipped(files=same_commit and has_claims, whole=same_commit and same_words)
        self._scoper = Scoper(review, may_leave_out=may_leave_out)
        self._scope = self._scope_without_scoper()
        self._search = Search(review, (), whole=False)
        self._started = False
        self._finished = False

    @classmethod
    async def open(cls, context: RunContext, plan: Plan, discussion: Discussion, *, may_leave_out: bool) -> Self:
        """Read the change and the records, and find out which answers the cache has. This costs nothing."""
        review = Review.of(context, await Change.read(context, plan, discussion.description))
        pipeline = cls(review, plan, discussion, may_leave_out=may_leave_out)
        await pipeline._look_at_records()
        if not pipeline._scope:
            await pipeline._scoper.plan(pipeline._scoper.buckets())
            pipeline._scope = pipeline._scoper.scope
        await pipeline._plan_search()
        return pipeline

    async def prepare(self, preflight: Callable[[], Awaitable[None]]) -> bool:
        """Call `preflight` if there is work, and say whether there is. With no file selected, a review needs no key."""
        if not self.review.has_work:
            return False
        try:
            await preflight()
        except MissingKey:
            if self._change.sources:
                raise
            self._context.log.warn("There is no model key, so the search of the whole change did not run.")
            self._change.searched_whole = False
            self._search = Search(self.review, (), whole=False)
            return False
        return True

    async def run(self) -> None:
        self._context.warn_if_dear(self.preview().cost_usd)
        if not self._scope:
            await self._scoper.run()
            _raise_first(self._scoper.failures, "The scoper failed, so nothing was searched.")
            self._scope = self._scoper.scope
            await self._plan_search()
        self._started = True
        self._context.log.emit(FilesEnded(done=len(self._files())))

        await self._search.run()

        await self._settlement.ask_judge()
        _raise_first(self._settlement.failures, "The judge failed, so some candidates are unjudged.")
        whole_failures = [failure for failure in self._search.failures if not failure.paths]
        _raise_first(whole_failures, "The search of the whole change failed.")
        self._finished = not self._search_failures

    def result(self) -> PipelineResult:
        """Return what there is so far, and keep the records for the next run."""
        settled, unreviewed = self._settlement.finish(), self._unreviewed()
        earlier_unreviewed = [record for record in self._earlier.findings if record.finding.unreviewed]
        records = Records(
            findings=(*settled.records, *unreviewed_records(self.review, unreviewed, earlier_unreviewed)),
            # A run that had nothing to search leaves the commit reviewed, even if it was cancelled or its judge failed.
            reviewed=self._commit_digest if self._finished or self._skipped.whole else "",
            author_words=self._words_digest,
            lacks_dropped_claims=self._skipped.files and self._earlier.lacks_dropped_claims,
            brief=self._brief_digest,
            branches=self._branches_to_keep(),
        )
        save_records(self._context, records)

        scope = self._scope or Scope(())
        fields = {
            "findings": [*settled.findings, *unreviewed],
            "rejected": settled.rejected,
            "review": _with_more_kept(settled.funnel, len(unreviewed)),
            "branches": scope.branches if self._change.sources else (),
            "dropped_paths": scope.dropped_paths,
            "records": records,
        }
        files = {file.path: file for file in (*self._files(), *self._hidden_files())}
        files |= {one.path: FileResult(path=one.path, state="skipped", reason="too_large") for one in unreviewed}
        failures = [*self._scoper.failures, *self._search_failures, *self._settlement.failures]
        problems = {failure.subagent_id: failure.problem for failure in failures if failure.subagent_id}
        return PipelineResult(list(files.values()), fields=fields, problems=problems)

    def preview(self) -> Forecast:
        """Foresee the run. Until the scoper has answered, each file is priced for every branch that it may name."""
        search = self._search
        priced = search.queued
        cost = 0.0
        if not self._scope:
            cost += sum(map(self._scoper.forecast, self._scoper.queued))
            unnamed = given_scope([f"Branch {number}" for number in range(self._task.branches)], self._paths)
            priced = Search(self.review, unnamed.branches, whole=False).buckets
        cost += sum(map(search.forecast, priced))
        if self._task.judge and priced:
            # How much the judge will have to rule on is not known until the searchers are done.
            prompt = self._context.loaded.prompt + self.review.rules.text_for(self._paths[:1])
            cost += self._context.driver.forecast("judge", prompt, _CANDIDATE_BYTES, 1) or 0
        return Forecast(search.queued, self._paths if self._skipped.files else list(search.finished), cost)

    @property
    def _paths(self) -> list[str]:
        return list(self._change.sources)

    @cached_property
    def _settlement(self) -> Settlement:
        """Made when the search is over, however it ended."""
        return Settlement(self.review, self._discussion, self._records, self._search, self._skipped)

    async def _look_at_records(self) -> None:
        """Open the files that the records are in, and repeat the look-ups that their rulings rest on."""
        followed = [record for record in self._records if record.anchors and is_under_review(record, self.review)]
        await self._change.open(place.path for record in followed for place in record.finding.places)
        bases = [record.rests_on for record in followed if record.rests_on]
        await self.review.lookups.answer(lookup for basis in bases for lookup in basis.lookups)

    async def _plan_search(self) -> None:
        # Until the scoper has answered, each file is planned once.
        scope = self._scope or given_scope([WHOLE_BRIEF], self._paths)
        branches = () if self._skipped.files else scope.branches
        self._search = Search(self.review, branches, whole=self._change.searched_whole and not self._skipped.whole)
        await self._search.plan(self._search.buckets)

    @property
    def _uses_scoper(self) -> bool:
        return bool(self._paths) and not (self._task.concerns or self.review.rules or self._change.small)

    def _scope_without_scoper(self) -> Scope | None:
        """Return the task's own concerns, or those that the scoper chose for an earlier push.

        A new answer would word its concerns anew, and then no search of an unchanged file would be cached.
        """
        given = given_scope(self._task.concerns or [WHOLE_BRIEF], self._paths)
        if not self._uses_scoper:
            return given
        resumed = resume_scope(self._earlier_branches, self._paths)
        return resumed or (given if self._skipped.files else None)

    @property
    def _earlier_branches(self) -> Sequence[Branch]:
        return self._earlier.branches if self._earlier.brief == self._brief_digest else ()

    def _branches_to_keep(self) -> tuple[Branch, ...]:
        return remember_scope(self._scope) if self._scope and self._uses_scoper else tuple(self._earlier_branches)

    @cached_property
    def _brief_digest(self) -> str:
        asked = [self._context.loaded.prompt, self.review.identity("scoper"), self._task.branches]
        return fingerprint([*asked, self._may_leave_out])[:16]

    @cached_property
    def _commit_digest(self) -> str:
        context = self._context
        models = [self.review.identity(role) for role in ("scoper", "searcher", "judge")]
        commits = [context.repo.head, self._change.listing.merge_base, self._change.digest]
        return fingerprint([*commits, context.loaded.sha256, self._plan.selection_sha256, models])[:16]

    @property
    def _words_digest(self) -> str:
        return fingerprint(self._change.author_words)[:16]

    @property
    def _search_failures(self) -> list[Failure]:
        """The search's failures, apart from the files that became findings because a provider would not take them."""
        return [one for one in self._search.failures if not (one.paths and one.problem.kind == "too_large")]

    def _unreviewed(self) -> list[Candidate]:
        if self._skipped.files:
            earlier = [record.finding for record in self._earlier.findings if record.status == "open"]
            return [finding.without_dismissal() for finding in earlier if finding.unreviewed]
        reasons = {file.path: file.message or "" for file in self._plan.closed if file.reason == "too_large"}
        for failure in self._search.failures:
            if failure.paths and failure.problem.kind == "too_large":
                reasons[failure.paths[0]] = failure.problem.message
        failed = {path for failure in self._search_failures for path in failure.paths}
        return unreviewed_findings(self.review, {path: why for path, why in reasons.items() if path not in failed})

    def _files(self) -> list[FileResult]:
        if not self._started or not self._scope:
            return []
        planned = {file.path: file for unit in self._plan.units for file in self._plan.files_of(unit)}
        finished = dict.fromkeys(planned) if self._skipped.files else self._search.finished
        files = {}
        for path, subagent_id in finished.items():
            ending = {"state": "reviewed", "cached": subagent_id is None, "subagent_id": subagent_id}
            files[path] = planned[path].model_copy(update=ending)
        for path in self._scope.out_of_scope:
            files[path] = FileResult(path=path, state="skipped", reason="out_of_scope")
        for failure in self._search_failures:
            for path in failure.paths:
                files[path] = as_failed(planned[path], failure.problem, failure.subagent_id)
        return list(files.values())

    def _hidden_files(self) -> list[FileResult]:
        """Fail a file with an open finding that now passes for binary, as one NUL byte in a comment makes it."""
        blocking: dict[str, list[str]] = {}
        for record in filter(self._would_block, self._records):
            for path in {place.path for place in record.finding.places}:
                blocking.setdefault(path, []).append(record.name)
        failed = []
        for file in self._plan.closed:
            if file.reason == "binary" and file.path in blocking:
                message = f"{_NOW_BINARY} {', '.join(blocking[file.path])}"
                failed.append(as_failed(file, Problem(kind="unplaced_finding", message=message)))
        return failed

    def _would_block(self, record: Record) -> bool:
        finding = record.finding
        if record.status != "open" or self._discussion.is_dismissed(finding):
            return False
        # The record may still hold a dismissal that has been taken back.
        return finding.without_dismissal().counts(self._task.min_severity)


def _with_more_kept(funnel: Funnel, more: int) -> Funnel:
    return funnel.model_copy(update={name: getattr(funnel, name) + more for name in ("raw", "candidates", "kept")})


def _raise_first(failures: Sequence[Failure], consequence: str) -> None:
    if failures:
        raise RunnerError(failures[0].problem.kind, f"{consequence} {failures[0].problem.message}")
