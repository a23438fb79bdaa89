"""Settling a run: the earlier records, this run's claims and people's replies become the new records.

`Docket` opens a case for each finding. The judge rules on each case whose last ruling is not current. Then the cases
that are one defect are joined, and each becomes a record.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from split_merge.model.finding import WHOLE_CHANGE, Candidate, Funnel, Ruling
from split_merge.model.record import Answer, Basis, Discussion, Lesson, Raised, Record, Reply, Status
from split_merge.model.values import fingerprint
from split_merge.review.asking import Failure, Review
from split_merge.review.cases import Case, Docket, spot_of
from split_merge.review.follow import anchor_of
from split_merge.review.judge import ANSWER, RULE, Exhibit, Judge, lesson_id
from split_merge.review.repeats import Ruled, join_repeats
from split_merge.review.replies import Threads, answer_to, format_for_judge, unanswered
from split_merge.review.search import Search

_LESSONS_SHOWN = 5
_WORDINGS_KEPT = 20


@dataclass(frozen=True)
class Skipped:
    """Which searches this run leaves out, because the records come from a finished run of the same commit."""

    files: bool = False
    whole: bool = False


@dataclass(frozen=True)
class Settled:
    records: list[Record]
    findings: list[Candidate]
    rejected: list[Candidate]
    funnel: Funnel


class Settlement:
    def __init__(
        self, review: Review, discussion: Discussion, records: Sequence[Record], search: Search, skipped: Skipped
    ) -> None:
        self._review, self._change, self._task = review, review.change, review.context.task
        self._discussion, self._records, self._search, self._skipped = discussion, records, search, skipped
        self._threads = Threads(discussion.replies)
        self._docket = Docket(review, discussion, records, search.claims)
        self._judge = Judge(review, RULE, {case.id: case.finding for case in self._docket.cases})
        self._answerer = Judge(review, ANSWER)
        self._questions: dict[str, list[Reply]] = {}

    @property
    def failures(self) -> list[Failure]:
        """Those of the judge. An answer to a reply that cannot end a finding decides nothing, so it fails nothing."""
        return self._judge.failures

    async def ask_judge(self) -> None:
        await self._judge.rule(self._exhibit(case) for case in self._docket.cases if self._is_due(case))
        if self._review.has_model_judge and not self._judge.failures:
            await self._answer_others()

    def finish(self) -> Settled:
        """Make the records from what is known so far. A case that is due and has no ruling stays open, as unjudged."""
        records = dict(self._docket.resting)
        findings, rejected = [], []
        raw = 0
        for one in join_repeats([self._ruled(case) for case in self._docket.cases]):
            record = self._record(one, records.get(one.finding.name))
            records[record.name] = record
            if one.upheld:
                findings.append(one.finding)
            elif self._is_listed_as_rejected(one):
                rejected.append(one.finding)
            else:
                continue
            raw += max(one.case.claims, 1)
        listed = len(findings) + len(rejected)
        funnel = Funnel(raw=raw, invented=0, duplicates=raw - listed, candidates=listed, kept=len(findings))
        unheard = self._unheard()
        for name in records.keys() - unheard:
            records[name] = records[name].model_copy(update={"heard": self._threads.digest(records[name])})
        return Settled(list(records.values()), findings, rejected, funnel)

    # Which cases the judge is asked about.

    def _is_due(self, case: Case) -> bool:
        """Whether to ask the judge. Asking twice about the same code would leave a finding to chance."""
        set_aside = case.finding.waived or self._docket.is_dismissed(case.finding)
        return self._task.judge and not set_aside and not self._ruling_is_current(case)

    def _ruling_is_current(self, case: Case) -> bool:
        earlier = case.earlier
        if not earlier or not earlier.rests_on or case.gone or earlier.rests_on.words != self._words_digest(case):
            return False
        if self._search_was_skipped(case) or (earlier.status != "open" and not case.claims):
            return True
        if earlier.rests_on.question != self._question_digest(case):
            return False
        if not self._review.lookups.unchanged(earlier.rests_on.lookups):
            return False
        # If the searchers were shown other code and no longer report it, that code may have fixed it.
        return bool(case.claims) or earlier.searched == self._searched_digest(case)

    def _search_was_skipped(self, case: Case) -> bool:
        return self._skipped.whole if case.elsewhere else self._skipped.files

    def _question_digest(self, case: Case) -> str:
        context = self._review.context
        if not self._task.judge:
            return fingerprint([context.loaded.prompt, self._task.concerns])[:12]
        rules = self._review.citing.digest_parts(case.finding.path, elsewhere=case.elsewhere)
        lessons = [(lesson.url, lesson.reason) for lesson in self._lessons(case)]
        asked = [self._judge_identity, context.loaded.prompt, self._task.scope, rules, lessons]
        return fingerprint(asked)[:12]

    def _words_digest(self, case: Case) -> str:
        if not self._review.has_model_judge:
            return ""
        return fingerprint([self._change.author_words, format_for_judge(self._evidence(case))])[:12]

    def _searched_digest(self, case: Case) -> str:
        paths = [WHOLE_CHANGE] if case.elsewhere else self._search.bucket_mates.get(case.finding.path, [])
        return self._review.lookups.digest_of_files(paths)

    @cached_property
    def _judge_identity(self) -> str:
        return self._review.identity("judge")

    # What the judge is shown.

    def _exhibit(self, case: Case) -> Exhibit:
        earlier = case.earlier
        facts: dict[str, object] = {}
        if earlier and earlier.status == "open":
            facts = {"carried": True, "kept_before_because": earlier.finding.reason}
        if earlier and case.gone:
            facts |= {"gone": True, "quote_before": earlier.finding.quote, "path_before": earlier.finding.path}
        return Exhibit(
            case.id,
            case.finding,
            {**facts, "replies": format_for_judge(self._evidence(case))},
            case.lookups,
            self._lessons(case),
            case.elsewhere,
            self._nearby(case),
        )

    def _nearby(self, case: Case) -> Sequence[str]:
        """Return the other files in which a defect that spans files, or its fix, is most likely to be."""
        if case.elsewhere:
            return self._change.selected
        if case.claims:
            return ()
        return self._search.bucket_mates.get(case.finding.path) or self._change.selected

    def _evidence(self, case: Case) -> list[Reply]:
        """Return the writers' replies to a finding. A claim in new words gets those that withdrew one at its place."""
        if not self._review.has_model_judge:
            return []
        own = self._threads.evidence(case.earlier) if case.earlier else []
        return own or self._withdrawing_replies.get(spot_of(case.finding), [])

    @cached_property
    def _withdrawing_replies(self) -> dict[object, list[Reply]]:
        return {
            spot_of(case.finding): self._threads.evidence(case.earlier)
            for case in self._docket.cases
            if case.earlier and case.earlier.status == "withdrawn"
        }

    def _lessons(self, case: Case) -> list[Lesson]:
        """Return the newest past dismissals of a finding of the same rule, or in the same file."""
        if not self._review.has_model_judge:
            return []
        path, rules = case.finding.path, {(rule.path, rule.name) for rule in case.finding.rules}
        fitting = [one for one in self._discussion.lessons if (path and one.path == path) or rules & set(one.rules)]
        return fitting[:_LESSONS_SHOWN]

    async def _answer_others(self) -> None:
        """Have the judge answer the replies of people without write access."""
        settled = self.finish()
        cases = {case.finding.name: case for case in self._docket.cases}
        open_findings = {one.name: one for one in settled.findings if not one.waived}
        open_records = [
            record
            for record in settled.records
            if record.name in open_findings and not self._docket.is_dismissed(record.finding)
        ]
        self._questions = self._threads.questions(settled.records, open_records)
        exhibits = []
        for name, replies in self._questions.items():
            finding, case = open_findings[name], cases[name]
            facts = {"kept_before_because": finding.reason, "replies": format_for_judge(replies)}
            exhibits.append(Exhibit(case.id, finding, facts, elsewhere=case.elsewhere))
        await self._answerer.rule(exhibits)
        for failure in self._answerer.failures[:1]:
            self._review.context.log.warn(f"The judge could not answer a reply. {failure.problem.message}")

    # What comes of a ruling.

    def _ruled(self, case: Case) -> Ruled:
        earlier = case.earlier
        if case.id in self._judge.rulings:
            ruling = self._judge.rulings[case.id]
            return Ruled(case, self._apply(ruling, case), ruling.keep or bool(ruling.unsettled), ruling)
        if not earlier:
            return Ruled(case, case.finding, upheld=True)
        if not self._task.judge:
            return Ruled(case, case.finding, upheld=not self._ends_without_judge(case))
        if self._is_due(case):
            return Ruled(case, case.finding, upheld=True)
        if not self._ruling_is_current(case) and earlier.status != "open":
            return Ruled(case, case.finding, upheld=True)
        ruled = ("severity", "messages", "judged", "reason", "unsettled", "lesson")
        fields = {name: getattr(earlier.finding, name) for name in ruled}
        if earlier.finding.judged:
            fields["in_scope"] = earlier.finding.in_scope
        if self._search_was_skipped(case) and not case.claims:
            fields["carried"] = earlier.finding.carried
        return Ruled(case, case.finding.model_copy(update=fields), upheld=earlier.status == "open")

    def _ends_without_judge(self, case: Case) -> bool:
        """With no judge to ask, a finding ends when what it rests on has changed and no searcher repeats it."""
        assert case.earlier
        if case.claims or not self._search.complete or not case.earlier.rests_on:
            return False
        return not self._search_was_skipped(case) and not self._ruling_is_current(case)

    def _apply(self, ruling: Ruling, case: Case) -> Candidate:
        """Return a finding as the judge leaves it. A rule's own severity outranks the judge's."""
        finding = self._relocated(ruling, case)
        citations = [f"{rule.path}:{rule.line}" for rule in finding.rules] or [ruling.rule or ""]
        rules, severity = self._review.citing.apply(
            citations, ruling.severity or finding.severity, finding.path, elsewhere=case.elsewhere
        )
        in_scope = finding.in_scope
        if ruling.introduced is not None and not self._change.counts_every_line(finding.path):
            in_scope = ruling.introduced
        lessons = {lesson_id(lesson): lesson.url for lesson in self._lessons(case)}
        fields = {
            "judged": True,
            "reason": ruling.reason,
            "unsettled": bool(ruling.unsettled),
            "severity": severity,
            "rules": rules or finding.rules,
            "in_scope": in_scope,
            "lesson": None if ruling.keep else lessons.get(ruling.lesson or ""),
        }
        return finding.model_copy(update=fields)

    def _relocated(self, ruling: Ruling, case: Case) -> Candidate:
        """Move a finding whose quote is not in its file to the line where the judge sees the defect."""
        finding, documents = case.finding, self._change.documents
        path = ruling.path or finding.path
        if not (finding.unplaced and ruling.line and documents.has(path)):
            return finding
        lines = documents[path].lines
        place = documents[path].at(ruling.line, removed=False) if 0 < ruling.line <= len(lines) else None
        if not place or not lines[place.line - 1].strip():
            return finding
        case.elsewhere = case.elsewhere or path not in self._change.sources
        moved = self._docket.moved(finding, path, place, lines[place.line - 1].strip(), elsewhere=case.elsewhere)
        # Moving a finding does not excuse it. That takes `introduced: false`.
        return moved.model_copy(update={"in_scope": True})

    def _is_listed_as_rejected(self, one: Ruled) -> bool:
        """Whether a dropped finding is still in the code, and was claimed or ruled on for this commit."""
        case = one.case
        if case.claims:
            return True
        return self._task.judge and not case.gone and bool(one.ruling or self._search_was_skipped(case))

    def _record(self, one: Ruled, ended: Record | None) -> Record:
        """Make a case's record. `ended` is that of the very same claim, if it was made and has ended before."""
        case, finding, head = one.case, one.finding, self._review.context.repo.head
        earlier = case.earlier or ended or Record(finding=finding)
        if case.gone and not one.ruling and not case.claims:
            return earlier
        status = self._status(one)
        followed = status in ("open", "withdrawn") or bool(case.claims) or self._search_was_skipped(case)
        documents = self._change.documents
        fields = {
            "finding": earlier.finding.model_copy(update={"reason": finding.reason})
            if case.gone and not followed
            else finding,
            "status": status,
            "anchors": tuple(anchor_of(place, documents[place.path]) for place in finding.places) if followed else (),
            "wordings": tuple(dict.fromkeys(reversed(case.wordings)))[:_WORDINGS_KEPT][::-1] if followed else (),
            "elsewhere": case.elsewhere,
            "rests_on": self._basis(one) if followed else None,
            "raised": earlier.raised or self._raised(one),
            "ended_at": None if status == "open" else earlier.ended_at or head,
            "answers": (*earlier.answers, *self._answers(one, earlier)),
        }
        if one.ruling or case.claims:
            fields["searched"] = self._searched_digest(case)
        return earlier.model_copy(update=fields)

    def _status(self, one: Ruled) -> Status:
        case, earlier, ruling = one.case, one.case.earlier, one.ruling
        if one.upheld:
            return "open"
        if not earlier:
            return "dropped"
        if not ruling:
            return earlier.status if earlier.status != "open" else "changed"
        if earlier.status == "fixed" or (earlier.status == "open" and self._says_fixed(ruling, case)):
            return "fixed"
        return "withdrawn" if self._review.has_model_judge and self._threads.evidence(earlier) else "dropped"

    def _says_fixed(self, ruling: Ruling, case: Case) -> bool:
        """Only a model may say that a finding was fixed, and only after a push."""
        assert case.earlier
        repo, raised = self._review.context.repo, case.earlier.raised
        if not self._review.has_model_judge or (repo.trigger and raised and raised.head == repo.head):
            return False
        return case.gone if ruling.fixed is None else ruling.fixed

    def _basis(self, one: Ruled) -> Basis | None:
        case = one.case
        if one.ruling:
            lookups = self._judge.lookups[case.id]
        elif not self._task.judge and case.claims:
            lookups = tuple(dict.fromkeys(case.lookups))
        elif case.earlier and (self._ruling_is_current(case) or not self._task.judge):
            return case.earlier.rests_on
        else:
            return None
        return Basis(question=self._question_digest(case), words=self._words_digest(case), lookups=lookups)

    def _raised(self, one: Ruled) -> Raised | None:
        finding = one.finding
        if not (one.upheld and finding.in_scope and (finding.judged or finding.waived or not self._task.judge)):
            return None
        base, head = self._change.listing.merge_base, self._review.context.repo.head
        return Raised(base=base, head=head, path=finding.path or None, line=finding.head_line if finding.path else None)

    def _answers(self, one: Ruled, earlier: Record) -> list[Answer]:
        answers: list[Answer] = []
        replies = unanswered(self._threads.evidence(earlier), earlier)
        if replies and one.ruling and self._review.has_model_judge:
            answers.append(answer_to(replies, one.ruling.reason, upheld=one.upheld))
        if one.case.id in self._answerer.rulings:
            ruling = self._answerer.rulings[one.case.id]
            upheld = ruling.keep or bool(ruling.unsettled)
            answers.append(answer_to(self._questions[earlier.name], ruling.reason, upheld=upheld))
        return answers

    def _unheard(self) -> set[str]:
        """Return the names of the findings whose replies are still to be heard, because the judge failed."""
        ruled, answered = self._judge.rulings, self._answerer.rulings
        return {
            case.finding.name
            for case in self._docket.cases
            if (self._is_due(case) and case.id not in ruled)
            or (case.finding.name in self._questions and case.id not in answered)
        }
