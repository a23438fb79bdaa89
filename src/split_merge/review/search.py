"""The search: each file once for each of its concerns, and the whole change once. It knows nothing of earlier runs."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from split_merge.drivers.file_blocks import LEGEND, quoted, to_search
from split_merge.model.batches import batches
from split_merge.model.diff import Touched, hunk_ranges, numbered
from split_merge.model.events import FilesEnded
from split_merge.model.files import Source, Unit
from split_merge.model.finding import WHOLE_CHANGE, Branch, Finding, Findings, Lookup
from split_merge.model.report import Problem
from split_merge.model.task import Role
from split_merge.model.values import first_few
from split_merge.pool.bucket import History, QueuedBucket
from split_merge.review.asking import Asking, Review
from split_merge.review.buckets import stable_buckets
from split_merge.review.jobs import SearchJob, WholeSearchJob
from split_merge.review.locate import resolve_path
from split_merge.review.lookups import shown

ACROSS_FILES = "What is missing from the change, or does not fit across its files"
# A searcher finds less in a longer prompt, and a push pays again for each bucket that it touches.
_BUCKET_WEIGHT = 100_000
# Dense text, such as a fixture, has a token for every two bytes. A part of this size fits any hosted model's context.
_PART_BYTES = 100_000
_LINE_NUMBER_BYTES = 8
_WHOLE_DIFF_BYTES = 60_000
_RANGES_NAMED = 8
_ONE_PART = "(This is your part of the file. Other searchers have the rest.)"


@dataclass(frozen=True)
class Piece:
    """What is searched as one: a file, a part of a large file, or with no `source` the change as a whole."""

    name: str
    paths: tuple[str, ...]
    weight: int
    source: Source | None = None
    lines: frozenset[tuple[bool, int]] | None = None
    """For a part, the lines in it, each as whether it was removed and its number."""


@dataclass(frozen=True)
class Claim:
    """One thing that one searcher said."""

    finding: Finding
    """Its path is that of a document, or `WHOLE_CHANGE`."""
    concern: str
    piece: Piece | None
    """The searcher's own piece that it is about. None if it is about another file, or about none."""
    lookups: tuple[Lookup, ...]


