"""What people did with a review's findings on real pull requests, from the records in the gate's comments."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property, partial
from itertools import count, takewhile
from pathlib import Path
from typing import Any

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
from split_merge.model.values import first_few
from split_merge.render.words import clipped, counted, dollars
from split_merge.replay.report import rule_label, rule_table, section
from split_merge.replay.score import RuleRow, by_rule
from split_merge.task import rules

_OUTCOMES = ("fixed", "changed", "dismissed", "withdrawn", "merged_over", "open")
_FEWEST_DISMISSALS = 3
_REASONS_SHOWN = 5
_ONLY_CHANGED = "The code changed, and no model has said whether that fixed the finding."


class _Listed(PullRequest):
    updated_at: datetime
    merged_at: datetime | None = None


@dataclass(frozen=True)
class Pull:
    """One pull request that the task has commented on."""

    number: int
    head: str
    """Of the task's last run."""
    merged: bool
    memo: Memo

    @property
    def outcomes(self) -> list[tuple[Record, str]]:
        """Each finding that was put to the author, and what became of it. The judge's second thoughts are left out."""
        found = []
        for record in self.memo.findings:
            if record.raised is None or record.status == "dropped":
                continue
            if record.finding.waived:
                found.append((record, "dismissed"))
            elif record.status == "open":
                found.append((record, "merged_over" if self.merged else "open"))
            else:
                found.append((record, record.status))
        return found


async def find_repository(git: Git, environ: Mapping[str, str]) -> Job:
    """The job's repository, or else `origin`'s. The token goes to no server but the one that the environment names."""
    job = Job.from_environ({**environ, "GITHUB_EVENT_NAME": "stats", "GITHUB_EVENT_PATH": "-"})
    if not (job and job.token):
        raise SplitMergeError(
            "There is no token to ask GitHub with. Run `GH_TOKEN=$(gh auth token) split-merge stats`."
        )
    host = re.escape(job.server_url.partition("://")[2])
    origin = re.search(rf"{host}[:/]([^/]+/[^/]+?)(\.git)?/?$", await git.maybe("remote", "get-url", "origin") or "")
    if repository := job.repository or (origin and origin[1]):
        return replace(job, repository=repository)
    raise SplitMergeError(
        f"The remote `origin` is not on {job.server_url}. Set GITHUB_REPOSITORY to OWNER/NAME, and for another server "
        "GITHUB_API_URL."
    )


def read_pulls(client: GitHubClient, task: str, since: datetime, author: str | None) -> list[Pull]:
    """The pull requests that were updated since then, and on which `author` has commented for the task."""
    try:
        gates = [author] if author else [ACTIONS_BOT, client.persist(lambda: client.login)]
        listed = {pull.number: pull for pull in takewhile(lambda pull: pull.updated_at >= since, _latest_pulls(client))}
        read = (client.persist(partial(_read_pull, client, task, gates, listed[n])) for n in sorted(listed))
        return list(filter(None, read))
    except Fault as fault:
        cure = (
            "The token must be able to read its pull requests." if fault.denied else "Try later, or a shorter --since."
        )
        raise SplitMergeError(f"Cannot read {client.job.repository}: {fault}. {cure}") from None


def _latest_pulls(client: GitHubClient) -> Iterator[_Listed]:
    def page(number: int) -> list[_Listed]:
        pulls = client.repository.get_pulls(state="all", sort="updated", direction="desc")
        return [_Listed.model_validate(pull._rawData) for pull in pulls.get_page(number)]

    for pulls in takewhile(bool, (client.persist(partial(page, number)) for number in count())):
        yield from pulls


def _read_pull(client: GitHubClient, task: str, gates: Collection[str], pull: _Listed) -> Pull | None:
    conversation = Conversation(client, pull.number, pull)
    for comment in conversation.comments:
        stamp = Stamp.of(comment.body)
        if stamp and stamp.task == task and comment.user and comment.user.login in gates:
            client.login = comment.user.login
            break
    else:
        return None
    stamp, memo = conversation.memos[task]
    # A dismissal that came after the last run is not in the records.
    if memo.records and any(record.status == "open" for record in memo.findings):
        decisions = read_decisions(conversation, task, author_may_dismiss=memo.author_may_dismiss)
        memo = memo.model_copy(update={"records": decisions.applied_to_records(memo.records)})
    return Pull(pull.number, stamp.head, bool(pull.merged_at), memo)


