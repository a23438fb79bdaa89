"""The old name of a module, until its importers have moved."""

from split_merge.edit.output.complaints import Complaint as Complaint
