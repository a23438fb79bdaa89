"""The review pipeline: scope, search, merge in code, judge."""

from dataclasses import replace
from functools import cached_property

from split_merge.cache.keys import TaskCache
from split_merge.context import Forecast, PipelineResult, RunContext
from split_merge.model.errors import RunnerError
from split_merge.model.events import FilesEnded
from split_merge.model.files import Blob, Source, Unit, as_text
from split_merge.model.finding import Branch, Candidate, Memory, Ruling
from split_merge.model.report import Problem
from split_merge.model.result import FileResult
from split_merge.plan.planning import Plan, failed
from split_merge.process.secrets import Secrets
from split_merge.review.locate import Documents
from split_merge.review.merge import Merged, merge_findings
from split_merge.review.placing import Placer
from split_merge.review.recall import EarlierRuns
from split_merge.review.rulings import exhibit
from split_merge.review.scope import WHOLE_BRIEF, Scope, given_scope
from split_merge.review.searchers import Searchers
from split_merge.review.stages import Case, FailedUnit, Judge, Scoper

_CANDIDATE_BYTES = 2500


class ReviewPipeline:
    def __init__(self, context: RunContext, plan: Plan, *, may_leave_out: bool, memory: Memory | None) -> None:
        self._context, self._plan, self._task = context, plan, context.task
        self._cache = TaskCache(context.cache, context.loaded, context.driver, plan.listing, plan.owned)
        self._units = [Unit((_redacted(unit.inputs[0], context.secrets),)) for unit in plan.units]
        self._paths = [unit.name for unit in self._units]
        self._sources = {unit.name: unit.inputs[0] for unit in self._units}
        self._documents = Documents(self._sources)
        self._earlier = EarlierRuns(context, plan.listing, self._documents, memory, everything=may_leave_out)
        self._scoper = (
            Scoper(context, self._cache, self._units, self._earlier.branches, may_leave_out=may_leave_out)
            if self._units and not (self._task.concerns or context.loaded.rules)
            else None
        )
        self._searchers: Searchers | None = None
        self._judge: Judge | None = None

    @property
    def _scope(self) -> Scope | None:
        return self._scoper.scope if self._scoper else given_scope(self._task.concerns or [WHOLE_BRIEF], self._paths)

    def preview(self) -> Forecast:
        """Before the scoper has answered, each file is listed once and priced for every branch that it may name."""
        listed = priced = self._searchers_for((self._scope or given_scope([WHOLE_BRIEF], self._paths)).branches)
        cost = 0.0
        if self._scoper and not self._scope:
            unnamed = [f"Branch {number}" for number in range(self._task.branches)]
            priced = self._searchers_for(given_scope(unnamed, self._paths).branches)
            cost += sum(map(self._scoper.forecast, self._scoper.buckets))
        cost += sum(map(priced.forecast, priced.buckets))
        if self._task.judge and priced.buckets:
            # How much it will have to rule on is not known until the searchers are done.
            prompt = self._context.loaded.prompt + self._context.loaded.rules.text_for(self._paths[:1])
            cost += self._context.driver.forecast("judge", prompt, _CANDIDATE_BYTES, 1) or 0
        return Forecast(listed.buckets, [path for path, awaited in listed.awaited.items() if not awaited], cost)

    async def run(self) -> None:
        self._context.warn_if_dear(self.preview().cost_usd)
        await self._add_bases_for_waivers()
        if self._scoper:
            await self._scoper.run()
            _raise_first(self._scoper.failed, "The scoper failed, so nothing was searched.")
        assert self._scope
        self._searchers = searchers = self._searchers_for(self._scope.branches)
        needless = len(self._scope.out_of_scope) + list(searchers.awaited.values()).count(0)
        self._context.log.emit(FilesEnded(done=needless))
        await searchers.run()
        if self._task.judge:
            self._judge = Judge(self._context, self._cache, self._cases())
            await self._judge.run()
            _raise_first(self._judge.failed, "The judge failed, so some candidates are unjudged.")

    def result(self) -> PipelineResult:
        kept: list[Candidate] = []
        rejected: list[Candidate] = []
        rulings = self._standing_rulings | (self._judge.rulings if self._judge else {})
        for candidate in self._merged.candidates:
            if ruling := rulings.get(candidate.id):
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
            "branches": scope.branches if self._units else (),
            "dropped_paths": scope.dropped_paths,
            "memory": self._earlier.hand_on(kept, self._scoper.scope if self._scoper else None),
        }
        problems = {loss.subagent_id: loss.problem for loss in losses if loss.subagent_id}
        return PipelineResult([*self._files(scope), *self._hidden_files()], fields=fields, problems=problems)

    def _searchers_for(self, branches: tuple[Branch, ...]) -> Searchers:
        placer = Placer(self._documents, self._plan.listing.entries)
        return Searchers(self._context, self._cache, self._units, branches, placer)

    async def _add_bases_for_waivers(self) -> None:
        """A pull request that is reviewed without a diff still must not bring its own waivers."""
        repo = self._context.repo
        if self._task.waivers == "reviewers" and repo.trusted_base and not self._plan.listing.merge_base:
            for path, source in self._sources.items():
                if "split-merge:" in as_text(source.content):
                    before = await repo.store.file(repo.trusted_base, path)
                    self._sources[path] = replace(source, base=Blob(before or b""))

    @cached_property
    def _merged(self) -> Merged:
        searches = self._searchers.searches if self._searchers else ()
        return merge_findings(searches, self._sources, self._task, self._context.loaded.rules, self._earlier.carried)

    @cached_property
    def _standing_rulings(self) -> dict[str, Ruling]:
        return self._earlier.standing_rulings(self._merged) if self._task.judge else {}

    def _cases(self) -> list[Case]:
        due = [c for c in self._merged.candidates if not c.waived and c.id not in self._standing_rulings]
        searches = self._searchers.searches if self._searchers and self._merged.earlier else ()
        fresh = merge_findings(searches, self._sources, self._task, self._context.loaded.rules).candidates
        exhibits = {(c.path, c.line, c.removed): exhibit(c, self._documents[c.path]) for c in fresh}
        return [Case(c, exhibit(c, self._documents[c.path]), exhibits.get((c.path, c.line, c.removed))) for c in due]

    def _hidden_files(self) -> list[FileResult]:
        """Fail a file with an open finding that now passes for binary, as one NUL byte in a comment makes it."""
        message = "It had a finding, and now looks binary, so it cannot be reviewed. Remove its NUL bytes."
        problem, open_in = Problem(kind="unplaced_finding", message=message), self._earlier.paths_with_findings
        return [failed(file, problem) for file in self._plan.closed if file.reason == "binary" and file.path in open_in]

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

    diff = source.diff and secrets.redact(source.diff)
    return replace(source, blob=redact(source.blob), base=redact(source.base), diff=diff)
