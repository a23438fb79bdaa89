"""Reading a task: its file, its agent files and its rules."""
