"""The changelog: a run as Markdown, for the comment, the job summary and `changelog.md`.

It is to be read in ten seconds: the verdict, then what to do. How the run went is folded away below.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from split_merge.model.events import Progress
from split_merge.model.markup import code, prose
from split_merge.model.result import FullResult, Result
from split_merge.model.task import WhoMayWaive
from split_merge.model.values import dollars
from split_merge.render.advice import MERGE_FIRST, REJECTED_PATCH
from split_merge.render.document import Block, Node, Rank, folded, paragraph, written
from split_merge.render.edits import changes, how_it_was_made, how_to_apply
from split_merge.render.failures import failures, skipped
from split_merge.render.findings import Findings, how_to_resolve
from split_merge.render.fixes import fixes
from split_merge.render.funnel import funnel
from split_merge.render.overview import glyph, totals, verdict
from split_merge.render.problems import problems
from split_merge.render.progress import tally
from split_merge.render.repair import repair_account
from split_merge.render.subagents import Row, attempt_cells, bucket_cells, by_model, finished_status, subagents, table
from split_merge.render.words import counted

_BAR_WIDTH = 20


@dataclass(frozen=True)
class ChangelogSetting:
    """The facts that a changelog needs and that are not in the result. All of them are trusted."""

    apply_command: str | None = None
    run_url: str | None = None
    repository_url: str | None = None
    delivery: tuple[str, ...] = ()
    """Markdown paragraphs on what became of the edits."""
    committed: bool = False
    """The edits are on the branch, so nobody need apply them."""
    on_pull_request: bool = False
    """People can answer in comments, and the task comes from the base."""
    queued: bool = False
    """The run is the merge queue's."""
    fork: bool = False
    threads: Mapping[str, str] = field(default_factory=dict)
    """The address of each finding's thread, by the finding's name."""
    ongoing: bool = False
    """A review's findings are settled, and their tests and fixes are yet to come."""
    spent_usd: float = 0
    """The cost of all of the task's runs on the pull request."""


_NO_SETTING = ChangelogSetting()


def changelog(full: FullResult, setting: ChangelogSetting = _NO_SETTING, limit: int | None = None) -> str:
    """Write a result as Markdown, in at most `limit` bytes. A limit must be 2,000 or more. The verdict is never cut."""
    result = full.result
    parts: list[Node] = [
        _verdict(full, setting),
        *(paragraph(text, Rank.SUMMARY) for text in (*_opening(full, setting), *setting.delivery)),
        *(paragraph(f"> {prose(notice)}", Rank.CAUSE) for notice in result.notices),
        *repair_account(result),
        *(paragraph(sentence, Rank.CAUSE) for sentence in how_it_was_made(result, code)),
        failures(result),
        *(paragraph(text, Rank.CURE) for text in _after_failures(full, setting)),
        *_work(full, setting),
        skipped(result),
        *(paragraph(sentence, Rank.CONTEXT) for sentence in by_model(result, code)),
        folded("How the run went", [*funnel(result, setting.repository_url), *subagents(result), *_digest(result)]),
        _footer(setting, result.head, *_totals_and_spending(result, setting)),
    ]
    return written(parts, limit, rest="All of it is in `changelog.md` in the result folder.")


