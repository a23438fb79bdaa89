"""Our own Read, Glob, Grep, Edit and Write. The `api` driver offers them to models, and `lookups.py` repeats calls.

Start at `Toolbox.call` in `toolbox.py`, which runs one call.

- `calls.py` defines each tool's name and arguments, and `errors.py` the ways in which a call fails.
- `search.py` implements Glob and Grep, and `editing.py` implements Edit and Write. `lines.py` splits text for all.
- `files.py` is the file system that the tools see. It lives in memory, and reads from git through `git_files.py`.
"""
