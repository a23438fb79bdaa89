"""Putting a finding on a line of a file. The line decides whether the finding is in scope, and whether it is waived."""

from dataclasses import dataclass

from split_merge.model.finding import Candidate, CitedRule, Severity, Waiver
from split_merge.model.record import Discussion
from split_merge.model.values import fingerprint
from split_merge.review.citing import most_severe
from split_merge.review.context import Review
from split_merge.review.locate import Place
from split_merge.review.search import Claim
from split_merge.review.waivers import Waivers


@dataclass(frozen=True)
class PlacedClaim:
    """A searcher's claim, on the line where its quote really is and with the rule that it really cites."""

    original: Claim
    finding: Candidate
    place: Place
    wording: str
    """A digest of the claim's message, severity and rules."""

    @property
    def message(self) -> str:
        return self.original.finding.message


class Placer:
    """Places new claims, and moves findings whose code has moved."""

    def __init__(self, review: Review, discussion: Discussion) -> None:
        self._review = review
        self._change = review.change
        self._task = review.context.task
        self._waivers = Waivers(self._task.name, self._change.documents)
        self._author_may_write = _author_may_write(review, discussion)

    def place_claim(self, claim: Claim) -> PlacedClaim:
        """Make a finding of a searcher's claim."""
        reported = claim.finding
        rules, severity = self._rules_and_severity(claim)
        finding = Candidate(
            id="",
            path=reported.path,
            line=1,
            quote=reported.quote,
            severity=severity,
            messages=(reported.message,),
            concerns=(claim.concern,),
            rules=rules,
        )
        place = self._find_quote(claim)
        finding = self.move(finding, reported.path, place, reported.quote, elsewhere=claim.elsewhere)

        cited = [(rule.path, rule.name, self._review.rules.words(rule)) for rule in rules]
        wording = fingerprint([reported.message, severity, cited])[:12]
        return PlacedClaim(claim, finding, place, wording)

    def move(self, finding: Candidate, path: str, place: Place, quote: str, *, elsewhere: bool) -> Candidate:
        """Return a finding at a new place, with the scope and the waiver that apply there."""
        waiver = refusal = None
        if comment := self._waivers.covering(path, place):
            refusal = comment.refusal(self._task.waivers, author_may_write=self._author_may_write)
            if not refusal:
                waiver = Waiver(how="code", reason=comment.reason)
        fields = {
            "path": path,
            "line": place.line,
            "quote": quote,
            "removed": place.removed,
            "head_line": place.head_line,
            "unplaced": not place.quoted and bool(quote.strip()),
            "in_scope": self._change.counts_every_line(path) or place.near or elsewhere,
            "waived": waiver is not None,
            "waiver": waiver,
            "waiver_refused": refusal is not None,
            "waiver_refusal": refusal,
        }
        return finding.model_copy(update=fields)

    def _rules_and_severity(self, claim: Claim) -> tuple[tuple[CitedRule, ...], Severity]:
        reported, citing = claim.finding, self._review.citing
        rules, severity = citing.resolve([reported.rule], reported.severity, reported.path, elsewhere=claim.elsewhere)
        if not rules and not self._task.prompt and not self._review.has_model_judge:
            # With no brief, the claim must be the breach of some rule. No judge will say which, so assume the worst.
            severity = most_severe([severity, *citing.severities(reported.path)])
        return rules, severity

    def _find_quote(self, claim: Claim) -> Place:
        """Find a claim's quote. Of several equal lines, prefer a line that the searcher saw and that has no waiver."""
        reported = claim.finding
        document = self._change.documents[reported.path]
        likeliest = document.locate(reported.quote, reported.line)
        if not likeliest:
            return document.unquoted(reported.line)

        def drawbacks(place: Place) -> tuple[bool, bool]:
            unseen = claim.piece is not None and not claim.piece.shows(place)
            waived = place.line != reported.line and self._waivers.covering(reported.path, place) is not None
            return unseen, waived

        def distance(place: Place) -> tuple[int, int]:
            return abs(place.line - reported.line), place.line

        if not any(drawbacks(likeliest)):
            return likeliest
        copies = sorted(document.occurrences(reported.quote), key=distance)
        return min([likeliest, *copies], key=drawbacks)


def _author_may_write(review: Review, discussion: Discussion) -> bool:
    if discussion.author_may_write is not None:
        return discussion.author_may_write
    trigger = review.context.repo.trigger
    return not (trigger and (trigger.fork or trigger.dependabot))
