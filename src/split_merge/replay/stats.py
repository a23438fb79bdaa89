"""What people did with a review's findings on real pull requests, from the records in the gate's comments."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from split_merge.git.command import Git
from split_merge.github.client import ACTIONS_BOT, Fault, GitHubClient
from split_merge.github.conversation import Conversation
from split_merge.github.decisions import read_decisions
from split_merge.github.job import Job
from split_merge.github.memo import Memo
from split_merge.github.payloads import PullRequest
from split_merge.github.stamp import Stamp
from split_merge.model.errors import SplitMergeError
from split_merge.model.files import as_text
from split_merge.model.markup import code, prose
from split_merge.model.record import Record
from split_merge.model.values import dollars, first_few
from split_merge.render.words import clipped, counted
from split_merge.replay.as_markdown import list_section
from split_merge.replay.rule_table import Entry, RuleRow, count_by_rule, format_table
from split_merge.task.headings import section

_OUTCOMES = ("fixed", "changed", "dismissed", "withdrawn", "merged_over", "open")
_FEWEST_DISMISSALS = 3
_REASONS_SHOWN = 5
_REASON_LENGTH = 200
_NUMBERS_SHOWN = 20
_ONLY_CHANGED = "The code changed, and no model has said whether that fixed the finding."


class _Change(NamedTuple):
    base: str | None
    head: str | None


class _Listed(PullRequest):
    """A pull request as GitHub lists it."""

    updated_at: datetime
    merged_at: datetime | None = None


@dataclass(frozen=True)
class Pull:
    """One pull request that the task has commented on."""

    number: int
    head: str
    """The commit of the task's last run."""
    merged: bool
    memo: Memo

    @property
    def outcomes(self) -> list[tuple[Record, str]]:
        """Each finding that was reported to the author, with its outcome. One that the judge dropped is left out."""
        reported = [record for record in self.memo.findings if record.raised and record.status != "dropped"]
        return [(record, self._outcome_of(record)) for record in reported]

    @property
    def is_clean(self) -> bool:
        """Whether people rejected some findings, and no finding is left open."""
        outcomes = {outcome for _, outcome in self.outcomes}
        if not self.memo.complete or outcomes & {"open", "merged_over"}:
            return False
        return bool(outcomes & {"dismissed", "withdrawn"})

    def _outcome_of(self, record: Record) -> str:
        if record.finding.waived:
            return "dismissed"
        if record.status == "open" and self.merged:
            return "merged_over"
        return record.status


async def find_repository(git: Git, environ: Mapping[str, str]) -> Job:
    """Find the job's repository, or else `origin`'s. The token goes only to the server that the environment names."""
    job = Job.from_environ({**environ, "GITHUB_EVENT_NAME": "stats", "GITHUB_EVENT_PATH": "-"})
    if not (job and job.token):
        raise SplitMergeError(
            "There is no token to ask GitHub with. Run `GH_TOKEN=$(gh auth token) split-merge stats`."
        )
    if job.repository:
        return job
    host = re.escape(job.server_url.partition("://")[2])
    origin_url = await git.maybe("remote", "get-url", "origin") or ""
    if match := re.search(rf"{host}[:/]([^/]+/[^/]+?)(\.git)?/?$", origin_url):
        return replace(job, repository=match[1])
    raise SplitMergeError(
        f"The remote `origin` is not on {job.server_url}. Set GITHUB_REPOSITORY to OWNER/NAME, and for another server "
        "GITHUB_API_URL."
    )


def read_pulls(client: GitHubClient, task: str, since: datetime, author: str | None) -> list[Pull]:
    """Read the pull requests that were updated since a date, and on which `author` has commented for the task."""
    try:
        authors = [author] if author else [ACTIONS_BOT, client.persist(lambda: client.login)]
        recent = {listed.number: listed for listed in _updated_since(client, since)}
        pulls = [
            client.persist(partial(_read_pull, client, task, authors, recent[number])) for number in sorted(recent)
        ]
    except Fault as fault:
        cure = "Try later, or a shorter --since."
        if fault.denied:
            cure = "The token must be able to read its pull requests."
        raise SplitMergeError(f"Cannot read {client.job.repository}: {fault}. {cure}") from None
    return [pull for pull in pulls if pull]


