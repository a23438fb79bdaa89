"""The old name of a module, until its importers have moved."""

from split_merge.edit.shared_state import SharedState

Work = SharedState
