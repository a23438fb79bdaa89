"""The old name of a module, until its importers have moved."""

from split_merge.edit.check_runner import CheckRunner

Checks = CheckRunner
