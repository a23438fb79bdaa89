"""Reads Claude Code's events, which say what happened more reliably than its exit status does."""

import contextlib
import json
from collections.abc import Callable, Collection
from typing import Any

from split_merge.drivers.claude.calls import MANAGED_SETTINGS, Calls
from split_merge.drivers.meter import Meter
from split_merge.drivers.provider_errors import ProviderError, record_answering_model
from split_merge.drivers.tool_log import ANSWER_TOOL, ToolLog
from split_merge.model.errors import RunnerError
from split_merge.model.result import Tokens
from split_merge.model.values import dollars
from split_merge.process.child import Finished

_NO_ACCESS_ERRORS = ("authentication_failed", "billing_error")
_BUSY_STATUSES = (429, 529)
_WRITING_TOOLS = {"Edit", "Write"}
# Claude Code's name for each field of `Tokens`.
_TOKEN_FIELDS = {
    "input": "inputTokens",
    "output": "outputTokens",
    "cache_read": "cacheReadInputTokens",
    "cache_write": "cacheCreationInputTokens",
}


class Stream:
    """Reads the events of one Claude Code process as they come, and then works out its answer."""

    def __init__(
        self, meter: Meter, tool_log: ToolLog, tools: Collection[str], on_response: Callable[[], None]
    ) -> None:
        """`on_response` is called when a response begins."""
        self.calls = Calls(tool_log)
        self._meter = meter
        self._tools = {*tools, ANSWER_TOOL}
        self._on_response = on_response
        self._asked_model = ""
        self._error_name = ""
        """Claude Code's name for the error in its last response, if there was an error."""
        self._refusals = 0
        """How many responses the provider's safeguards have stopped."""
        self._withdrawn_refusals = 0
        """How many of those no longer matter, because Claude Code started afresh with another model."""
        self._result: dict[str, Any] | None = None
        self._fatal: RunnerError | None = None

    def read_event(self, line: bytes) -> bool:
        """Read one event. Returns False if Claude Code should be stopped."""
        # Skipping an event of an unknown shape is safe, because an attempt fails unless the events show its success.
        with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError):
            event = json.loads(line)
            match event["type"]:
                case "system":
                    self._take_system_event(event)
                case "stream_event":
                    self._on_response()
                case "assistant":
                    self._take_response(event)
                case "user" if event.get("refusal_retry"):
                    self._refusals += 1
                case "user":
                    self.calls.take_results(event)
                case "result":
                    self._take_result(event)
        return not self._fatal

    def answer(self, finished: Finished) -> dict[str, Any]:
        """Return the model's structured answer, or raise the reason why there is none.

        Claude Code can exit with 0 and report `subtype: success` although the model never answered.
        """
        if self._fatal:
            raise self._fatal
        result = self._result
        if result is None:
            raise RunnerError("driver_failed", finished.explain("Claude Code"))
        final_text = str(result.get("result") or "; ".join(map(str, result.get("errors", ()))))
        self._raise_if_provider_failed(result, final_text)
        answers = [
            call.arguments for call in self.calls.latest if call.tool == ANSWER_TOOL and call.succeeded is not False
        ]
        # When its last response crosses the allowance, Claude Code drops an answer that has been paid for.
        # The answer stands if every edit that came with it was tried.
        is_over_allowance = result.get("subtype") == "error_max_budget_usd"
        answer_stands = is_over_allowance and answers and not self.calls.pending_edits
        if not answer_stands:
            self._raise_if_ended_badly(result, final_text, finished)
        if not answers:
            self._meter.answer = final_text
            raise RunnerError("invalid_report", "The model ended without calling StructuredOutput.")
        for call in self.calls.pending_edits:
            self.calls.tool_log.record_failed_edit(call.path, "Claude Code stopped before it had made the edit.")
        if any(answer != answers[0] for answer in answers):
            raise RunnerError("invalid_report", "The model gave several answers. Call StructuredOutput once.")
        self.calls.tool_log.cut_off = result.get("stop_reason") in ("max_tokens", "model_context_window_exceeded")
        return answers[0]

    def _raise_if_provider_failed(self, result: dict[str, Any], final_text: str) -> None:
        status = result.get("api_error_status")
        names = " ".join(str(result.get(key, "")) for key in ("api_error", "api_error_code", "api_error_type"))
        if status:
            explained = ProviderError(status, final_text, f"{names} {self._error_name}").explain()
            if explained:
                raise explained
        if self._error_name in _NO_ACCESS_ERRORS:
            raise RunnerError("auth", final_text)
        if result.get("stop_reason") == "refusal":
            raise RunnerError("refused", f"The model refused. {final_text if result.get('is_error') else ''}".strip())
        # After a refusal the model is told not to repeat itself, so what it answers next may leave out a finding.
        if max(self._refusals, result.get("safety_stops", 0)) > self._withdrawn_refusals:
            raise RunnerError(
                "refused", "The provider's safeguards stopped a response, so the answer may not be whole."
            )

    def _raise_if_ended_badly(self, result: dict[str, Any], final_text: str, finished: Finished) -> None:
        match result.get("subtype"):
            case "error_max_budget_usd":
                raise RunnerError("budget", f"It spent its allowance of {dollars(self._meter.allowance_usd or 0)}.")
            case "error_max_turns":
                raise RunnerError("max_turns", f"It had not answered when it reached `max-turns`. {final_text}")
            case "error_max_structured_output_retries":
                raise RunnerError("invalid_report", f"The model's answers did not fit the schema. {final_text}")
        if result.get("is_error") is not False or not finished.ok:
            raise RunnerError("driver_failed", f"Claude Code failed ({result.get('terminal_reason')}): {final_text}")

    def _take_system_event(self, event: dict[str, Any]) -> None:
        match event["subtype"]:
            case "init":
                self._check_tools(set(event["tools"]))
                # This is the full id of the model that we asked for. A fallback to another model comes later.
                self._asked_model = event["model"]
            case "api_retry":
                self._meter.extend(event["retry_delay_ms"] / 1000)
                if event["error_status"] in _BUSY_STATUSES:
                    self._meter.slow_down()
                # The first such error is tolerated, because Claude Code may be about to renew its login or token.
                elif event["error"] in _NO_ACCESS_ERRORS and event["attempt"] > 1:
                    self._fatal = RunnerError("auth", f"The provider refused the key (HTTP {event['error_status']}).")
            case "compact_boundary":
                self.calls.tool_log.record_summary()
            case "model_refusal_fallback":
                # Claude Code withdraws the refused response, and another model answers afresh.
                self._refusals += 1
                self._withdrawn_refusals = self._refusals
                self.calls.latest = []

    def _check_tools(self, enabled: set[str]) -> None:
        """Stop at once if Claude Code has tools that we did not ask for, or lacks those that the job needs."""
        if extra := enabled - self._tools:
            message = f"Claude Code enabled tools that were not asked for: {', '.join(sorted(extra))}."
            self._fatal = RunnerError("driver_failed", message)
        elif missing := self._tools - enabled - {ANSWER_TOOL}:
            message = f"Claude Code has disabled {' and '.join(sorted(missing))}. {MANAGED_SETTINGS}"
            cannot_write = missing & _WRITING_TOOLS and not enabled & _WRITING_TOOLS
            if cannot_write or "Read" in missing:
                self._fatal = RunnerError("system", message)
            else:
                self._meter.warn(message)

    def _take_response(self, event: dict[str, Any]) -> None:
        self._error_name = event.get("error", "")
        model = event["message"]["model"]
        # Claude Code reports its own errors as responses of this made-up model.
        if model != "<synthetic>":
            self._on_response()
            self.calls.take_response(event["message"])
            record_answering_model(self._meter, self._asked_model, model)

    def _take_result(self, event: dict[str, Any]) -> None:
        self._result = event
        self._meter.cost_usd = float(event["total_cost_usd"])
        # `usage` leaves out the last request of a run that its budget stopped; `modelUsage` does not.
        usages = event["modelUsage"].values()
        totals = {}
        for field, name_in_event in _TOKEN_FIELDS.items():
            totals[field] = sum(usage[name_in_event] for usage in usages)
        self._meter.tokens = Tokens(**totals)
