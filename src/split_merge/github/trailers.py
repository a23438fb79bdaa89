"""The messages of our commits. Their trailers are all the memory that a later run has, its cache being cold."""

import re
from collections.abc import Iterable

from split_merge.render.words import counted

TASK, TREE, ROUND = "Split-Merge-Task", "Split-Merge-Tree", "Split-Merge-Round"
# Dependabot stops rebasing a branch that has someone else's commit, unless that commit's message has these words.
_DEPENDABOT_SKIP = "[dependabot skip]"


def subject(task: str, files: int) -> str:
    return f"Apply {task} to {counted(files, 'file')}"


def message(
    task: str,
    files: int,
    run_url: str,
    *,
    after: Iterable[str] = (),
    tree: str | None = None,
    title: str | None = None,
    dependabot: bool = False,
    round_on: tuple[int, str] | None = None,
) -> str:
    """Write a commit's message.

    `after` are the tasks that have committed since anyone else did. `tree` shows later that nobody amended the commit.
    `round_on` says for which time in a row we commit on top of a bot's tree, and names that tree.
    """
    paragraphs = [title or subject(task, files), f"Made and verified by split-merge in {run_url}"]
    if dependabot:
        paragraphs.append(_DEPENDABOT_SKIP)
    trailers = [f"{TASK}: {name}" for name in (*after, task)]
    if tree:
        trailers.append(f"{TREE}: {tree}")
    if round_on:
        trailers.append(f"{ROUND}: {round_on[0]} on {round_on[1]}")
    return "\n\n".join([*paragraphs, "\n".join(trailers)])


def round_in(message: str) -> tuple[int, str] | None:
    found = re.search(rf"^{ROUND}: (\d{{1,4}}) on ([0-9a-f]{{40,64}})$", message, re.MULTILINE)
    return (int(found[1]), found[2]) if found else None


def tasks_in(message: str) -> list[str]:
    return re.findall(rf"^{TASK}: ([A-Za-z0-9._-]{{1,64}})$", message, re.MULTILINE)


def is_untouched_proposal(message: str, task: str, tree: str) -> bool:
    return tasks_in(message) == [task] and f"{TREE}: {tree}" in message.splitlines()
