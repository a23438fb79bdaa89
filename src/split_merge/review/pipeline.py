"""The review pipeline: scope, search, merge in code, judge."""

from dataclasses import replace
from functools import cached_property
from typing import Self

from split_merge.cache.keys import TaskCache
from split_merge.context import Forecast, PipelineResult, RunContext
from split_merge.model.errors import RunnerError
from split_merge.model.events import FilesEnded
from split_merge.model.files import Blob, as_text
from split_merge.model.finding import Candidate, Memory, Ruling
from split_merge.model.report import Problem
from split_merge.model.result import FileResult
from split_merge.plan.build import as_failed
from split_merge.plan.planning import Plan
from split_merge.review.change import ReviewedChange
from split_merge.review.judge import Judge
from split_merge.review.lookups import Lookups
from split_merge.review.merge import Merged, Merger
from split_merge.review.recall import EarlierRuns
from split_merge.review.rulings import fold, keep_unruled
from split_merge.review.scope import WHOLE_BRIEF, Scope, given_scope
from split_merge.review.searchers import Searchers
from split_merge.review.stages import FailedUnit, Review, Scoper

_CANDIDATE_BYTES = 2500


class ReviewPipeline:
    def __init__(self, plan: Plan, review: Review, earlier: EarlierRuns, *, may_leave_out: bool) -> None:
        context, change = review.context, review.change
        self._context, self._plan, self._task, self._review = context, plan, context.task, review
        self._paths, self._earlier = list(change.documents.sources), earlier
        self._merger = Merger(change.documents, self._task, context.loaded.rules, change.governed, earlier.dismissed)
        needs_scoper = self._paths and not (self._task.concerns or context.loaded.rules or change.small)
        self._scoper = Scoper(review, earlier.branches, may_leave_out=may_leave_out) if needs_scoper else None
        # Before the scoper has answered, each file is listed once.
        self._planned = Searchers(review, (self._scope or given_scope([WHOLE_BRIEF], self._paths)).branches)
        self._searchers: Searchers | None = None
        self._judge: Judge | None = None

    @classmethod
    async def open(
        cls, context: RunContext, plan: Plan, *, may_leave_out: bool, memory: Memory | None, whole: bool = True
    ) -> Self:
        """Read the change, and find out what earlier work still holds."""
        change = ReviewedChange(context, plan)
        if whole and context.driver.is_model:
            await change.read()
        cache = TaskCache(context.cache, context.loaded, context.driver, plan.listing, plan.owned)
        review = Review(context, cache, change, Lookups(context, change))
        earlier = EarlierRuns(review, plan.listing, memory, everything=may_leave_out)
        pipeline = cls(plan, review, earlier, may_leave_out=may_leave_out)
        await pipeline._add_bases_for_waivers()
        await earlier.check()
        await pipeline._planned.plan()
        return pipeline

    @property
    def searches_whole(self) -> bool:
        """Whether the change is searched as a whole, which takes no selected file."""
        return self._review.change.whole is not None

    @property
    def _scope(self) -> Scope | None:
        return self._scoper.scope if self._scoper else given_scope(self._task.concerns or [WHOLE_BRIEF], self._paths)

    def preview(self) -> Forecast:
        """Before the scoper has answered, each file is priced for every branch that it may name."""
        searchers, cost = self._planned, 0.0
        buckets = searchers.buckets
        if self._scoper and not self._scope:
            cost += sum(map(self._scoper.forecast, self._scoper.buckets))
            unnamed = given_scope([f"Branch {number}" for number in range(self._task.branches)], self._paths)
            buckets = Searchers(self._review, unnamed.branches).pack()
        cost += sum(map(searchers.forecast, buckets))
        if self._task.judge and buckets:
            # How much it will have to rule on is not known until the searchers are done.
            prompt = self._context.loaded.prompt + self._context.loaded.rules.text_for(self._paths[:1])
            cost += self._context.driver.forecast("judge", prompt, _CANDIDATE_BYTES, 1) or 0
        return Forecast(searchers.buckets, list(searchers.finished), cost)

    async def run(self) -> None:
        self._context.warn_if_dear(self.preview().cost_usd)
        searchers = self._planned
        if self._scoper and not self._scope:
            await self._scoper.run()
            _raise_first(self._scoper.failed, "The scoper failed, so nothing was searched.")
            assert self._scoper.scope
            await (searchers := Searchers(self._review, self._scoper.scope.branches)).plan()
        assert self._scope
        self._searchers = searchers
        self._context.log.emit(FilesEnded(done=len(self._scope.out_of_scope) + len(searchers.finished)))
        await searchers.run()
        if self._task.judge:
            self._judge = Judge(self._review, self._merged)
            await self._judge.plan(c for c in self._merged.candidates if not (c.waived or c.id in self._standing))
            await self._judge.run()
            _raise_first(self._judge.failed, "The judge failed, so some candidates are unjudged.")
        _raise_first([loss for loss in searchers.failed if not loss.path], "The search of the whole change failed.")

    def result(self) -> PipelineResult:
        merged, fresh = self._merged, self._judge.rulings if self._judge else {}
        rulings = keep_unruled(merged.candidates, {**self._standing, **fresh})
        ruled: list[Candidate] = [
            self._merger.ruled(c, rulings[c.id], elsewhere=merged.origins[c.id].elsewhere) if c.id in rulings else c
            for c in merged.candidates
        ]
        kept, rejected = fold(ruled, rulings, self._earlier.shown_as)
        scope = self._scope or Scope(())
        losses = [loss for stage in (self._scoper, self._searchers, self._judge) if stage for loss in stage.failed]
        fields = {
            "findings": kept,
            "rejected": rejected,
            "review": merged.funnel(len(kept), folded=len(ruled) - len(kept) - len(rejected)),
            "branches": scope.branches if self._paths else (),
            "dropped_paths": scope.dropped_paths,
            "memory": self._earlier.hand_on(kept, merged, rulings, self._scoper.scope if self._scoper else None),
        }
        problems = {loss.subagent_id: loss.problem for loss in losses if loss.subagent_id}
        return PipelineResult([*self._files(scope), *self._hidden_files()], fields=fields, problems=problems)

    async def _add_bases_for_waivers(self) -> None:
        """A pull request that is reviewed without a diff still must not bring its own waivers."""
        repo, documents = self._context.repo, self._review.change.documents
        if self._task.waivers == "reviewers" and repo.trusted_base and not self._plan.listing.merge_base:
            for path, source in documents.sources.items():
                if "split-merge:" in as_text(source.content):
                    before = await repo.store.file(repo.trusted_base, path)
                    documents.add(replace(source, base=Blob(before or b"")))

    @cached_property
    def _merged(self) -> Merged:
        searchers = self._searchers
        merged = self._merger.merge(searchers.searches if searchers else (), self._earlier.carried)
        if searchers and searchers.complete and not self._task.judge and (ended := self._earlier.outdated(merged)):
            # With no judge to ask, a finding ends when what it rests on has changed and no searcher repeats it.
            still = [one for one in self._earlier.carried if one.earlier.finding.name not in ended]
            return self._merger.merge(searchers.searches, still)
        return merged

    @cached_property
    def _standing(self) -> dict[str, Ruling]:
        return self._earlier.standing_rulings(self._merged) if self._task.judge else {}

    def _hidden_files(self) -> list[FileResult]:
        """Fail a file with an open finding that now passes for binary, as one NUL byte in a comment makes it."""
        message = "It had a finding, and now looks binary, so it cannot be reviewed. Remove its NUL bytes."
        problem, open_in = Problem(kind="unplaced_finding", message=message), self._earlier.paths_with_findings
        return [
            as_failed(file, problem) for file in self._plan.closed if file.reason == "binary" and file.path in open_in
        ]

    def _files(self, scope: Scope) -> list[FileResult]:
        if not (searchers := self._searchers):
            return []
        files = {file.path: file for unit in self._plan.units for file in self._plan.files_of(unit)}
        ended = {path: FileResult(path=path, state="skipped", reason="out_of_scope") for path in scope.out_of_scope}
        for path, attempt in searchers.finished.items():
            ending = {"state": "reviewed", "cached": attempt is None, "subagent_id": attempt}
            ended[path] = files[path].model_copy(update=ending)
        for loss in searchers.failed:
            if loss.path:
                ended[loss.path] = as_failed(files[loss.path], loss.problem, loss.subagent_id)
        return list(ended.values())


def _raise_first(losses: list[FailedUnit], consequence: str) -> None:
    if losses:
        raise RunnerError(losses[0].problem.kind, f"{consequence} {losses[0].problem.message}")
