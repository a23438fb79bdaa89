"""What a check is to judge."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from split_merge.edit.state import UnitState
from split_merge.model.files import Blob, Change, Draft, Source
from split_merge.model.patch import joined

Files = Mapping[str, Blob | None]


@dataclass(frozen=True)
class Tree:
    """Some files as edited and as they were, on top of the run's last private commit."""

    files: Files
    """The files under test."""
    before: Files
    """The same files, as that commit has them."""
    under: Files = field(default_factory=dict)
    """Other edits that lie beneath them."""
    sources: Mapping[str, Source] = field(default_factory=dict)
    """The files in which `find` may name no place."""
    final: bool = False
    """Its verdict may decide the run, so `setup` runs on this very tree."""
    whole: bool = False
    """Commands get the whole repository, even under `workspace: sparse`."""
    prepared: Mapping[str, Change] = field(default_factory=dict)
    """In the final pass, what `before` and the lead did to the head. The commit has that already."""
    locks: Mapping[str, Change] = field(default_factory=dict)
    """The lock files that follow the edited manifests."""
    moved: Mapping[str, str] = field(default_factory=dict)
    """The old path of each file that has moved, by its new path."""
    packages: tuple[str, ...] = ()
    """The only packages in which to run a command with `{package}`."""
    units: Mapping[str, str] = field(default_factory=dict)
    """The name of each file's unit."""
    doubted: Sequence[Sequence[str]] = ()
    """The files of each unit that an early check rejected."""

    @classmethod
    def of(cls, states: Collection[UnitState], under: Files) -> Self:
        active = [state for state in states if state.patch.changes or not state.idle]
        sources = {source.path: source for state in states for source in state.unit.sources}
        return cls(
            {path: blob for state in active for path, blob in state.files.items()},
            {path: blob for state in active for path, blob in state.files_before.items()},
            under,
            sources,
            moved={path: source.old_path for path, source in sources.items() if source.old_path},
            units={path: state.unit.name for state in active for path in state.files},
        )

    @property
    def paths(self) -> list[str]:
        """What `{files}` stands for."""
        return [path for path, blob in self.files.items() if blob]

    @cached_property
    def edits(self) -> Files:
        """Every file that differs from the commit, other than those in `under`."""
        edited = {path: blob for path, blob in self.files.items() if blob != self.before.get(path)}
        return edited | {path: change.after for path, change in self.locks.items()}

    @cached_property
    def changes(self) -> Draft:
        """The diff from the head to this tree."""
        own = [Change.between(path, self.before.get(path), blob) for path, blob in self.files.items()]
        edits = [change for change in own if change.before != change.after]
        return tuple(joined(self.prepared.values(), [*edits, *self.locks.values()]).values())

    @property
    def unedited(self) -> Self:
        """The commit, with the same files under test."""
        return replace(self, files=self.before, locks={}, final=False)

    @property
    def at_head(self) -> Self:
        """The tree without its edits, and without those of `before` and the lead."""
        if not self.prepared:
            return self.unedited
        originals = {path: change.before for path, change in self.prepared.items()}
        files = {path: originals.get(path, blob) for path, blob in self.before.items()}
        return replace(self, files=files, before=files, under=originals, prepared={}, locks={})