def in_progress(progress: Progress, setting: ChangelogSetting, limit: int) -> str:
    """Write the comment of a run that is still going."""
    start = progress.start
    finished = [Row(attempt_cells(attempt, finished_status(attempt) or "unfinished")) for attempt in progress.finished]
    running = [Row(bucket_cells(name, paths, "running"), Rank.CONTEXT) for name, paths in progress.running.items()]
    filled = min(_BAR_WIDTH, _BAR_WIDTH * (progress.done + progress.failed) // max(start.files, 1))
    doing = "Checking the build" if start.task.kind == "repair" else f"Running on {counted(start.files, 'file')}"
    parts: list[Node] = [
        _heading("⏳", start.task.name, doing),
        paragraph(f"`{'█' * filled}{'░' * (_BAR_WIDTH - filled)}` {tally(progress)}", Rank.SUMMARY),
        folded(f"{counted(len(running), 'subagent')} at work", [table(finished + running)]),
        _footer(setting, start.head),
    ]
    return written(parts, limit)


def _verdict(full: FullResult, setting: ChangelogSetting) -> Block:
    result = full.result
    if setting.ongoing:
        # Under `fail-on: reproduced` a test may yet fail the gate.
        return _heading("⏳", result.task, f"Reviewed: {counted(len(result.blocking), 'finding')}")
    headline = verdict(result, committed=setting.committed, overridden=bool(full.override), queued=setting.queued)
    return _heading("⚠️" if full.override else glyph(result, committed=setting.committed), result.task, headline)


def _work(full: FullResult, setting: ChangelogSetting) -> list[Node]:
    """Show a review's findings and their fixes, or the edits of any other run."""
    result = full.result
    apply_command = None if setting.committed or result.shard else setting.apply_command
    if result.kind != "review":
        return [*how_to_apply(result, apply_command), changes(full)]
    findings = Findings(result, setting.repository_url, setting.on_pull_request, setting.threads)
    may_commit = setting.on_pull_request and not (setting.fork or setting.queued or setting.committed)
    return [*findings.open(), *fixes(full, apply_command, may_commit=may_commit), *findings.others()]


def _opening(full: FullResult, setting: ChangelogSetting) -> Iterator[str]:
    """Yield the paragraphs under the verdict, which tell the reader what to do next."""
    result = full.result
    if setting.queued and not full.passed:
        yield "The queue checked this change merged with all that is ahead of it. Settle this, then queue it again."
    if full.override:
        by, label = code(full.override.by), code(full.override.label)
        yield f"{by} let this pull request through with the label {label}. All that the run found is below."
    elif result.unchecked:
        yield prose(result.unchecked)
    elif setting.ongoing:
        work = {"tests": result.config.reproduce, "fixes": result.config.autofix}
        yield f"**The {' and '.join(name for name in work if work[name])} are on their way.** This comment will follow."
    elif setting.committed and result.failing_findings:
        yield "This check stays red. The new commit gets a review of its own."
    elif findings := [*result.blocking, *result.failing_findings]:
        yield how_to_resolve(
            result,
            on_pull_request=setting.on_pull_request,
            in_threads=all(finding.name in setting.threads for finding in findings),
            may_waive=_author_may_waive(result.config.waivers, setting),
        )


def _author_may_waive(waivers: WhoMayWaive, setting: ChangelogSetting) -> bool:
    if not setting.on_pull_request or waivers == "anyone":
        return True
    return waivers == "writers" and not setting.fork


def _after_failures(full: FullResult, setting: ChangelogSetting) -> Iterator[str]:
    result = full.result
    if full.rejected_patch:
        yield REJECTED_PATCH
    if not setting.on_pull_request:
        return
    if any(problem.advice.changes_task for problem in problems(result)):
        yield MERGE_FIRST
    label = result.config.override_label
    if label and result.has_failures and not full.override:
        yield f"If this cannot wait, a person with write access can let it through with the label {code(label)}."


def _digest(result: Result) -> list[Block]:
    return [paragraph(f"The result's digest is {code(result.digest[:12])}.", Rank.CONTEXT)] if result.files else []


def _totals_and_spending(result: Result, setting: ChangelogSetting) -> Iterator[str]:
    if result.files:
        yield from totals(result)
    if setting.spent_usd:
        yield f"{dollars(setting.spent_usd)} on this pull request so far"


def _heading(glyph: str, task: str, verdict: str) -> Block:
    return paragraph(f"### {glyph} {code(task)} · {verdict}", Rank.VERDICT)


def _footer(setting: ChangelogSetting, head: str | None, *more: str) -> Block:
    commit = head and f"commit {code(head[:7])}"
    run = setting.run_url and f"[run]({setting.run_url})"
    return paragraph(f"<sub>{' · '.join(filter(None, ['split-merge', commit, *more, run]))}</sub>", Rank.SUMMARY)
