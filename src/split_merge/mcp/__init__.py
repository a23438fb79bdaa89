"""`split-merge mcp`: a server that lets a coding agent plan, run and apply a task.

`arguments.py` is what the agent is told and may pass, `tools.py` does the work, and `server.py` speaks the protocol.
"""
