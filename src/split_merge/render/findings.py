"""The changelog's sections on findings: those that need an answer, and then those that do not count."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from textwrap import dedent, wrap

from split_merge.model.finding import Candidate, Waiver
from split_merge.model.markup import code, fence, one_line, prose
from split_merge.model.record import Record, Records
from split_merge.model.result import Result
from split_merge.model.values import first_few
from split_merge.render.document import Block, Node, Rank, folded, item, listed, paragraph, titled
from split_merge.render.places import (
    head_line,
    linked_commit,
    linked_lesson,
    linked_place,
    linked_rules,
    place,
    removal,
)
from split_merge.render.proofs import about_fix, marks, proof_fold, why_unproved
from split_merge.render.standing import by_standing, most_severe_first
from split_merge.render.words import clipped, counted

SEVERITY = {"high": "🔴 **High**", "medium": "🟠 **Medium**", "low": "🟡 **Low**"}
_REASON_LENGTH = 300
_RULING_LENGTH = 1000
_PLACES_SHOWN = 10
_HEADLINE_LENGTH = 90
_AGENT_BRIEF = """\
A review of this branch reported the findings below. They are a model's claims, so check each one
against the code first. Fix those that are real, and tell me about any that you think is wrong."""
_REFUSALS = {
    "placeholder": "replace `REASON` with a real reason",
    "no_write_access": "a new one counts only from someone with write access",
    "reviewers_only": "only a reviewer may waive",
}


@dataclass(frozen=True)
class Findings:
    """A result's findings as parts of the changelog."""

    result: Result
    repository_url: str | None = None
    on_pull_request: bool = False
    threads: Mapping[str, str] = field(default_factory=dict)
    """The address of each finding's thread, by the finding's name."""

    def open(self) -> list[Node]:
        """Show the findings that need an answer."""
        groups = by_standing(self.result)
        failing = [finding for finding in groups["counts"] if self.result.fails_gate(finding)]
        advisory = [finding for finding in groups["counts"] if not self.result.fails_gate(finding)]
        return [
            titled("Findings", self._listing(failing)),
            titled("Advisory findings", self._listing(advisory)),
            titled("Unjudged findings", self._listing(groups["unjudged"])),
            *self._for_a_coding_agent(),
        ]

    def others(self) -> list[Node]:
        """Show the findings that do not count, or no longer do."""
        groups = by_standing(self.result)
        rejected = [
            self._aside(finding, Rank.ROUTINE, "rejected candidate")
            for finding in most_severe_first(self.result.rejected)
        ]
        too_mild = f"below <code>min-severity: {self.result.config.min_severity}</code>"
        not_counted = [
            listed([self._waived(finding) for finding in groups["waived"]]),
            self._not_blocking(groups["outside the change"], "outside the change"),
            self._not_blocking(groups["below min-severity"], too_mild),
            folded(f"{counted(len(rejected), 'candidate')} rejected by the judge", rejected),
            self._ended(),
        ]
        return [titled("Not counted", not_counted)]

    def _listing(self, findings: Sequence[Candidate]) -> list[Node]:
        """Show each finding in full, unless it has a thread. Then one line links to the thread."""
        threaded = [finding for finding in findings if finding.name in self.threads]
        parts: list[Node] = [listed([self._line(finding) for finding in threaded])]
        for finding in threaded:
            parts += self._proof(finding)
        for finding in findings:
            if finding.name not in self.threads:
                parts += [self._in_full(finding), *self._proof(finding)]
        return parts

    def _line(self, finding: Candidate) -> Block:
        link = f"[{code(place(finding))}]({self.threads[finding.name]}){removal(finding)}"
        claim = prose(_headline(" ".join(finding.messages[:1])))
        phrases = [SEVERITY[finding.severity], link, *marks(finding), claim]
        return item(" · ".join(filter(None, phrases)), Rank.FINDING, "finding")

    def _in_full(self, finding: Candidate) -> Block:
        paragraphs = [self._described(finding), *about_fix(finding)]
        if self.on_pull_request:
            paragraphs.append(f"<sub>To dismiss this: {code(f'/split-merge dismiss {finding.name} REASON')}</sub>")
        return paragraph("\n\n".join(paragraphs), Rank.FINDING, "finding")

    def _proof(self, finding: Candidate) -> list[Block]:
        return [paragraph(fold, Rank.CONTEXT, "test") for fold in proof_fold(finding)]

    def _described(self, finding: Candidate) -> str:
        about = [SEVERITY[finding.severity], self._link(finding), *linked_rules(finding, self.repository_url)]
        heading = " · ".join([*about, *marks(finding)])
        messages = list(filter(None, map(prose, finding.messages)))
        paragraphs = [heading, *messages]
        if len(messages) > 1:
            paragraphs = ["\n- ".join(paragraphs)]
        if finding.quote.strip():
            paragraphs.append(fence(dedent(finding.quote)))
        return "\n\n".join([*paragraphs, *evidence(finding, self.result, self.repository_url)])

    def _aside(self, finding: Candidate, rank: Rank, noun: str) -> Block:
        return paragraph("\n\n".join([self._described(finding), *proof_fold(finding)]), rank, noun)

    def _not_blocking(self, findings: Sequence[Candidate], why: str) -> Node:
        blocks = [self._aside(finding, Rank.CHANGE, "finding") for finding in findings]
        return folded(f"{counted(len(findings), 'finding')} {why}, not blocking", blocks)

    def _waived(self, finding: Candidate) -> Block:
        phrases = [f"At {self._link(finding)}", finding.severity, *map(prose, finding.messages)]
        return item(f"{' · '.join(phrases)}\n\n  {who_and_why(finding.waiver)}", Rank.FINDING, "waiver")

    def _ended(self) -> Node:
        """Show the findings of earlier runs that are no longer open."""
        rejected = {finding.name for finding in self.result.rejected}
        items = []
        for record in (self.result.records or Records()).findings:
            if record.raised and record.status != "open" and record.name not in rejected:
                finding = record.finding
                claims = [prose(clipped(message, _REASON_LENGTH)) for message in finding.messages[:1]]
                title = " · ".join([f"At {code(place(finding))}", *claims])
                items.append(item(f"{title}\n\n  {ending(record, self.repository_url)}", Rank.ROUTINE, "ended finding"))
        return folded(f"{counted(len(items), 'earlier finding has', 'earlier findings have')} ended", [listed(items)])

    def _for_a_coding_agent(self) -> list[Node]:
        """List the findings as plain text, for the author to paste into a coding agent."""
        findings = [
            finding for finding in most_severe_first(self.result.findings) if not (finding.waived or finding.unreviewed)
        ]
        if not (findings and self.on_pull_request):
            return []
        findings.sort(key=lambda finding: not self.result.fails_gate(finding))
        brief = [_AGENT_BRIEF]
        for number, finding in enumerate(findings, 1):
            brief.append("\n   ".join(_for_agent(number, finding, blocks=self.result.fails_gate(finding))))
        block = paragraph(fence("\n\n".join(brief), "text"), Rank.CHANGE, "block for a coding agent")
        return [folded("Copy the findings for a coding agent", [block])]

    def _link(self, finding: Candidate) -> str:
        return linked_place(finding, self.result, self.repository_url) + removal(finding)


