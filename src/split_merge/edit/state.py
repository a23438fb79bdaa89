"""The old name of a module, until its importers have moved."""

from split_merge.edit.unit_state import UnitState as UnitState
from split_merge.edit.unit_state import draft_from as draft_from
