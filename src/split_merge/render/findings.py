"""The changelog on findings: those that count, and the others apart."""

from textwrap import dedent

from split_merge.model.finding import Candidate, Waiver
from split_merge.model.markup import code, fence, prose
from split_merge.model.result import Result
from split_merge.render.document import Block, Part, Rank, folded, item, listed, paragraph, titled
from split_merge.render.places import linked_place, linked_rules, removal
from split_merge.render.standing import by_standing, gravest_first
from split_merge.render.words import clipped, counted

SEVERITY = {"high": "🔴 **High**", "medium": "🟠 **Medium**", "low": "🟡 **Low**"}
_REASON_LENGTH = 300


def findings(result: Result, repository_url: str | None, *, named: bool) -> list[Part]:
    """With `named`, each open finding shows the comment that would dismiss it."""

    def link(finding: Candidate) -> str:
        return linked_place(finding, result, repository_url) + removal(finding)

    def described(finding: Candidate) -> str:
        about = [SEVERITY[finding.severity], link(finding), *linked_rules(finding, repository_url)]
        messages = list(filter(None, map(prose, finding.messages)))
        said = f"\n\n{messages[0]}" if len(messages) == 1 else "".join(f"\n- {message}" for message in messages)
        refused = "\n\nIts `split-merge: ignore` does not count: only a reviewer may waive." * finding.waiver_refused
        return f"{' · '.join(about)}{said}\n\n{fence(dedent(finding.quote))}{refused}"

    def in_full(group: list[Candidate]) -> list[Block]:
        return [paragraph(described(f) + _dismissal(f) * named, Rank.FINDING, "finding") for f in group]

    def aside(group: list[Candidate], why: str) -> Part:
        summary = f"{counted(len(group), 'finding')} {why}, not blocking"
        return folded(summary, [paragraph(described(finding), Rank.CHANGE, "finding") for finding in group])

    groups = by_standing(result)
    rejected = [_rejected(finding, described(finding)) for finding in gravest_first(result.rejected)]
    not_counted = [
        listed([_waived(finding, link(finding)) for finding in groups["waived"]]),
        aside(groups["outside the change"], "outside the change"),
        aside(groups["below min-severity"], f"below <code>min-severity: {result.config.min_severity}</code>"),
        folded(f"{counted(len(rejected), 'candidate')} rejected by the judge", rejected),
    ]
    return [
        titled("Findings" if "findings" in result.config.fail_on else "Advisory findings", in_full(groups["counts"])),
        titled("Unjudged findings", in_full(groups["unjudged"])),
        titled("Not counted", not_counted),
    ]


def who_and_why(waiver: Waiver | None) -> str:
    """Markdown that says how a finding was set aside. A name is set as code, so that nobody is notified."""
    reason = f": {prose(clipped(waiver.reason, _REASON_LENGTH))}" if waiver and waiver.reason else ""
    if not waiver or waiver.how == "code":
        return f"**Waived** in the code{reason}"
    return f"**Dismissed** by {code(waiver.by or 'someone')}{reason}"


def _dismissal(finding: Candidate) -> str:
    return f"\n\nTo dismiss: {code(f'/split-merge dismiss {finding.name} REASON')}"


def _waived(finding: Candidate, link: str) -> Block:
    phrases = [f"At {link}", finding.severity, *map(prose, finding.messages)]
    return item(f"{' · '.join(phrases)}\n\n  {who_and_why(finding.waiver)}", Rank.FINDING, "waiver")


def _rejected(finding: Candidate, description: str) -> Block:
    reason = f"\n\n> **Judge:** {prose(finding.reason)}" if finding.reason else ""
    return paragraph(description + reason, Rank.ROUTINE, "rejected candidate")
