"""Reading Claude Code's event stream, which says more truly than its exit status what happened."""

import contextlib
import json
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from split_merge.drivers.base import Meter
from split_merge.model.errors import RunnerError
from split_merge.model.result import Tokens
from split_merge.process.child import Finished

_NO_ACCESS = ("authentication_failed", "billing_error")
_BUSY = (429, 529)
# Refusals that no second try could get past: a protected name, an encoding or a kind of file.
_REFUSAL = re.compile(r"Permission to use \w+ has been denied|File is not valid UTF-8|File is a Jupyter Notebook")
_TOKENS = {
    "input": "inputTokens",
    "output": "outputTokens",
    "cache_read": "cacheReadInputTokens",
    "cache_write": "cacheCreationInputTokens",
}


class Stream:
    def __init__(self, roots: Collection[Path], tools: Collection[str], receipt: Meter) -> None:
        """`roots` are the workspace, first, and any other place where the same files can be read."""
        self.refused: set[str] = set()
        self._roots, self._tools, self._receipt = list(roots), {*tools, "StructuredOutput"}, receipt
        self._calls: dict[str, tuple[str, str]] = {}
        self._unread: dict[str, set[int]] = {}
        self._result: dict[str, Any] | None = None
        self._given: object = None
        self._fatal: RunnerError | None = None

    def take(self, line: bytes) -> bool:
        """Hear one line, and say whether the program should go on."""
        # An event of a shape that we do not know can only withhold evidence, never supply it.
        with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError):
            event = json.loads(line)
            match event["type"]:
                case "system":
                    self._system(event)
                case "assistant":
                    self._assistant(event)
                case "user":
                    self._tool_results(event)
                case "result":
                    self._finish(event)
        return not self._fatal

    def read_in_full(self, path: str) -> bool:
        return self._unread.get(path) == set()

    def relative(self, path: str) -> str:
        full = Path(os.path.normpath(self._roots[0] / path))
        return next((full.relative_to(root).as_posix() for root in self._roots if full.is_relative_to(root)), path)

    def answer(self, finished: Finished) -> Any:
        """The model's structured answer. Exit status 0 and `subtype: success` both occur without one."""
        if self._fatal:
            raise self._fatal
        if (result := self._result) is None:
            raise RunnerError("driver_failed", finished.explain("Claude Code"))
        said = str(result.get("result") or "; ".join(map(str, result.get("errors", ()))))
        if result.get("api_error_status") in _BUSY:
            raise RunnerError("rate_limited", said)
        if result.get("subtype") == "error_max_budget_usd":
            # When its last response crosses the allowance, Claude Code drops an answer that has been paid for.
            if self._given is not None:
                return self._given
            raise RunnerError("budget", f"It spent its allowance of ${self._receipt.allowance_usd:.2f}.")
        if result.get("subtype") == "error_max_structured_output_retries":
            raise RunnerError("invalid_report", f"The model's answers did not fit the schema. {said}")
        if result.get("is_error") is not False or not finished.ok:
            raise RunnerError("driver_failed", f"Claude Code failed ({result.get('terminal_reason')}): {said}")
        if result.get("structured_output") is None:
            self._receipt.answer = said
            raise RunnerError("invalid_report", "The model ended without calling StructuredOutput.")
        return result["structured_output"]

    def _system(self, event: dict[str, Any]) -> None:
        if event["subtype"] == "init" and (extra := set(event["tools"]) - self._tools):
            message = f"Claude Code enabled tools that were not asked for: {', '.join(sorted(extra))}."
            self._fatal = RunnerError("driver_failed", message)
        elif event["subtype"] == "api_retry":
            if event["error_status"] in _BUSY:
                self._receipt.slow_down()
            # One refusal may be a login or a cloud credential that is about to be renewed.
            elif event["error"] in _NO_ACCESS and event["attempt"] > 1:
                self._fatal = RunnerError("auth", f"The provider refused the key (HTTP {event['error_status']}).")

    def _assistant(self, event: dict[str, Any]) -> None:
        blocks = event["message"]["content"]
        if event.get("error") in _NO_ACCESS:
            self._fatal = RunnerError("auth", " ".join(block.get("text", "") for block in blocks))
        for block in blocks:
            if block["type"] != "tool_use":
                continue
            self._given = block["input"] if block["name"] == "StructuredOutput" else None
            if "file_path" in block["input"]:
                self._calls[block["id"]] = (block["name"], self.relative(block["input"]["file_path"]))

    def _tool_results(self, event: dict[str, Any]) -> None:
        for block in event["message"]["content"]:
            tool, path = self._calls[block["tool_use_id"]]
            if block.get("is_error"):
                if tool != "Read" and _REFUSAL.search(str(block["content"])[:100]):
                    self.refused.add(path)
            elif tool == "Read":
                file = event["tool_use_result"]["file"]
                seen = range(file["startLine"], file["startLine"] + file["numLines"])
                # The last line that it counts is the nothing after a final newline.
                self._unread.setdefault(path, set(range(1, max(file["totalLines"], 2)))).difference_update(seen)

    def _finish(self, event: dict[str, Any]) -> None:
        self._result = event
        self._receipt.cost_usd = float(event["total_cost_usd"])
        # `usage` leaves out the last request of a run that its budget stopped; `modelUsage` does not.
        models = event["modelUsage"].values()
        self._receipt.tokens = Tokens(**{ours: sum(m[theirs] for m in models) for ours, theirs in _TOKENS.items()})
