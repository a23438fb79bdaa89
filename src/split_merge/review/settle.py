"""Settling a run: the earlier records, this run's claims and people's replies become the new records.

`CaseBuilder` opens a case for each finding. The judge rules on each case whose last ruling is not current. Then the
cases that are one defect are joined, and each becomes a record.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from split_merge.model.finding import Candidate, Funnel, Ruling
from split_merge.model.record import Answer, Basis, Discussion, Raised, Record, Reply, Status
from split_merge.review.asking import Failure, Review
from split_merge.review.cases import Case, CaseBuilder
from split_merge.review.follow import anchor_of
from split_merge.review.grounds import Grounds, Skipped
from split_merge.review.judge import ANSWER, RULE, Exhibit, Judge, lesson_id
from split_merge.review.repeats import Ruled, join_repeats
from split_merge.review.replies import MOST_FROM_WRITERS, Threads, answer_to, format_for_judge, unanswered
from split_merge.review.search import Search

_WORDINGS_KEPT = 20
_SET_BY_A_RULING = ("severity", "messages", "judged", "reason", "unsettled", "lesson")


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
        self._discussion, self._search, self._skipped = discussion, search, skipped
        self._threads = Threads(discussion.replies, heard=review.has_model_judge)
        self._builder = CaseBuilder(review, discussion, records, search.claims)
        self._grounds = Grounds(review, self._builder.cases, search, self._threads, discussion.lessons)
        self._judge = Judge(review, RULE, {case.id: case.finding for case in self._builder.cases})
        self._answerer = Judge(review, ANSWER)
        self._questions: dict[str, list[Reply]] = {}
        """By the finding's name, the replies from people without write access that this run answers."""

    @property
    def failures(self) -> list[Failure]:
        """The failures to rule. An answer to a reply that cannot end a finding decides nothing, so it fails nothing."""
        return self._judge.failures

    async def ask_judge(self) -> None:
        await self._judge.rule(self._grounds.exhibit(case) for case in self._builder.cases if self._is_due(case))
        if not self._judge.failures:
            await self._answer_others()

    def finish(self) -> Settled:
        """Make the records from what is known so far. A case that is due and has no ruling stays open, as unjudged."""
        records = dict(self._builder.records_without_case)
        findings, rejected = [], []
        raw = 0
        for one in join_repeats([self._ruled(case) for case in self._builder.cases]):
            records[one.finding.name] = self._record(one, records.get(one.finding.name))
            if one.upheld:
                findings.append(one.finding)
            elif self._is_listed_as_rejected(one):
                rejected.append(one.finding)
            else:
                continue
            raw += max(one.case.claims, 1)

        for name in records.keys() - self._unheard():
            records[name] = records[name].model_copy(update={"heard": self._threads.digest(records[name])})
        listed = len(findings) + len(rejected)
        funnel = Funnel(raw=raw, invented=0, duplicates=raw - listed, candidates=listed, kept=len(findings))
        return Settled(list(records.values()), findings, rejected, funnel)

    def _is_due(self, case: Case) -> bool:
        return self._task.judge and not self._is_set_aside(case.finding) and not self._ruling_is_current(case)

    def _is_set_aside(self, finding: Candidate) -> bool:
        return finding.waived or self._discussion.is_dismissed(finding)

    def _ruling_is_current(self, case: Case) -> bool:
        return self._grounds.ruling_is_current(case, self._skipped)

    async def _answer_others(self) -> None:
        """Have the judge answer people without write access, and say where a thread is over its limit."""
        settled, log = self.finish(), self._review.context.log
        findings = {one.name: one for one in settled.findings if not self._is_set_aside(one)}
        open_records = [record for record in settled.records if record.name in findings]
        for record in open_records:
            if self._threads.is_over_limit(record):
                log.warn(f"The judge reads only the first {MOST_FROM_WRITERS} replies to the finding {record.name}.")

        self._questions = self._threads.questions(settled.records, open_records)
        exhibits = []
        for case in self._builder.cases:
            if replies := self._questions.get(case.finding.name):
                finding = findings[case.finding.name]
                facts = {"kept_before_because": finding.reason, "replies": format_for_judge(replies)}
                exhibits.append(Exhibit(case.id, finding, facts, elsewhere=case.elsewhere))
        await self._answerer.rule(exhibits)
        if self._answerer.failures:
            log.warn(f"The judge could not answer a reply. {self._answerer.failures[0].problem.message}")

    def _ruled(self, case: Case) -> Ruled:
        """Apply this run's ruling to a case, or else the ruling that stands."""
        if ruling := self._judge.rulings.get(case.id):
            return Ruled(case, self._apply(ruling, case), ruling.upholds, ruling)
        earlier = case.earlier
        if not earlier or self._is_due(case):
            return Ruled(case, case.finding, upheld=True)
        if not self._task.judge:
            return Ruled(case, case.finding, upheld=not self._ends_without_judge(case, earlier))
        if earlier.status != "open" and not self._ruling_is_current(case):
            # The ruling that ended the finding is out of date. No judge is asked, since it is now waived or dismissed.
            return Ruled(case, case.finding, upheld=True)

        fields = {name: getattr(earlier.finding, name) for name in _SET_BY_A_RULING}
        if earlier.finding.judged:
            fields["in_scope"] = earlier.finding.in_scope
        if self._skipped.covers(case) and not case.claims:
            fields["carried"] = earlier.finding.carried
        return Ruled(case, case.finding.model_copy(update=fields), upheld=earlier.status == "open")

    def _ends_without_judge(self, case: Case, earlier: Record) -> bool:
        """With no judge to ask, a finding ends when what it rests on has changed and no searcher repeats it."""
        if case.claims or not self._search.complete:
            return False
        if not (earlier.rests_on and earlier.rests_on.question):
            # The comment had no room for what the finding rests on, so no change to that can be seen.
            return False
        return not self._ruling_is_current(case)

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
        lessons = {lesson_id(lesson): lesson.url for lesson in self._grounds.lessons(case)}
        fields = {
            "judged": True,
            "reason": ruling.reason,
            "unsettled": bool(ruling.unsettled),
            "severity": severity,
            "rules": rules or finding.rules,
            "in_scope": in_scope,
            "lesson": None if ruling.upholds else lessons.get(ruling.lesson or ""),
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
        # As `elsewhere`, it stays in scope wherever it moves. Only `introduced: false` excuses it.
        return self._builder.moved(finding, path, place, documents[path].quote_at(place), elsewhere=True)

    def _is_listed_as_rejected(self, one: Ruled) -> bool:
        """Whether a dropped finding is still in the code, and was claimed or ruled on for this commit."""
        if one.case.claims:
            return True
        return self._task.judge and not one.case.gone and bool(one.ruling or self._skipped.covers(one.case))

    def _record(self, one: Ruled, ended: Record | None) -> Record:
        """Make a case's record. `ended` is the record of the very same claim, if that was made and ended before."""
        case, finding = one.case, one.finding
        earlier = case.earlier or ended or Record(finding=finding)
        if case.gone and not one.ruling and not case.claims:
            # Nobody has said what became of it, so the next run asks again.
            return earlier

        status = self._status(one)
        fields: dict[str, object] = {
            "finding": finding,
            "status": status,
            "elsewhere": case.elsewhere or finding.path not in self._change.sources,
            "raised": earlier.raised or self._raised(one),
            "ended_at": None if status == "open" else earlier.ended_at or self._review.context.repo.head,
            "answers": (*earlier.answers, *self._answers(one, earlier)),
        }
        if one.ruling or case.claims:
            fields["searched"] = self._grounds.searched_digest(case)
        if status in ("open", "withdrawn") or case.claims or self._skipped.covers(case):
            documents = self._change.documents
            fields["anchors"] = tuple(anchor_of(place, documents[place.path]) for place in finding.places)
            fields["wordings"] = tuple(dict.fromkeys(case.wordings))[-_WORDINGS_KEPT:]
            fields["rests_on"] = self._basis(one)
            return earlier.model_copy(update=fields)
        if case.gone:
            fields["finding"] = earlier.finding.model_copy(update={"reason": finding.reason})
        return earlier.model_copy(update=fields).as_history()

    def _status(self, one: Ruled) -> Status:
        earlier = one.case.earlier
        if one.upheld:
            return "open"
        if not earlier:
            return "dropped"
        if not one.ruling:
            return "changed" if earlier.status == "open" else earlier.status
        if earlier.status == "fixed" or self._says_fixed(one.ruling, one.case, earlier):
            return "fixed"
        return "withdrawn" if self._threads.evidence(earlier) else "dropped"

    def _says_fixed(self, ruling: Ruling, case: Case, earlier: Record) -> bool:
        """Only a model may say that an open finding was fixed, and only after a push."""
        if earlier.status != "open" or not self._review.has_model_judge:
            return False
        repo = self._review.context.repo
        if repo.trigger and earlier.raised and earlier.raised.head == repo.head:
            return False
        return case.gone if ruling.fixed is None else ruling.fixed

    def _basis(self, one: Ruled) -> Basis | None:
        case = one.case
        if one.ruling:
            return self._grounds.basis(case, self._judge.lookups[case.id])
        if case.claims and not self._task.judge:
            return self._grounds.basis(case, list(dict.fromkeys(case.lookups)))
        if case.earlier and (self._ruling_is_current(case) or not self._task.judge):
            return case.earlier.rests_on
        return None

    def _raised(self, one: Ruled) -> Raised | None:
        finding = one.finding
        awaits_judge = self._task.judge and not (finding.judged or finding.waived)
        if awaits_judge or not (one.upheld and finding.in_scope):
            return None
        base, head = self._change.listing.merge_base, self._review.context.repo.head
        return Raised(base=base, head=head, path=finding.path or None, line=finding.head_line)

    def _answers(self, one: Ruled, earlier: Record) -> list[Answer]:
        answers = []
        from_writers = unanswered(self._threads.evidence(earlier), earlier)
        if from_writers and one.ruling:
            answers.append(answer_to(from_writers, one.ruling.reason, upheld=one.upheld))
        if ruling := self._answerer.rulings.get(one.case.id):
            answers.append(answer_to(self._questions[earlier.name], ruling.reason, upheld=ruling.upholds))
        return answers

    def _unheard(self) -> set[str]:
        """Return the names of the findings whose replies are still to be heard, because the judge failed."""
        names = set()
        for case in self._builder.cases:
            if self._is_due(case) and case.id not in self._judge.rulings:
                names.add(case.finding.name)
            if case.finding.name in self._questions and case.id not in self._answerer.rulings:
                names.add(case.finding.name)
        return names
