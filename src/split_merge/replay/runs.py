"""Running today's review task on past changes: an ordinary run for each, side by side in one pool."""

import contextlib
import re
import shutil
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import anyio

from split_merge.cache.store import Cache
from split_merge.context import RunContext
from split_merge.git import history
from split_merge.git.command import file_command
from split_merge.git.repo import Repo
from split_merge.git.store import Login, Store
from split_merge.github import runner
from split_merge.model.errors import FATAL, SplitMergeError
from split_merge.model.events import AttemptFinished, AttemptStarted, Event, FilesEnded, Notice, RunStarted
from split_merge.model.trigger import REPLAY, Trigger
from split_merge.pool.log import RunLog
from split_merge.process.scratch import Scratch
from split_merge.replay.cases import LAST, SHALLOW, Case, is_shallow, latest_changes, read_cases
from split_merge.replay.regressions import find_regressions
from split_merge.replay.report import Report
from split_merge.replay.rule_table import RuleId, citable_rules
from split_merge.replay.score import Replayed, names_one_of
from split_merge.results.folder import clear_folder, discard_folder, new_folder
from split_merge.run.engine import execute
from split_merge.run.options import Options
from split_merge.run.shutdown import until_interrupted
from split_merge.run.startup import log_plan_warnings, open_run, plan_work
from split_merge.task.load import LoadedTask, TaskSource, Vet, load_task
from split_merge.workspaces.lending import Workspaces

_JSON_FILE = "replay.json"
_MARKDOWN_FILE = "replay.md"
# The folders for the results under today's rules, and under the base's.
_NOW = "changes"
_BEFORE = "before"
_SCRIPT = re.compile(r".*\.(py|[cm]?[jt]s|sh|rb|pl)")
# A past tree may well fail `setup`, but a refused key will be refused for every change.
_STOPS_REPLAY = set(FATAL) - {"setup_failed", "bad_command", "system"}


@dataclass(frozen=True)
class ReplayRequest:
    """Which changes to replay."""

    revisions: str | None = None
    last: int | None = None
    cases: Path | None = None
    regressions: bool = False
    plan: bool = False


def perform_replay(options: Options, request: ReplayRequest) -> Report:
    """Replay, and write the report to the folder and the job summary. A plan writes nothing.

    Where the request has no range, the history starts at `options.base`.
    """
    options = replace(options, out=None if request.plan else options.out or new_folder())
    report = until_interrupted(partial(_replay, options, request))
    if options.folder:
        (options.folder / _MARKDOWN_FILE).write_text(report.markdown, "utf-8", errors="replace")
        (options.folder / _JSON_FILE).write_text(f"{report.json}\n")
        runner.add_summary(report.markdown, options.environ)
    return report


def in_work_tree(options: Options) -> Options:
    """Return the options that take the task from the work tree, where a job would otherwise take it from the base."""
    if options.trigger and options.trigger.fork:
        raise SplitMergeError(
            "A replay runs the pull request's own task next to the model key, so it never runs for a fork. Read the "
            "change, then push it to a branch of this repository."
        )
    return replace(options, follows_event=False, base=None)


async def _replay(options: Options, request: ReplayRequest) -> Report:
    local = in_work_tree(options)
    async with open_run(local, dry=request.plan, load=_load) as today:
        base = await _base_of_proposal(today, options.trigger)
        revisions = request.revisions or "..".join(filter(None, [options.base, base or "HEAD"]))
        cases_file = options.directory / request.cases if request.cases else None
        cases, left_out = await _choose_cases(today.repo, request, revisions, cases_file)

        cases_path = today.repo.checkout.locate(cases_file) if cases_file else None
        replayer = _Replayer(today, local, today.log, options.login, cases_path)
        rules = tuple(citable_rules(today.loaded.rules))
        with_base_rules = None
        with options.progress() as view:
            today.log.subscribers.append(view)
            _warn_of_unknown_rules(cases, rules, today.log)
            if request.plan:
                changes = await replayer.for_each(cases, replayer.forecast)
                today.warn_if_over_budget(sum(change.cost_usd or 0 for change in changes) / today.expected_cost(1))
            else:
                changes = await replayer.review_all(cases)
                if base:
                    with_base_rules = await replayer.review_with_base_rules(base, changes)
        # Removing the workers' trees can take longer than the replay did, so leave that to the background.
        today.scratch.patience = 1
        return Report(today.task, changes, rules, with_base_rules, left_out, options.folder, is_test=bool(cases_file))


