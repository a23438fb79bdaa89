"""What the judge is told of a case, and whether an earlier ruling on the case rests on the same grounds.

The two belong together: whatever is added to an exhibit has to be added to its `Basis` too.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from split_merge.model.finding import WHOLE_CHANGE, Lookup
from split_merge.model.record import Basis, Lesson, Reply
from split_merge.model.values import fingerprint
from split_merge.review.asking import Review
from split_merge.review.cases import Case, spot_of
from split_merge.review.judge import Exhibit
from split_merge.review.replies import Threads, format_for_judge
from split_merge.review.search import Search

_LESSONS_SHOWN = 5


@dataclass(frozen=True)
class Skipped:
    """Which searches this run leaves out, because the records come from a finished run of the same commit."""

    files: bool = False
    whole: bool = False

    def covers(self, case: Case) -> bool:
        return self.whole if case.elsewhere else self.files


class Grounds:
    def __init__(
        self, review: Review, cases: Sequence[Case], search: Search, threads: Threads, lessons: Sequence[Lesson]
    ) -> None:
        self._review, self._search, self._threads, self._lessons = review, search, threads, lessons
        self._judge_identity = review.identity("judge")
        self._withdrawing_replies = {
            spot_of(case.finding): threads.evidence(case.earlier)
            for case in cases
            if case.earlier and case.earlier.status == "withdrawn"
        }

    def exhibit(self, case: Case) -> Exhibit:
        facts: dict[str, object] = {"replies": format_for_judge(self._replies(case))}
        if case.earlier:
            before = case.earlier.finding
            if case.earlier.status == "open":
                facts |= {"carried": True, "kept_before_because": before.reason}
            if case.gone:
                facts |= {"gone": True, "quote_before": before.quote, "path_before": before.path}
        lessons, nearby = self.lessons(case), self._nearby(case)
        return Exhibit(case.id, case.finding, facts, case.lookups, lessons, case.elsewhere, nearby)

    def basis(self, case: Case, lookups: Sequence[Lookup]) -> Basis:
        return Basis(question=self._question_digest(case), words=self._words_digest(case), lookups=tuple(lookups))

    def ruling_is_current(self, case: Case, skipped: Skipped) -> bool:
        """Whether the last ruling on a case stands. Asking twice about the same code would leave it to chance."""
        earlier = case.earlier
        if not earlier or not earlier.rests_on or case.gone:
            return False
        if earlier.rests_on.words != self._words_digest(case):
            return False
        if skipped.covers(case):
            return True
        if earlier.status != "open" and not case.claims:
            # It has ended, and nobody claims it any more.
            return True
        if earlier.rests_on.question != self._question_digest(case):
            return False
        if not self._review.lookups.unchanged(earlier.rests_on.lookups):
            return False
        # If the searchers were shown other code and no longer report the finding, that code may have fixed it.
        return bool(case.claims) or earlier.searched == self.searched_digest(case)

    def searched_digest(self, case: Case) -> str:
        paths = [WHOLE_CHANGE] if case.elsewhere else self._search.bucket_mates.get(case.finding.path, [])
        return self._review.lookups.digest_of_files(paths)

    def lessons(self, case: Case) -> list[Lesson]:
        """Return the newest past dismissals of a finding of the same rule, or in the same file."""
        if not self._review.has_model_judge:
            return []
        path = case.finding.path
        rules = {(rule.path, rule.name) for rule in case.finding.rules}
        fitting = [one for one in self._lessons if (path and one.path == path) or rules.intersection(one.rules)]
        return fitting[:_LESSONS_SHOWN]

    def _replies(self, case: Case) -> list[Reply]:
        """Return the writers' replies to a finding. A claim in new words gets those that withdrew one at its place."""
        own = self._threads.evidence(case.earlier) if case.earlier else []
        return own or self._withdrawing_replies.get(spot_of(case.finding), [])

    def _nearby(self, case: Case) -> Collection[str]:
        """Return the other files that may show a defect across files, or the fix of one that nobody reports now."""
        if case.elsewhere:
            return self._review.change.selected
        if case.claims:
            return ()
        return self._search.bucket_mates.get(case.finding.path) or self._review.change.selected

    def _question_digest(self, case: Case) -> str:
        task, brief = self._review.context.task, self._review.context.loaded.prompt
        if not task.judge:
            return fingerprint([brief, task.concerns])[:12]
        rules = self._review.citing.digest_parts(case.finding.path, elsewhere=case.elsewhere)
        lessons = [(lesson.url, lesson.reason) for lesson in self.lessons(case)]
        return fingerprint([self._judge_identity, brief, task.scope, rules, lessons])[:12]

    def _words_digest(self, case: Case) -> str:
        if not self._review.has_model_judge:
            return ""
        return fingerprint([self._review.change.author_words, format_for_judge(self._replies(case))])[:12]
