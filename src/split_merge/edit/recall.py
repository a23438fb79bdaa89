"""The old name of a module, until its importers have moved."""

from split_merge.edit.unit_cache import as_stored as as_stored
