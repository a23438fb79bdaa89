"""The protocol's side of `split-merge mcp`. Only this module imports the SDK."""

import contextlib
import math
import os
import select
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from importlib.metadata import version
from typing import Any

import anyio
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError
from pydantic import ValidationError

from split_merge.mcp.arguments import APPLY, INSTRUCTIONS, PLAN, RUN, Application, Arguments, Work
from split_merge.mcp.tools import Tools
from split_merge.model.errors import SplitMergeError
from split_merge.model.events import Event, Progress, Subscriber
from split_merge.model.markup import printable
from split_merge.model.spelling import word
from split_merge.model.task import KEYS
from split_merge.model.values import first_problem
from split_merge.process.secrets import Secrets
from split_merge.render.progress import advance_progress, tally

_Notify = Callable[[float, float, str], Awaitable[None]]


async def serve(tools: Tools) -> None:
    server = Server(
        "split-merge",
        version=version("split-merge-action"),
        instructions=INSTRUCTIONS,
        on_list_tools=_list_tools,
        on_call_tool=partial(_call_tool, tools),
    )
    async with stdio_server(_Input(sys.stdin)) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


class _Input(anyio.AsyncFile[str]):
    """Standard input, read so that a signal can cancel the wait. The SDK's own reader waits for the next line."""

    async def __aiter__(self) -> AsyncIterator[str]:
        pending = b""
        while chunk := await self._receive():
            *lines, pending = (pending + chunk).split(b"\n")
            for line in lines:
                yield line.decode(errors="replace")

    async def _receive(self) -> bytes:
        # A plain file cannot be waited on, but is always ready.
        if not select.select([self.wrapped], [], [], 0)[0]:
            await anyio.wait_readable(self.wrapped)
        return os.read(self.wrapped.fileno(), 65536)


async def _list_tools(_: ServerRequestContext[Any], __: object) -> types.ListToolsResult:
    def tool(name: str, description: str, arguments: type[Arguments], **hints: Any) -> types.Tool:
        schema, annotations = arguments.model_json_schema(), types.ToolAnnotations(**hints)
        return types.Tool(name=name, description=description, input_schema=schema, annotations=annotations)

    return types.ListToolsResult(
        tools=[
            tool("plan", PLAN, Work, read_only_hint=True, open_world_hint=False),
            tool("run", RUN, Work, destructive_hint=False),
            tool("apply", APPLY, Application, idempotent_hint=True, open_world_hint=False),
        ]
    )


async def _call_tool(
    tools: Tools, context: ServerRequestContext[Any], call: types.CallToolRequestParams
) -> types.CallToolResult:
    if call.name not in ("plan", "run", "apply"):
        raise MCPError(types.INVALID_PARAMS, f"{call.name!r} is not a tool. The tools are plan, run and apply.")
    async with _progress_view(context.session.report_progress) as watcher:
        try:
            text, failed = await _dispatch(tools, call.name, call.arguments or {}, watcher), False
        except ValidationError as error:
            text, failed = _explain(error), True
        except (SplitMergeError, OSError) as error:
            text, failed = str(error), True
    text = printable(Secrets(tools.options.environ).redact(text))
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=failed)


async def _dispatch(tools: Tools, name: str, arguments: dict[str, Any], watcher: Subscriber) -> str:
    if name == "apply":
        return await tools.apply(Application.model_validate(arguments))
    work = Work.model_validate(arguments)
    if name == "plan":
        return await tools.plan(work)
    return await tools.run(work, watcher)


def _explain(error: ValidationError) -> str:
    for problem in error.errors():
        if problem["type"] != "extra_forbidden":
            continue
        key = word(problem["loc"][0])
        if key in (*KEYS, "config"):
            return f"{key} is not an argument. Only the user can set it, by starting the server with --{key}."
    return f"{first_problem(error)}."


@contextlib.asynccontextmanager
async def _progress_view(report: _Notify) -> AsyncIterator[Subscriber]:
    """Report a run's progress to the client. A subscriber must not block, so a separate task does the sending."""
    send, receive = anyio.create_memory_object_stream[Event](math.inf)

    async def forward() -> None:
        progress: Progress | None = None
        reported = -1.0
        async for event in receive:
            progress = advance_progress(progress, event)
            # The protocol wants every notification to be further on than the last.
            if progress and _position(progress) > reported:
                reported = _position(progress)
                await report(reported, progress.start.files, tally(progress))

    with receive:
        async with anyio.create_task_group() as group:
            group.start_soon(forward)
            with send:
                yield send.send_nowait


def _position(progress: Progress) -> float:
    """Count the ended files, plus a fraction that grows with each attempt, since some attempts end no file."""
    attempts = len(progress.finished)
    return min(progress.done + progress.failed + attempts / (attempts + 1), progress.start.files)
