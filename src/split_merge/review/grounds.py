"""The grounds of a ruling: the evidence that the judge is given for a case, and whether that evidence has changed.

The two belong together. Whatever is added to a case's `Exhibit` has to be added to its `Basis` too, or an earlier
ruling would stand although the judge would now be shown something else.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from split_merge.model.finding import WHOLE_CHANGE, Lookup
from split_merge.model.record import Basis, Lesson, Reply
from split_merge.model.values import fingerprint
from split_merge.review.cases import Case, Spot, spot_of
from split_merge.review.context import Review
from split_merge.review.judge import Exhibit
from split_merge.review.replies import Threads, format_for_judge
from split_merge.review.search import Search

_LESSONS_SHOWN = 5


@dataclass(frozen=True)
class SkippedSearches:
    """The searches that this run leaves out, because its records come from a finished run of the same commit."""

    files: bool = False
    whole_change: bool = False

    def covers(self, case: Case) -> bool:
        """Whether the search that would have reported this case was left out."""
        return self.whole_change if case.elsewhere else self.files


class Grounds:
    """Builds each case's `Exhibit` for the judge, and the `Basis` that is stored with the ruling."""

    def __init__(
        self,
        review: Review,
        cases: Sequence[Case],
        search: Search,
        skipped: SkippedSearches,
        threads: Threads,
        lessons: Sequence[Lesson],
    ) -> None:
        self._review = review
        self._search = search
        self._skipped = skipped
        self._threads = threads
        self._lessons = lessons
        self._judge_identity = review.identity("judge")
        self._replies_that_withdrew: dict[Spot, list[Reply]] = {}
        for case in cases:
            if case.earlier and case.earlier.status == "withdrawn":
                self._replies_that_withdrew[spot_of(case.finding)] = threads.evidence(case.earlier)

    def exhibit(self, case: Case) -> Exhibit:
        """Collect all that the judge is told of a case."""
        facts: dict[str, object] = {"replies": format_for_judge(self._replies(case))}
        if case.earlier:
            before = case.earlier.finding
            if case.earlier.status == "open":
                facts |= {"carried": True, "kept_before_because": before.reason}
            if case.quote_gone:
                facts |= {"gone": True, "quote_before": before.quote, "path_before": before.path}
        return Exhibit(
            case.id,
            case.finding,
            facts,
            lookups=case.lookups,
            lessons=self.lessons(case),
            elsewhere=case.elsewhere,
            related_paths=self._related_paths(case),
        )

    def basis(self, case: Case, lookups: Sequence[Lookup]) -> Basis:
        """Digest the grounds of a ruling, so that a later run can tell whether they have changed."""
        return Basis(question=self._question_digest(case), words=self._words_digest(case), lookups=tuple(lookups))

    def ruling_is_current(self, case: Case) -> bool:
        """Whether the last ruling on a case still stands. Asking twice about the same code would leave it to chance."""
        earlier = case.earlier
        if not earlier or not earlier.rests_on or case.quote_gone:
            return False
        if earlier.rests_on.words != self._words_digest(case):
            return False
        if self._skipped.covers(case):
            return True
        if earlier.status != "open" and not case.claim_count:
            # The finding has ended, and no searcher reports it any more.
            return True
        if earlier.rests_on.question != self._question_digest(case):
            return False
        if not self._review.lookups.unchanged(earlier.rests_on.lookups):
            return False
        if case.claim_count:
            return True
        # No searcher reports the finding now. If the searchers were shown new code, that code may have fixed it.
        return earlier.searched == self.searched_digest(case)

    def searched_digest(self, case: Case) -> str:
        """Digest the files that were shown to the searchers who would report this case."""
        if case.elsewhere:
            return self._review.lookups.digest_of_files([WHOLE_CHANGE])
        return self._review.lookups.digest_of_files(self._search.files_shown_with(case.finding.path))

    def lessons(self, case: Case) -> list[Lesson]:
        """Return the newest past dismissals of findings that cited the same rule, or were in the same file."""
        if not self._review.has_model_judge:
            return []
        path = case.finding.path
        rules = {(rule.path, rule.name) for rule in case.finding.rules}
        relevant = []
        for lesson in self._lessons:
            if (path and lesson.path == path) or rules.intersection(lesson.rules):
                relevant.append(lesson)
        return relevant[:_LESSONS_SHOWN]

    def _replies(self, case: Case) -> list[Reply]:
        """Return the replies that are evidence in a case.

        A case without replies gets those that withdrew another finding on its line, since it may be that finding in new
        words.
        """
        own = self._threads.evidence(case.earlier) if case.earlier else []
        return own or self._replies_that_withdrew.get(spot_of(case.finding), [])

    def _related_paths(self, case: Case) -> Collection[str]:
        """Return the other changed files that the judge may need to see."""
        if case.elsewhere:
            return self._review.change.selected
        if case.claim_count:
            return ()
        # No searcher reports the finding now, and the fix may be in any file that its searchers saw.
        return self._search.files_shown_with(case.finding.path) or self._review.change.selected

    def _question_digest(self, case: Case) -> str:
        """Digest who judges a case, and by which brief, rules and lessons."""
        task, brief = self._review.context.task, self._review.context.loaded.prompt
        if not task.judge:
            return fingerprint([brief, task.concerns])[:12]
        rules = self._review.citing.rule_texts(case.finding.path, elsewhere=case.elsewhere)
        lessons = [(lesson.url, lesson.reason) for lesson in self.lessons(case)]
        return fingerprint([self._judge_identity, brief, task.scope, rules, lessons])[:12]

    def _words_digest(self, case: Case) -> str:
        """Digest what people have written that the judge reads: the author's description, and the replies."""
        if not self._review.has_model_judge:
            return ""
        return fingerprint([self._review.change.author_words, format_for_judge(self._replies(case))])[:12]
