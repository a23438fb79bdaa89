"""The ways in which a tool call fails."""


class ToolError(Exception):
    """A tool call failed. The message goes back to the model."""


class UneditableFile(ToolError):
    """No call could ever change this file."""
