"""Making the record of a decided case: its status, and all that the next run needs to follow the finding."""

from split_merge.model.finding import Ruling
from split_merge.model.record import CAN_BLOCK, Answer, Basis, Raised, Record, Status
from split_merge.review.cases import Case
from split_merge.review.context import Review
from split_merge.review.follow import anchor_of
from split_merge.review.grounds import Grounds, SkippedSearches
from split_merge.review.replies import Threads, answer_to, unanswered
from split_merge.review.rulings import DecidedCase

_WORDINGS_KEPT = 20


class Recorder:
    def __init__(self, review: Review, grounds: Grounds, skipped: SkippedSearches, threads: Threads) -> None:
        self._review = review
        self._repo = review.context.repo
        self._has_judge = review.context.task.judge
        self._grounds = grounds
        self._skipped = skipped
        self._threads = threads

    def record(self, decided: DecidedCase, history: Record | None, answer_to_non_writer: Answer | None) -> Record:
        """Make a case's record. `history` is the ended record of the very same claim, if the claim was made before."""
        case = decided.case
        earlier = case.earlier or history or Record(finding=decided.finding)
        if case.is_lost and not decided.ruling:
            # No judge has said what became of the defect, so the record stays as it was and the next run asks again.
            return earlier

        status = self._status(decided)
        new_answers = [self._answer_to_writers(decided, earlier), answer_to_non_writer]
        fields: dict[str, object] = {
            "finding": decided.finding,
            "status": status,
            "elsewhere": case.elsewhere or decided.finding.path not in self._review.change.sources,
            "raised": earlier.raised or self._raised(decided),
            "ended_at": None if status == "open" else earlier.ended_at or self._repo.head,
            "answers": (*earlier.answers, *filter(None, new_answers)),
        }
        if decided.ruling or case.claim_count:
            fields["searched"] = self._grounds.searched_digest(case)

        # An ended finding is followed for as long as it could come back.
        if status in CAN_BLOCK or case.claim_count or self._skipped.covers(case):
            return earlier.model_copy(update=fields | self._fields_for_following(decided))
        if case.quote_gone:
            # The finding's new place was only a guess, so the history keeps the old place and quote.
            fields["finding"] = earlier.finding.model_copy(update={"reason": decided.finding.reason})
        return earlier.model_copy(update=fields).as_history()

    def _status(self, decided: DecidedCase) -> Status:
        earlier = decided.case.earlier
        if decided.upheld:
            return "open"
        if not earlier:
            return "dropped"
        if not decided.ruling:
            return "changed" if earlier.status == "open" else earlier.status
        if earlier.status == "fixed" or self._judge_says_fixed(decided.ruling, decided.case, earlier):
            return "fixed"
        return "withdrawn" if self._threads.evidence(earlier) else "dropped"

    def _judge_says_fixed(self, ruling: Ruling, case: Case, earlier: Record) -> bool:
        """Whether a ruling calls an open finding fixed. Only a model may say so, and only after a push."""
        if earlier.status != "open" or not self._review.has_model_judge:
            return False
        # Only a job's head proves that nothing was pushed. A local run also reviews uncommitted edits.
        if self._repo.trigger and earlier.raised and earlier.raised.head == self._repo.head:
            return False
        if ruling.fixed is None:
            return case.quote_gone
        return ruling.fixed

    def _fields_for_following(self, decided: DecidedCase) -> dict[str, object]:
        documents = self._review.change.documents
        return {
            "anchors": tuple(anchor_of(place, documents[place.path]) for place in decided.finding.places),
            "wordings": tuple(dict.fromkeys(decided.case.wordings))[-_WORDINGS_KEPT:],
            "rests_on": self._basis(decided),
        }

    def _basis(self, decided: DecidedCase) -> Basis | None:
        """Return what the decision rests on. None makes the next run ask the judge."""
        case = decided.case
        if decided.ruling:
            return self._grounds.basis(case, decided.judge_lookups)
        if case.claim_count and not self._has_judge:
            return self._grounds.basis(case, list(dict.fromkeys(case.lookups)))
        if case.earlier and (self._grounds.ruling_is_current(case) or not self._has_judge):
            return case.earlier.rests_on
        return None

    def _raised(self, decided: DecidedCase) -> Raised | None:
        """Note the commit and the line at which a finding is reported. None unless it is upheld and in scope."""
        finding = decided.finding
        awaits_judge = self._has_judge and not (finding.judged or finding.waived)
        if awaits_judge or not decided.upheld or not finding.in_scope:
            return None
        base = self._review.change.listing.merge_base
        return Raised(base=base, head=self._repo.head, path=finding.path or None, line=finding.head_line)

    def _answer_to_writers(self, decided: DecidedCase, earlier: Record) -> Answer | None:
        """Use a new ruling's reason as the answer to the new replies from people with write access."""
        replies = unanswered(self._threads.evidence(earlier), earlier)
        if not (replies and decided.ruling):
            return None
        return answer_to(replies, decided.ruling.reason, upheld=decided.upheld)
