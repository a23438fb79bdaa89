"""`split-merge mcp`."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

import click

from split_merge.cli import options as shared
from split_merge.model.errors import SplitMergeError
from split_merge.run.shutdown import until_interrupted


@click.command(cls=shared.TaskCommand)
@shared.cache_options
@shared.task_options
@click.pass_obj
def mcp(environ: Mapping[str, str], /, **flags: Any) -> None:
    """Serve plan, run and apply to an MCP client over standard input and output. It needs the `mcp` extra.

    The client gives the prompt and selects the files. Programs, variables and the budget come only from these flags,
    and from the task file if --config names one, which is read once.
    """
    if not find_spec("mcp"):
        raise SplitMergeError("The MCP SDK is not installed. Install split-merge with its `mcp` extra.")
    from split_merge.mcp.server import serve
    from split_merge.mcp.tools import Tools

    tools = Tools.from_options(shared.read_options(environ, flags))
    until_interrupted(lambda: serve(tools))
