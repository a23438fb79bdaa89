"""Putting a question about some findings to the judge.

To ask something new, write a `Question` and pass it to `Judge`. Each exhibit's `facts` become fields of its candidate.
"""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from split_merge.drivers.file_blocks import block, quoted
from split_merge.model.errors import RunnerError
from split_merge.model.files import Source
from split_merge.model.finding import WHOLE_CHANGE, Candidate, Lookup, Ruling, Rulings
from split_merge.model.record import Lesson
from split_merge.model.task import Role
from split_merge.model.values import fingerprint, some_of
from split_merge.pool.bucket import QueuedBucket, pack
from split_merge.review.asking import Asking, Review
from split_merge.review.jobs import JudgeJob
from split_merge.review.lookups import shown
from split_merge.review.search import smallest

_DIFF_BYTES = 16_000
_OTHERS_SHOWN = 40
_FILES_NAMED = 200
_TEXT_SHOWN = 300
# What a program is given of the code, since it is shown no files.
_LINES_AROUND = 20
_LINE_CHARACTERS = 400

_INTENT = (
    "They settle what the change is meant to do, so do not keep a candidate that only objects to that. They never "
    "excuse a security hole, lost data or the breach of a rule, and are no evidence that the code works."
)
_LESSONS = (
    "Maintainers dismissed these findings on earlier pull requests. If a candidate lists one under `lessons`, and the "
    "same reason holds for it in today's code, drop it and set `lesson` to that id."
)


@dataclass(frozen=True)
class Question:
    name: str
    """Starts the ids of its subagents."""
    words: str


RULE = Question("judge", "Rule on these candidates.")
ANSWER = Question(
    "judge-reply",
    "Someone has replied to each of these findings. Look again at what the `replies` say. Set `keep` to whether the "
    "finding still holds, and make `reason` your answer to them.",
)


@dataclass(frozen=True)
class Exhibit:
    """A finding as it is put to the judge."""

    id: str
    finding: Candidate
    facts: Mapping[str, Any] = field(default_factory=dict)
    lookups: Sequence[Lookup] = ()
    """What its searchers looked up."""
    lessons: Sequence[Lesson] = ()
    elsewhere: bool = False
    """It was found from outside its file, so it may be about any file and any rule."""
    nearby: Collection[str] = ()
    """Other changed files that may decide it. As many are shown as fit."""


@dataclass(frozen=True)
class _Unit:
    exhibit: Exhibit
    name: str
    paths: tuple[str, ...]
    weight: int


