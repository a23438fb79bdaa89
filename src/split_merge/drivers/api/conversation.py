"""One attempt's conversation: request, run the tool calls, and again, until there is an answer that can be believed."""

from dataclasses import dataclass, field
from typing import Any, cast

from pydantic import BaseModel, ValidationError
from pydantic_ai.messages import (
    CachePoint,
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from split_merge.drivers.answers import schema_of
from split_merge.drivers.api.client import Client
from split_merge.drivers.api.endpoint import URLS
from split_merge.drivers.api.near_misses import mend_calls
from split_merge.drivers.evidence import ANSWER, LOOKING
from split_merge.drivers.prompts import Prompt
from split_merge.drivers.text import ToolError
from split_merge.drivers.tools.calls import TOOLS, schema_of_tool
from split_merge.drivers.tools.toolbox import Toolbox
from split_merge.model.errors import RunnerError
from split_merge.model.values import first_problem

_MOST_SLIPS = 3
_REMINDER = f"Only tool calls count. Go on, and finish by calling {ANSWER}."
_CUT_OFF = "Your response was cut off at the output limit. Go on from there, with less in one response."
_NOT_YET = "Not accepted yet: see the other results. Mend what failed, and answer again."
# Anthropic needs a limit, and the library's default is too low for a model that it does not know.
_ANTHROPIC_OUTPUT_TOKENS = 32_000


@dataclass
class _Turn:
    """What came of one response's tool calls."""

    results: list[ModelRequestPart]
    """What to send back, if the conversation goes on."""
    answer: dict[str, Any] | None = None
    edit_failed: bool = False


@dataclass
class Conversation:
    client: Client
    toolbox: Toolbox
    form: type[BaseModel]
    """The type of the answer."""
    max_turns: int
    expects_more_turns: bool
    """Whether it pays to have the provider cache the first request for the second."""
    turns: int = 0
    _slips: set[int] = field(default_factory=set)
    """The turns that ended in prose, or in an answer that is not valid."""
    _messages: list[ModelMessage] = field(default_factory=list)

    async def run(self, prompt: Prompt) -> dict[str, Any]:
        """Talk until the model has answered. Stopping short raises `RunnerError`, but keeps the edits."""
        first = UserPromptPart(_sendable(prompt.user))
        if prompt.reused:
            first = UserPromptPart([_sendable(prompt.shared), CachePoint(), _sendable(prompt.own)])
        parts: list[ModelRequestPart] = [first]
        while True:
            self._messages.append(ModelRequest(parts, instructions=_sendable(prompt.system)))
            parameters = self._parameters()
            response = await self.client.send(self._messages, self._settings(), parameters)
            response = mend_calls(response, {t.name: t.parameters_json_schema for t in parameters.function_tools})
            self._messages.append(response)
            self.turns += 1
            if response.finish_reason == "content_filter":
                why = (response.provider_details or {}).get("refusal") or response.text or "It did not say why."
                raise RunnerError("refused", f"The model refused: {why[:600]}")
            turn = await self._run_calls(response)
            stop = self._limit_reached()
            # With no turn left to mend a failed edit, the answer still stands for the other files.
            if turn.answer is not None and (stop or not turn.edit_failed):
                return turn.answer
            if stop:
                raise stop
            self.toolbox.results_sent()
            parts = turn.results

    async def _run_calls(self, response: ModelResponse) -> _Turn:
        calls = response.tool_calls
        is_cut_off = response.finish_reason == "length"
        if not calls:
            self.client.meter.answer = response.text
            self._slip("It was cut off at the output limit." if is_cut_off else f"It did not call {ANSWER}.")
            return _Turn([UserPromptPart(_CUT_OFF if is_cut_off else _REMINDER)])
        answers = [call for call in calls if call.tool_name == ANSWER]
        turn = _Turn([])
        for call in calls:
            try:
                if is_cut_off and (call is calls[-1] or call.tool_name == ANSWER):
                    raise ToolError(_CUT_OFF)
                if call.tool_name == ANSWER:
                    turn.answer = self._check_answer(call, len(answers))
                    # The model sees this result only if the conversation goes on, because an edit failed.
                    raise ToolError(_NOT_YET)
                result = _sendable(await self.toolbox.call(call.tool_name, call.args_as_dict()))
                turn.results.append(ToolReturnPart(call.tool_name, result, call.tool_call_id))
            except ToolError as error:
                if call.tool_name not in (ANSWER, *LOOKING):
                    turn.edit_failed = True
                turn.results.append(self._failed(call, _sendable(str(error))))
        return turn

    def _failed(self, call: ToolCallPart, why: str) -> ToolReturnPart:
        # Where a protocol has no mark for a failure, the library would wrap it in JSON, and so escape quoted lines.
        if self.client.endpoint.dialect == "messages":
            return ToolReturnPart(call.tool_name, why, call.tool_call_id, outcome="failed")
        return ToolReturnPart(call.tool_name, f"Error: {why}", call.tool_call_id)

    def _check_answer(self, call: ToolCallPart, answers: int) -> dict[str, Any]:
        self.client.meter.answer = call.args_as_json_str()
        try:
            self.form.model_validate(call.args_as_dict())
            problem = f"Call {ANSWER} once, with the whole answer." if answers > 1 else None
        except ValidationError as error:
            problem = f"The answer is not valid: {first_problem(error)}."
        if problem:
            self._slip(problem)
            raise ToolError(problem)
        return call.args_as_dict()

    def _slip(self, problem: str) -> None:
        self._slips.add(self.turns)
        if len(self._slips) >= _MOST_SLIPS:
            raise RunnerError("invalid_report", f"The model gave no valid answer in {_MOST_SLIPS} tries. {problem}")

    def _limit_reached(self) -> RunnerError | None:
        meter = self.client.meter
        if meter.allowance_usd is not None and meter.cost_usd and meter.cost_usd >= meter.allowance_usd:
            return RunnerError("budget", f"It spent its allowance of ${meter.allowance_usd:.2f}.")
        if self.turns >= self.max_turns:
            return RunnerError("max_turns", f"It had not finished after {self.max_turns} turns (`max-turns`).")
        return None

    def _settings(self) -> ModelSettings:
        # Writing to the cache costs a quarter more, which is lost on a conversation that ends with this request.
        goes_on = self.turns > 0 or self.expects_more_turns
        if self.client.endpoint.dialect != "messages":
            return cast(ModelSettings, {"cache": {"messages": goes_on}, **_unstored(self.client)})
        marks = {"anthropic_cache_instructions": True, "anthropic_cache_messages": goes_on}
        return cast(ModelSettings, {**marks, "max_tokens": _ANTHROPIC_OUTPUT_TOKENS})

    def _parameters(self) -> ModelRequestParameters:
        tools = [
            ToolDefinition(
                name=name, description=tool.__doc__, parameters_json_schema=schema_of_tool(tool), strict=False
            )
            for name, tool in TOOLS.items()
            if name in self.toolbox.offered
        ]
        answer = ToolDefinition(
            name=ANSWER,
            description="Give your final answer.",
            parameters_json_schema=schema_of(self.form),
            strict=False,
        )
        # A small model that has slipped into prose is held to tool calls, which local servers do by a grammar.
        forced = self.turns in self._slips and self.client.endpoint.dialect == "chat"
        return ModelRequestParameters(function_tools=[*tools, answer], allow_text_output=not forced)


def _unstored(client: Client) -> dict[str, bool]:
    """Ask OpenAI not to keep the request, as it would for a month. Some other servers reject the field."""
    known = client.model.system == "openai" and (
        isinstance(client.model, OpenAIResponsesModel) or client.endpoint.url == URLS["openai"]
    )
    return {"openai_store": False} if known else {}


def _sendable(text: str) -> str:
    """Replace what is not valid Unicode. A file's name need not be UTF-8, and a request must be."""
    return text.encode(errors="replace").decode()
