"""The second half of a review: the earlier records, this run's claims and people's replies become the new records.

1. `Settlement` opens a case for each earlier record, and for each claim that is new.
2. `ask_judge` has the judge rule on every case whose last ruling no longer stands.
3. `finish` applies the rulings, merges the duplicates, and makes a record of each case.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from split_merge.model.finding import Candidate, Funnel
from split_merge.model.record import Answer, Discussion, Record, Reply
from split_merge.review.asking import Failure
from split_merge.review.carry import Carrier
from split_merge.review.cases import Case, spot_of
from split_merge.review.context import Review
from split_merge.review.duplicates import merge_duplicates
from split_merge.review.grounds import Grounds, SkippedSearches
from split_merge.review.judge import ANSWER_REPLIES, RULE_ON_CLAIMS, Exhibit, Judge
from split_merge.review.matching import Matcher, open_new_cases
from split_merge.review.placing import Placer
from split_merge.review.recording import Recorder
from split_merge.review.replies import MOST_FROM_WRITERS, Threads, answer_to, format_for_judge
from split_merge.review.rulings import DecidedCase, Decider
from split_merge.review.search import Claim, Search


@dataclass(frozen=True)
class Settled:
    records: list[Record]
    findings: list[Candidate]
    """The findings that are open."""
    rejected: list[Candidate]
    """The findings that the judge dropped, and whose code is still there."""
    funnel: Funnel


class Settlement:
    def __init__(
        self,
        review: Review,
        discussion: Discussion,
        records: Sequence[Record],
        search: Search,
        skipped: SkippedSearches,
    ) -> None:
        self._review = review
        self._skipped = skipped
        placer = Placer(review, discussion)
        self._cases, self._records_without_case = _open_cases(review, discussion, placer, records, search.claims)

        self._threads = Threads(discussion.replies, judge_reads_replies=review.has_model_judge)
        self._grounds = Grounds(review, self._cases, search, skipped, self._threads, discussion.lessons)
        self._decider = Decider(review, discussion, placer, self._grounds, skipped, search)
        self._recorder = Recorder(review, self._grounds, skipped, self._threads)

        self._judge = Judge(review, RULE_ON_CLAIMS, {case.id: case.finding for case in self._cases})
        self._reply_judge = Judge(review, ANSWER_REPLIES)
        self._replies_to_answer: dict[str, list[Reply]] = {}
        """The replies from people without write access that this run answers, by the finding's name."""

    @property
    def failures(self) -> list[Failure]:
        """The judge's failures to rule. A failure to answer a non-writer is left out: that answer decides nothing."""
        return self._judge.failures

    async def ask_judge(self) -> None:
        """Get a ruling on each case that needs one, and then answers to the replies of people without write access."""
        exhibits = [self._grounds.exhibit(case) for case in self._cases if self._decider.needs_ruling(case)]
        await self._judge.rule(exhibits)
        if not self._judge.failures:
            await self._answer_non_writers()

    def finish(self) -> Settled:
        """Make the records from what is known so far. A case that still needs a ruling stays open, as unjudged."""
        decided_cases = merge_duplicates([self._decide(case) for case in self._cases])
        upheld = [decided for decided in decided_cases if decided.upheld]
        rejected = [decided for decided in decided_cases if self._is_listed_as_rejected(decided)]
        return Settled(
            records=self._make_records(decided_cases),
            findings=[decided.finding for decided in upheld],
            rejected=[decided.finding for decided in rejected],
            funnel=_funnel(upheld, rejected),
        )

    def _decide(self, case: Case) -> DecidedCase:
        if ruling := self._judge.rulings.get(case.id):
            return self._decider.apply_ruling(case, ruling, self._judge.lookups[case.id])
        return self._decider.decide_without_ruling(case)

    def _is_listed_as_rejected(self, decided: DecidedCase) -> bool:
        """Whether a finding was dropped, is still in the code, and was claimed or ruled on for this commit."""
        case = decided.case
        if decided.upheld:
            return False
        if case.claim_count:
            return True
        if case.quote_gone or not self._review.context.task.judge:
            return False
        return decided.ruling is not None or self._skipped.covers(case)

    def _make_records(self, decided_cases: Iterable[DecidedCase]) -> list[Record]:
        records = dict(self._records_without_case)
        for decided in decided_cases:
            name = decided.finding.name
            records[name] = self._recorder.record(decided, records.get(name), self._answer_to_non_writer(decided))

        # `heard` notes which replies have been dealt with. If the judge failed, the old value stays, so that
        # `github/last_run.py` still sees the replies as new and runs the review again.
        waiting = {case.finding.name for case in self._cases if self._waits_for_judge(case)}
        for name in records.keys() - waiting:
            records[name] = records[name].model_copy(update={"heard": self._threads.digest(records[name])})
        return list(records.values())

    def _waits_for_judge(self, case: Case) -> bool:
        if self._decider.needs_ruling(case) and case.id not in self._judge.rulings:
            return True
        return case.finding.name in self._replies_to_answer and case.id not in self._reply_judge.rulings

    async def _answer_non_writers(self) -> None:
        """Have the judge answer the replies to open findings that came from people without write access."""
        settled = self.finish()
        findings = {finding.name: finding for finding in settled.findings if not self._decider.is_set_aside(finding)}
        open_records = [record for record in settled.records if record.name in findings]
        self._warn_of_long_threads(open_records)
        self._replies_to_answer = self._threads.to_answer(open_records, all_records=settled.records)

        exhibits = []
        for case in self._cases:
            if replies := self._replies_to_answer.get(case.finding.name):
                finding = findings[case.finding.name]
                facts = {"kept_before_because": finding.reason, "replies": format_for_judge(replies)}
                exhibits.append(Exhibit(case.id, finding, facts, elsewhere=case.elsewhere))
        await self._reply_judge.rule(exhibits)
        if self._reply_judge.failures:
            why = self._reply_judge.failures[0].problem.message
            self._review.context.log.warn(f"The judge could not answer a reply. {why}")

    def _warn_of_long_threads(self, records: Iterable[Record]) -> None:
        log = self._review.context.log
        for record in records:
            if self._threads.is_over_limit(record):
                log.warn(f"The judge reads only the first {MOST_FROM_WRITERS} replies to the finding {record.name}.")

    def _answer_to_non_writer(self, decided: DecidedCase) -> Answer | None:
        ruling = self._reply_judge.rulings.get(decided.case.id)
        if ruling is None:
            return None
        return answer_to(self._replies_to_answer[decided.finding.name], ruling.reason, upheld=ruling.upholds)


