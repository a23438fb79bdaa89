"""What earlier reviews of the same change found, from the pull request's comment and from the cache."""

from collections.abc import Sequence
from functools import cached_property

from split_merge.context import RunContext
from split_merge.git.listing import Listing
from split_merge.git.repo import Repo
from split_merge.model.finding import Branch, Candidate, Memory, Ruling
from split_merge.model.values import fingerprint
from split_merge.review.locate import Documents
from split_merge.review.memory import Carried, carry, join, remember
from split_merge.review.merge import Merged
from split_merge.review.rulings import evidence_digest
from split_merge.review.scope import Scope, remember_scope


class EarlierRuns:
    def __init__(
        self, context: RunContext, listing: Listing, documents: Documents, given: Memory | None, *, everything: bool
    ) -> None:
        """`given` comes from the comment, and so is there when the cache is cold or could not be written."""
        self._context, self._listing, self._documents = context, listing, documents
        task = context.task
        self._key = fingerprint(["memory", task.name, _change(context.repo)])
        self._brief = fingerprint([context.loaded.prompt, task.concerns, task.branches, everything])[:16]
        memories = (given, context.cache.get(self._key, Memory))
        self._memory = join(*(self._still_valid(memory) for memory in memories if memory))

    @property
    def branches(self) -> Sequence[Branch]:
        return self._memory.branches

    @cached_property
    def carried(self) -> list[Carried]:
        new_names = {old: new for new, old in self._listing.old_names.items()}
        return list(carry(self._memory.findings, self._documents, new_names))

    @property
    def paths_with_findings(self) -> set[str]:
        return {earlier.finding.path for earlier in self._memory.findings}

    def standing_rulings(self, merged: Merged) -> dict[str, Ruling]:
        """The judge's earlier rulings to keep. Asking again about the same code would leave the finding to chance."""
        return {
            candidate.id: Ruling(id=candidate.id, keep=True, reason=earlier.finding.reason or "")
            for candidate in merged.candidates
            if (earlier := merged.earlier.get(candidate.id)) and earlier.judged_digest == self._evidence(candidate)
        }

    def hand_on(self, kept: Sequence[Candidate], scope: Scope | None) -> Memory:
        """Make the memory for the next run, and put it in the cache."""
        now = [remember(c, self._documents[c.path], self._evidence(c) if c.judged else None) for c in kept]
        followed = {one.earlier.finding.name for one in self.carried}
        # A file that this run did not look at keeps its findings for one that does.
        unseen = [
            earlier
            for earlier in self._memory.findings
            if earlier.finding.path not in self._documents.sources and earlier.finding.name not in followed
            if earlier.finding.path in self._listing.entries or earlier.finding.removed
        ]
        branches = remember_scope(scope) if scope else self._memory.branches
        memory = Memory(brief_digest=self._brief, branches=branches, findings=(*now, *unseen))
        self._context.cache.put(self._key, memory)
        return memory

    def _still_valid(self, memory: Memory) -> Memory:
        """Under a new brief the scope is chosen anew, and findings stay only if a judge can weigh them again."""
        if memory.brief_digest == self._brief:
            return memory
        return Memory(findings=memory.findings if self._context.task.judge else ())

    def _evidence(self, candidate: Candidate) -> str:
        loaded = self._context.loaded
        brief = loaded.prompt + loaded.rules.text_for([candidate.path])
        return evidence_digest(candidate, self._documents[candidate.path], brief)


def _change(repo: Repo) -> object:
    """What stays the same from one push to the next: the pull request, or else the branch."""
    if repo.trigger:
        return repo.trigger.pull_request or repo.trigger.branch
    head = (repo.checkout.own / "HEAD").read_bytes().decode(errors="replace")
    return [str(repo.checkout.root), head if head.startswith("ref:") else None]