class Judge(Asking[_Unit, Rulings]):
    role: Role = "judge"

    def __init__(self, review: Review, question: Question, others: Mapping[str, Candidate] | None = None) -> None:
        """`others` are all the findings that `same_as` may name, by id."""
        super().__init__(review)
        self.rulings: dict[str, Ruling] = {}
        self.lookups: dict[str, tuple[Lookup, ...]] = {}
        """By the exhibit's id, all that was shown and looked up for its ruling."""
        self._question = question
        self._others = others or {}
        self._is_model = review.context.driver.is_model

    async def rule(self, exhibits: Iterable[Exhibit]) -> None:
        """Fill in `rulings`, and `failures` for the exhibits that got no ruling."""
        units = [self._unit(exhibit) for exhibit in exhibits]
        await self.plan(pack(units, self.review.context.task, self._question.name, workers=1))
        try:
            await self.run()
        finally:
            for outcome in self.outcomes:
                self.rulings |= {ruling.id: ruling for ruling in outcome.answer.rulings}
                self.lookups |= {ruling.id: outcome.lookups for ruling in outcome.answer.rulings}

    def job(self, bucket: QueuedBucket[_Unit], feedback: str | None) -> JudgeJob:
        review, exhibits = self.review, [unit.exhibit for unit in bucket.units]
        if any(exhibit.elsewhere for exhibit in exhibits):
            rules = review.citing.whole_change_rules
        else:
            rules = review.rules.text_for(bucket.paths)
        return JudgeJob(
            view=review.view,
            brief=review.context.loaded.prompt,
            rules=rules,
            feedback=feedback,
            question=self._question.words,
            candidates=[self._candidate(exhibit) for exhibit in exhibits],
            files=self._files(exhibits),
            notes=self._notes(exhibits),
        )

    def check(self, bucket: QueuedBucket[_Unit], answer: Rulings) -> None:
        """Refuse an answer unless it has exactly one ruling for each id."""
        ids, rulings = {unit.name for unit in bucket.units}, {ruling.id: ruling for ruling in answer.rulings}
        if unknown := rulings.keys() - ids:
            raise RunnerError("invalid_report", f"It ruled on ids that it was not given: {some_of(unknown)}.")
        if missing := ids - rulings.keys():
            raise RunnerError("invalid_report", f"It gave no ruling on {some_of(missing)}.")
        if len(rulings) != len(answer.rulings):
            raise RunnerError("invalid_report", "It ruled twice on one id.")
        if circle := [name for name in rulings if original_of(name, rulings) is None]:
            cure = "Keep one if the defect is real, and otherwise leave `same_as` out of one."
            raise RunnerError("invalid_report", f"It dropped {some_of(circle)} as repeats of each other. {cure}")

    def relied_on(self, bucket: QueuedBucket[_Unit], answer: Rulings) -> Iterable[Lookup]:
        exhibits = [unit.exhibit for unit in bucket.units]
        paths = [source.path for source in self._files(exhibits)]
        paths += [ruling.path for ruling in answer.rulings if ruling.path]
        if any(exhibit.elsewhere for exhibit in exhibits):
            paths.append(WHOLE_CHANGE)
        return [*shown(paths), *(lookup for exhibit in exhibits for lookup in exhibit.lookups)]

    def _unit(self, exhibit: Exhibit) -> _Unit:
        paths = tuple(sorted({place.path for place in exhibit.finding.places if place.path}))
        weight = len(json.dumps(self._candidate(exhibit)))
        if self._is_model:
            weight += sum(min(self.review.change.documents[path].source.size, _DIFF_BYTES) for path in paths)
        return _Unit(exhibit, exhibit.id, paths, weight)

    def _candidate(self, exhibit: Exhibit) -> dict[str, Any]:
        finding = exhibit.finding
        candidate = {"id": exhibit.id}
        candidate |= finding.model_dump(
            mode="json", include={"path", "line", "quote", "severity", "messages", "removed"}
        )
        extras: dict[str, Any] = {
            "unplaced": finding.unplaced,
            "rules": [f"{rule.path}:{rule.line}" for rule in finding.rules],
            "also": [place.model_dump(include={"path", "line", "quote"}) for place in finding.also],
            **exhibit.facts,
        }
        if self._is_model:
            extras["lessons"] = [lesson_id(lesson) for lesson in exhibit.lessons]
        else:
            document = self.review.change.documents[finding.path]
            candidate["code"] = _code_around(document.lines, finding.head_line) if finding.head_line else ""
            extras["code_before"] = _code_around(document.base_lines, finding.line) if finding.removed else ""
        return candidate | {name: value for name, value in extras.items() if value}

    def _files(self, exhibits: Sequence[Exhibit]) -> list[Source]:
        """Return the exhibits' own files around their places, and as many of the files nearby as fit."""
        documents = self.review.change.documents
        files = files_of(self.review, [exhibit.finding for exhibit in exhibits])
        if not self._is_model:
            return files
        nearby = {path for exhibit in exhibits for path in exhibit.nearby if documents.has(path)}
        nearby -= {source.path for source in files}
        return files + smallest((documents[path].source for path in nearby), _DIFF_BYTES)

    def _notes(self, exhibits: Sequence[Exhibit]) -> list[str]:
        review, notes = self.review, []
        if any(exhibit.elsewhere for exhibit in exhibits) and review.change.listing.merge_base:
            paths = review.change.paths
            rows = [f"{quoted(path)} {review.change.fate(path)}" for path in paths[:_FILES_NAMED]]
            notes.append(_titled(f"The change touches {len(paths):,} files, among them these:", "changed", rows))
        if calls := review.lookups.format_for_prompt(lookup for exhibit in exhibits for lookup in exhibit.lookups):
            notes.append(_titled("The searchers looked these up, and got these results:", "lookups", [calls]))
        if review.change.author_words:
            notes.append(f"{review.change.author_words}\n{_INTENT}")
        if lessons := dict.fromkeys(lesson for exhibit in exhibits for lesson in exhibit.lessons):
            notes.append(_titled(_LESSONS, "lessons", [_lesson_row(lesson) for lesson in lessons]))
        if rows := self._other_findings(exhibits):
            notes.append(_titled("Not yours to rule on, but `same_as` may name one:", "findings", rows))
        return notes

    def _other_findings(self, exhibits: Sequence[Exhibit]) -> list[str]:
        own = {exhibit.id for exhibit in exhibits}
        paths = {exhibit.finding.path for exhibit in exhibits}
        others = [(name, finding) for name, finding in self._others.items() if name not in own]
        others.sort(key=lambda other: other[1].path not in paths)
        return [
            f"{name} {quoted(finding.path)}:{finding.line} {' '.join(finding.messages)[:_TEXT_SHOWN]}"
            for name, finding in others[:_OTHERS_SHOWN]
        ]


def files_of(review: Review, findings: Iterable[Candidate]) -> list[Source]:
    """Return the findings' files, each cut down to its diff and the lines around the findings."""
    places: dict[str, list[Candidate]] = {}
    for finding in findings:
        for place in finding.places:
            if place.path:
                places.setdefault(place.path, []).append(place)
    return [review.change.documents[path].showing(places[path], _DIFF_BYTES) for path in sorted(places)]


def original_of(name: str, rulings: Mapping[str, Ruling]) -> str | None:
    """Follow `same_as` from a candidate that was dropped as a repeat, to the one that it repeats. None for a circle."""
    seen = set()
    while name not in seen:
        seen.add(name)
        ruling = rulings.get(name)
        if not ruling or ruling.upholds or ruling.same_as in (None, "", name):
            return name
        name = ruling.same_as or ""
    return None


def lesson_id(lesson: Lesson) -> str:
    return f"L{fingerprint([lesson.url, lesson.path, lesson.claim])[:4]}"


def _lesson_row(lesson: Lesson) -> str:
    about = {
        "id": lesson_id(lesson),
        "path": lesson.path,
        "rules": [name for _, name in lesson.rules],
        "finding": lesson.claim[:_TEXT_SHOWN],
        "dismissed_because": lesson.reason[: 2 * _TEXT_SHOWN],
    }
    return json.dumps(about, ensure_ascii=False)


def _titled(title: str, kind: str, rows: Sequence[str]) -> str:
    text = "\n".join(rows)
    return f"{title}\n{block(kind, text)}"


def _code_around(lines: Sequence[str], line: int) -> str:
    first = max(line - _LINES_AROUND, 1)
    numbered = enumerate(lines[first - 1 : line + _LINES_AROUND], first)
    return "\n".join(f"{number}\t{text.rstrip()[:_LINE_CHARACTERS]}" for number, text in numbered)