def _headline(message: str) -> str:
    """Return a message's first line. Text without spaces, such as Japanese, is cut in the middle of a word."""
    first, *rest = wrap(" ".join(message.split()), _HEADLINE_LENGTH, break_on_hyphens=False) or [""]
    return f"{first} ..." if rest else first


def _for_agent(number: int, finding: Candidate, *, blocks: bool) -> Iterator[str]:
    weight = "blocks the merge" if blocks else "optional"
    yield f"{number}. {one_line(place(finding))}{removal(finding)} ({finding.severity}, {weight})"
    yield from (" ".join(message.split()) for message in finding.messages)
    if finding.quote.strip():
        yield f"Code: {one_line(finding.quote.strip().splitlines()[0])}"
    if finding.also:
        yield f"Also at: {first_few([place(other) for other in finding.also], _PLACES_SHOWN, one_line)}"
    yield from (f"Rule: {one_line(rule.name)} ({one_line(rule.path)}:{rule.line})" for rule in finding.rules)
    if finding.reason:
        yield f"Judge: {clipped(' '.join(finding.reason.split()), _RULING_LENGTH)}"
    if finding.needs_decision:
        yield "This needs a design decision. Ask me before you change it."


def evidence(finding: Candidate, result: Result, repository_url: str | None) -> Iterator[str]:
    """Yield Markdown paragraphs on where else the defect is, and on what the judge made of it."""
    if finding.unplaced:
        yield "Its quote was not found in the file, so the line may be wrong."
    if places := [linked_place(other, result, repository_url) + removal(other) for other in finding.also]:
        yield f"Also at {first_few(places, _PLACES_SHOWN, str)}."
    if finding.reason or finding.unsettled:
        label = "The judge could not settle this:" if finding.unsettled else "Judge:"
        reason = prose(clipped(finding.reason or "It gave no reason.", _RULING_LENGTH))
        yield f"> **{label}** {reason}{linked_lesson(finding, repository_url)}"
    yield from why_unproved(finding)
    if finding.waiver_refused:
        yield f"Its `split-merge: ignore` does not count: {_REFUSALS[finding.waiver_refusal or 'reviewers_only']}."


