"""The private trees in which subagents and commands work."""
