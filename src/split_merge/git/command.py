"""The one git wrapper, and the making of private repositories."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from split_merge.model.errors import SplitMergeError
from split_merge.model.files import Blob
from split_merge.process.child import excerpt, run_child

OLDEST_GIT = (2, 32)
_SECONDS = 1800
_OUTPUT_BYTES = 4_000_000_000
_OPTIONS = (
    *("--no-pager", "--no-optional-locks", "--no-replace-objects", "--literal-pathspecs"),
    *("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=", "-c", "core.splitIndex=false"),
    *("-c", "core.safecrlf=false", "-c", "gc.auto=0", "-c", "maintenance.auto=false", "-c", "color.ui=false"),
    *("-c", "core.ignoreStat=false"),
)


class GitError(SplitMergeError):
    pass


@dataclass(frozen=True)
class Git:
    directory: Path
    env: Mapping[str, str] = field(repr=False)

    async def __call__(self, *arguments: str | Path, stdin: bytes = b"") -> bytes:
        env = {**self.env, "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
        try:
            finished = await run_child(
                ["git", *_OPTIONS, *arguments],
                cwd=self.directory,
                env=env,
                stdin=stdin,
                seconds=_SECONDS,
                capture=_OUTPUT_BYTES,
            )
        except FileNotFoundError as error:
            raise GitError(f"Cannot run git: {error.filename} was not found.") from None
        if not finished.ok:
            why = finished.stopped or excerpt(finished.stderr, 1000) or f"exit status {finished.status}"
            raise GitError(f"git {arguments[0]} failed: {why}")
        return finished.stdout

    async def line(self, *arguments: str | Path, stdin: bytes = b"") -> str:
        return os.fsdecode(await self(*arguments, stdin=stdin)).removesuffix("\n")

    async def maybe(self, *arguments: str | Path) -> str | None:
        """The answer to a question that git says no to by failing."""
        try:
            return await self.line(*arguments)
        except GitError:
            return None

    async def records(self, *arguments: str | Path, stdin: bytes = b"") -> list[str]:
        """The output of a command that was given `-z`."""
        return os.fsdecode(await self(*arguments, stdin=stdin)).split("\0")[:-1]

    async def commit(self, revision: str) -> str | None:
        """The id of a commit that is here. Left to itself, a partial clone would fetch one that is not."""
        question = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        return await self.with_env(GIT_NO_LAZY_FETCH="1").maybe(*question)

    async def import_commit(self, parent: str, commands: Iterable[bytes], *options: str) -> str:
        """Make a commit on top of `parent` from file commands of `git fast-import`, and give its id."""
        stream = commit_stream([b"from %s\n" % parent.encode(), *commands]) + b"get-mark :1\n"
        return await self.line("fast-import", "--quiet", "--force", *options, stdin=stream)

    async def add_to_index(self, entries: Mapping[str, tuple[str, str]]) -> None:
        """Put each path into the index with a mode and an object id, without looking at the work tree."""
        records = nul_separated(f"{mode} {oid}\t{path}" for path, (mode, oid) in entries.items())
        await self("update-index", "-z", "--index-info", stdin=records)

    def with_env(self, **variables: str | Path) -> Self:
        return replace(self, env={**self.env, **{name: str(value) for name, value in variables.items()}})

    def with_config(self, settings: Sequence[tuple[str, str]]) -> Self:
        """Add settings through the environment, where other processes' argument lists do not show them."""
        count = int(self.env.get("GIT_CONFIG_COUNT", 0))
        variables = {"GIT_CONFIG_COUNT": str(count + len(settings))}
        for number, (key, value) in enumerate(settings, count):
            variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return self.with_env(**variables)

    def private(self, repository: Path, work_tree: Path | None = None) -> Self:
        """git on a repository of ours, deaf to the user's and the system's configuration."""
        env = {name: self.env[name] for name in ("PATH", "GIT_EXEC_PATH") if name in self.env}
        env |= {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull, "GIT_ATTR_NOSYSTEM": "1"}
        env |= {"GIT_DIR": str(repository), "GIT_WORK_TREE": str(work_tree or repository)}
        return replace(self, directory=work_tree or repository, env=env)


def nul_separated(records: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{record}\0" for record in records))


def c_quoted(path: str) -> bytes:
    """A path in git's C-style quotes, for the commands that have no `-z`."""
    escaped = os.fsencode(path).replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
    return b'"' + escaped.replace(b"\r", b"\\r") + b'"'


def make_repository(path: Path, *, borrowing: Path | None = None, object_format: str = "sha1") -> None:
    """An empty repository that reads the objects of the one at `borrowing`, which never learns of it.

    It is written directly because `git init` costs a process, and copies the user's templates and hooks.
    """
    for directory in ("objects/info", "refs", "info"):
        (path / directory).mkdir(parents=True)
    (path / "HEAD").write_text("ref: refs/heads/split-merge\n")
    extension = "" if object_format == "sha1" else f"[extensions]\nobjectformat = {object_format}\n"
    (path / "config").write_text(f"[core]\nrepositoryformatversion = 1\n{extension}")
    # These outrank any .gitattributes, so that files are checked out and compared exactly as they are stored.
    (path / "info/attributes").write_text("* -text -eol -crlf -filter -ident -working-tree-encoding\n")
    if borrowing:
        (path / "objects/info/alternates").write_bytes(c_quoted(str(borrowing / "objects")) + b"\n")
        if (borrowing / "shallow").exists():
            (path / "shallow").write_bytes((borrowing / "shallow").read_bytes())


def file_command(path: str, blob: Blob | None) -> bytes:
    """Tell `git fast-import` to write a file, or with None to delete it."""
    if not blob:
        return b"D %s\n" % c_quoted(path)
    return b"M %s inline %s\ndata %d\n%s\n" % (blob.mode.encode(), c_quoted(path), len(blob.content), blob.content)


def object_command(path: str, mode: str, oid: str) -> bytes:
    """Tell `git fast-import` to write a file whose content the repository has already."""
    return b"M %s %s %s\n" % (mode.encode(), oid.encode(), c_quoted(path))


def commit_stream(files: Iterable[bytes]) -> bytes:
    """A commit to the current branch for `git fast-import`, from its file commands."""
    header = b"commit refs/heads/split-merge\nmark :1\ncommitter split-merge <> 0 +0000\ndata 0\n"
    return b"".join([header, *files, b"\n"])
