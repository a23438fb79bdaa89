"""The changelog on how a review went: the funnel, the duplicates and the branches."""

from split_merge.model.finding import Funnel
from split_merge.model.markup import code, prose
from split_merge.model.result import Result
from split_merge.model.values import first_few
from split_merge.render.document import Node, Rank, folded, item, listed, paragraph, row
from split_merge.render.places import linked_place
from split_merge.render.standing import gravest_first
from split_merge.render.words import counted

_STAGES = ("raw", "invented", "duplicates", "candidates", "kept")


def funnel(result: Result, repository_url: str | None) -> list[Node]:
    if not (review := result.review):
        return []
    parts: list[Node] = []
    if review.raw:
        # Only the results of earlier releases have invented findings.
        stages = [stage for stage in _STAGES if stage != "invented" or review.invented]
        counts = (f"{getattr(review, stage):,}" for stage in stages)
        table = row(map(str.capitalize, stages)) + row("--:" for _ in stages) + row(counts)
        parts.append(paragraph(table.rstrip(), Rank.CONTEXT))
    if review.invented:
        parts.append(paragraph("A finding that names no real place counts as invented, and is dropped.", Rank.CONTEXT))
    if review.candidates and len(result.branches) > 1 and not result.config.rules:
        rate = f"Duplicate rate {review.duplicate_rate:.0%}: {_duplicate_rate_in_words(review)}."
        parts.append(paragraph(f"{rate} {_advice_on_widening(review, result)}", Rank.CONTEXT))
    if result.dropped_paths:
        dropped = f"Dropped {counted(result.dropped_paths, 'path')} that the scoper named but had not been offered."
        parts.append(paragraph(dropped, Rank.CONTEXT))
    return [*parts, _shared_places(result, repository_url), _branches(result)]


def _crowded(review: Funnel) -> bool:
    return review.duplicate_rate >= 1 / 3


def _duplicate_rate_in_words(review: Funnel) -> str:
    if not review.duplicates:
        return "the branches covered separate ground"
    return "the branches are treading on each other" if _crowded(review) else "a healthy overlap"


def _advice_on_widening(review: Funnel, result: Result) -> str:
    task = result.config
    widening = "Adding to `concerns`" if task.concerns else "Raising `branches`"
    if _crowded(review):
        return f"{widening} is unlikely to pay."
    if not task.concerns and 0 < len(result.branches) < task.branches:
        return f"{widening} is unlikely to pay, as the scoper used fewer than the {task.branches} allowed."
    return f"{widening} may find a little more." if review.duplicates else f"{widening} is likely to pay."


def _shared_places(result: Result, repository_url: str | None) -> Node:
    items = [
        item(
            f"At {linked_place(finding, result, repository_url)}: {'; '.join(map(prose, finding.concerns))}",
            Rank.ROUTINE,
            "shared place",
        )
        for finding in gravest_first((*result.findings, *result.rejected))
        if len(finding.concerns) > 1
    ]
    return folded(f"{counted(len(items), 'place')} found by several searchers", [listed(items)])


def _branches(result: Result) -> Node:
    items = [
        item(f"{prose(branch.concern)}: {first_few(branch.paths, 5, code)}", Rank.ROUTINE, "concern")
        for branch in result.branches
    ]
    return folded(counted(len(items), "branch", "branches"), [listed(items)])