async def _choose_cases(
    repo: Repo, request: ReplayRequest, revisions: str, cases_file: Path | None
) -> tuple[list[Case], Counter[str]]:
    """Return the cases to replay, and for `--regressions` how many were left out for each reason."""
    if cases_file:
        return await read_cases(repo.checkout.git, cases_file), Counter()
    if request.regressions:
        return await find_regressions(repo.store, revisions, request.last or LAST)
    return await latest_changes(repo.checkout.git, revisions, request.last), Counter()


def _warn_of_unknown_rules(cases: Sequence[Case], rules: Sequence[RuleId], log: RunLog) -> None:
    for case in cases:
        for bug in case.bugs or ():
            if bug.rule and not names_one_of(bug.rule, rules):
                log.warn(f"A case expects the rule `{bug.rule}`, which the task does not have.")


async def _load(source: TaskSource, repo: Repo, vet: Vet) -> LoadedTask:
    """Load a review task, with its script's path made absolute. A past tree may lack the script or have another."""
    loaded = await load_task(source, repo, vet)
    task = loaded.task
    if task.kind != "review":
        raise SplitMergeError(
            f"Only a review can be replayed, and {task.name} is an edit task. Give --config a review."
        )
    words = [word for command in task.commands("command") for word in command]
    for index, word in enumerate(words):
        is_relative_program = index == 0 and "/" in word and not word.startswith("/")
        is_script = index > 0 and _SCRIPT.fullmatch(word)
        if (is_relative_program or is_script) and (repo.checkout.root / word).is_file():
            words[index] = str(repo.checkout.root / word)
            return replace(loaded, task=task.model_copy(update={"command": tuple(words)}))
    return loaded


async def _base_of_proposal(today: RunContext, trigger: Trigger | None) -> str | None:
    """In a pull request's job, return the commit that the work tree adds the pull request to."""
    if not (trigger and trigger.proposed and today.repo.head):
        return None
    store, head = today.repo.store, today.repo.head
    if await is_shallow(store.git):
        raise SplitMergeError(SHALLOW)
    if await store.git.maybe("merge-base", "--is-ancestor", trigger.head, head) is None:
        raise SplitMergeError("The checkout lacks this pull request, and so its rules. Use the pull_request event.")
    base = await history.event_base(store, trigger)
    return base and await history.merge_base(store, base, head, may_fetch=False, name="the base")