def _updated_since(client: GitHubClient, since: datetime) -> Iterator[_Listed]:
    def read_page(number: int) -> list[_Listed]:
        pulls = client.repository.get_pulls(state="all", sort="updated", direction="desc")
        return [_Listed.model_validate(pull._rawData) for pull in pulls.get_page(number)]

    for number in count():
        page = client.persist(partial(read_page, number))
        if not page:
            return
        for listed in page:
            if listed.updated_at < since:
                return
            yield listed


def _read_pull(client: GitHubClient, task: str, authors: Collection[str], listed: _Listed) -> Pull | None:
    conversation = Conversation(client, listed.number, listed)
    author = _author_of_task_comment(conversation, task, authors)
    if author is None:
        return None
    # A conversation believes only the comments of the client's own login.
    client.login = author
    stamp, memo = conversation.task_comments[task]
    # A dismissal that came after the last run is not in the records.
    if memo.records and any(record.status == "open" for record in memo.findings):
        decisions = read_decisions(conversation, task, author_may_dismiss=memo.author_may_dismiss)
        memo = memo.model_copy(update={"records": decisions.applied_to_records(memo.records)})
    return Pull(listed.number, stamp.head, merged=bool(listed.merged_at), memo=memo)


def _author_of_task_comment(conversation: Conversation, task: str, authors: Collection[str]) -> str | None:
    for comment in conversation.comments:
        stamp = Stamp.of(comment.body)
        if stamp and stamp.task == task and comment.user and comment.user.login in authors:
            return comment.user.login
    return None


@dataclass(frozen=True)
class Stats:
    task: str
    since: datetime
    pulls: Sequence[Pull]
    root: Path
    """The root of the checkout, which has the rules."""

    @cached_property
    def rows(self) -> list[RuleRow]:
        entries = []
        for pull in self.pulls:
            entries += [Entry(record.finding, pull.number, outcome) for record, outcome in pull.outcomes]
        return count_by_rule(entries)

    @property
    def data(self) -> dict[str, Any]:
        """The statistics as `--json` prints them."""
        fixes = Counter(record.fix for pull in self.pulls for record in pull.memo.findings if record.fix)
        return {
            "task": self.task,
            "pull_requests": len(self.pulls),
            "rules": [_rule_as_json(row) for row in self.rows],
            "fixes": {"offered": fixes.total(), "taken": fixes["taken"]},
            "overrides": [pull.number for pull in self.pulls if pull.memo.overridden],
            "cost_usd": round(sum(pull.memo.spent_usd for pull in self.pulls), 6),
            "lacking_detail": [pull.number for pull in self.pulls if not pull.memo.complete],
        }

    def markdown(self) -> Iterator[str]:
        """Yield the paragraphs of the report."""
        data = self.data
        yield f"## {prose(self.task)} on {counted(len(self.pulls), 'pull request')} since {self.since:%Y-%m-%d}"
        if not self.pulls:
            yield "Try a longer `--since`, another task's `--name`, or `--author` if an app posts its comments."
            return
        yield format_table(self.rows, "Pull requests", _OUTCOMES) if self.rows else "It raised no finding."
        if any(row.outcomes["changed"] for row in self.rows):
            yield f"Changed: {_ONLY_CHANGED}"
        if offered := data["fixes"]["offered"]:
            yield f"Fixes: {offered:,} offered, {data['fixes']['taken']:,} taken."
        yield f"Overrides: {_numbers(data['overrides']) or 'none'}. Cost: {dollars(data['cost_usd'])}."
        if lacking := _numbers(data["lacking_detail"]):
            yield f"The comments on {lacking} lack the detail: they are older, edited or full. Only part is counted."

        noisy_rows = [row for row in self.rows if _is_mostly_dismissed(row)]
        yield from list_section("Mostly dismissed", (_advice(row, self.root) for row in noisy_rows))
        for row in self.rows:
            reasons = _dismissal_reasons(row)[:_REASONS_SHOWN]
            items = (f"{prose(clipped(reason, _REASON_LENGTH))} ({times})" for reason, times in reasons)
            yield from list_section(f"Why people dismissed findings: {row.label}", items)

    def add_cases(self, file: Path) -> int:
        """Add cases for `replay --cases` to a file, and return how many. A commit that the file has is left alone."""
        old_text = as_text(file.read_bytes()) if file.exists() else ""
        new_lines = []
        for (base, head), expected in self._cases().items():
            if base and head and not re.search(rf'"head"\s*:\s*"{re.escape(head)}"', old_text):
                new_lines.append(json.dumps({"base": base, "head": head, "expect": expected}))
        file.write_text("".join(f"{line}\n" for line in (old_text.rstrip(), *new_lines) if line), "utf-8")
        return len(new_lines)

    def _cases(self) -> dict[_Change, list[dict[str, object]]]:
        """Return the findings to expect in each change.

        A finding whose code was fixed or changed is expected where it was raised. The last commit of a pull request
        whose other findings were all rejected is expected to be clean.
        """
        cases: dict[_Change, list[dict[str, object]]] = {}
        for pull in self.pulls:
            if pull.is_clean:
                cases[_Change(pull.memo.base, pull.head)] = []
            for record, outcome in pull.outcomes:
                raised = record.raised
                if outcome not in ("fixed", "changed") or not (raised and raised.path and raised.line):
                    continue
                expected: dict[str, object] = {"path": raised.path, "line": raised.line}
                if record.finding.rules:
                    expected["rule"] = record.finding.rules[0].name
                if outcome == "changed":
                    expected["note"] = _ONLY_CHANGED
                cases.setdefault(_Change(raised.base, raised.head), []).append(expected)
        return cases


