"""What every step of an edit run yields: changes to the tree that the step started from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from split_merge.model.files import Blob, Change, Draft
from split_merge.model.report import Problem
from split_merge.model.result import CacheKeys
from split_merge.model.stored import StoredLookup

Origin = Literal["run", "cache", "resume", "shard"]


@dataclass(frozen=True)
class Patch:
    """The work of one job. To create, delete or move a file is an ordinary change."""

    changes: Draft = ()
    notes: tuple[str, ...] = ()
    author: str | None = None
    """The subagent that made the patch, if the result lists that subagent."""
    origin: Origin = "run"
    """Work from anywhere but this run is only an offer, and is tested like new work."""
    finished: bool = True
    """False for a draft that a subagent is to go on with."""
    problem: Problem | None = None
    """Why the patch is not finished, or why a check has rejected it."""
    seen: tuple[StoredLookup, ...] = ()
    """The look-ups that the patch's author made."""
    imports: Mapping[str, str] = field(default_factory=dict)
    """The version of each imported file that it was built on, by path."""
    cache_keys: CacheKeys | None = None
    """The keys under which the merge caches a shard's patch."""


def as_overlay(changes: Iterable[Change]) -> dict[str, Blob | None]:
    """Return the new content of each changed file by path, with None for a deleted file."""
    return {change.path: change.after for change in changes}


def joined(first: Iterable[Change], then: Iterable[Change]) -> dict[str, Change]:
    """Join two patches, of which the second starts from the first, into changes to what the first started from."""
    changes = {change.path: change for change in first}
    for change in then:
        if earlier := changes.get(change.path):
            summary = " ".join(filter(None, [earlier.summary, change.summary])) or None
            changes[change.path] = replace(change, before=earlier.before, summary=summary)
        else:
            changes[change.path] = change
    return {path: change for path, change in changes.items() if change.before != change.after}
