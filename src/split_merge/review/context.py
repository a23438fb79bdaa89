"""The objects that every step of a review shares."""

from collections.abc import Mapping
from dataclasses import dataclass

from split_merge.context import RunContext
from split_merge.drivers.job import View
from split_merge.model.task import Role
from split_merge.model.values import fingerprint
from split_merge.review.change import Change
from split_merge.review.citing import Citing
from split_merge.review.lookups import Lookups
from split_merge.task.rules import Rulebook
from split_merge.workspaces.files import Overlay


@dataclass(frozen=True)
class Review:
    """The objects that every step of a review works with."""

    context: RunContext
    change: Change
    view: View
    lookups: Lookups
    citing: Citing

    @classmethod
    def of(cls, context: RunContext, change: Change, overlay: Overlay | None = None) -> "Review":
        """Set up the review of a change. With `overlay`, subagents' tools see the head with those edits on top."""
        view = View(context.workspaces, overlay or {}, change.listing.merge_base)
        lookups = Lookups(context, change, view)
        return cls(context, change, view, lookups, Citing(context.loaded.rules, change.paths))

    @property
    def rules(self) -> Rulebook:
        return self.context.loaded.rules

    @property
    def scripts(self) -> Mapping[str, str]:
        """The hashes of the repository's files that the driver's command names."""
        return self.context.driver.tracked_programs(self.change.listing.entries)

    def identity(self, role: Role) -> str:
        """Return a digest of who does a role's work: the server, the model and its instructions, or the program."""
        return fingerprint([self.context.driver.identity(role), self.scripts])

    @property
    def has_work(self) -> bool:
        return bool(self.change.sources) or self.change.needs_whole_search

    @property
    def has_model_judge(self) -> bool:
        """Whether the judge is a model. The judge may also be a program, or be switched off."""
        return self.context.task.judge and self.context.driver.is_model
