"""A review from start to end: choose the concerns, search, and settle the claims against the earlier records.

The engine calls `open`, `prepare`, `run` and `result`, in that order. It calls `result` however the run ends.
"""

from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property
from typing import Self

from split_merge.context import Forecast, PipelineResult, RunContext
from split_merge.drivers.base import MissingKey
from split_merge.model.errors import RunnerError
from split_merge.model.events import FilesEnded
from split_merge.model.finding import Candidate, Funnel
from split_merge.model.record import Discussion, Record, Records
from split_merge.model.result import FileResult
from split_merge.model.values import fingerprint
from split_merge.plan.build import as_failed
from split_merge.plan.planning import Plan
from split_merge.review.asking import Failure
from split_merge.review.carry import can_follow
from split_merge.review.change import Change
from split_merge.review.context import Review
from split_merge.review.grounds import SkippedSearches
from split_merge.review.scope import WHOLE_BRIEF, Scope, ScopeChoice, fixed_scope
from split_merge.review.search import Search
from split_merge.review.settle import Settlement
from split_merge.review.storage import load_records, save_records
from split_merge.review.unreviewable import fail_files_turned_binary, too_large_findings, too_large_records, would_block

_FORECAST_CANDIDATE_BYTES = 2500


class ReviewPipeline:
    def __init__(self, review: Review, plan: Plan, discussion: Discussion, *, may_leave_out: bool) -> None:
        """`may_leave_out` lets the scoper leave files out of the review."""
        self.review = review
        self._context = review.context
        self._change = review.change
        self._plan = plan
        self._discussion = discussion

        self._earlier = load_records(review.context, discussion.records)
        self._defect_records = [record for record in self._earlier.findings if not record.finding.unreviewed]
        self._too_large_records = [record for record in self._earlier.findings if record.finding.unreviewed]
        self._skipped = self._searches_to_skip()
        self._choice = ScopeChoice(review, self._earlier, may_leave_out=may_leave_out, may_ask=not self._skipped.files)
        self._search = Search(review, (), whole_change=False)
        self._search_started = False
        self._finished = False

    @classmethod
    async def open(cls, context: RunContext, plan: Plan, discussion: Discussion, *, may_leave_out: bool) -> Self:
        """Read the change and the records, and find out which answers the cache has. This calls no model."""
        review = Review.of(context, await Change.read(context, plan, discussion.description))
        pipeline = cls(review, plan, discussion, may_leave_out=may_leave_out)
        await pipeline._read_evidence_of_records()
        await pipeline._choice.look_in_cache()
        await pipeline._plan_search()
        return pipeline

    async def prepare(self, preflight: Callable[[], Awaitable[None]]) -> bool:
        """Call `preflight` if there is work to do, and return whether there is."""
        if not self.review.has_work:
            return False
        try:
            await preflight()
        except MissingKey:
            if not self._may_pass_without_key():
                raise
            self._context.log.warn("There is no model key, so the search of the whole change did not run.")
            self._change.needs_whole_search = False
            self._search = Search(self.review, (), whole_change=False)
            return False
        return True

    async def run(self) -> None:
        self._context.warn_if_over_budget(self.preview().cost_usd)
        if not self._choice.scope:
            await self._choice.ask_scoper()
            _raise_first(self._choice.failures, "The scoper failed, so nothing was searched.")
            await self._plan_search()

        self._search_started = True
        self._context.log.emit(FilesEnded(done=len(self._searched_files())))
        await self._search.run()

        await self._settlement.ask_judge()
        _raise_first(self._settlement.failures, "The judge failed, so some candidates are unjudged.")
        whole_change_failures = [failure for failure in self._search.failures if not failure.paths]
        _raise_first(whole_change_failures, "The search of the whole change failed.")
        self._finished = not self._search_failures

    def result(self) -> PipelineResult:
        """Return the result so far, and save the records for the next run."""
        settled = self._settlement.finish()
        too_large = self._too_large_findings()
        records = self._new_records(settled.records, too_large)
        save_records(self._context, records)

        scope = self._choice.scope or Scope(())
        fields = {
            "findings": [*settled.findings, *too_large],
            "rejected": settled.rejected,
            "review": _add_kept(settled.funnel, len(too_large)),
            "branches": scope.branches if self._change.sources else (),
            "dropped_paths": scope.dropped_paths,
            "records": records,
        }
        failures = [*self._choice.failures, *self._search_failures, *self._settlement.failures]
        problems = {failure.subagent_id: failure.problem for failure in failures if failure.subagent_id}
        return PipelineResult(self._file_results(too_large), fields=fields, problems=problems)

    def preview(self) -> Forecast:
        """Forecast the run. Until the scoper has answered, each file is priced for the most concerns allowed."""
        task, paths = self._context.task, self._change.reviewed_paths
        cost = 0.0
        buckets = self._search.queued
        if not self._choice.scope:
            cost += self._choice.forecast()
            widest = fixed_scope([f"Branch {number}" for number in range(task.branches)], paths)
            buckets = Search(self.review, widest.branches, whole_change=False).buckets
        cost += sum(map(self._search.forecast, buckets))
        if task.judge and buckets:
            # How many claims the judge will get is not known until the searchers are done, so assume one.
            prompt = self._context.loaded.prompt + self.review.rules.text_for(paths[:1])
            cost += self._context.driver.forecast("judge", prompt, _FORECAST_CANDIDATE_BYTES, 1) or 0
        cached = paths if self._skipped.files else list(self._search.finished_files)
        return Forecast(self._search.queued, cached, cost)

    def _may_pass_without_key(self) -> bool:
        """Whether no key can be had, and all that needs the key is the search of the whole change."""
        if self._change.sources or not self._context.key_withheld:
            return False
        # An earlier run may have had the key. Without a judge, this run cannot tell whether its findings were fixed.
        task = self._context.task
        from_whole_search = [record for record in self._defect_records if record.elsewhere]
        has_open_finding = any(would_block(record, self._discussion, task.min_severity) for record in from_whole_search)
        return not (has_open_finding and task.findings_block)

    def _searches_to_skip(self) -> SkippedSearches:
        """Skip the searches that a finished run of the same commit has done, so that one commit gets one verdict."""
        if self._earlier.reviewed != self._commit_digest:
            return SkippedSearches()
        if self._earlier.author_words == self._author_words_digest:
            return SkippedSearches(files=True, whole_change=True)
        # A new description may overturn a ruling that dropped a claim. If the comment had no room for the dropped
        # claims, only a search finds them again.
        return SkippedSearches(files=not self._earlier.lacks_dropped_claims, whole_change=False)

    async def _read_evidence_of_records(self) -> None:
        """Open the files that the records are in, and repeat the look-ups behind their rulings."""
        records = [record for record in self._defect_records if can_follow(record, self.review)]
        await self._change.open(place.path for record in records for place in record.finding.places)
        bases = [record.rests_on for record in records if record.rests_on]
        await self.review.lookups.repeat(lookup for basis in bases for lookup in basis.lookups)

    async def _plan_search(self) -> None:
        # Until the scoper has answered, each file is planned once.
        scope = self._choice.scope or fixed_scope([WHOLE_BRIEF], self._change.reviewed_paths)
        branches = () if self._skipped.files else scope.branches
        whole_change = self._change.needs_whole_search and not self._skipped.whole_change
        self._search = Search(self.review, branches, whole_change=whole_change)
        await self._search.plan(self._search.buckets)

    @cached_property
    def _settlement(self) -> Settlement:
        """The settlement of the claims. It is first used when the search is over, however the search ended."""
        return Settlement(self.review, self._discussion, self._defect_records, self._search, self._skipped)

    def _new_records(self, settled: Sequence[Record], too_large: Sequence[Candidate]) -> Records:
        # If this run skipped every search, an earlier run has reviewed the commit. That stays true if this run fails.
        is_reviewed = self._finished or self._skipped.whole_change
        return Records(
            findings=(*settled, *too_large_records(self.review, too_large, self._too_large_records)),
            reviewed=self._commit_digest if is_reviewed else "",
            author_words=self._author_words_digest,
            lacks_dropped_claims=self._skipped.files and self._earlier.lacks_dropped_claims,
            brief=self._choice.brief_digest,
            branches=self._choice.branches_to_store(),
        )

    @cached_property
    def _commit_digest(self) -> str:
        """A digest of the code, the task and the models. Two runs with the same digest do the same review."""
        context = self._context
        models = [self.review.identity(role) for role in ("scoper", "searcher", "judge")]
        commits = [context.repo.head, self._change.listing.merge_base, self._change.digest]
        return fingerprint([*commits, context.loaded.sha256, self._plan.selection_sha256, models])[:16]

    @property
    def _author_words_digest(self) -> str:
        return fingerprint(self._change.author_words)[:16]

    @property
    def _search_failures(self) -> list[Failure]:
        """The search's failures. A file that the provider refused as too large is left out, as it becomes a finding."""
        return [failure for failure in self._search.failures if not _is_file_too_large(failure)]

    def _too_large_findings(self) -> list[Candidate]:
        """Make a finding for each file that the plan or the provider refused as too large."""
        if self._skipped.files:
            return [record.finding.without_dismissal() for record in self._too_large_records if record.status == "open"]
        reasons = {file.path: file.message or "" for file in self._plan.closed if file.reason == "too_large"}
        for failure in self._search.failures:
            if _is_file_too_large(failure):
                reasons[failure.paths[0]] = failure.problem.message
        # A file that also failed in another way stays a failure, which nobody can dismiss.
        for failure in self._search_failures:
            for path in failure.paths:
                reasons.pop(path, None)
        return too_large_findings(self.review, reasons)

    def _file_results(self, too_large: Sequence[Candidate]) -> list[FileResult]:
        """Return one result for each file. Where a file is listed twice below, the later entry wins."""
        results = [
            *self._searched_files(),
            *fail_files_turned_binary(self.review, self._plan, self._discussion, self._defect_records),
            *(FileResult(path=finding.path, state="skipped", reason="too_large") for finding in too_large),
        ]
        return list({result.path: result for result in results}.values())

    def _searched_files(self) -> list[FileResult]:
        """Return the result of each file whose search has finished or failed, or that the scoper left out."""
        scope = self._choice.scope
        if not self._search_started or not scope:
            return []
        planned = {file.path: file for unit in self._plan.units for file in self._plan.files_of(unit)}
        finished = dict.fromkeys(planned) if self._skipped.files else self._search.finished_files
        files = {}
        for path, subagent_id in finished.items():
            fields = {"state": "reviewed", "cached": subagent_id is None, "subagent_id": subagent_id}
            files[path] = planned[path].model_copy(update=fields)
        for path in scope.out_of_scope:
            files[path] = FileResult(path=path, state="skipped", reason="out_of_scope")
        for failure in self._search_failures:
            for path in failure.paths:
                files[path] = as_failed(planned[path], failure.problem, failure.subagent_id)
        return list(files.values())


def _is_file_too_large(failure: Failure) -> bool:
    return bool(failure.paths) and failure.problem.kind == "too_large"


def _add_kept(funnel: Funnel, count: int) -> Funnel:
    """Add findings that no searcher claimed and no judge ruled on, so that the funnel still adds up."""
    fields = {"raw": funnel.raw + count, "candidates": funnel.candidates + count, "kept": funnel.kept + count}
    return funnel.model_copy(update=fields)


def _raise_first(failures: Sequence[Failure], consequence: str) -> None:
    if failures:
        problem = failures[0].problem
        raise RunnerError(problem.kind, f"{consequence} {problem.message}")