@dataclass(frozen=True)
class Stats:
    task: str
    since: datetime
    pulls: Sequence[Pull]
    root: Path
    """Of the checkout, which has the rules."""

    @cached_property
    def rows(self) -> list[RuleRow[Record]]:
        return by_rule(
            ([(rule.path, rule.name) for rule in record.finding.rules], pull.number, outcome, record)
            for pull in self.pulls
            for record, outcome in pull.outcomes
        )

    @property
    def data(self) -> dict[str, Any]:
        fixes = Counter(record.fix for pull in self.pulls for record in pull.memo.findings if record.fix)
        return {
            "task": self.task,
            "pull_requests": len(self.pulls),
            "rules": [
                row.data(*_OUTCOMES) | {"mostly_dismissed": _mostly_dismissed(row), "reasons": dict(_reasons(row))}
                for row in self.rows
            ],
            "fixes": {"offered": fixes.total(), "taken": fixes["taken"]},
            "overrides": [pull.number for pull in self.pulls if pull.memo.overridden],
            "cost_usd": round(sum(pull.memo.spent_usd for pull in self.pulls), 6),
            "lacking_detail": [pull.number for pull in self.pulls if not pull.memo.complete],
        }

    def markdown(self) -> Iterator[str]:
        data = self.data
        yield f"## {prose(self.task)} on {counted(len(self.pulls), 'pull request')} since {self.since:%Y-%m-%d}"
        if not self.pulls:
            yield "Try a longer `--since`, another task's `--name`, or `--author` if an app posts its comments."
            return
        yield rule_table(self.rows, "Pull requests", *_OUTCOMES) if self.rows else "It raised no finding."
        if any(row.outcomes["changed"] for row in self.rows):
            yield f"Changed: {_ONLY_CHANGED}"
        if offered := data["fixes"]["offered"]:
            yield f"Fixes: {offered:,} offered, {data['fixes']['taken']:,} taken."
        yield f"Overrides: {_numbers(data['overrides']) or 'none'}. Cost: {dollars(data['cost_usd'])}."
        if lacking := _numbers(data["lacking_detail"]):
            yield f"The comments on {lacking} lack the detail: they are older, edited or full. Only part is counted."
        yield from section("Mostly dismissed", (_advice(row, self.root) for row in self.rows if _mostly_dismissed(row)))
        for row in self.rows:
            reasons = (f"{prose(clipped(why, 200))} ({times})" for why, times in _reasons(row)[:_REASONS_SHOWN])
            yield from section(f"Why people dismissed findings: {rule_label(row)}", reasons)

    def add_cases(self, file: Path) -> int:
        """A fixed finding is expected where it was raised. A last head with only dismissed findings is clean.

        The cases that the file has stay as they are.
        """
        cases: dict[tuple[str | None, str | None], list[dict[str, object]]] = {}
        for pull in self.pulls:
            outcomes = {outcome for _, outcome in pull.outcomes}
            is_settled = pull.memo.complete and not outcomes & {"open", "merged_over"}
            if is_settled and outcomes & {"dismissed", "withdrawn"}:
                cases[pull.memo.base, pull.head] = []
            for record, outcome in pull.outcomes:
                raised, cited = record.raised, record.finding.rules
                if outcome in ("fixed", "changed") and raised and raised.path and raised.line:
                    rule = {"rule": cited[0].name} if cited else {}
                    note = {"note": _ONLY_CHANGED} if outcome == "changed" else {}
                    expected = {"path": raised.path, "line": raised.line, **rule, **note}
                    cases.setdefault((raised.base, raised.head), []).append(expected)
        old = as_text(file.read_bytes()) if file.exists() else ""
        new = [
            json.dumps({"base": base, "head": head, "expect": expect})
            for (base, head), expect in cases.items()
            if base and head and not re.search(rf'"head"\s*:\s*"{re.escape(head)}"', old)
        ]
        file.write_text("".join(f"{line}\n" for line in (old.rstrip(), *new) if line), "utf-8")
        return len(new)


def _mostly_dismissed(row: RuleRow[Record]) -> bool:
    """A finding that was withdrawn after a reply was as unwelcome as one that was dismissed."""
    dismissed = row.outcomes["dismissed"] + row.outcomes["withdrawn"]
    return dismissed >= _FEWEST_DISMISSALS and 2 * dismissed > len(row.findings) - row.outcomes["open"]


def _reasons(row: RuleRow[Record]) -> list[tuple[str, int]]:
    waivers = (record.finding.waiver for record in row.findings)
    return Counter(waiver.reason for waiver in waivers if waiver and waiver.reason).most_common()


def _advice(row: RuleRow[Record], root: Path) -> str:
    said = f"{rule_label(row)}: {row.outcomes['dismissed'] + row.outcomes['withdrawn']} of {len(row.findings)}."
    if not row.file:
        return f"{said} Narrow the task's `prompt`, or raise `min-severity`."
    file = root / row.file
    is_section = not file.is_file() or rules.section(as_text(file.read_bytes()).splitlines(), row.name)
    entry = json.dumps(f"!{row.file}#{row.name}" if is_section else f"!{row.file}", ensure_ascii=False)
    milder = "`Severity: low` on the line under its heading" if is_section else "`severity: low` in its front matter"
    return f"{said} To make it advisory, put {milder}. To switch it off, add {code(entry)} to the task's `rules`."


def _numbers(numbers: Sequence[int]) -> str:
    return first_few([f"#{number}" for number in numbers], 20)
