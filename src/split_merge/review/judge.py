"""Asking the judge a question about some findings.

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
from split_merge.review.asking import Asking
from split_merge.review.context import Review
from split_merge.review.excerpts import excerpt_for_judge, smallest_that_fit
from split_merge.review.jobs import JudgeJob
from split_merge.review.lookups import as_shown

_DIFF_BYTES = 16_000
_OTHER_FINDINGS_SHOWN = 40
_FILES_NAMED = 200
_MESSAGE_CHARACTERS = 300
# A judge that is a program is shown no files, and gets this much of the code with each candidate.
_LINES_AROUND = 20
_LINE_CHARACTERS = 400
_CANDIDATE_FIELDS = {"path", "line", "quote", "severity", "messages", "removed"}

_ABOUT_AUTHOR_WORDS = (
    "They settle what the change is meant to do, so do not keep a candidate that only objects to that. They never "
    "excuse a security hole, lost data or the breach of a rule, and are no evidence that the code works."
)
_ABOUT_LESSONS = (
    "Maintainers dismissed these findings on earlier pull requests. If a candidate lists one under `lessons`, and the "
    "same reason holds for it in today's code, drop it and set `lesson` to that id."
)


@dataclass(frozen=True)
class Question:
    name: str
    """The prefix of the subagents' ids."""
    words: str


RULE_ON_CLAIMS = Question("judge", "Rule on these candidates.")
ANSWER_REPLIES = Question(
    "judge-reply",
    "Someone has replied to each of these findings. Look again at what the `replies` say. Set `keep` to whether the "
    "finding still holds, and make `reason` your answer to them.",
)


@dataclass(frozen=True)
class Exhibit:
    """A finding, with all that the judge is told about it."""

    id: str
    finding: Candidate
    facts: Mapping[str, Any] = field(default_factory=dict)
    """More fields for the candidate in the prompt. An empty value is left out."""
    lookups: Sequence[Lookup] = ()
    """The look-ups of the searchers that reported the finding."""
    lessons: Sequence[Lesson] = ()
    elsewhere: bool = False
    """The finding was reported from outside its file, so it may be about any file and any rule."""
    related_paths: Collection[str] = ()
    """Other changed files that may decide the finding. As many are shown as fit."""


@dataclass(frozen=True)
class _Unit:
    """An exhibit as the pool handles it."""

    exhibit: Exhibit
    name: str
    paths: tuple[str, ...]
    weight: int


