"""One attempt's conversation: send a request, run the tool calls, and repeat until the model gives a valid answer."""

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
from split_merge.drivers.api.tool_calls import correct_tool_calls
from split_merge.drivers.prompts import Prompt
from split_merge.drivers.tool_log import ANSWER_TOOL, LOOKUP_TOOLS
from split_merge.drivers.tools.calls import TOOLS, schema_of_tool
from split_merge.drivers.tools.errors import ToolError
from split_merge.drivers.tools.toolbox import Toolbox
from split_merge.model.errors import RunnerError
from split_merge.model.values import dollars, first_problem

_MAX_INVALID_TURNS = 3
_REMINDER = f"Only tool calls count. Go on, and finish by calling {ANSWER_TOOL}."
_CUT_OFF = "Your response was cut off at the output limit. Go on from there, with less in one response."
_NOT_YET = "Not accepted yet: see the other results. Mend what failed, and answer again."
# Anthropic needs a limit, and pydantic-ai's default is too low for a model that it does not know.
_ANTHROPIC_OUTPUT_TOKENS = 32_000


@dataclass
class _Turn:
    """The outcome of one response's tool calls."""

    results: list[ModelRequestPart]
    """What to send back, if the conversation goes on."""
    answer: dict[str, Any] | None = None
    """The model's final answer, if it gave a valid one."""
    edit_failed: bool = False


