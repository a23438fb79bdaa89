"""The user's checkout, which is only ever read."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from split_merge.git.command import Git, GitError
from split_merge.model.errors import SplitMergeError
from split_merge.process.environment import Environment


class NotARepository(SplitMergeError):
    pass


@dataclass(frozen=True)
class Checkout:
    root: Path
    common: Path
    """The git directory that holds objects and refs, which linked worktrees share."""
    own: Path
    """The git directory of this work tree."""
    object_format: str
    git: Git

    @classmethod
    async def find(cls, directory: Path, environment: Environment) -> Self:
        git = Git(directory, environment.for_git())
        if trusted := _checkout_of_job(directory, environment):
            git = git.with_config([("safe.directory", str(trusted))])
        questions = ("--show-toplevel", "--git-common-dir", "--git-dir", "--show-object-format")
        try:
            answers = await git.line("rev-parse", "--path-format=absolute", *questions)
        except GitError as error:
            if "not a git repository" not in str(error):
                raise
            raise NotARepository(
                f"{directory} is not in a git repository. Run split-merge inside one; in a workflow, add an "
                "actions/checkout step first."
            ) from None
        if answers.count("\n") != len(questions) - 1:
            raise SplitMergeError("split-merge needs git 2.32 or later, and a checkout without a newline in its path.")
        root, common, own, object_format = answers.split("\n")
        return cls(Path(root), Path(common), Path(own), object_format, Git(Path(root), git.env))

    async def default_branch(self) -> str:
        refs = [f"refs/remotes/origin/{name}" for name in ("HEAD", "main", "master")]
        refs += ["refs/heads/main", "refs/heads/master"]
        there = (await self.git.line("for-each-ref", "--format=%(refname)", *refs)).split("\n")
        if ref := next((ref for ref in refs if ref in there), None):
            return ref.split("/", 2)[2]
        raise SplitMergeError("There is no default branch to compare with. Give --base REF, a PATH or --all.")

    def locate(self, path: Path) -> str | None:
        """An absolute path as git names it, or None if it is outside. Links inside the work tree are not followed."""
        path = Path(os.path.normpath(path))
        for ancestor in reversed([path, *path.parents]):
            if (real := Path(os.path.realpath(ancestor))).is_relative_to(self.root):
                return (real / path.relative_to(ancestor)).relative_to(self.root).as_posix()
        return None


def behind_link(path: Path) -> bool:
    """Whether an absolute path is a symbolic link or goes through one. The file itself need not exist."""
    name = str(path)
    while name and not os.path.islink(name):  # noqa: PTH114 (a Path for each directory costs more than the call)
        name = name.rpartition("/")[0]
    return bool(name)


def _checkout_of_job(directory: Path, environment: Environment) -> Path | None:
    """The checkout that a CI job pointed us at. In a container it has another owner, so git would refuse it.

    A repository that merely lies above the job's directories is not trusted, and neither is any outside CI.
    """
    if not environment.in_ci:
        return None
    directory = directory.resolve()
    workspace = Path(environment.variables.get("GITHUB_WORKSPACE") or directory).resolve()
    inside = (directory, *(parent for parent in directory.parents if parent.is_relative_to(workspace)))
    return next((candidate for candidate in inside if os.path.lexists(candidate / ".git")), None)