def _rule_as_json(row: RuleRow) -> dict[str, object]:
    reasons = dict(_dismissal_reasons(row))
    return {**row.as_json(_OUTCOMES), "mostly_dismissed": _is_mostly_dismissed(row), "reasons": reasons}


def _rejected_count(row: RuleRow) -> int:
    """Count a rule's unwelcome findings. One that was withdrawn after a reply counts like one that was dismissed."""
    return row.outcomes["dismissed"] + row.outcomes["withdrawn"]


def _is_mostly_dismissed(row: RuleRow) -> bool:
    rejected = _rejected_count(row)
    settled = len(row.entries) - row.outcomes["open"]
    return rejected >= _FEWEST_DISMISSALS and 2 * rejected > settled


def _dismissal_reasons(row: RuleRow) -> list[tuple[str, int]]:
    """Return each reason with how often it was given, the most common first."""
    waivers = [entry.finding.waiver for entry in row.entries]
    return Counter(waiver.reason for waiver in waivers if waiver and waiver.reason).most_common()


def _advice(row: RuleRow, root: Path) -> str:
    """Say how to quieten a rule whose findings are mostly dismissed."""
    summary = f"{row.label}: {_rejected_count(row)} of {len(row.entries)}."
    if not row.rule.file:
        return f"{summary} Narrow the task's `prompt`, or raise `min-severity`."
    file = root / row.rule.file
    is_section = not file.is_file() or section(as_text(file.read_bytes()).splitlines(), row.rule.name)
    if is_section:
        exclusion = f"!{row.rule.file}#{row.rule.name}"
        milder = "`Severity: low` on the line under its heading"
    else:
        exclusion = f"!{row.rule.file}"
        milder = "`severity: low` in its front matter"
    entry = code(json.dumps(exclusion, ensure_ascii=False))
    return f"{summary} To make it advisory, put {milder}. To switch it off, add {entry} to the task's `rules`."


def _numbers(numbers: Sequence[int]) -> str:
    return first_few([f"#{number}" for number in numbers], _NUMBERS_SHOWN)
