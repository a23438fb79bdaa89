"""The private trees in which subagents and commands work.

`lending.py` hands them out, and `workspace.py` is one tree.
"""