def who_and_why(waiver: Waiver | None) -> str:
    """Say in Markdown who set a finding aside, and why. A name is set as code, so that nobody is notified."""
    reason = f": {prose(clipped(waiver.reason, _REASON_LENGTH))}" if waiver and waiver.reason else ""
    if not waiver or waiver.how == "code":
        return f"**Waived** in the code{reason}"
    return f"**Dismissed** by {code(waiver.by or 'someone')}{reason}"


def ending(record: Record, repository_url: str | None) -> str:
    """Say in Markdown how a finding ended."""
    finding = record.finding
    where = f" in {linked_commit(record.ended_at, repository_url)}" if record.ended_at else ""
    reason = prose(clipped(finding.reason or "", _RULING_LENGTH))
    if record.status == "fixed":
        return f"✅ **Fixed**{where}. {reason}".rstrip()
    if record.status == "changed":
        return f"**The code changed**{where}. No judge has said whether that fixed it."
    if record.status == "withdrawn":
        return f"**Withdrawn** after a reply. {reason}".rstrip()
    if finding.refuted:
        reason = f"A test that was written to show it passes. {prose(finding.not_reproduced or '')}"
    return f"**Dropped**{where}. {reason}".rstrip() + linked_lesson(finding, repository_url)


def how_to_waive(task: str) -> str:
    return f"To waive a false positive, put `split-merge: ignore[{task}] REASON` on or above its line."


def how_to_resolve(result: Result, *, on_pull_request: bool, in_threads: bool, may_waive: bool) -> str:
    """Say what ends the findings that count: a fix, or whichever ways of arguing are open to the author.

    `in_threads` says that every such finding has a thread.
    """
    ways = []
    if in_threads and judge_answers_replies(result):
        ways.append("say why in its thread")
    if may_waive:
        waiver = f"split-merge: ignore[{result.task}]"
        deleted = any(head_line(finding) is None for finding in result.blocking)
        elsewhere = f" (for a deleted file, `{waiver} PATH REASON` in any reviewed file)" if deleted else ""
        ways.append(f"put `{waiver} REASON` on or above its line{elsewhere}")
    if on_pull_request:
        who = "a reviewer" if result.config.waivers == "reviewers" else "anyone"
        how = "reply `/split-merge dismiss REASON`" if in_threads else "post the dismissal shown under it"
        ways.append(f"have {who} with write access {how}")
    opening = "**Fix each finding.**"
    if not result.failing_findings:
        opening = "**These findings are advisory,** and do not block."
    return f"{opening} If one is wrong, {', or '.join(ways)}."


def judge_answers_replies(result: Result) -> bool:
    """Whether a model judges, since only a model can answer a reply."""
    return result.config.judge and not result.config.runs_program
