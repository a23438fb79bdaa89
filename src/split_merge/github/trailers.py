"""The messages of our commits. A later run may have no cache, so the trailers hold all that it needs to know."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from split_merge.render.words import counted

TASK, TREE, ROUND = "Split-Merge-Task", "Split-Merge-Tree", "Split-Merge-Round"
# Dependabot stops rebasing a branch that has someone else's commit, unless that commit's message has these words.
_DEPENDABOT_SKIP = "[dependabot skip]"


class Round(NamedTuple):
    """How many times in a row we have committed to a bot's branch, while the bot's own content stayed `tree`."""

    number: int
    tree: str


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
    bot_round: Round | None = None,
) -> str:
    """Write a commit's message.

    `after` are the tasks that have committed since anyone else did. `tree` shows later that nobody amended the commit.
    """
    paragraphs = [title or subject(task, files), f"Made and verified by split-merge in {run_url}"]
    if dependabot:
        paragraphs.append(_DEPENDABOT_SKIP)
    trailers = [f"{TASK}: {name}" for name in (*after, task)]
    if tree:
        trailers.append(f"{TREE}: {tree}")
    if bot_round:
        trailers.append(f"{ROUND}: {bot_round.number} on {bot_round.tree}")
    return "\n\n".join([*paragraphs, "\n".join(trailers)])


def round_in(message: str) -> Round | None:
    found = re.search(rf"^{ROUND}: (\d{{1,4}}) on ([0-9a-f]{{40,64}})$", message, re.MULTILINE)
    return Round(int(found[1]), found[2]) if found else None


def tasks_in(message: str) -> list[str]:
    return re.findall(rf"^{TASK}: ([A-Za-z0-9._-]{{1,64}})$", message, re.MULTILINE)


def is_untouched_proposal(message: str, task: str, tree: str) -> bool:
    return tasks_in(message) == [task] and f"{TREE}: {tree}" in message.splitlines()
