"""The judge's stage."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from split_merge.cache.keys import identity
from split_merge.drivers.base import Meter
from split_merge.drivers.file_blocks import LEGEND, block, quoted, to_search
from split_merge.model.batches import batches
from split_merge.model.finding import WHOLE_CHANGE, Candidate, Lookup, Ruling, Rulings
from split_merge.model.task import Role
from split_merge.pool.bucket import AttemptResult, History, QueuedBucket, pack
from split_merge.review.lookups import shown
from split_merge.review.merge import Merged
from split_merge.review.rulings import check_rulings, exhibit
from split_merge.review.stages import Review, ReviewStage

_WHOLE_DIFF_BYTES = 16_000
_OTHERS_SHOWN, _MESSAGE_SHOWN = 40, 300


class CachedRuling(Ruling):
    """Its `same_as` is a finding's name, since an id only counts places."""

    lookups: tuple[Lookup, ...] | None = None


@dataclass(frozen=True)
class Claim:
    candidate: Candidate
    exhibit: dict[str, object]
    weight: int

    @property
    def name(self) -> str:
        return self.candidate.id

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(filter(None, [self.candidate.path]))


class Judge(ReviewStage[Claim, CachedRuling]):
    role: Role = "judge"

    def __init__(self, review: Review, merged: Merged) -> None:
        super().__init__(review)
        self._merged = merged
        self._names = {candidate.id: candidate.name for candidate in merged.candidates}
        self.rulings: dict[str, CachedRuling] = {}

    async def plan(self, due: Iterable[Candidate]) -> None:
        claims = []
        for candidate in due:
            ruling = self._cache.get(self._ruling_key(candidate), CachedRuling)
            shown_too = candidate.carried or self._merged.origins[candidate.id].elsewhere
            if ruling and await self._holds(ruling.lookups, shown_too=shown_too):
                self.rulings[candidate.id], self._recalled = ruling, True
                continue
            document = self._change.documents[candidate.path]
            said = exhibit(candidate, document, with_code=not self._looks)
            weight = len(json.dumps(said)) + self._looks * min(document.source.size, _WHOLE_DIFF_BYTES)
            claims.append(Claim(candidate, said, weight))
        self.buckets = pack(claims, self._context.task, "judge", workers=1)

    async def attempt(self, bucket: QueuedBucket[Claim], meter: Meter) -> AttemptResult[CachedRuling]:
        candidates = [claim.candidate for claim in bucket.units]
        exhibits = tuple(claim.exhibit for claim in bucket.units)
        material = "\n\n".join(filter(None, self._material(candidates))) if self._looks else ""
        answer = await self._ask(bucket, meter, Rulings, candidates=exhibits, material=material)
        in_prompt = shown(path for path in bucket.paths if self._change.documents.sources.get(path))
        rulings = {}
        for name, ruling in check_rulings(answer, {claim.name for claim in bucket.units}).items():
            origin = self._merged.origins[name]
            searched = [lookup for search in origin.searches for lookup in search.lookups]
            before = origin.earlier.lookups or () if origin.earlier and not origin.searches else ()
            whole = shown([WHOLE_CHANGE] * origin.elsewhere)
            said = {
                "keep": ruling.keep or bool(ruling.unsettled),
                "same_as": self._names.get(ruling.same_as or ""),
                "lookups": await self._looked_at([*searched, *before, *meter.lookups, *in_prompt, *whole]),
            }
            rulings[name] = CachedRuling(**ruling.model_dump() | said)
        return AttemptResult(rulings)

    def accept(self, bucket: QueuedBucket[Claim], unit: Claim, value: CachedRuling, history: History) -> None:
        self.rulings[unit.name] = value
        # Once the judge has ended a finding, the next run sees only what the searchers say of it.
        for candidate in filter(None, (unit.candidate, self._merged.origins[unit.name].fresh)):
            self._cache.put(self._ruling_key(candidate), value)

    def _material(self, candidates: Sequence[Candidate]) -> Iterable[str]:
        """The marked diff of the candidates' files, and what else helps to check them."""
        paths = sorted({candidate.path for candidate in candidates} - {WHOLE_CHANGE})
        if any(self._merged.origins[candidate.id].elsewhere for candidate in candidates):
            # Its tools show only the head, so for a claim across files it needs as much of the diff as fits.
            rest = (source for path, source in self._change.documents.sources.items() if path not in paths)
            sizes = sorted((source.size, source.path) for source in rest if source.size <= _WHOLE_DIFF_BYTES)
            paths += [path for _, path in next(batches(sizes, lambda one: one[0], _WHOLE_DIFF_BYTES), [])]
        yield LEGEND if paths else ""
        for path in paths:
            document = self._change.documents[path]
            yield to_search(
                document.showing([c for c in candidates if c.path == path], _WHOLE_DIFF_BYTES), quoted(path)
            )
        yield self._change.others(paths)
        searches = {id(search): search for c in candidates for search in self._merged.origins[c.id].searches}.values()
        if calls := self._lookups.told(lookup for search in searches for lookup in search.lookups):
            yield f"The searchers looked these up, and got these results:\n{block('lookups', calls)}"
        own = {candidate.id for candidate in candidates}
        others = sorted((c for c in self._merged.candidates if c.id not in own), key=lambda c: c.path not in paths)
        if rows := [
            f"{c.id} {quoted(c.path)}:{c.line} {c.messages[0][:_MESSAGE_SHOWN]}" for c in others[:_OTHERS_SHOWN]
        ]:
            yield f"Not yours to rule on, but `same_as` may name one:\n{block('findings', chr(10).join(rows))}"

    def _governed(self, bucket: QueuedBucket[Claim]) -> Iterable[str]:
        return {path for claim in bucket.units for path in self._governed_by(claim.candidate)}

    def _governed_by(self, candidate: Candidate) -> Sequence[str]:
        return self._change.governed(candidate.path, self._merged.origins[candidate.id].elsewhere)

    def _ruling_key(self, candidate: Candidate) -> list[object]:
        # An id only counts places, and shifts when another file gains a finding.
        document = self._change.documents[candidate.path]
        said = {**exhibit(candidate, document, with_code=not self._looks), "id": None}
        return self._key(self._governed_by(candidate), said, *([identity(document.source)] if self._looks else []))
