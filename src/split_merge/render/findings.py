"""The changelog on findings: those that count, and the others apart."""

from collections.abc import Iterator
from textwrap import dedent

from split_merge.model.finding import Candidate, Waiver
from split_merge.model.markup import code, fence, prose
from split_merge.model.result import Result
from split_merge.model.values import first_few
from split_merge.render.document import Block, Node, Rank, folded, item, listed, paragraph, titled
from split_merge.render.places import linked_place, linked_rules, removal
from split_merge.render.standing import by_standing, gravest_first
from split_merge.render.words import clipped, counted

SEVERITY = {"high": "🔴 **High**", "medium": "🟠 **Medium**", "low": "🟡 **Low**"}
_REASON_LENGTH, _RULING_LENGTH, _PLACES_SHOWN = 300, 1000, 10


def findings(result: Result, repository_url: str | None, *, named: bool) -> list[Node]:
    """With `named`, each open finding shows the comment that would dismiss it."""

    def link(finding: Candidate) -> str:
        return linked_place(finding, result, repository_url) + removal(finding)

    def described(finding: Candidate) -> str:
        about = [SEVERITY[finding.severity], link(finding), *linked_rules(finding, repository_url)]
        messages = list(filter(None, map(prose, finding.messages)))
        said = f"\n\n{messages[0]}" if len(messages) == 1 else "".join(f"\n- {message}" for message in messages)
        refused = "\n\nIts `split-merge: ignore` does not count: only a reviewer may waive." * finding.waiver_refused
        quote = [fence(dedent(finding.quote))] if finding.quote.strip() else []
        return "\n\n".join([" · ".join(about) + said, *quote, *evidence(finding, result, repository_url)]) + refused

    def in_full(group: list[Candidate]) -> list[Block]:
        return [paragraph(described(f) + _dismissal(f) * named, Rank.FINDING, "finding") for f in group]

    def aside(group: list[Candidate], why: str) -> Node:
        summary = f"{counted(len(group), 'finding')} {why}, not blocking"
        return folded(summary, [paragraph(described(finding), Rank.CHANGE, "finding") for finding in group])

    groups = by_standing(result)
    rejected = [paragraph(described(f), Rank.ROUTINE, "rejected candidate") for f in gravest_first(result.rejected)]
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


def evidence(finding: Candidate, result: Result, repository_url: str | None) -> Iterator[str]:
    """Markdown paragraphs on where else the defect is, and on what the judge made of it."""
    if finding.unplaced:
        yield "Its quote was not found in the file, so the line may be wrong."
    if places := [linked_place(other, result, repository_url) + removal(other) for other in finding.also]:
        yield f"Also at {first_few(places, _PLACES_SHOWN, str)}."
    if finding.reason or finding.unsettled:
        lead = "The judge could not settle this:" if finding.unsettled else "Judge:"
        yield f"> **{lead}** {prose(clipped(finding.reason or 'It gave no reason.', _RULING_LENGTH))}"


def who_and_why(waiver: Waiver | None) -> str:
    """Markdown that says how a finding was set aside. A name is set as code, so that nobody is notified."""
    reason = f": {prose(clipped(waiver.reason, _REASON_LENGTH))}" if waiver and waiver.reason else ""
    if not waiver or waiver.how == "code":
        return f"**Waived** in the code{reason}"
    return f"**Dismissed** by {code(waiver.by or 'someone')}{reason}"


def _dismissal(finding: Candidate) -> str:
    return f"\n\n<sub>To dismiss this: {code(f'/split-merge dismiss {finding.name} REASON')}</sub>"


def _waived(finding: Candidate, link: str) -> Block:
    phrases = [f"At {link}", finding.severity, *map(prose, finding.messages)]
    return item(f"{' · '.join(phrases)}\n\n  {who_and_why(finding.waiver)}", Rank.FINDING, "waiver")
