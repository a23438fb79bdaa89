"""The `claude` driver: the real Claude Code CLI, confined to its own files.

Start at `ClaudeDriver.converse` in `driver.py`. `program.py` finds the binary, `directories.py` prepares the trees that
it sees, and `launch.py` builds its command line. `stream.py` and `calls.py` read its events.
"""