class Search(Asking[Piece, Findings]):
    role: Role = "searcher"

    def __init__(self, review: Review, branches: Sequence[Branch], *, whole: bool) -> None:
        super().__init__(review)
        self.buckets = self._file_buckets(branches)
        if whole:
            self.buckets.insert(0, self._whole_bucket())
        self._pieces_left = Counter(path for bucket in self.buckets for path in _own_paths(bucket.units))
        self._failed_paths: set[str] = set()

    @property
    def claims(self) -> list[Claim]:
        claims = []
        for outcome in self.outcomes:
            own = {piece.source.path: piece for piece in outcome.units if piece.source}
            for finding in outcome.answer.findings:
                named = self._named(finding, list(own))
                claims.append(Claim(named, outcome.concern or "", own.get(named.path), outcome.lookups))
        return claims

    @property
    def finished(self) -> dict[str, str | None]:
        """The files whose searches are all done, each with a subagent that did one. None if the cache had them all."""
        wanted = Counter(path for bucket in self.buckets for path in _own_paths(bucket.units))
        subagents: dict[str, list[str]] = {}
        for outcome in self.outcomes:
            for path in _own_paths(outcome.units):
                subagents.setdefault(path, []).append(outcome.subagent_id or "")
        return {path: max(done) or None for path, done in subagents.items() if len(done) == wanted[path]}

    @property
    def complete(self) -> bool:
        return sum(len(outcome.units) for outcome in self.outcomes) == sum(len(one.units) for one in self.buckets)

    @cached_property
    def bucket_mates(self) -> dict[str, list[str]]:
        """For each file, all the files that its searchers are shown."""
        mates: dict[str, set[str]] = {}
        for bucket in self.buckets:
            own = _own_paths(bucket.units)
            for path in own:
                mates.setdefault(path, set()).update(own)
        return {path: sorted(paths) for path, paths in mates.items()}

    async def run(self) -> None:
        for outcome in self.outcomes:
            self._pieces_left.subtract(_own_paths(outcome.units))
        await super().run()

    def job(self, bucket: QueuedBucket[Piece], feedback: str | None) -> SearchJob | WholeSearchJob:
        review, brief = self.review, self.review.context.loaded.prompt
        files = [piece.source for piece in bucket.units if piece.source]
        if not files:
            return WholeSearchJob(
                view=review.view,
                brief=brief,
                rules=review.citing.whole_change_rules,
                feedback=feedback,
                overview=self._overview,
                author_words=review.change.author_words,
            )
        return SearchJob(
            view=review.view,
            brief=brief,
            rules=review.rules.text_for(bucket.paths),
            feedback=feedback,
            files=files,
            concern=bucket.concern,
            siblings=bucket.siblings,
        )

    def relied_on(self, bucket: QueuedBucket[Piece], answer: Findings) -> Iterable[Lookup]:
        """Return the other files that the findings are in and, for the search of the whole change, all of it."""
        own = _own_paths(bucket.units)
        named = {resolve_path(finding.path, own, self.review.change.repository) for finding in answer.findings}
        others = sorted(path for path in named if path and path not in own)
        return shown(others if own else [*others, WHOLE_CHANGE])

    def accept(self, bucket: QueuedBucket[Piece], unit: Piece, value: None, history: History) -> None:
        if unit.source:
            self._pieces_left[unit.source.path] -= 1
            if not self._pieces_left[unit.source.path]:
                self.review.context.log.emit(FilesEnded(done=1))

    def give_up(self, bucket: QueuedBucket[Piece], unit: Piece, problem: Problem, history: History) -> None:
        super().give_up(bucket, unit if unit.source else replace(unit, paths=()), problem, history)
        if unit.source and unit.source.path not in self._failed_paths:
            self._failed_paths.add(unit.source.path)
            self.review.context.log.emit(FilesEnded(failed=1))

    def _named(self, finding: Finding, own: Sequence[str]) -> Finding:
        """Give a finding the exact path of the file that it means. If no file fits, it is about the whole change."""
        change = self.review.change
        if not finding.path.strip(" ./"):
            return finding.model_copy(update={"path": WHOLE_CHANGE, "quote": ""})
        path = resolve_path(finding.path, own, change.repository)
        if path and change.documents.has(path):
            return finding.model_copy(update={"path": path})
        holding = [path for path in own if change.documents[path].locate(finding.quote, finding.line)]
        if len(holding) == 1:
            return finding.model_copy(update={"path": holding[0]})
        return finding.model_copy(update={"path": WHOLE_CHANGE, "message": f"{finding.path[:200]}: {finding.message}"})

    def _file_buckets(self, branches: Sequence[Branch]) -> list[QueuedBucket[Piece]]:
        """Put files with the same concerns and rules together, so that all concerns share one cached prompt prefix."""
        task, change = self.review.context.task, self.review.change
        concerns_of: dict[str, list[int]] = {}
        for number, branch in enumerate(branches):
            for path in branch.paths:
                concerns_of.setdefault(path, []).append(number)
        groups: dict[tuple[tuple[int, ...], tuple[str, ...]], list[Piece]] = {}
        for path, numbers in concerns_of.items():
            rules = () if change.small else tuple(rule.path for rule in self.review.rules.governing(path))
            groups.setdefault((tuple(numbers), rules), []).extend(self._pieces(path))

        shares: list[tuple[tuple[Piece, ...], tuple[int, ...]]] = []
        for (concerns, _), pieces in groups.items():
            if change.small:
                shares.append((tuple(pieces), concerns))
                continue
            for bucket in stable_buckets(pieces, task.bucket_files, min(task.bucket_bytes, _BUCKET_WEIGHT)):
                shares.append((bucket, concerns))
        shares.sort(key=lambda share: -sum(piece.weight for piece in share[0]))
        return [
            QueuedBucket(
                f"searcher{number + 1}-{index}",
                bucket,
                branches[number].concern,
                siblings=len(concerns) - 1,
                peers=len(shares),
            )
            for index, (bucket, concerns) in enumerate(shares)
            for number in concerns
        ]

    def _pieces(self, path: str) -> list[Piece]:
        """Return a file whole or, if it is too large for one searcher, in parts."""
        context, document = self.review.context, self.review.change.documents[path]
        source, most = self.review.change.sources[path], context.task.bucket_bytes
        # In a file of very short lines, the lines' numbers take more room than the text.
        number_bytes = 0 if source.hunks_only else _LINE_NUMBER_BYTES * len(document.lines or document.base_lines)
        fits = source.size <= most and source.size + number_bytes <= 2 * _PART_BYTES
        if fits or not context.driver.is_model:
            return [Piece(path, (path,), Unit((source,)).weight, source)]
        text = source.excerpt if source.hunks_only else numbered(document.lines, Touched.by(source.diff or ""))
        part_bytes = min(most // 2, _PART_BYTES)
        pieces = []
        parts = batches(_cut_rows(text, part_bytes), lambda row: len(row[1].encode()) + 1, part_bytes)
        for number, rows in enumerate(parts, 1):
            part = "\n".join([_ONE_PART, *(row for _, row in rows)])
            lines = frozenset(line for line, _ in rows if line)
            shown_part = replace(source, hunks_only=True, part=part)
            # With the weight of a full bucket, no two parts of one file share a searcher.
            weight = min(most, _BUCKET_WEIGHT)
            pieces.append(Piece(f"{path} (part {number})", (path,), weight, shown_part, lines))
        return pieces

    def _whole_bucket(self) -> QueuedBucket[Piece]:
        whole = Piece("the whole change", tuple(self.review.change.paths), len(self._overview))
        return QueuedBucket("searcher-whole", (whole,), ACROSS_FILES)

    @cached_property
    def _overview(self) -> str:
        """List the changed files, and show what the change added to the selected ones and removed from them."""
        change = self.review.change
        rows = [f"- {quoted(path)} {change.fate(path)}{self._changed_lines(path)}" for path in change.paths]
        listed = next(batches(rows, len, self.review.context.task.bucket_bytes), [])
        parts = ["\n".join(["The files are:", *listed])]
        if len(listed) < len(rows):
            parts.append(f"{len(rows) - len(listed):,} more do not fit here.")
        sources = [change.documents[path].source for path in change.selected if change.documents.has(path)]
        fitting = smallest(sources, min(_WHOLE_DIFF_BYTES, self.review.context.task.bucket_bytes))
        if fitting:
            parts += [LEGEND, *(to_search(source, quoted(source.path)) for source in fitting)]
        if len(fitting) < len(rows):
            parts.append("Read the other files, and their old versions, where a rule could concern them.")
        return "\n\n".join(parts)

    def _changed_lines(self, path: str) -> str:
        source = self.review.change.sources.get(path)
        if not (source and source.base and source.diff):
            return ""
        ranges = [f"{first}-{last}" for first, last in hunk_ranges(source.diff)]
        return f", within lines {first_few(ranges, _RANGES_NAMED)}" if ranges else ""


def smallest(sources: Iterable[Source], most_bytes: int) -> list[Source]:
    """Return as many of these files as fit into so many bytes, in the order of their paths."""
    ranked = sorted((source for source in sources if source.size <= most_bytes), key=lambda one: (one.size, one.path))
    return sorted(next(batches(ranked, lambda source: source.size, most_bytes), []), key=lambda source: source.path)


def _cut_rows(text: str, part_bytes: int) -> Iterable[tuple[tuple[bool, int] | None, str]]:
    """Yield the rows of a numbered text, each with its line. A row that would not fit a part is cut, with overlap."""
    # A character has up to four bytes.
    step, overlap = max(part_bytes // 4, 1), min(part_bytes // 20, 200)
    for row in text.split("\n"):
        number = row.partition("\t")[0]
        line = (number.startswith("-"), int(number.lstrip("+-"))) if number.lstrip("+-").isdigit() else None
        for start in range(0, len(row), step):
            yield line, row[max(start - overlap, 0) : start + step]


def _own_paths(pieces: Iterable[Piece]) -> list[str]:
    return [piece.source.path for piece in pieces if piece.source]
