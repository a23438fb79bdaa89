"""The searchers' stage: each file is searched once for each of its concerns, and the whole change once."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from split_merge.cache.keys import identity
from split_merge.drivers.answers import Searched
from split_merge.drivers.base import Meter
from split_merge.model.events import FilesEnded
from split_merge.model.files import Unit
from split_merge.model.finding import SEVERITIES, WHOLE_CHANGE, Branch, Finding, Findings, Lookup
from split_merge.model.report import Problem
from split_merge.model.task import Role
from split_merge.model.values import fingerprint
from split_merge.pool.bucket import AttemptResult, History, QueuedBucket, pack
from split_merge.review.change import ACROSS_FILES, Piece
from split_merge.review.lookups import shown
from split_merge.review.merge import Search
from split_merge.review.placing import Lost, Placer, correction_request, lost_notice
from split_merge.review.stages import Review, ReviewStage

_CITE = "In each finding that breaks one of them, set `rule` to its file and line, such as `AGENTS.md:12`."
_UNCITED = "its `rule` is not the file and line of one of your rules"


class CachedSearch(Findings):
    all_placed: bool = False
    """False in an entry of the first release, which also cached searches that had lost findings."""
    lookups: tuple[Lookup, ...] | None = None


@dataclass(frozen=True)
class SearchState:
    """How far the search of one piece for one concern has come."""

    piece: Piece
    search: Search
    phase: Literal["due", "asked again", "done", "failed"] = "due"
    attempt: str | None = None
    """The subagent that finished it. None if the cache did."""


class Searchers(ReviewStage[Piece, SearchState]):
    role: Role = "searcher"

    def __init__(self, review: Review, branches: Sequence[Branch]) -> None:
        super().__init__(review)
        self._placer = Placer(self._change.documents, self._change.repository, anywhere=self._looks)
        self._branches = branches
        self._second_questions: list[QueuedBucket[Piece]] = []
        self._states: dict[str, dict[tuple[str, str], SearchState]] = {}
        """By the file's path, and then by concern and piece."""
        pieces = {path: self._change.pieces(path) for path in {path for branch in branches for path in branch.paths}}
        wanted = [(branch.concern, piece) for branch in branches for path in branch.paths for piece in pieces[path]]
        for concern, piece in wanted + ([(ACROSS_FILES, self._change.whole)] if self._change.whole else []):
            self._set(SearchState(piece, Search(concern, _path(piece), (), anywhere=self._looks)))

    @property
    def searches(self) -> list[Search]:
        return [state.search for state in self._every()]

    @property
    def finished(self) -> dict[str, str | None]:
        """The files whose searches are all done, each with a subagent that did one. None if the cache had them all."""
        return {
            path: max((state.attempt for state in states.values() if state.attempt), default=None)
            for path, states in self._states.items()
            if path and self._phases(path) == {"done"}
        }

    @property
    def complete(self) -> bool:
        return all(state.phase == "done" for state in self._every())

    async def plan(self) -> None:
        """Take what the cache has, and put the rest into buckets."""
        concerns: dict[tuple[str, bool], list[SearchState]] = {}
        for state in self._every():
            concerns.setdefault((state.search.concern, bool(state.piece.source)), []).append(state)
        for states in concerns.values():
            await self._recall(states)
        self.buckets = self.pack()

    def pack(self) -> list[QueuedBucket[Piece]]:
        due = [state for state in self._every() if state.phase == "due"]
        whole = [QueuedBucket("searcher-whole", (s.piece,), s.search.concern) for s in due if not s.piece.source]
        return whole + self._pack_files([state for state in due if state.piece.source])

    def ready(self) -> Sequence[QueuedBucket[Piece]]:
        buckets, self._second_questions = self._second_questions, []
        return buckets

    async def attempt(self, bucket: QueuedBucket[Piece], meter: Meter) -> AttemptResult[SearchState]:
        units = [Unit((piece.source,)) for piece in bucket.units if piece.source]
        material = self._change.others(bucket.paths) if units else self._change.overview
        answer = await self._ask(bucket, meter, Searched, units=units, material=material)
        problems = {path: p for p in answer.problems for path in bucket.paths if p.path == path or not p.path}
        named = [self._placer.name(finding, bucket.paths) for finding in answer.findings]
        await self._change.open(finding.path for finding in named if self._looks)
        placed, lost = self._placer.place(named, bucket.paths)
        states = [self._get(bucket, piece) for piece in bucket.units]
        again: set[str] = set()
        if not units or (self._looks and self._context.task.judge):
            placed, lost = [*placed, *map(self._placer.for_judge, lost)], []
        elif states[0].phase == "due":
            again = self._ask_again(bucket, placed, lost, problems)
        else:
            # A second answer may repeat what the first rightly said of the bucket's other files.
            lost = [one for one in lost if not self._is_known(one.finding, bucket)]
            problems |= self._unplaced(lost)

        own = [unit.name for unit in units]
        read = sorted({finding.path for finding in placed} - {*own, WHOLE_CHANGE})
        calls = [*meter.lookups, *(Lookup(tool="Read", arguments=json.dumps({"file_path": path})) for path in read)]
        lookups = await self._looked_at([*calls, *shown(own)])
        # What is about none of its files goes with one of them, so that it is counted once.
        host = next((path for path in own if path not in problems), WHOLE_CHANGE)
        accepted = {}
        for state in states:
            path, old = state.search.path, state.search
            mine = [found for found in placed if (found.path if found.path in own else host) == path]
            search = replace(
                old,
                findings=tuple(dict.fromkeys((*old.findings, *mine)) if old.findings else mine),
                lost=sum(one.suspects[0] == path for one in lost),
                lookups=(*old.lookups, *lookups),
            )
            state = replace(state, search=search, phase="asked again" if path in again else "done", attempt=bucket.id)
            if path not in problems:
                accepted[state.piece.name] = state
                if state.phase == "done" and not any(path in one.suspects for one in lost):
                    self._remember(state)
            elif problems[path].kind == "unplaced_finding":
                self._set(replace(state, phase="asked again"))
        return AttemptResult(accepted, {p.name: problems[_path(p)] for p in bucket.units if _path(p) in problems})

    def accept(self, bucket: QueuedBucket[Piece], unit: Piece, value: SearchState, history: History) -> None:
        self._set(value)
        if unit.source and self._phases(unit.source.path) == {"done"}:
            self._context.log.emit(FilesEnded(done=1))

    def give_up(self, bucket: QueuedBucket[Piece], unit: Piece, problem: Problem, history: History) -> None:
        if unit.source and "failed" not in self._phases(unit.source.path):
            self._context.log.emit(FilesEnded(failed=1))
        self._set(replace(self._get(bucket, unit), phase="failed"))
        self._fail(_path(unit), problem, history)

    def _every(self) -> list[SearchState]:
        return [state for states in self._states.values() for state in states.values()]

    def _get(self, bucket: QueuedBucket[Piece], piece: Piece) -> SearchState:
        return self._states[_path(piece)][bucket.concern or "", piece.name]

    def _set(self, state: SearchState) -> None:
        self._states.setdefault(state.search.path, {})[state.search.concern, state.piece.name] = state

    def _phases(self, path: str) -> set[str]:
        return {state.phase for state in self._states[path].values()}

    async def _recall(self, states: Sequence[SearchState]) -> None:
        """Finish those searches of one concern that the cache has, and whose look-ups give the same results."""
        small = self._change.small
        found = [(state, self._cache.get(self._search_key(state), CachedSearch)) for state in states]
        entries = [(s, e) for s, e in found if e and await self._holds(e.lookups, shown_too=small)]
        old = {s.search.path: self._placer.place(e.findings, s.piece.paths) for s, e in entries if not e.all_placed}
        # An old entry kept a finding with an unknown path under another file, so only a complete set is trusted.
        sound = len(entries) == len(states) and not any(lost for _, lost in old.values())
        for state, entry in entries:
            if sound or (entry.all_placed and not small):
                findings = entry.findings if entry.all_placed else tuple(old[state.search.path][0])
                await self._change.open(finding.path for finding in findings)
                search = replace(state.search, findings=findings, lookups=entry.lookups or ())
                self._set(state := replace(state, search=search, phase="done"))
                self._recalled = True
                if not entry.all_placed:
                    self._remember(state)

    def _remember(self, state: SearchState) -> None:
        entry = CachedSearch(findings=state.search.findings, all_placed=True, lookups=state.search.lookups)
        self._cache.put(self._search_key(state), entry)

    def _pack_files(self, due: Sequence[SearchState]) -> list[QueuedBucket[Piece]]:
        """Put files with the same concerns and rules together, so that all concerns share one cached prompt prefix."""
        task, rules, small = self._context.task, self._context.loaded.rules, self._change.small
        concerns = [branch.concern for branch in self._branches]
        asked: dict[str, tuple[Piece, list[int]]] = {}
        for state in due:
            asked.setdefault(state.piece.name, (state.piece, []))[1].append(concerns.index(state.search.concern))
        groups: dict[tuple[tuple[int, ...], tuple[str, ...]], list[Piece]] = {}
        for piece, wanted in asked.values():
            governing = () if small else tuple(rule.path for rule in rules.governing(_path(piece)))
            groups.setdefault((tuple(wanted), governing), []).append(piece)
        total = sum(state.piece.weight for state in due)
        shared: list[tuple[QueuedBucket[Piece], tuple[int, ...]]] = []
        for (numbers, _), pieces in groups.items():
            workers = max(1, task.workers * sum(piece.weight for piece in pieces) // total)
            buckets = [QueuedBucket("", tuple(pieces))] if small else pack(pieces, task, "", workers=workers)
            shared += [(bucket, numbers) for bucket in buckets]
        shared.sort(key=lambda pair: -pair[0].weight)
        return [
            replace(bucket, stem=f"searcher{n + 1}-{index}", concern=concerns[n], siblings=len(numbers) - 1)
            for index, (bucket, numbers) in enumerate(shared)
            for n in numbers
        ]

    def _ask_again(
        self, bucket: QueuedBucket[Piece], placed: list[Finding], lost: list[Lost], problems: Iterable[str]
    ) -> set[str]:
        """Queue a second question on the files that are in doubt, and return those."""
        doubts = [*lost, *(Lost(finding, _UNCITED, (finding.path,)) for finding in placed if self._uncited(finding))]
        paths = {path for doubt in doubts for path in doubt.suspects}.intersection(bucket.paths).difference(problems)
        if pieces := tuple(piece for piece in bucket.units if _path(piece) in paths):
            sound = [finding for finding in placed if finding.path in paths and not self._uncited(finding)]
            problem = Problem(kind="unplaced_finding", message=correction_request(sorted(paths), doubts, sound))
            told = {piece.name: History(problem=problem, subagent_id=bucket.id) for piece in pieces}
            self._second_questions.append(QueuedBucket(f"{bucket.id}-again", pieces, bucket.concern, histories=told))
        return paths

    def _unplaced(self, lost: Iterable[Lost]) -> dict[str, Problem]:
        """Give notice of findings that are lost for good, and fail the files in which one may be true."""
        problems = {}
        for one in lost:
            self._context.log.warn(lost_notice(one))
            for path in one.likely if self._would_block(one.finding) else ():
                problems[path] = Problem(kind="unplaced_finding", message=lost_notice(one), path=path, final=True)
        return problems

    def _is_known(self, finding: Finding, bucket: QueuedBucket[Piece]) -> bool:
        known = (f.quote for state in self._states.get(finding.path, {}).values() for f in state.search.findings)
        return finding.path not in bucket.paths and finding.quote in known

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

    def _search_key(self, state: SearchState) -> list[object]:
        if not (source := state.piece.source):
            return self._key(state.piece.paths, state.search.concern, self._change.digest)
        part = [fingerprint(source.part)] if source.part else []
        return self._key(state.piece.paths, state.search.concern, identity(source), *part)


def _path(piece: Piece) -> str:
    return piece.source.path if piece.source else WHOLE_CHANGE
