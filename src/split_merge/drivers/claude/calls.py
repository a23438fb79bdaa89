"""Following the model's tool calls through Claude Code's events, to know what it saw and what it changed."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from split_merge.drivers.evidence import ANSWER, LOOKING, Evidence

# Refusals that no second try could get past, with what they mean.
_REFUSALS = {
    r"Permission to use \w+ has been denied": "Claude Code refuses to edit a file of this name or kind.",
    r"File is a Jupyter Notebook": "Claude Code refuses to edit a file of this name or kind.",
    r"File is not valid UTF-8": "Claude Code refuses to edit a file that is not UTF-8.",
}


@dataclass
class Call:
    tool: str
    arguments: dict[str, Any]
    path: str
    """Relative to the repository; empty if the call names no file."""
    in_workspace: bool
    succeeded: bool | None = None
    """None until its result has come."""

    @property
    def writes(self) -> bool:
        """A tool that does not exist counts, since the model may take it for one that edits."""
        return self.tool not in (*LOOKING, ANSWER)


class Calls:
    def __init__(self, workspace: Path, tree: Path | None) -> None:
        self.evidence = Evidence(filter(None, [workspace, tree]))
        self.latest: list[Call] = []
        """The calls of the model's last response."""
        self._workspace, self._response = workspace, ""
        self._by_id: dict[str, Call] = {}

    @property
    def all(self) -> list[Call]:
        return list(self._by_id.values())

    def take_response(self, message: dict[str, Any]) -> None:
        """Claude Code sends each block of a response as an event of its own, under the response's id."""
        if message["id"] != self._response:
            self._response, self.latest = message["id"], []
            self.evidence.results_seen()
        for block in message["content"]:
            if block["type"] == "tool_use":
                named = str(block["input"].get("file_path", ""))
                path = self.evidence.relative(named) if named else ""
                here = bool(named) and Evidence([self._workspace]).relative(named) == path
                self.latest.append(self._by_id.setdefault(block["id"], Call(block["name"], block["input"], path, here)))

    def take_results(self, event: dict[str, Any]) -> None:
        for block in event["message"]["content"]:
            call = self._by_id[block["tool_use_id"]]
            call.succeeded = not block.get("is_error")
            if call.tool in LOOKING:
                # Claude Code takes a list of globs where our Grep takes one. Without it, ours sees at least as much.
                listed = re.search(r"[\s,]", re.sub(r"\{[^}]*\}", "", str(call.arguments.get("glob", ""))))
                arguments = {**call.arguments, "glob": ""} if listed else call.arguments
                self.evidence.looked_up(call.tool, arguments, failed=not call.succeeded)
            if call.writes and call.succeeded:
                self.evidence.misplaced.pop(call.path, None)
            elif call.writes:
                self._failed(call, re.sub(r"</?tool_use_error>", "", str(block["content"])))
            elif call.tool == "Read" and call.succeeded:
                file = event["tool_use_result"]["file"]
                # The last line that it counts is the nothing after a final newline.
                self.evidence.saw(call.path, file["startLine"], file["numLines"], max(file["totalLines"] - 1, 1))

    def _failed(self, call: Call, why: str) -> None:
        if call.path and not call.in_workspace:
            self.evidence.misplaced[call.path] = (
                "The model tried to edit the read-only copy of the repository. Edit the file in the working directory."
            )
        elif refusal := next((words for sign, words in _REFUSALS.items() if re.search(sign, why[:100])), None):
            self.evidence.refuse(call.path, refusal)
        self.evidence.edit_failed(call.path, why)
