"""The changelog on how a review went: how many findings each stage let through, and how the searchers overlapped."""

from collections.abc import Iterator

from split_merge.model.finding import Funnel
from split_merge.model.markup import code, prose
from split_merge.model.result import Result
from split_merge.model.values import first_few
from split_merge.render.document import Node, Rank, folded, item, listed, paragraph, row
from split_merge.render.places import linked_place
from split_merge.render.standing import most_severe_first
from split_merge.render.words import counted

# From this share of duplicates on, more searchers would mostly find the same defects again.
_HIGH_DUPLICATE_RATE = 1 / 3


def funnel(result: Result, repository_url: str | None) -> list[Node]:
    """Describe a review's search. A branch is one concern, with the files that were searched for it."""
    if not result.review:
        return []
    return [
        *(paragraph(text, Rank.CONTEXT) for text in _statistics(result.review, result)),
        _shared_places(result, repository_url),
        _branches(result),
    ]


def _statistics(review: Funnel, result: Result) -> Iterator[str]:
    if review.raw:
        yield _table(review)
    if review.invented:
        yield "A finding that names no real place counts as invented, and is dropped."
    if review.candidates and len(result.branches) > 1 and not result.config.rules:
        rate = f"Duplicate rate {review.duplicate_rate:.0%}: {_duplicate_rate_in_words(review)}."
        yield f"{rate} {_advice_on_more_branches(review, result)}"
    if result.dropped_paths:
        yield f"Dropped {counted(result.dropped_paths, 'path')} that the scoper named but had not been offered."


def _table(review: Funnel) -> str:
    counts = {
        "Reported": review.raw,
        "Invented": review.invented,
        "Duplicates": review.duplicates,
        "Distinct": review.candidates,
        "Kept": review.kept,
    }
    # Only the stored results of earlier releases have invented findings.
    if not review.invented:
        del counts["Invented"]
    header, alignment = row(counts), row("--:" for _ in counts)
    return (header + alignment + row(f"{count:,}" for count in counts.values())).rstrip()


def _duplicate_rate_in_words(review: Funnel) -> str:
    if not review.duplicates:
        return "the searches found different defects"
    if review.duplicate_rate >= _HIGH_DUPLICATE_RATE:
        return "the searches often found the same defects"
    return "a healthy overlap"


def _advice_on_more_branches(review: Funnel, result: Result) -> str:
    """Say whether searching for more concerns is likely to find more defects."""
    task = result.config
    change = "Adding to `concerns`" if task.concerns else "Raising `branches`"
    if review.duplicate_rate >= _HIGH_DUPLICATE_RATE:
        return f"{change} is unlikely to pay."
    if not task.concerns and len(result.branches) < task.branches:
        return f"{change} is unlikely to pay, as the scoper used fewer than the {task.branches} allowed."
    if review.duplicates:
        return f"{change} may find a little more."
    return f"{change} is likely to pay."


def _shared_places(result: Result, repository_url: str | None) -> Node:
    """List the places that the searchers of several concerns reported."""
    items = []
    for finding in most_severe_first((*result.findings, *result.rejected)):
        if len(finding.concerns) > 1:
            place = linked_place(finding, result, repository_url)
            concerns = "; ".join(map(prose, finding.concerns))
            items.append(item(f"At {place}: {concerns}", Rank.ROUTINE, "shared place"))
    return folded(f"{counted(len(items), 'place')} found by several searchers", [listed(items)])


def _branches(result: Result) -> Node:
    items = [
        item(f"{prose(branch.concern)}: {first_few(branch.paths, 5, code)}", Rank.ROUTINE, "concern")
        for branch in result.branches
    ]
    return folded(f"Searched for {counted(len(items), 'concern')}", [listed(items)])
