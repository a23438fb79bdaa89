"""What earlier reviews of the same change found, from the pull request's comment and from the cache."""

from collections.abc import Mapping, Sequence

from split_merge.cache.keys import identity
from split_merge.git.listing import Listing
from split_merge.git.repo import Repo
from split_merge.model.finding import SEVERITIES, WHOLE_CHANGE, Branch, Candidate, Memory, Remembered, Ruling
from split_merge.model.values import fingerprint
from split_merge.review.judge import CachedRuling
from split_merge.review.lookups import SHOWN, shown
from split_merge.review.memory import Carried, carry, join, remember, repeats
from split_merge.review.merge import Merged, Origin
from split_merge.review.rulings import evidence_digest
from split_merge.review.scope import Scope, remember_scope
from split_merge.review.stages import Review


class EarlierRuns:
    def __init__(self, review: Review, listing: Listing, given: Memory | None, *, everything: bool) -> None:
        """`given` comes from the comment, and so is there when the cache is cold or could not be written."""
        context, task = review.context, review.context.task
        self._context, self._listing, self._change, self._lookups = context, listing, review.change, review.lookups
        self._key = fingerprint(["memory", task.name, _change(context.repo)])
        self._brief = fingerprint([context.loaded.prompt, task.concerns, task.branches, everything])[:16]
        memories = (given, context.cache.get(self._key, Memory))
        self._memory = join(*(self._still_valid(memory) for memory in memories if memory))
        self.carried: list[Carried] = []
        said = given.dismissed if given else frozenset()
        findings = (kept.finding for kept in self._memory.findings)
        self.dismissed = {one.name for one in findings if not said.isdisjoint((one.name, *one.aliases))}
        """These are not judged again: if one ended, the next claim on its line would get its name and its dismissal."""

    @property
    def branches(self) -> Sequence[Branch]:
        return self._memory.branches

    @property
    def paths_with_findings(self) -> set[str]:
        return {earlier.finding.path for earlier in self._memory.findings}

    @property
    def shown_as(self) -> dict[str, str]:
        """For each remembered place, the name of the finding as part of which it was shown."""
        findings = self._memory.findings
        return {kept.finding.name: (kept.ruling and kept.ruling.same_as) or kept.finding.name for kept in findings}

    async def check(self) -> None:
        """Find where each earlier finding is now, and what its look-ups give now."""
        documents = self._change.documents
        findings = self._memory.findings if documents.sources or self._change.whole else ()
        await self._change.open(kept.finding.path for kept in findings if kept.elsewhere)
        self.carried = list(carry(findings, documents, self._listing))
        await self._lookups.answer(lookup for one in self.carried for lookup in one.earlier.lookups or ())

    def outdated(self, merged: Merged) -> set[str]:
        """The names of the findings that no searcher repeats, and whose look-ups have changed."""
        earlier = ((c, merged.origins[c.id].earlier) for c in merged.candidates if c.carried)
        return {c.name for c, kept in earlier if kept and kept.lookups and not self._rests(kept, shown_too=True)}

    def standing_rulings(self, merged: Merged) -> dict[str, Ruling]:
        """The judge's earlier rulings to keep. Asking again about the same code would leave the finding to chance."""
        return {
            c.id: earlier.ruling or Ruling(id=c.id, keep=True, reason=earlier.finding.reason or "")
            for c in merged.candidates
            if (earlier := merged.origins[c.id].earlier)
            if c.name in self.dismissed or self._stands(c, merged.origins[c.id], earlier)
        }

    def hand_on(
        self, kept: Sequence[Candidate], merged: Merged, rulings: Mapping[str, Ruling], scope: Scope | None
    ) -> Memory:
        """Make the memory for the next run, and put it in the cache."""
        claimed = {candidate.id: candidate for candidate in merged.candidates}
        now = [
            self._remember(one, first, claimed[one.id], merged.origins[one.id], rulings.get(one.id))
            for first in kept
            for one in (first, *first.also)
        ]
        followed = {one.earlier.finding.name for one in self.carried}
        # A file that this run did not look at keeps its findings for one that does.
        unseen = [
            earlier
            for earlier in self._memory.findings
            if not self._change.documents.covers(earlier) and earlier.finding.name not in followed
            if earlier.finding.path in self._listing.entries or earlier.finding.removed or earlier.elsewhere
        ]
        branches = remember_scope(scope) if scope else self._memory.branches
        memory = Memory(brief_digest=self._brief, branches=branches, findings=(*now, *unseen))
        self._context.cache.put(self._key, memory)
        return memory

    def _remember(
        self, finding: Candidate, first: Candidate, claimed: Candidate, origin: Origin, ruling: Ruling | None
    ) -> Remembered:
        """Remember one place of the finding `first`. `claimed` is what the searchers made of it."""
        if isinstance(ruling, CachedRuling):
            lookups = list(ruling.lookups or ())
        elif origin.earlier and (ruling or not origin.searches):
            lookups = list(origin.earlier.lookups or ())
        else:
            lookups = [one for search in origin.searches for one in search.lookups]
            lookups += shown([WHOLE_CHANGE] * origin.elsewhere)
        if ruling:
            said = ruling.model_dump(include=set(Ruling.model_fields))
            ruling = Ruling(**said | {"id": "", "keep": True, "same_as": None if finding is first else first.name})
        # If the first place is mended and this one is not, a dismissal of the finding still covers it.
        aliases = finding.aliases if finding is first else tuple(dict.fromkeys((*finding.aliases, first.name)))
        severity = max(finding.severity, claimed.severity, key=SEVERITIES.index)
        counts = finding.model_copy(update={"waived": False}).counts(self._context.task.min_severity)
        excused = bool(ruling and (ruling.severity or ruling.introduced is not None) and not counts)
        # If the dismissal is taken back, the judge is due to see what has changed meanwhile.
        due = claimed.name in self.dismissed and origin.earlier and not self._stands(claimed, origin, origin.earlier)
        return remember(
            finding.model_copy(update={"aliases": aliases, "severity": severity, "messages": claimed.messages}),
            self._change.documents[finding.path],
            judged_digest=self._evidence(claimed, origin, excused=excused) if ruling and not due else None,
            ruling=ruling,
            lookups=self._lookups.as_now(lookups) if self._context.driver.is_model else None,
            elsewhere=origin.elsewhere,
        )

    def _stands(self, candidate: Candidate, origin: Origin, earlier: Remembered) -> bool:
        """Whether an earlier ruling holds. One that let the finding pass holds only for the same claims and files."""
        if earlier.judged_digest == self._evidence(candidate, origin, excused=False):
            return self._rests(earlier, shown_too=candidate.carried)
        return (
            all(repeats(earlier, message) for message in candidate.messages)
            and earlier.judged_digest == self._evidence(candidate, origin, excused=True)
            and self._rests(earlier, shown_too=True)
        )

    def _rests(self, earlier: Remembered, *, shown_too: bool) -> bool:
        """Whether its look-ups give the same results. With `shown_too`, the files of the prompts count as such."""
        if not self._context.driver.is_model:
            return True
        relevant = tuple(one for one in earlier.lookups or () if shown_too or one.tool != SHOWN)
        return earlier.lookups is not None and self._lookups.as_now(relevant) == relevant

    def _still_valid(self, memory: Memory) -> Memory:
        """Under a new brief the scope is chosen anew, and findings stay only if a judge can weigh them again."""
        if memory.brief_digest == self._brief:
            return memory
        return Memory(findings=memory.findings if self._context.task.judge else ())

    def _evidence(self, candidate: Candidate, origin: Origin, *, excused: bool) -> str:
        loaded, governed = self._context.loaded, self._change.governed(candidate.path, origin.elsewhere)
        # Without the names of the files, so that one more file under the same rules changes nothing.
        rules = sorted({rule.shown for path in governed for rule in loaded.rules.governing(path)})
        brief = loaded.prompt + ("".join(rules) if origin.elsewhere else loaded.rules.text_for(governed))
        document = self._change.documents[candidate.path]
        digest = evidence_digest(candidate, document, brief)
        return fingerprint([digest, identity(document.source)])[:16] if excused else digest


def _change(repo: Repo) -> object:
    """What stays the same from one push to the next: the pull request, or else the branch."""
    if repo.trigger:
        return repo.trigger.pull_request or repo.trigger.branch
    head = (repo.checkout.own / "HEAD").read_bytes().decode(errors="replace")
    return [str(repo.checkout.root), head if head.startswith("ref:") else None]
