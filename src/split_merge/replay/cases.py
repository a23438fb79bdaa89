"""The changes to replay: the latest of a history, or those that a file labels."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import Field, ValidationError

from split_merge.git.command import Git, GitError
from split_merge.model.errors import SplitMergeError
from split_merge.model.files import as_text
from split_merge.model.values import Value, first_problem

LAST = 50
SHALLOW = (
    "This clone is shallow, and lacks the history to replay. Run `git fetch --unshallow`; in a workflow, give "
    "actions/checkout `fetch-depth: 0`."
)


class Span(NamedTuple):
    """Lines of a change's head."""

    path: str
    line: int
    end_line: int


@dataclass(frozen=True)
class Bug:
    """What a review should find. A finding at any of its spans counts."""

    spans: tuple[Span, ...]
    rule: str | None = None
    note: str = ""


@dataclass(frozen=True)
class Case:
    base: str
    head: str
    subject: str = ""
    bugs: tuple[Bug, ...] | None = None
    """Empty for a change that is labelled clean, and None for one without a label."""


class _Expected(Value):
    path: Annotated[str, Field(min_length=1)]
    line: Annotated[int, Field(ge=1)]
    end_line: Annotated[int, Field(ge=1)] | None = None
    rule: str | None = None
    note: str = ""


class _Line(Value):
    base: str
    head: str
    expect: tuple[_Expected, ...]


async def is_shallow(git: Git) -> bool:
    return await git.line("rev-parse", "--is-shallow-repository") == "true"


async def read_log(git: Git, revisions: str, *options: str) -> list[tuple[str, str, str]]:
    """Each commit, newest first, with its first parent, if it has one, and its message."""
    try:
        plain = ("-z", "--no-show-signature", "--encoding=UTF-8", "--format=%H %P%n%B")
        records = await git.records("log", *plain, *options, "--end-of-options", revisions, "--")
    except GitError:
        unknown = f"{revisions} names no commits here. Give a branch, or a range such as v1.0..main."
        raise SplitMergeError(SHALLOW if await is_shallow(git) else unknown) from None
    commits = (record.partition("\n") for record in records)
    return [(ids.split(" ")[0], ids.split(" ")[1], message) for ids, _, message in commits]


def subject(message: str) -> str:
    return message.partition("\n")[0]


async def latest_changes(git: Git, revisions: str, last: int | None) -> list[Case]:
    """The first-parent commits, so that a merged pull request is one change. A repository's first commit is none."""
    last = last or (None if ".." in revisions else LAST)
    commits = await read_log(git, revisions, "--first-parent", *([f"--max-count={last}"] if last else []))
    if not all(parent for _, parent, _ in commits) and await is_shallow(git):
        raise SplitMergeError(SHALLOW)
    if cases := [Case(parent, commit, subject(message)) for commit, parent, message in commits if parent]:
        return cases
    raise SplitMergeError(f"{revisions} holds no change to replay. A range is written OLD..NEW.")


async def read_cases(git: Git, file: Path) -> list[Case]:
    try:
        lines = as_text(file.read_bytes()).split("\n")
    except OSError as error:
        raise SplitMergeError(f"--cases: {file} cannot be read: {error.strerror}.") from None
    if cases := [await _read_case(git, text, f"{file}:{n}") for n, text in enumerate(lines, 1) if text.strip()]:
        return cases
    raise SplitMergeError(f"--cases: {file} holds no case.")


async def _read_case(git: Git, text: str, place: str) -> Case:
    try:
        given = _Line.model_validate(json.loads(text))
    except ValueError as error:
        problem = first_problem(error) if isinstance(error, ValidationError) else "this is not JSON"
        form = '{"base": REV, "head": REV, "expect": [{"path": PATH, "line": N}]}'
        raise SplitMergeError(f"{place}: {problem}. Write each case on one line, as {form}.") from None
    base, head = [await _commit(git, name, place) for name in (given.base, given.head)]
    if base == head or await git.maybe("merge-base", "--is-ancestor", head, base) is not None:
        raise SplitMergeError(f"{place}: the base already holds the head, so there is no change. Give an earlier base.")
    bugs, is_here = [], await git.commit(head)
    for one in given.expect:
        first, last = sorted((one.line, one.end_line or one.line))
        path = one.path.removeprefix("./")
        if is_here and not any([await git.maybe("rev-parse", "--verify", f"{end}:{path}") for end in (head, base)]):
            raise SplitMergeError(f"{place}: the head has no {path}. Give its path from the repository's root.")
        bugs.append(Bug((Span(path, first, last),), one.rule, one.note))
    message = (await read_log(git, head, "-1"))[0][2] if is_here else ""
    return Case(base, head, subject(message), tuple(bugs))


async def _commit(git: Git, name: str, place: str) -> str:
    """A full id need not be here: the run fetches it, as it does the head of a pull request that was squashed."""
    if found := await git.commit(name) or await git.commit(f"origin/{name}"):
        return found
    if re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", name):
        return name
    raise SplitMergeError(f"{place}: {name} is no branch, tag or commit. Check the name, or run `git fetch`.")
