"""The changes to replay: the latest of a history, or those that a file labels."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, Field, ValidationError

from split_merge.git.command import Git, GitError
from split_merge.model.errors import SplitMergeError
from split_merge.model.files import as_text
from split_merge.model.values import Value, first_problem

LAST = 50
CASES_BYTES = 10_000_000
SHALLOW = (
    "This clone is shallow, and lacks the history to replay. Run `git fetch --unshallow`; in a workflow, give "
    "actions/checkout `fetch-depth: 0`."
)


class Commit(NamedTuple):
    id: str
    parent: str
    """The first parent. Empty for a repository's first commit."""
    message: str

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]


class Span(NamedTuple):
    """Lines of a change's head."""

    path: str
    line: int
    end_line: int

    def overlaps(self, other: "Span") -> bool:
        return self.path == other.path and self.line <= other.end_line and other.line <= self.end_line


@dataclass(frozen=True)
class Bug:
    """A defect that a review should find. A finding at any of its spans counts."""

    spans: tuple[Span, ...]
    rule: str | None = None
    note: str = ""


@dataclass(frozen=True)
class Case:
    """A past change to review."""

    base: str
    head: str
    subject: str = ""
    bugs: tuple[Bug, ...] | None = None
    """Empty for a change that is labelled clean, and None for a change without a label."""


_Name = Annotated[str, AfterValidator(str.strip)]
# A rule's name that was copied from a web page may hold a no-break space.
_RuleName = Annotated[str, AfterValidator(lambda name: " ".join(name.split()))]


class _Expected(Value):
    path: Annotated[_Name, Field(min_length=1)]
    line: Annotated[int, Field(ge=1)]
    end_line: Annotated[int, Field(ge=1)] | None = None
    rule: _RuleName | None = None
    note: str = ""


class _Line(Value):
    """One line of the file of `--cases`."""

    base: _Name
    head: _Name
    expect: tuple[_Expected, ...]


async def is_shallow(git: Git) -> bool:
    return await git.line("rev-parse", "--is-shallow-repository") == "true"


async def read_log(git: Git, revisions: str, *options: str) -> list[Commit]:
    """List commits, newest first."""
    try:
        plain = ("-z", "--no-show-signature", "--encoding=UTF-8", "--format=%H %P%n%B")
        records = await git.records("log", *plain, *options, "--end-of-options", revisions, "--")
    except GitError:
        unknown = f"{revisions} names no commits here. Give a branch, or a range such as v1.0..main."
        raise SplitMergeError(SHALLOW if await is_shallow(git) else unknown) from None
    commits = []
    for record in records:
        ids, _, message = record.partition("\n")
        commit, parent, *_ = ids.split(" ")
        commits.append(Commit(commit, parent, message))
    return commits


async def latest_changes(git: Git, revisions: str, last: int | None) -> list[Case]:
    """List the first-parent commits, so that a merged pull request is one change. The first commit is no change."""
    if not last and ".." not in revisions:
        last = LAST
    limit = [f"--max-count={last}"] if last else []
    commits = await read_log(git, revisions, "--first-parent", *limit)
    if not all(commit.parent for commit in commits) and await is_shallow(git):
        raise SplitMergeError(SHALLOW)
    cases = [Case(commit.parent, commit.id, commit.subject) for commit in commits if commit.parent]
    if not cases:
        raise SplitMergeError(f"{revisions} holds no change to replay. A range is written OLD..NEW.")
    return cases


async def read_cases(git: Git, file: Path) -> list[Case]:
    """Read the file of `--cases`, which has one JSON object on each line."""
    try:
        with file.open("rb") as stream:
            content = stream.read(CASES_BYTES + 1)
    except OSError as error:
        raise SplitMergeError(f"--cases: {file} cannot be read: {error.strerror}.") from None
    if len(content) > CASES_BYTES:
        raise SplitMergeError(f"--cases: {file} is larger than {CASES_BYTES:,} bytes. Check the name, or split it.")
    cases = []
    for number, line in enumerate(as_text(content).split("\n"), 1):
        if line.strip():
            cases.append(await _read_case(git, line, f"{file}:{number}"))
    if not cases:
        raise SplitMergeError(f"--cases: {file} holds no case.")
    return cases


async def _read_case(git: Git, text: str, place: str) -> Case:
    try:
        given = _Line.model_validate(json.loads(text))
    except (ValueError, RecursionError) as error:
        problem = first_problem(error) if isinstance(error, ValidationError) else "this is not one JSON object"
        form = '{"base": REV, "head": REV, "expect": [{"path": PATH, "line": N}]}'
        raise SplitMergeError(f"{place}: {problem}. Write each case on one line, as {form}.") from None
    base, head = [await _commit(git, name, place) for name in (given.base, given.head)]
    if base == head or await git.maybe("merge-base", "--is-ancestor", head, base) is not None:
        raise SplitMergeError(f"{place}: the base already holds the head, so there is no change. Give an earlier base.")
    is_fetched = await git.commit(head) is not None
    bugs = []
    for expected in given.expect:
        first, last = sorted((expected.line, expected.end_line or expected.line))
        path = expected.path.removeprefix("./")
        if is_fetched and not await _has_file(git, head, path) and not await _has_file(git, base, path):
            raise SplitMergeError(f"{place}: the head has no {path}. Give its path from the repository's root.")
        bugs.append(Bug((Span(path, first, last),), expected.rule, expected.note))
    subject = (await read_log(git, head, "-1"))[0].subject if is_fetched else ""
    return Case(base, head, subject, tuple(bugs))


async def _has_file(git: Git, commit: str, path: str) -> bool:
    return await git.maybe("rev-parse", "--verify", f"{commit}:{path}") is not None


async def _commit(git: Git, name: str, place: str) -> str:
    """Find the commit of a name. A full id need not be here yet, since the run fetches what it lacks."""
    if found := await git.commit(name) or await git.commit(f"origin/{name}"):
        return found
    if re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", name):
        return name
    raise SplitMergeError(f"{place}: {name} is no branch, tag or commit. Check the name, or run `git fetch`.")
