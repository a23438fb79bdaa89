"""The searchers' stage: each file is searched once for each of its concerns, and asked about again if in doubt."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from split_merge.cache.keys import TaskCache, identity
from split_merge.context import RunContext
from split_merge.drivers.answers import Searched
from split_merge.drivers.base import Meter
from split_merge.model.events import FilesEnded
from split_merge.model.files import Unit
from split_merge.model.finding import SEVERITIES, Branch, Finding, Findings
from split_merge.model.report import Problem
from split_merge.model.task import Role
from split_merge.pool.bucket import AttemptResult, History, QueuedBucket, pack
from split_merge.review.merge import Search
from split_merge.review.placing import Lost, Placer, correction_request, lost_notice
from split_merge.review.stages import ReviewStage

_CITE = "In each finding that breaks one of them, set `rule` to its file and line, such as `AGENTS.md:12`."
_UNCITED = "its `rule` is not the file and line of one of your rules"


class CachedSearch(Findings):
    all_placed: bool = False
    """False in an entry of the first release, which also cached searches that had lost findings."""


@dataclass(frozen=True)
class FileSearch:
    """What an answer says of one file."""

    placed: tuple[Finding, ...]
    lost: tuple[Lost, ...]
    """Those that may be about this file."""
    ask_again: bool = False


class Searchers(ReviewStage[Unit, FileSearch]):
    role: Role = "searcher"

    def __init__(
        self, context: RunContext, cache: TaskCache, units: Sequence[Unit], branches: Sequence[Branch], placer: Placer
    ) -> None:
        super().__init__(context, cache)
        self._placer, self._units = placer, {unit.name: unit for unit in units}
        self._searches: dict[tuple[str, str], Search] = {}
        self._asked_again: set[tuple[str | None, str]] = set()
        self._second_questions: list[QueuedBucket[Unit]] = []
        self.last_attempt: dict[str, str] = {}
        due: dict[str, list[int]] = {path: [] for branch in branches for path in branch.paths}
        for number, branch in enumerate(branches):
            for path in self._recall(branch):
                due[path].append(number)
        self.awaited = {path: len(numbers) for path, numbers in due.items()}
        """How many searches of each file are still to come, or -1 if one has failed."""
        self.buckets = self._pack(due, branches)

    @property
    def searches(self) -> Iterable[Search]:
        return self._searches.values()

    def ready(self) -> Sequence[QueuedBucket[Unit]]:
        buckets, self._second_questions = self._second_questions, []
        return buckets

    async def attempt(self, bucket: QueuedBucket[Unit], meter: Meter) -> AttemptResult[FileSearch]:
        answer = await self._ask(bucket, meter, Searched, units=bucket.units)
        problems = {path: p for p in answer.problems for path in bucket.paths if p.path == path or not p.path}
        placed, lost = self._placer.place(answer.findings, bucket.paths)
        first_time = (bucket.concern, bucket.paths[0]) not in self._asked_again
        if not first_time:
            # A second answer may repeat what the first rightly said of the bucket's other files.
            lost = [one for one in lost if not self._is_known(one.finding, bucket)]
            placed += self._left_standing(bucket, placed)
        doubts = [*lost, *(Lost(finding, _UNCITED, (finding.path,)) for finding in placed if self._uncited(finding))]
        again = {path for doubt in doubts for path in doubt.suspects if first_time} - problems.keys()
        if again:
            sound = [finding for finding in placed if finding.path in again and not self._uncited(finding)]
            self._ask_again(bucket, sorted(again), correction_request(sorted(again), doubts, sound))

        found = {
            path: FileSearch(
                tuple(finding for finding in placed if finding.path == path),
                tuple(one for one in lost if path in one.suspects),
                ask_again=path in again,
            )
            for path in bucket.paths
        }
        for one in () if first_time else lost:
            self._context.log.warn(lost_notice(one))
            for path in one.likely if self._would_block(one.finding) else ():
                problems[path] = Problem(kind="unplaced_finding", message=lost_notice(one), path=path, final=True)
                self._record(bucket, path, found[path])
        return AttemptResult({path: found[path] for path in found if path not in problems}, problems)

    def accept(self, bucket: QueuedBucket[Unit], unit: Unit, value: FileSearch, history: History) -> None:
        self._record(bucket, unit.name, value)
        if value.ask_again:
            return
        if not value.lost:
            entry = CachedSearch(findings=value.placed, all_placed=True)
            self._cache.put(self._search_key(bucket.concern, unit.name), entry)
        self.last_attempt[unit.name] = bucket.id
        self.awaited[unit.name] -= 1
        self._context.log.emit(FilesEnded(done=not self.awaited[unit.name]))

    def give_up(self, bucket: QueuedBucket[Unit], unit: Unit, problem: Problem, history: History) -> None:
        if self.awaited[unit.name] > 0:
            self._context.log.emit(FilesEnded(failed=1))
        self.awaited[unit.name] = -1
        super().give_up(bucket, unit, problem, history)

    def _recall(self, branch: Branch) -> list[str]:
        """Take what the cache has for a branch, and return the paths that are still to be searched."""
        entries = {path: self._cache.get(self._search_key(branch.concern, path), CachedSearch) for path in branch.paths}
        old = {path: entry for path, entry in entries.items() if entry and not entry.all_placed}
        placed = {path: self._placer.place(entry.findings, [path]) for path, entry in old.items()}
        # An old entry kept a finding with an unknown path under another file, so only a complete set is trusted.
        sound = all(entries.values()) and not any(lost for _, lost in placed.values())
        due = []
        for path, entry in entries.items():
            if entry and (entry.all_placed or sound):
                findings = tuple(placed[path][0]) if path in old else entry.findings
                self._searches[branch.concern, path] = Search(branch.concern, path, findings)
                self._recalled = True
                if path in old:
                    upgraded = CachedSearch(findings=findings, all_placed=True)
                    self._cache.put(self._search_key(branch.concern, path), upgraded)
            else:
                due.append(path)
        return due

    def _pack(self, due: dict[str, list[int]], branches: Sequence[Branch]) -> list[QueuedBucket[Unit]]:
        """Put files with the same concerns and rules together, so that all concerns share one cached prompt prefix."""
        task, rules = self._context.task, self._context.loaded.rules
        groups: dict[tuple[tuple[int, ...], tuple[str, ...]], list[Unit]] = {}
        for path in filter(due.get, due):
            alike = (tuple(due[path]), tuple(rule.path for rule in rules.governing(path)))
            groups.setdefault(alike, []).append(self._units[path])
        total = sum(unit.weight * len(numbers) for (numbers, _), units in groups.items() for unit in units)
        shared = [
            (bucket, numbers)
            for (numbers, _), units in groups.items()
            for bucket in pack(units, task, "", workers=max(1, task.workers * sum(u.weight for u in units) // total))
        ]
        shared.sort(key=lambda pair: -pair[0].weight)
        return [
            replace(bucket, stem=f"searcher{n + 1}-{index}", concern=branches[n].concern, siblings=len(numbers) - 1)
            for index, (bucket, numbers) in enumerate(shared)
            for n in numbers
        ]

    def _ask_again(self, bucket: QueuedBucket[Unit], paths: Sequence[str], request: str) -> None:
        told = History(problem=Problem(kind="unplaced_finding", message=request), subagent_id=bucket.id)
        units = tuple(self._units[path] for path in paths)
        histories = dict.fromkeys(paths, told)
        self._second_questions.append(QueuedBucket(f"{bucket.id}-again", units, bucket.concern, histories=histories))
        self._asked_again.update((bucket.concern, path) for path in paths)

    def _record(self, bucket: QueuedBucket[Unit], path: str, found: FileSearch) -> None:
        """A later answer replaces an earlier one. A lost finding goes with one file, so that it is counted once."""
        lost = (one.finding for one in found.lost if one.suspects[0] == path)
        self._searches[bucket.concern or "", path] = Search(bucket.concern or "", path, (*found.placed, *lost))

    def _left_standing(self, bucket: QueuedBucket[Unit], second: Sequence[Finding]) -> list[Finding]:
        """Keep the first answer's sound findings in each file of which the second says nothing.

        Such an answer withdraws what was asked about, and does not speak of the rest.
        """
        silent = set(bucket.paths) - {finding.path for finding in second}
        first = (self._searches[bucket.concern or "", path] for path in sorted(silent))
        return [found for search in first for found in self._placer.place(search.findings, [search.path])[0]]

    def _is_known(self, finding: Finding, bucket: QueuedBucket[Unit]) -> bool:
        search = self._searches.get((bucket.concern or "", finding.path))
        return finding.path not in bucket.paths and bool(search and finding.quote in (f.quote for f in search.findings))

    def _uncited(self, finding: Finding) -> bool:
        """Whether a finding names none of its file's rules, though one of those would make it graver."""
        rules = self._context.loaded.rules
        graver = SEVERITIES[SEVERITIES.index(finding.severity) + 1 :]
        return not rules.cited(finding.rule, finding.path) and any(
            rule.severity in graver for rule in rules.governing(finding.path)
        )

    def _would_block(self, finding: Finding) -> bool:
        task, cited = self._context.task, self._context.loaded.rules.cited(finding.rule, finding.path)
        severity = (cited and cited[0].severity) or finding.severity
        return "findings" in task.fail_on and SEVERITIES.index(severity) >= SEVERITIES.index(task.min_severity)

    def _rules(self, paths: Iterable[str]) -> str:
        return f"{text}\n\n{_CITE}" if (text := super()._rules(paths)) else ""

    def _search_key(self, concern: str | None, path: str) -> list[object]:
        return self._key([path], concern, identity(self._units[path].inputs[0]))
