"""Follows the tool calls in Claude Code's events, to record what the model saw and what it changed."""

import glob
import re
from dataclasses import dataclass
from typing import Any

from split_merge.drivers.tool_log import ANSWER_TOOL, LOOKUP_TOOLS, ToolLog

MANAGED_SETTINGS = (
    "Your organisation's managed settings for Claude Code outrank ours. Ask its administrator, or set `driver: api`."
)
_PROTECTED_NAME = "Claude Code refuses to edit a file of this name or kind."


@dataclass
class Call:
    """One tool call by the model."""

    tool: str
    arguments: dict[str, Any]
    path: str
    """The file that the call names, relative to the repository if it is inside. Empty if the call names no file."""
    succeeded: bool | None = None
    """None until its result has come."""

    @property
    def writes(self) -> bool:
        """Whether the call may be an edit. A call of an unknown tool counts, since the model may have meant to edit."""
        return self.tool not in (*LOOKUP_TOOLS, ANSWER_TOOL)


class Calls:
    """Pairs each tool call with its result, and records both in the `ToolLog`."""

    def __init__(self, tool_log: ToolLog) -> None:
        self.tool_log = tool_log
        self.latest: list[Call] = []
        """The calls of the model's last response."""
        self._response_id = ""
        self._by_id: dict[str, Call] = {}

    @property
    def pending_edits(self) -> list[Call]:
        """The edits of the last response that have no result. Claude Code exits at once when its allowance is spent."""
        return [call for call in self.latest if call.writes and call.succeeded is None]

    def take_response(self, message: dict[str, Any]) -> None:
        """Record a response's calls. Claude Code sends each block as an event of its own, under the response's id."""
        if message["id"] != self._response_id:
            self._response_id = message["id"]
            self.latest = []
            self.tool_log.record_results_delivered()
        for block in message["content"]:
            if block["type"] != "tool_use":
                continue
            file_path = str(block["input"].get("file_path", ""))
            call = Call(block["name"], block["input"], self.tool_log.relative(file_path) if file_path else "")
            self.latest.append(self._by_id.setdefault(block["id"], call))

    def take_results(self, event: dict[str, Any]) -> None:
        """Record the tool results in a `user` event."""
        for block in event["message"]["content"]:
            call = self._by_id[block["tool_use_id"]]
            call.succeeded = not block.get("is_error")
            if call.tool in LOOKUP_TOOLS:
                self._record_lookup(call, event)
            elif call.writes and call.succeeded:
                self.tool_log.edited.add(call.path)
            elif call.writes:
                self._record_failed_edit(call, re.sub(r"</?tool_use_error>", "", str(block["content"])))

    def remove_half_written_files(self) -> None:
        """Clean up after an exit in mid-edit. Claude Code writes a file under another name first, then renames it."""
        root = self.tool_log.root
        for call in self.pending_edits:
            if root and call.path and not call.path.startswith(("/", "../")):
                for leftover in root.glob(f"{glob.escape(call.path)}.tmp.[0-9]*.{'[0-9a-f]' * 12}"):
                    leftover.unlink()

    def _record_lookup(self, call: Call, event: dict[str, Any]) -> None:
        arguments = call.arguments
        without_braces = re.sub(r"\{[^}]*\}", "", str(arguments.get("glob", "")))
        if re.search(r"[\s,]", without_braces):
            # Our own Grep could not repeat a search with a list of globs. So record a search of all files, which
            # covers those too. The model's own search is not changed.
            arguments = {**arguments, "glob": ""}
        self.tool_log.record_lookup(call.tool, arguments, failed=not call.succeeded)
        if call.tool == "Read" and call.succeeded:
            file = event["tool_use_result"]["file"]
            # Claude Code counts one line too many: the empty text after the final newline.
            self.tool_log.record_read(call.path, file["startLine"], file["numLines"], max(file["totalLines"] - 1, 1))

    def _record_failed_edit(self, call: Call, why: str) -> None:
        if refusal := _explain_refusal(call.path, why[:100]):
            self.tool_log.record_uneditable(call.path, refusal)
        self.tool_log.record_failed_edit(call.path, why)


def _explain_refusal(path: str, error: str) -> str | None:
    """Explain an error that means that Claude Code will never edit this file. Returns None if a retry could work."""
    if "File is not valid UTF-8" in error:
        return "Claude Code refuses to edit a file that is not UTF-8."
    if "File is a Jupyter Notebook" in error:
        return _PROTECTED_NAME
    if "denied by your permission settings" in error:
        return f"A permission rule forbids Claude Code to edit this file. {MANAGED_SETTINGS}"
    if not re.search(r"Permission to use \w+ has been denied", error):
        return None
    # Claude Code protects dotfiles, and a permission rule cannot match a path that has `?` or ends in a space.
    if re.search(r"(^|/)\.|\?| $", path):
        return _PROTECTED_NAME
    return (
        "Claude Code refused an edit that split-merge had allowed. The usual cause is a managed setting such as "
        f"allowManagedPermissionRulesOnly. {MANAGED_SETTINGS}"
    )
