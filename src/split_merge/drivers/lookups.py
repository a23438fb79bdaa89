"""Repeating a model's recorded Read, Grep or Glob, to learn at no cost whether its result would be the same today."""

import json

from split_merge.drivers.job import View
from split_merge.drivers.tool_log import LOOKUP_TOOLS, ToolLog
from split_merge.drivers.tools.errors import ToolError
from split_merge.drivers.tools.files import Files
from split_merge.drivers.tools.toolbox import Toolbox
from split_merge.model.finding import Lookup


async def repeat(view: View, lookup: Lookup) -> str:
    """Answer a recorded call with our own tools, whichever driver made it. Raises `ToolError` if the call fails."""
    try:
        arguments = dict(json.loads(lookup.arguments))
    except (ValueError, TypeError):
        raise ToolError("The arguments are not a JSON object.") from None
    toolbox = Toolbox(Files(view), offered=LOOKUP_TOOLS, allowed_damage=(), tool_log=ToolLog())
    return await toolbox.call(lookup.tool, arguments)