@dataclass
class Conversation:
    """The messages of one attempt, and the loop that adds to them."""

    client: Client
    toolbox: Toolbox
    form: type[BaseModel]
    """The type of the answer."""
    max_turns: int
    expects_more_turns: bool
    """Whether it pays to have the provider cache the first request for the second."""
    turns: int = 0
    _invalid_turns: set[int] = field(default_factory=set)
    """The turns that ended in prose, or in an answer that is not valid."""
    _messages: list[ModelMessage] = field(default_factory=list)

    async def run(self, prompt: Prompt) -> dict[str, Any]:
        """Return the model's answer. Raises `RunnerError` if it gives none; its edits are kept even then."""
        parts: list[ModelRequestPart] = [_first_message(prompt)]
        while True:
            response = await self._query(ModelRequest(parts, instructions=_valid_unicode(prompt.system)))
            turn = await self._run_calls(response)
            limit_error = self._limit_reached()
            # A failed edit goes back to the model. If no turn is left for that, the answer stands for the other files.
            if turn.answer is not None and (limit_error or not turn.edit_failed):
                return turn.answer
            if limit_error:
                raise limit_error
            self.toolbox.start_next_turn()
            parts = turn.results

    async def _query(self, request: ModelRequest) -> ModelResponse:
        """Send the conversation with one more request, and add the model's response to it."""
        self._messages.append(request)
        parameters = self._parameters()
        response = await self.client.send(self._messages, self._settings(), parameters)
        schemas = {tool.name: tool.parameters_json_schema for tool in parameters.function_tools}
        response = correct_tool_calls(response, schemas)
        self._messages.append(response)
        self.turns += 1
        if response.finish_reason == "content_filter":
            reason = (response.provider_details or {}).get("refusal") or response.text or "It did not say why."
            raise RunnerError("refused", f"The model refused: {reason[:600]}")
        return response

    async def _run_calls(self, response: ModelResponse) -> _Turn:
        """Run a response's tool calls in order. A response without any gets a reminder."""
        calls = response.tool_calls
        is_cut_off = response.finish_reason == "length"
        if not calls:
            self.client.meter.answer = response.text
            return _Turn(results=[self._ask_for_tool_calls(is_cut_off=is_cut_off)])
        answer_count = sum(call.tool_name == ANSWER_TOOL for call in calls)
        turn = _Turn(results=[])
        for call in calls:
            try:
                # In a response that was cut off, the last call may be incomplete, and an answer comes too early.
                if is_cut_off and (call is calls[-1] or call.tool_name == ANSWER_TOOL):
                    raise ToolError(_CUT_OFF)
                if call.tool_name == ANSWER_TOOL:
                    turn.answer = self._check_answer(call, answer_count)
                    # The model sees this result only if the conversation goes on, because an edit failed.
                    raise ToolError(_NOT_YET)
                result = _valid_unicode(await self.toolbox.call(call.tool_name, call.args_as_dict()))
                turn.results.append(ToolReturnPart(call.tool_name, result, call.tool_call_id))
            except ToolError as error:
                if call.tool_name not in (ANSWER_TOOL, *LOOKUP_TOOLS):
                    turn.edit_failed = True
                turn.results.append(self._error_result(call, _valid_unicode(str(error))))
        return turn

    def _ask_for_tool_calls(self, *, is_cut_off: bool) -> UserPromptPart:
        if is_cut_off:
            self._count_invalid_turn("It was cut off at the output limit.")
            return UserPromptPart(_CUT_OFF)
        self._count_invalid_turn(f"It did not call {ANSWER_TOOL}.")
        return UserPromptPart(_REMINDER)

    def _error_result(self, call: ToolCallPart, message: str) -> ToolReturnPart:
        if self.client.endpoint.dialect == "messages":
            return ToolReturnPart(call.tool_name, message, call.tool_call_id, outcome="failed")
        # Other protocols have no flag for a failure. pydantic-ai would wrap the message in JSON, which escapes the
        # lines of code that the message asks the model to copy.
        return ToolReturnPart(call.tool_name, f"Error: {message}", call.tool_call_id)

    def _check_answer(self, call: ToolCallPart, answer_count: int) -> dict[str, Any]:
        """Return the answer in a call. Raises `ToolError` if it is invalid, or not the response's only answer."""
        self.client.meter.answer = call.args_as_json_str()
        try:
            self.form.model_validate(call.args_as_dict())
        except ValidationError as error:
            problem = f"The answer is not valid: {first_problem(error)}."
        else:
            if answer_count == 1:
                return call.args_as_dict()
            problem = f"Call {ANSWER_TOOL} once, with the whole answer."
        self._count_invalid_turn(problem)
        raise ToolError(problem)

    def _count_invalid_turn(self, problem: str) -> None:
        """Count this turn as invalid, and give up on a model that has had too many such turns."""
        self._invalid_turns.add(self.turns)
        if len(self._invalid_turns) >= _MAX_INVALID_TURNS:
            message = f"The model gave no valid answer in {_MAX_INVALID_TURNS} tries. {problem}"
            raise RunnerError("invalid_report", message)

    def _limit_reached(self) -> RunnerError | None:
        meter = self.client.meter
        if meter.allowance_usd is not None and meter.cost_usd and meter.cost_usd >= meter.allowance_usd:
            return RunnerError("budget", f"It spent its allowance of {dollars(meter.allowance_usd)}.")
        if self.turns >= self.max_turns:
            return RunnerError("max_turns", f"It had not finished after {self.max_turns} turns (`max-turns`).")
        return None

    def _settings(self) -> ModelSettings:
        # Caching the messages costs 25% more, which is wasted if the conversation ends with this request.
        cache_messages = self.turns > 0 or self.expects_more_turns
        settings: dict[str, object]
        if self.client.endpoint.dialect == "messages":
            settings = {
                "anthropic_cache_instructions": True,
                "anthropic_cache_messages": cache_messages,
                "max_tokens": _ANTHROPIC_OUTPUT_TOKENS,
            }
        else:
            settings = {"cache": {"messages": cache_messages}}
            if _accepts_store_field(self.client):
                # OpenAI would otherwise keep the request for a month.
                settings["openai_store"] = False
        return cast(ModelSettings, settings)

    def _parameters(self) -> ModelRequestParameters:
        tools = [
            ToolDefinition(
                name=name, description=tool.__doc__, parameters_json_schema=schema_of_tool(tool), strict=False
            )
            for name, tool in TOOLS.items()
            if name in self.toolbox.offered
        ]
        answer = ToolDefinition(
            name=ANSWER_TOOL,
            description="Give your final answer.",
            parameters_json_schema=schema_of(self.form),
            strict=False,
        )
        # After an invalid turn, force a tool call. Local servers do that with a grammar, which helps a small model.
        force_tool_call = self.turns in self._invalid_turns and self.client.endpoint.dialect == "chat"
        return ModelRequestParameters(function_tools=[*tools, answer], allow_text_output=not force_tool_call)


def _first_message(prompt: Prompt) -> UserPromptPart:
    if prompt.reused:
        return UserPromptPart([_valid_unicode(prompt.shared), CachePoint(), _valid_unicode(prompt.own)])
    return UserPromptPart(_valid_unicode(prompt.user))


def _accepts_store_field(client: Client) -> bool:
    """Whether the server is known to accept OpenAI's `store` field. Some compatible servers reject it."""
    if client.model.system != "openai":
        return False
    return isinstance(client.model, OpenAIResponsesModel) or client.endpoint.url == URLS["openai"]


def _valid_unicode(text: str) -> str:
    """Replace any character that cannot be encoded. A file's name need not be UTF-8, but a request must be."""
    return text.encode(errors="replace").decode()
