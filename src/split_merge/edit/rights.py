"""Decides which files a subagent that works alone may write. An editor may write only the files of its own units."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from split_merge.context import RunContext
from split_merge.drivers.job import Action
from split_merge.git.generated import says_generated
from split_merge.git.listing import lineage
from split_merge.git.selection import patterns_of
from split_merge.git.skips import by_content, by_name_and_mode
from split_merge.git.store import Entry
from split_merge.model.files import Change
from split_merge.model.report import Problem
from split_merge.model.values import check_path


@dataclass(frozen=True)
class Rights:
    """The files that one subagent may edit, create or delete."""

    context: RunContext
    tracked: Mapping[str, Entry]
    selected: Collection[str] = ()
    whole_tree: bool = False
    """Every file that `include` and `exclude` allow counts as selected."""
    protected: Collection[str] = ()
    """Files that may not be written, even if they are selected."""

    def may(self, action: Action, path: str) -> bool:
        """Whether the subagent may edit, create or delete a file, going by its path alone."""
        if path in self.protected or self._is_off_limits(path):
            return False
        if action != "edit" and self.context.task.scope == "lines":
            return False
        if path in self.selected:
            return True
        return (self.whole_tree or action == "create") and self._matches_patterns(path) and self._could_be_text(path)

    def audit(self, changes: Iterable[Change]) -> Problem | None:
        """Find a change that `may` forbids, or a change to an unselected file whose content is binary or generated."""
        for change in changes:
            action = _action_of(change)
            if not self.may(action, change.path) or self._has_forbidden_content(change):
                message = f"It may not {action} {change.path}. Leave that file as it was."
                return Problem(kind="out_of_scope", message=message, path=change.path)
        return None

    def _has_forbidden_content(self, change: Change) -> bool:
        if not change.before or change.path in self.selected:
            return False
        return bool(by_content(change.before.content) or says_generated(change.path, change.before.content))

    def _is_off_limits(self, path: str) -> bool:
        """Whether a file controls later runs, as a workflow does, or has a name that no subagent can be given."""
        try:
            check_path(path)
        except ValueError:
            return True
        if path.startswith("~") or path.lower().startswith(".github/workflows/"):
            return True
        return self.context.loaded.steers(path) or self.context.repo.is_output(path)

    def _could_be_text(self, path: str) -> bool:
        """Whether a path is no link, submodule, lock file or generated file, and lies in no link or submodule."""
        entry = self.tracked.get(path)
        if by_name_and_mode(path, entry.mode if entry else ""):
            return False
        return not any(parent in self.tracked and not self.tracked[parent].is_file for parent in lineage(path)[1:])

    @cached_property
    def _matches_patterns(self) -> Callable[[str], bool]:
        return patterns_of(self.context.task)


def _action_of(change: Change) -> Action:
    if not change.before:
        return "create"
    return "edit" if change.after else "delete"