@dataclass
class _Replayer:
    """Reviews past changes with the task of `today`."""

    today: RunContext
    options: Options
    log: RunLog
    """The log of the whole replay."""
    login: Login | None
    cases_path: str | None
    """The file of cases, if it is in the repository."""
    folder: str = _NOW
    fatal: str | None = None
    """Why no further change can be reviewed."""

    async def review_all(self, cases: Sequence[Case]) -> list[Replayed]:
        assert self.options.folder
        await self.today.driver.locate()
        await self.today.driver.preflight()
        self.options.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name in (_JSON_FILE, _MARKDOWN_FILE):
            (self.options.folder / name).unlink(missing_ok=True)
        for name in (_NOW, _BEFORE):
            for earlier in list((self.options.folder / name).glob("[0-9a-f]" * 12 + "*")):
                discard_folder(earlier)
        self.log.emit(RunStarted(self.today.task, None, len(cases), "change"))
        return await self.for_each(cases, self._review)

    async def review_with_base_rules(self, base: str, changes: Sequence[Replayed]) -> list[Replayed]:
        """Review the blocked changes again, with the task and rules of `base`. Where it has none, nothing blocked."""

        async def load(source: TaskSource, repo: Repo, vet: Vet) -> LoadedTask:
            return await _load(source, replace(repo, commit=base, trusted_base=base), vet)

        cases = [change.case for change in changes if change.blocked]
        async with contextlib.AsyncExitStack() as stack:
            try:
                earlier = await stack.enter_async_context(open_run(self.options, load=load))
            except SplitMergeError as error:
                self.log.warn(f"The base has no review to compare with, so every block is new. {error}")
                return [Replayed(case) for case in cases]
            replayer = replace(self, today=replace(earlier, pool=self.today.pool), folder=_BEFORE)
            self.log.emit(RunStarted(earlier.task, None, len(cases), "blocked change"))
            return await replayer.for_each(cases, replayer._review)

    async def for_each(self, cases: Sequence[Case], work: Callable[[Case, str], Awaitable[Replayed]]) -> list[Replayed]:
        """Do `work` for several cases at once. It gets a case and the name of the case's folder."""
        done: dict[int, Replayed] = {}
        queue = enumerate(zip(cases, _folder_names(cases), strict=True))

        async def take_cases() -> None:
            for index, (case, name) in queue:
                try:
                    replayed = await work(case, name)
                except (OSError, SplitMergeError) as error:
                    replayed = Replayed(case, error=self.log.clean(str(error)))
                done[index] = replayed
                self.log.emit(FilesEnded(failed=1) if replayed.error else FilesEnded(done=1))
                if self.options.folder:
                    self.log.emit(Notice(f"{name} {_ending(replayed)} ({len(done)} of {len(cases)})"))

        async with anyio.create_task_group() as group:
            for _ in range(self.today.task.workers):
                group.start_soon(take_cases)
        return [done[index] for index in sorted(done)]

    async def forecast(self, case: Case, name: str) -> Replayed:
        async with self._open(case, name) as context:
            plan, pipeline = await plan_work(context, self.options)
            log_plan_warnings(context, plan)
            priced = context.driver.forecast("searcher", "", 0, 0) is not None
            return Replayed(case, cost_usd=context.expected_cost(pipeline.preview().cost_usd) if priced else None)

    async def _review(self, case: Case, name: str) -> Replayed:
        assert self.options.folder
        options = replace(self.options, out=self.options.folder / self.folder / name)
        clear_folder(options.folder)
        if self.fatal:
            raise SplitMergeError(self.fatal)
        async with self._open(case, name) as context:
            result = (await execute(context, options)).result
        replayed = Replayed(case, cost_usd=result.cost_usd, folder=f"{self.folder}/{name}")
        if not result.has_failures:
            return replace(replayed, result=result)
        if result.error and result.error.kind in _STOPS_REPLAY:
            self.fatal = result.error.message
        failures = (f"{file.path}: {file.message}" for file in result.in_state("failed"))
        return replace(replayed, error=result.error.message if result.error else next(failures, "A subagent failed."))

    @contextlib.asynccontextmanager
    async def _open(self, case: Case, name: str) -> AsyncIterator[RunContext]:
        """Open today's task on a past change."""
        today = self.today
        scratch = Scratch(today.scratch.directory("change"))
        log = RunLog(today.secrets, anyio.current_time())
        log.subscribers.append(partial(self._relay, name))
        try:
            repo = await self._past_repo(Store(today.repo.checkout, scratch.root / "store", self.login), case)
            cache = Cache(self.options.cache_folder, log.warn, read_only=not self.options.folder)
            workspaces = Workspaces(repo, today.task, today.shell, scratch)
            pool = today.pool.shared_with(log)
            yield replace(today, repo=repo, cache=cache, workspaces=workspaces, pool=pool, log=log, scratch=scratch)
        finally:
            today.log.attempts += log.attempts
            await anyio.to_thread.run_sync(partial(shutil.rmtree, scratch.root, ignore_errors=True))

    async def _past_repo(self, store: Store, case: Case) -> Repo:
        """Return the repository at a case's head, without the file of cases, which would give the answers away."""
        head = await history.find_or_fetch(store, case.head)
        base = await history.find_or_fetch(store, case.base)
        commit = head
        if self.cases_path and self.cases_path in await store.entries(head):
            commit = await store.git.private(store.path).import_commit(head, [file_command(self.cases_path, None)])
        written = []
        if folder := self.options.folder:
            written = [store.checkout.locate(folder / name) for name in (_NOW, _BEFORE, _JSON_FILE, _MARKDOWN_FILE)]
        unselected = tuple(filter(None, [*written, self.cases_path]))
        return Repo(store, Trigger(REPLAY, head, base), head, commit, base, self.today.repo.survey, unselected)

    def _relay(self, name: str, event: Event) -> None:
        """Show one change's warnings and subagents in the log of the whole replay.

        Notices of progress are left out, since those of several changes would be interleaved. A rate limit slows
        every change, so it gets one warning for the whole replay.
        """
        match event:
            case Notice(text, warning=True):
                self.log.warn(text)
            case AttemptStarted(subagent_id, paths):
                self.log.emit(AttemptStarted(f"{name}/{subagent_id}", paths))
            case AttemptFinished(attempt):
                renamed = attempt.model_copy(update={"subagent_id": f"{name}/{attempt.subagent_id}"})
                self.log.emit(AttemptFinished(renamed))
                if attempt.error and attempt.error.kind == "rate_limited":
                    self.log.warn("Rate limited: the replay runs fewer subagents at once until the limit lifts.")


def _folder_names(cases: Sequence[Case]) -> Iterator[str]:
    """Name each case after its head. A head that several cases have is numbered from the second on."""
    seen: Counter[str] = Counter()
    for case in cases:
        seen[case.head] += 1
        yield case.head[:12] if seen[case.head] == 1 else f"{case.head[:12]}-{seen[case.head]}"


def _ending(replayed: Replayed) -> str:
    if replayed.error:
        return "not reviewed"
    return "blocked" if replayed.blocked else "passed"
