"""Carrying the records of earlier runs into this run, so that a finding does not end because a searcher missed it."""

from collections.abc import Sequence
from typing import NamedTuple

from split_merge.model.finding import WHOLE_CHANGE, Candidate
from split_merge.model.record import Discussion, Record
from split_merge.review.cases import Case
from split_merge.review.context import Review
from split_merge.review.follow import Followed, follow
from split_merge.review.placing import Placer

_RULE_IS_GONE = "The rule that it cited no longer applies."
# Each run works these fields out anew, so a carried finding starts without them.
_SET_BY_THE_JUDGE = ("judged", "reason", "unsettled", "lesson")
_SET_BY_AUTOFIX = ("reproduced", "proof", "not_reproduced", "refuted", "fixed", "fix", "not_fixed", "needs_decision")


class _FoundPlace(NamedTuple):
    """One of a record's places, whose line is still in the code."""

    before: Candidate
    now: Followed


class Carrier:
    """Finds where each earlier record's code is now, and so decides whether the record goes on or ends."""

    def __init__(self, review: Review, discussion: Discussion, placer: Placer) -> None:
        self._review = review
        self._change = review.change
        self._discussion = discussion
        self._placer = placer

    def carry(self, record: Record) -> Case | Record:
        """Return the case for an earlier record. If there is nothing to rule on, return the record to keep."""
        if not can_follow(record, self._review):
            return record

        found = self._find_places(record)
        intact = [place for place in found if place.now.quote_intact]
        under_review = [place for place in intact if record.elsewhere or place.now.path in self._change.sources]
        if under_review:
            return self._open_case(record, [self._move(record, place) for place in under_review], quote_gone=False)

        if record.status != "open":
            return self._end(record)
        if any(place.now.path in self._change.selected for place in intact):
            # The task still selects the file, but no rule governs the file any more.
            return self._end_with_its_rule(record)
        if intact:
            # The code is still there, but its file is no longer part of the change.
            return self._end(record, status="changed")

        # The quoted code has changed.
        if not self._should_ask_judge(record, first_line_found=bool(found)):
            return self._end(record, status="changed")
        return self._open_case(record, [self._best_guess_at_place(record, found)], quote_gone=True)

    def _find_places(self, record: Record) -> list[_FoundPlace]:
        found = []
        for place, anchor in zip(record.finding.places, record.anchors, strict=False):
            if followed := follow(place, anchor, self._change):
                found.append(_FoundPlace(place, followed))
        return found

    def _move(self, record: Record, place: _FoundPlace) -> Candidate:
        finding = place.before.model_copy(update={"also": ()})
        return self._placer.move(finding, place.now.path, place.now.place, finding.quote, elsewhere=record.elsewhere)

    def _should_ask_judge(self, record: Record, *, first_line_found: bool) -> bool:
        """Whether to ask the judge what has become of a finding whose quoted code has changed."""
        if self._discussion.is_dismissed(record.finding):
            # The dismissal was given for the old code, and must not pass to new code along with the finding's name.
            return False
        if not self._review.has_work:
            return False
        if self._review.has_model_judge:
            return True
        # A judge that is a program sees only the lines around the finding, so the finding's line must be known.
        return self._review.context.task.judge and first_line_found

    def _best_guess_at_place(self, record: Record, found: Sequence[_FoundPlace]) -> Candidate:
        """Place a finding whose quote has changed: on the quote's first line if that survives, else at its old line."""
        finding = record.finding.model_copy(update={"also": ()})
        documents = self._change.documents
        if found:
            first_line = found[0].now
            quote = documents[first_line.path].quote_at(first_line.place)
            return self._placer.move(finding, first_line.path, first_line.place, quote, elsewhere=record.elsewhere)

        path = finding.path if documents.has(finding.path) else WHOLE_CHANGE
        place = documents[path].unquoted(finding.line)
        finding = self._placer.move(finding, path, place, finding.quote, elsewhere=record.elsewhere)
        # A waiver that happens to be at the old line's number was written for other code.
        return finding.model_copy(update={"waived": False, "waiver": None})

    def _open_case(self, record: Record, places: Sequence[Candidate], *, quote_gone: bool) -> Case | Record:
        """Make a case of a record at its new places. If the rules that the record cites are gone, end the record."""
        old, citing = record.finding, self._review.citing
        # A finding is waived only if all of its places are, so a place without a waiver goes first.
        first, *others = sorted(places, key=lambda place: place.waived)
        citations = [citing.cite_again(rule, first.path, elsewhere=record.elsewhere) for rule in old.rules]
        rules, severity = citing.resolve(citations, old.severity, first.path, elsewhere=record.elsewhere)
        if old.rules and not rules:
            return self._end_with_its_rule(record)

        fields = {name: Candidate.model_fields[name].default for name in (*_SET_BY_THE_JUDGE, *_SET_BY_AUTOFIX)}
        fields |= {
            "key": old.name,
            "aliases": old.aliases,
            "also": tuple(others),
            "rules": rules,
            "severity": severity,
            "carried": True,
        }
        return Case(
            first.model_copy(update=fields),
            earlier=record,
            elsewhere=record.elsewhere,
            quote_gone=quote_gone,
            wordings=list(record.wordings),
        )

    def _end_with_its_rule(self, record: Record) -> Record:
        finding = record.finding.model_copy(update={"reason": _RULE_IS_GONE})
        return self._end(record, status="dropped", finding=finding)

    def _end(self, record: Record, **fields: object) -> Record:
        """Return a record as history, which no later run follows."""
        ended_at = record.ended_at or self._review.context.repo.head
        return record.model_copy(update={"ended_at": ended_at, **fields}).as_history()


def can_follow(record: Record, review: Review) -> bool:
    """Whether this run follows a record. A file that the run leaves out keeps its records for a later run."""
    change = review.change
    if not record.anchors:
        return False
    if record.elsewhere:
        return review.has_work
    if any(place.path in change.selected for place in record.finding.places):
        return True
    # The run did not select the file. If the file could have been selected, the run has left it out on purpose.
    # Otherwise the file was deleted, renamed or reverted, and the record has to move or end.
    selectable = change.listing.paths if change.listing.merge_base else change.listing.entries
    return record.finding.path not in selectable