def _open_cases(
    review: Review, discussion: Discussion, placer: Placer, records: Iterable[Record], claims: Iterable[Claim]
) -> tuple[list[Case], dict[str, Record]]:
    """Return this run's cases, numbered in the order of their places, and by name the records that got no case."""
    cases: list[Case] = []
    records_without_case: dict[str, Record] = {}
    carrier = Carrier(review, discussion, placer)
    for record in records:
        carried = carrier.carry(record)
        if isinstance(carried, Case):
            cases.append(carried)
        else:
            records_without_case[record.name] = carried

    new_claims = Matcher(review, placer, cases).match(placer.place_claim(claim) for claim in claims)
    # The name of an ended record without anchors is free again. So if the very same claim comes back, it gets its old
    # name, and any dismissal of that name.
    names_in_use = {case.finding.name for case in cases}
    names_in_use |= {name for name, record in records_without_case.items() if record.status == "open" or record.anchors}
    cases += open_new_cases(review, new_claims, names_in_use)

    cases.sort(key=lambda case: spot_of(case.finding))
    for number, case in enumerate(cases, 1):
        case.finding = case.finding.model_copy(update={"id": f"c{number}"})
    return cases, records_without_case


def _funnel(upheld: Sequence[DecidedCase], rejected: Sequence[DecidedCase]) -> Funnel:
    """Count the claims and the findings. A carried finding that no searcher repeated counts as one claim."""
    listed = [*upheld, *rejected]
    raw = sum(max(decided.case.claim_count, 1) for decided in listed)
    return Funnel(raw=raw, invented=0, duplicates=raw - len(listed), candidates=len(listed), kept=len(upheld))
