"""Deciding whether each case is upheld: by this run's ruling, by an earlier ruling, or without any judge."""

from dataclasses import dataclass

from split_merge.model.finding import Candidate, Lookup, Ruling
from split_merge.model.record import Discussion, Record
from split_merge.review.cases import Case
from split_merge.review.context import Review
from split_merge.review.grounds import Grounds, SkippedSearches
from split_merge.review.judge import lesson_id
from split_merge.review.placing import Placer
from split_merge.review.search import Search

_KEPT_WITH_A_RULING = ("severity", "messages", "judged", "reason", "unsettled", "lesson")


@dataclass(frozen=True)
class DecidedCase:
    """A case, with the decision on whether its finding stays open."""

    case: Case
    finding: Candidate
    """The case's finding, with the severity, the reason and the place that the ruling gave it."""
    upheld: bool
    ruling: Ruling | None = None
    """None if the judge did not rule on the case in this run."""
    judge_lookups: tuple[Lookup, ...] = ()
    """All that was shown and looked up for `ruling`."""


class Decider:
    def __init__(
        self,
        review: Review,
        discussion: Discussion,
        placer: Placer,
        grounds: Grounds,
        skipped: SkippedSearches,
        search: Search,
    ) -> None:
        self._review = review
        self._has_judge = review.context.task.judge
        self._discussion = discussion
        self._placer = placer
        self._grounds = grounds
        self._skipped = skipped
        self._search = search

    def needs_ruling(self, case: Case) -> bool:
        return self._has_judge and not self.is_set_aside(case.finding) and not self._grounds.ruling_is_current(case)

    def is_set_aside(self, finding: Candidate) -> bool:
        """Whether a person has waived the finding in the code, or dismissed it on the pull request."""
        return finding.waived or self._discussion.is_dismissed(finding)

    def apply_ruling(self, case: Case, ruling: Ruling, judge_lookups: tuple[Lookup, ...]) -> DecidedCase:
        """Decide a case by this run's ruling. A rule's own severity outranks the judge's."""
        finding = self._move_to_judges_line(case.finding, ruling)
        citations = [f"{rule.path}:{rule.line}" for rule in finding.rules] or [ruling.rule or ""]
        rules, severity = self._review.citing.resolve(
            citations, ruling.severity or finding.severity, finding.path, elsewhere=case.elsewhere
        )
        in_scope = finding.in_scope
        if ruling.introduced is not None and not self._review.change.counts_every_line(finding.path):
            in_scope = ruling.introduced
        fields = {
            "judged": True,
            "reason": ruling.reason,
            "unsettled": bool(ruling.unsettled),
            "severity": severity,
            "rules": rules or finding.rules,
            "in_scope": in_scope,
            "lesson": self._lesson_url(case, ruling),
        }
        return DecidedCase(case, finding.model_copy(update=fields), ruling.upholds, ruling, judge_lookups)

    def decide_without_ruling(self, case: Case) -> DecidedCase:
        """Decide a case that the judge did not rule on in this run. In any doubt, the finding is upheld."""
        earlier = case.earlier
        if not earlier or self.needs_ruling(case):
            return DecidedCase(case, case.finding, upheld=True)
        if not self._has_judge:
            return DecidedCase(case, case.finding, upheld=not self._ends_without_judge(case, earlier))
        if earlier.status != "open" and not self._grounds.ruling_is_current(case):
            # The ruling that ended the finding is out of date. The judge was not asked, as the finding is set aside.
            return DecidedCase(case, case.finding, upheld=True)
        return self._keep_earlier_ruling(case, earlier)

    def _keep_earlier_ruling(self, case: Case, earlier: Record) -> DecidedCase:
        fields = {name: getattr(earlier.finding, name) for name in _KEPT_WITH_A_RULING}
        if earlier.finding.judged:
            fields["in_scope"] = earlier.finding.in_scope
        if self._skipped.covers(case) and not case.claim_count:
            fields["carried"] = earlier.finding.carried
        return DecidedCase(case, case.finding.model_copy(update=fields), upheld=earlier.status == "open")

    def _ends_without_judge(self, case: Case, earlier: Record) -> bool:
        """Under `judge: false`, a finding ends when its look-ups have changed and no searcher repeats the finding."""
        if case.claim_count or not self._search.is_complete:
            return False
        if not (earlier.rests_on and earlier.rests_on.question):
            # The comment had no room for the look-ups, so there is no telling whether they have changed.
            return False
        return not self._grounds.ruling_is_current(case)

    def _move_to_judges_line(self, finding: Candidate, ruling: Ruling) -> Candidate:
        """Move a finding whose quote is not in its file to the line where the judge sees the defect."""
        documents = self._review.change.documents
        path = ruling.path or finding.path
        if not (finding.unplaced and ruling.line and documents.has(path)):
            return finding
        document = documents[path]
        if not 0 < ruling.line <= len(document.lines) or not document.lines[ruling.line - 1].strip():
            return finding
        place = document.head_place(ruling.line)
        # `elsewhere` keeps the finding in scope wherever it moves. Only `introduced: false` takes it out of scope.
        return self._placer.move(finding, path, place, document.quote_at(place), elsewhere=True)

    def _lesson_url(self, case: Case, ruling: Ruling) -> str | None:
        """If the judge dropped the finding because of a lesson, return the link to that lesson's dismissal."""
        if ruling.upholds:
            return None
        urls = {lesson_id(lesson): lesson.url for lesson in self._grounds.lessons(case)}
        return urls.get(ruling.lesson or "")
