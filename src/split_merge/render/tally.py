"""A run in progress, in the words that the comment, the terminal and the log share."""

from collections.abc import Sequence

from split_merge.model.events import Notice, Progress
from split_merge.model.markup import one_line
from split_merge.model.result import Attempt
from split_merge.model.values import first_few
from split_merge.render.words import counted, dollars, duration


def tally(progress: Progress) -> str:
    phrases = [f"{progress.done:,} of {counted(progress.start.files, progress.start.noun)} done"]
    phrases = phrases if progress.start.files else ["repairing"]
    if progress.failed:
        phrases.append(f"{progress.failed:,} failed")
    if (cost := progress.cost_usd) is not None:
        phrases.append(f"{dollars(cost)} so far")
    return ", ".join(phrases)


def some_paths(paths: Sequence[str]) -> str:
    return first_few(paths, 3, one_line)


def attempt_line(attempt: Attempt) -> str:
    kind = f" ({attempt.error.kind})" if attempt.error else ""
    cost = "" if attempt.cost_usd is None else f", {dollars(attempt.cost_usd)}"
    spent = f"{counted(len(attempt.paths), 'file')}, {duration(attempt.elapsed_seconds)}{cost}"
    return f"{one_line(attempt.subagent_id)} {attempt.status}{kind}: {spent}"


def notice_line(notice: Notice) -> str:
    return f"warning: {notice.text}" if notice.warning else notice.text
