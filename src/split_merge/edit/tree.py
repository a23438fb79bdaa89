"""The tree that a check runs on: the start commit, with some edits on top."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from split_merge.edit.unit_state import UnitState
from split_merge.model.files import Blob, Change, Draft, Source
from split_merge.model.patch import as_overlay, joined

Files = Mapping[str, Blob | None]
"""The content of files, by path. None stands for a file that does not exist."""


@dataclass(frozen=True)
class Tree:
    """The files that a check is to test, and everything that lies beneath them.

    From the top down, a tree consists of:

        files and lock_files    the edits under test
        other_edits             other units' edits, which are not under test
        committed_changes       the work of `before` and the lead; with the head, this is the start commit
        the head                the user's commit
    """

    files: Files = field(default_factory=dict)
    """The files under test, edited or not."""
    originals: Files = field(default_factory=dict)
    """The same files, as the start commit has them."""
    other_edits: Files = field(default_factory=dict)
    sources: Mapping[str, Source] = field(default_factory=dict)
    """The selected files, in which `find` must name no place."""
    committed_changes: Mapping[str, Change] = field(default_factory=dict)
    """Left empty for the early checks, which test only an editor's work."""
    lock_files: Mapping[str, Change] = field(default_factory=dict)
    """What `fix` and `setup` did to the lock files of the edited manifests."""
    old_paths: Mapping[str, str] = field(default_factory=dict)
    """The old path of each file that has moved, by its new path."""
    unit_names: Mapping[str, str] = field(default_factory=dict)
    """The name of each file's unit, by path."""
    rejected_early: Sequence[Sequence[str]] = ()
    """The paths of each unit that an early check rejected."""
    packages: tuple[str, ...] = ()
    """If set, a command with `{package}` runs only in these packages."""
    is_final: bool = False
    """The result may decide the run, so `setup` runs again with the edits."""
    needs_whole_repo: bool = False
    """Commands get the whole repository, even under `workspace: sparse`."""

    @classmethod
    def of_units(cls, states: Collection[UnitState], other_edits: Files | None = None) -> Self:
        """Return the tree that tests the work on these units."""
        files: dict[str, Blob | None] = {}
        originals: dict[str, Blob | None] = {}
        unit_names: dict[str, str] = {}
        for state in states:
            if state.patch.changes or not state.idle:
                files |= state.files
                originals |= state.files_before
                unit_names |= dict.fromkeys(state.files, state.unit.name)
        sources = {source.path: source for state in states for source in state.unit.sources}
        old_paths = {path: source.old_path for path, source in sources.items() if source.old_path}
        return cls(files, originals, other_edits or {}, sources, old_paths=old_paths, unit_names=unit_names)

    @classmethod
    def of_changes(cls, changes: Collection[Change]) -> Self:
        """Return the tree that tests these changes to the start commit."""
        return cls(as_overlay(changes), {change.path: change.before for change in changes})

    @property
    def paths(self) -> list[str]:
        """The paths that `{files}` stands for: the files under test, except for deleted ones."""
        return [path for path, blob in self.files.items() if blob]

    @cached_property
    def edits(self) -> Files:
        """The files under test that differ from the start commit, and the changed lock files."""
        edited = {path: blob for path, blob in self.files.items() if blob != self.originals.get(path)}
        return edited | {path: change.after for path, change in self.lock_files.items()}

    @cached_property
    def changes(self) -> Draft:
        """The diff from the head to this tree, without `other_edits`."""
        compared = [Change.between(path, self.originals.get(path), blob) for path, blob in self.files.items()]
        edits = [change for change in compared if change.before != change.after]
        return tuple(joined(self.committed_changes.values(), [*edits, *self.lock_files.values()]).values())

    @property
    def unedited(self) -> Self:
        """The same tree, with the files under test as the start commit has them."""
        return replace(self, files=self.originals, lock_files={}, is_final=False)

    @property
    def at_head(self) -> Self:
        """The same tree without its edits, and also without the work of `before` and the lead."""
        if not self.committed_changes:
            return self.unedited
        reverted = {path: change.before for path, change in self.committed_changes.items()}
        files = {path: reverted.get(path, blob) for path, blob in self.originals.items()}
        return replace(self, files=files, originals=files, other_edits=reverted, committed_changes={}, lock_files={})
