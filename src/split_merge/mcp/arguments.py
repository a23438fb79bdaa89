"""What a client's model is told about the tools, and all that it may pass to them.

No argument names a program, a variable, a file to read or a budget. Approving a tool would otherwise approve a shell.
"""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

INSTRUCTIONS = """\
split-merge carries out one task on many files of this git repository, with parallel subagents whose work is verified
against the bytes on disk. Use it for a change or a review that repeats over about ten files or more, where each file
can be done on its own. Do fewer files, or a change that needs one mind across coupled files, yourself.
Call plan, then run with a small sample and read the patch, then run without the sample, then apply."""

PLAN = """\
Show what run would do with the same arguments: how many files it selects, which are cached or skipped, and the rough
cost. It is free, starts no subagent and changes nothing. Call it first, to check the selection."""

RUN = """\
Carry out one task on many files with parallel subagents, and verify their work. It spends the user's money, up to a
budget that they set, and can take minutes. It sees uncommitted work, and leaves the checkout untouched: the edits go to
a result folder, for apply. The reply gives the verdict, any failures and the folder, where changes.patch has the edits
and changelog.md the details. Finished files are cached, so after a pilot, a failure or a cancellation, calling it
again with the same prompt pays only for the rest. Subagents cannot delete files or run commands."""

APPLY = """\
Write the verified edits of a run into the checkout: all of them, or those in paths. If any of those files has changed
since the run it writes none, unless given skip_stale. It stages and commits nothing.
Read changes.patch in the result folder first."""

_SELECTION = {"paths", "base", "all"}


class Arguments(BaseModel):
    # A model that passes `check` must not be left believing that it ran.
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Work(Arguments):
    prompt: str | None = None
    """The task; for a review, what to look for. Subagents can read the repository but see nothing of this conversation,
    so say what to change, what to leave alone, and give an example. Required unless the server was given a task."""
    kind: Literal["edit", "review"] | None = None
    """edit (the default) changes files. review changes nothing and reports findings."""
    paths: list[str] = []
    """Files or directories to work on, from the server's working directory. Without paths, base or all, it takes the
    files that differ from the default branch."""
    base: str | None = None
    """Take the files that differ from the merge base with this git ref. HEAD gives the uncommitted ones."""
    all: bool = False
    """Take the whole repository. Narrow it with include or contains."""
    include: list[str] | None = None
    """Keep only files that match these gitignore-style patterns, such as *.py. Braces do not work."""
    exclude: list[str] | None = None
    """Leave out files that match these gitignore-style patterns."""
    contains: str | None = None
    """Keep only files whose content matches this Python regular expression, such as the name of the old API."""
    limit: int | None = None
    """Run only the first N files."""
    sample: int | None = None
    """Run only N files, spread over directories and sizes and the same each time. This is the best pilot."""
    scope: Literal["files", "lines"] | None = None
    """lines confines the work to the lines that the change touched. The default is files, and for a review lines."""
    companions: list[str] | None = None
    """Further files that each selected file's subagent may edit or create, such as tests/test_{stem}.py. {dir}, {stem}
    and {name} stand for parts of the selected file's path. Subagents create no other file."""
    rename: str | None = None
    """Where each selected file moves before it is edited, such as {dir}/{stem}.ts."""
    order: Literal["none", "imports"] | None = None
    """imports makes a file wait for the selected files that it imports, and see their edits."""
    concerns: list[str] | None = None
    """For a review: the kinds of problem to look for, each searched separately. By default a subagent chooses them."""

    @property
    def task_keys(self) -> dict[str, Any]:
        return self.model_dump(exclude=_SELECTION, exclude_none=True)


class Application(Arguments):
    folder: str
    """The result folder, exactly as run gave it."""
    partial: bool = False
    """Apply the finished files of a run in which others failed. Tell the user which are left."""
    paths: list[str] = []
    """Apply only the edits in these files or directories, and those that belong with them. By default all."""
    skip_stale: bool = False
    """Leave out the files that have changed since the run, and apply the rest. Tell the user which are left."""
