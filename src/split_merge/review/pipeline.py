"""The review pipeline: scope, search, merge in code, judge."""

from dataclasses import replace
from functools import cached_property

from split_merge.cache.keys import TaskCache
from split_merge.context import Forecast, PipelineResult, RunContext
from split_merge.model.errors import RunnerError
from split_merge.model.events import FilesEnded
from split_merge.model.files import Blob, Source, Unit, as_text
from split_merge.model.finding import Candidate, Memory
from split_merge.model.result import FileResult
from split_merge.plan.planning import Plan, failed
from split_merge.process.secrets import Secrets
from split_merge.review.locate import Document
from split_merge.review.merge import Merged, merge_findings
from split_merge.review.rulings import exhibit
from split_merge.review.scope import WHOLE_BRIEF, Scope, given_scope
from split_merge.review.stages import Case, FailedUnit, Judge, Scoper, Searchers


class ReviewPipeline:
    def __init__(self, context: RunContext, plan: Plan, *, may_leave_out: bool, memory: Memory | None) -> None:
        self._context, self._plan = context, plan
        self._cache = TaskCache(context.cache, context.loaded, context.driver, plan.listing, plan.owned)
        self._units = [Unit((_redacted(unit.inputs[0], context.secrets),)) for unit in plan.units]
        self._paths = [unit.name for unit in self._units]
        self._scoper = (
            Scoper(context, self._cache, self._units, may_leave_out=may_leave_out)
            if self._units and not context.task.concerns
            else None
        )
        self._searchers: Searchers | None = None
        self._judge: Judge | None = None

    @property
    def _scope(self) -> Scope | None:
        return self._scoper.scope if self._scoper else given_scope(self._context.task.concerns, self._paths)

    def preview(self) -> Forecast:
        """Before the scoper has answered, it is taken that every file is searched once."""
        searchers = Searchers(
            self._context, self._cache, self._units, (self._scope or given_scope([WHOLE_BRIEF], self._paths)).branches
        )
        cached = [path for path, awaited in searchers.awaited.items() if not awaited]
        return Forecast(searchers.buckets, cached, sum(map(searchers.forecast, searchers.buckets)))

    async def run(self) -> None:
        self._context.warn_if_dear(self.preview().cost_usd)
        if self._scoper:
            await self._scoper.run()
            _raise_first(self._scoper.failed, "The scoper failed, so nothing was searched.")
        assert self._scope
        self._searchers = searchers = Searchers(self._context, self._cache, self._units, self._scope.branches)
        needless = len(self._scope.out_of_scope) + list(searchers.awaited.values()).count(0)
        self._context.log.emit(FilesEnded(done=needless))
        await searchers.run()
        if self._context.task.judge:
            open_ones = [candidate for candidate in self._merged.candidates if not candidate.waived]
            documents = {path: Document(self._sources[path]) for path in {candidate.path for candidate in open_ones}}
            self._judge = Judge(self._context, self._cache, [Case(c, exhibit(c, documents[c.path])) for c in open_ones])
            await self._judge.run()
            _raise_first(self._judge.failed, "The judge failed, so some candidates are unjudged.")

    def result(self) -> PipelineResult:
        kept: list[Candidate] = []
        rejected: list[Candidate] = []
        for candidate in self._merged.candidates:
            if ruling := self._judge.rulings.get(candidate.id) if self._judge else None:
                judged = candidate.model_copy(update={"judged": True, "reason": ruling.reason})
                (kept if ruling.keep else rejected).append(judged)
            else:
                kept.append(candidate)
        scope = self._scope or Scope(())
        losses = [loss for stage in (self._scoper, self._searchers, self._judge) if stage for loss in stage.failed]
        fields = {
            "findings": kept,
            "rejected": rejected,
            "review": self._merged.funnel(len(kept)),
            "branches": scope.branches,
            "dropped_paths": scope.dropped_paths,
        }
        problems = {loss.subagent_id: loss.problem for loss in losses if loss.subagent_id}
        return PipelineResult(self._files(scope), fields=fields, problems=problems)

    @cached_property
    def _sources(self) -> dict[str, Source]:
        return {unit.name: unit.inputs[0] for unit in self._units}

    @cached_property
    def _merged(self) -> Merged:
        return merge_findings(self._searchers.searches if self._searchers else (), self._sources, self._context.task)

    def _files(self, scope: Scope) -> list[FileResult]:
        if not (searchers := self._searchers):
            return []
        files = {file.path: file for unit in self._plan.units for file in self._plan.files_of(unit)}
        ended = {path: FileResult(path=path, state="skipped", reason="out_of_scope") for path in scope.out_of_scope}
        for path, awaited in searchers.awaited.items():
            if not awaited:
                attempt = searchers.last_attempt.get(path)
                ending = {"state": "reviewed", "cached": attempt is None, "subagent_id": attempt}
                ended[path] = files[path].model_copy(update=ending)
        for loss in searchers.failed:
            ended[loss.paths[0]] = failed(files[loss.paths[0]], loss.problem, loss.subagent_id)
        return list(ended.values())


def _raise_first(losses: list[FailedUnit], consequence: str) -> None:
    if losses:
        raise RunnerError(losses[0].problem.kind, f"{consequence} {losses[0].problem.message}")


def _redacted(source: Source, secrets: Secrets) -> Source:
    """Answers are redacted, so the text that their quotes are looked for in has to be too."""

    def redact(blob: Blob | None) -> Blob | None:
        if blob and secrets.found_in(blob):
            return replace(blob, content=secrets.redact(as_text(blob.content)).encode())
        return blob

    return Source(source.path, redact(source.blob), redact(source.base), source.diff and secrets.redact(source.diff))
