"""The first half of a review: each file is searched once for each of its concerns, and the whole change once.

The search knows nothing of earlier runs. It returns the searchers' claims, which `settle.py` then compares with the
records.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from split_merge.model.events import FilesEnded
from split_merge.model.finding import WHOLE_CHANGE, Branch, Finding, Findings, Lookup
from split_merge.model.report import Problem
from split_merge.model.task import Role
from split_merge.pool.bucket import History, QueuedBucket
from split_merge.review.asking import Asking
from split_merge.review.buckets import file_buckets
from split_merge.review.context import Review
from split_merge.review.jobs import SearchJob, WholeSearchJob
from split_merge.review.lookups import as_shown
from split_merge.review.overview import describe_change
from split_merge.review.pieces import Piece
from split_merge.review.spellings import resolve_path

_WHOLE_CHANGE_CONCERN = "What is missing from the change, or does not fit across its files"
_UNKNOWN_PATH_CHARACTERS = 200


@dataclass(frozen=True)
class Claim:
    """One defect as one searcher reported it."""

    finding: Finding
    """The searcher's words, with the path corrected to that of an open document or to `WHOLE_CHANGE`."""
    concern: str
    piece: Piece | None
    """The searcher's own piece that the claim is about. None if the claim is about another file, or about no file."""
    lookups: tuple[Lookup, ...]

    @property
    def elsewhere(self) -> bool:
        return self.piece is None


class Search(Asking[Piece, Findings]):
    role: Role = "searcher"

    def __init__(self, review: Review, branches: Sequence[Branch], *, whole_change: bool) -> None:
        """`whole_change` adds one searcher that looks at the change as a whole."""
        super().__init__(review)
        self.buckets = file_buckets(review, branches)
        if whole_change:
            piece = Piece("the whole change", tuple(review.change.paths), weight=len(self._overview))
            self.buckets.insert(0, QueuedBucket("searcher-whole", (piece,), _WHOLE_CHANGE_CONCERN))
        self._searches_planned = Counter(path for bucket in self.buckets for path in _file_paths(bucket.units))
        self._searches_left = self._searches_planned.copy()
        self._failed_paths: set[str] = set()

    @property
    def claims(self) -> list[Claim]:
        claims = []
        for outcome in self.outcomes:
            own_pieces = {piece.source.path: piece for piece in outcome.units if piece.source}
            for reported in outcome.answer.findings:
                finding = self._with_exact_path(reported, list(own_pieces))
                claims.append(Claim(finding, outcome.concern or "", own_pieces.get(finding.path), outcome.lookups))
        return claims

    @property
    def finished_files(self) -> dict[str, str | None]:
        """Map each file whose searches are all done to one of its searchers, or to None if every answer was cached."""
        subagent_ids: dict[str, list[str | None]] = defaultdict(list)
        for outcome in self.outcomes:
            for path in _file_paths(outcome.units):
                subagent_ids[path].append(outcome.subagent_id)
        finished = {}
        for path, ids in subagent_ids.items():
            if len(ids) == self._searches_planned[path]:
                finished[path] = max(filter(None, ids), default=None)
        return finished

    @property
    def is_complete(self) -> bool:
        answered = sum(len(outcome.units) for outcome in self.outcomes)
        return answered == sum(len(bucket.units) for bucket in self.buckets)

    def files_shown_with(self, path: str) -> list[str]:
        """Return all the files that the searchers of `path` are shown. Empty if `path` is not searched."""
        return self._files_shown_with.get(path, [])

    async def run(self) -> None:
        for cached in self.outcomes:
            self._searches_left.subtract(_file_paths(cached.units))
        await super().run()

    def job(self, bucket: QueuedBucket[Piece], feedback: str | None) -> SearchJob | WholeSearchJob:
        review = self.review
        files = [piece.source for piece in bucket.units if piece.source]
        if not files:
            return WholeSearchJob(
                view=review.view,
                brief=review.context.loaded.prompt,
                rules=review.citing.whole_change_rules,
                feedback=feedback,
                overview=self._overview,
                author_words=review.change.author_words,
            )
        return SearchJob(
            view=review.view,
            brief=review.context.loaded.prompt,
            rules=review.rules.text_for(bucket.paths),
            feedback=feedback,
            files=files,
            concern=bucket.concern,
            siblings=bucket.siblings,
        )

    def relied_on(self, bucket: QueuedBucket[Piece], answer: Findings) -> Iterable[Lookup]:
        """Return the other files that the findings are in. The search of the whole change relies on all of it."""
        own_paths = _file_paths(bucket.units)
        named = {resolve_path(finding.path, own_paths, self.review.change.known_paths) for finding in answer.findings}
        paths = sorted(path for path in named if path and path not in own_paths)
        if not own_paths:
            paths.append(WHOLE_CHANGE)
        return as_shown(paths)

    def accept(self, bucket: QueuedBucket[Piece], unit: Piece, value: None, history: History) -> None:
        """Report progress when the last search of a file is done."""
        if unit.source:
            self._searches_left[unit.source.path] -= 1
            if not self._searches_left[unit.source.path]:
                self.review.context.log.emit(FilesEnded(done=1))

    def give_up(self, bucket: QueuedBucket[Piece], unit: Piece, problem: Problem, history: History) -> None:
        if not unit.source:
            # If the search of the whole change fails, the run fails, and no file does.
            super().give_up(bucket, replace(unit, paths=()), problem, history)
            return
        super().give_up(bucket, unit, problem, history)
        if unit.source.path not in self._failed_paths:
            self._failed_paths.add(unit.source.path)
            self.review.context.log.emit(FilesEnded(failed=1))

    def _with_exact_path(self, finding: Finding, own_paths: Sequence[str]) -> Finding:
        """Give a finding the exact path of the file that it means. If no file fits, it is about the whole change."""
        documents = self.review.change.documents
        if not finding.path.strip(" ./"):
            return finding.model_copy(update={"path": WHOLE_CHANGE, "quote": ""})
        path = resolve_path(finding.path, own_paths, self.review.change.known_paths)
        if path and documents.has(path):
            return finding.model_copy(update={"path": path})
        paths_with_quote = [path for path in own_paths if documents[path].locate(finding.quote, finding.line)]
        if len(paths_with_quote) == 1:
            return finding.model_copy(update={"path": paths_with_quote[0]})
        message = f"{finding.path[:_UNKNOWN_PATH_CHARACTERS]}: {finding.message}"
        return finding.model_copy(update={"path": WHOLE_CHANGE, "message": message})

    @cached_property
    def _files_shown_with(self) -> dict[str, list[str]]:
        shown: dict[str, set[str]] = defaultdict(set)
        for bucket in self.buckets:
            paths = _file_paths(bucket.units)
            for path in paths:
                shown[path].update(paths)
        return {path: sorted(paths) for path, paths in shown.items()}

    @cached_property
    def _overview(self) -> str:
        return describe_change(self.review.change, self.review.context.task.bucket_bytes)


def _file_paths(pieces: Iterable[Piece]) -> list[str]:
    """Return the path of each piece. The piece for the whole change has none."""
    return [piece.source.path for piece in pieces if piece.source]