class Judge(Asking[_Unit, Rulings]):
    role: Role = "judge"

    def __init__(self, review: Review, question: Question, findings: Mapping[str, Candidate] | None = None) -> None:
        """`findings` are all the findings that a ruling's `same_as` may name, by id."""
        super().__init__(review)
        self.rulings: dict[str, Ruling] = {}
        self.lookups: dict[str, tuple[Lookup, ...]] = {}
        """By the exhibit's id, all that was shown and looked up for its ruling."""
        self._question = question
        self._all_findings = findings or {}
        self._is_model = review.context.driver.is_model

    async def rule(self, exhibits: Iterable[Exhibit]) -> None:
        """Fill in `rulings`, and `failures` for the exhibits that got no ruling."""
        units = [self._unit(exhibit) for exhibit in exhibits]
        await self.plan(pack(units, self.review.context.task, self._question.name, workers=1))
        try:
            await self.run()
        finally:
            for outcome in self.outcomes:
                for ruling in outcome.answer.rulings:
                    self.rulings[ruling.id] = ruling
                    self.lookups[ruling.id] = outcome.lookups

    def job(self, bucket: QueuedBucket[_Unit], feedback: str | None) -> JudgeJob:
        review = self.review
        exhibits = [unit.exhibit for unit in bucket.units]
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
        ids = {unit.name for unit in bucket.units}
        rulings = {ruling.id: ruling for ruling in answer.rulings}
        if unknown := rulings.keys() - ids:
            raise RunnerError("invalid_report", f"It ruled on ids that it was not given: {some_of(unknown)}.")
        if missing := ids - rulings.keys():
            raise RunnerError("invalid_report", f"It gave no ruling on {some_of(missing)}.")
        if len(rulings) != len(answer.rulings):
            raise RunnerError("invalid_report", "It ruled twice on one id.")
        circle = [case_id for case_id in rulings if original_of(case_id, rulings) is None]
        if circle:
            cure = "Keep one if the defect is real, and otherwise leave `same_as` out of one."
            raise RunnerError("invalid_report", f"It dropped {some_of(circle)} as repeats of each other. {cure}")

    def relied_on(self, bucket: QueuedBucket[_Unit], answer: Rulings) -> Iterable[Lookup]:
        exhibits = [unit.exhibit for unit in bucket.units]
        paths = [source.path for source in self._files(exhibits)]
        paths += [ruling.path for ruling in answer.rulings if ruling.path]
        if any(exhibit.elsewhere for exhibit in exhibits):
            paths.append(WHOLE_CHANGE)
        return [*as_shown(paths), *_searchers_lookups(exhibits)]

    def _unit(self, exhibit: Exhibit) -> _Unit:
        paths = tuple(sorted({place.path for place in exhibit.finding.places if place.path}))
        weight = len(json.dumps(self._candidate(exhibit)))
        if self._is_model:
            weight += sum(min(self.review.change.documents[path].source.size, _DIFF_BYTES) for path in paths)
        return _Unit(exhibit, exhibit.id, paths, weight)

    def _candidate(self, exhibit: Exhibit) -> dict[str, Any]:
        """Return an exhibit as the JSON object that the judge reads."""
        finding = exhibit.finding
        candidate = {"id": exhibit.id, **finding.model_dump(mode="json", include=_CANDIDATE_FIELDS)}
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
        """Return the exhibits' own files around their places, and as many of the related files as fit."""
        documents = self.review.change.documents
        files = excerpts_of(self.review, [exhibit.finding for exhibit in exhibits])
        if not self._is_model:
            return files
        related = {path for exhibit in exhibits for path in exhibit.related_paths if documents.has(path)}
        related -= {source.path for source in files}
        return files + smallest_that_fit((documents[path].source for path in related), _DIFF_BYTES)

    def _notes(self, exhibits: Sequence[Exhibit]) -> list[str]:
        """Return the sections of the prompt that come between the files and the question."""
        change = self.review.change
        notes = []
        if change.listing.merge_base and any(exhibit.elsewhere for exhibit in exhibits):
            rows = [f"{quoted(path)} {change.status_of(path)}" for path in change.paths[:_FILES_NAMED]]
            title = f"The change touches {len(change.paths):,} files, among them these:"
            notes.append(_section(title, "changed", rows))

        if calls := self.review.lookups.format_for_prompt(_searchers_lookups(exhibits)):
            notes.append(_section("The searchers looked these up, and got these results:", "lookups", [calls]))

        if change.author_words:
            notes.append(f"{change.author_words}\n{_ABOUT_AUTHOR_WORDS}")

        lessons = dict.fromkeys(lesson for exhibit in exhibits for lesson in exhibit.lessons)
        if lessons:
            notes.append(_section(_ABOUT_LESSONS, "lessons", [_lesson_row(lesson) for lesson in lessons]))

        if rows := self._other_findings(exhibits):
            notes.append(_section("Not yours to rule on, but `same_as` may name one:", "findings", rows))
        return notes

    def _other_findings(self, exhibits: Sequence[Exhibit]) -> list[str]:
        """List the findings that this subagent does not rule on. Those in the exhibits' files come first."""
        own_ids = {exhibit.id for exhibit in exhibits}
        own_paths = {exhibit.finding.path for exhibit in exhibits}
        other_ids = [case_id for case_id in self._all_findings if case_id not in own_ids]
        other_ids.sort(key=lambda case_id: self._all_findings[case_id].path not in own_paths)
        rows = []
        for case_id in other_ids[:_OTHER_FINDINGS_SHOWN]:
            finding = self._all_findings[case_id]
            message = " ".join(finding.messages)[:_MESSAGE_CHARACTERS]
            rows.append(f"{case_id} {quoted(finding.path)}:{finding.line} {message}")
        return rows


def excerpts_of(review: Review, findings: Iterable[Candidate]) -> list[Source]:
    """Return the findings' files, each cut down to its diff and the lines around the findings."""
    places: dict[str, list[Candidate]] = {}
    for finding in findings:
        for place in finding.places:
            if place.path:
                places.setdefault(place.path, []).append(place)
    return [excerpt_for_judge(review.change.documents[path], places[path], _DIFF_BYTES) for path in sorted(places)]


def original_of(case_id: str, rulings: Mapping[str, Ruling]) -> str | None:
    """Follow `same_as` from a case that was dropped as a duplicate, and return the id of the original.

    A case that was not dropped as a duplicate is its own original. Returns None if the links form a circle.
    """
    seen = set()
    while case_id not in seen:
        seen.add(case_id)
        ruling = rulings.get(case_id)
        if not ruling or ruling.upholds or not ruling.same_as or ruling.same_as == case_id:
            return case_id
        case_id = ruling.same_as
    return None


def _searchers_lookups(exhibits: Iterable[Exhibit]) -> list[Lookup]:
    return [lookup for exhibit in exhibits for lookup in exhibit.lookups]


def lesson_id(lesson: Lesson) -> str:
    return f"L{fingerprint([lesson.url, lesson.path, lesson.claim])[:4]}"


def _lesson_row(lesson: Lesson) -> str:
    fields = {
        "id": lesson_id(lesson),
        "path": lesson.path,
        "rules": [name for _, name in lesson.rules],
        "finding": lesson.claim[:_MESSAGE_CHARACTERS],
        "dismissed_because": lesson.reason[: 2 * _MESSAGE_CHARACTERS],
    }
    return json.dumps(fields, ensure_ascii=False)


def _section(title: str, tag: str, rows: Sequence[str]) -> str:
    text = "\n".join(rows)
    return f"{title}\n{block(tag, text)}"


def _code_around(lines: Sequence[str], line: int) -> str:
    first = max(line - _LINES_AROUND, 1)
    numbered = enumerate(lines[first - 1 : line + _LINES_AROUND], first)
    return "\n".join(f"{number}\t{text.rstrip()[:_LINE_CHARACTERS]}" for number, text in numbered)
