"""The old name of a module, until its importers have moved."""

from split_merge.edit.find_scope import places_in_scope as places_in_scope
