"""Reads what compilers, linters and test runners print. Nothing here runs a command.

- `text` turns a command's bytes into plain text, which the other modules take.
- `complaints` splits the text into complaints about files.
- `totals` counts the tests that passed and failed.
- `incomplete` notices that a tool crashed, or stopped before it had reported every error.
- `new_errors` tells new errors from old ones, with `revision`, which follows a line through an edit.

All of it matches patterns, and so can be wrong. A pattern may choose which subagent to ask first, or cast doubt on a
pass. Only `new_errors` excuses a failure, and only for a task that asks for that with `no-new-errors`.
"""
