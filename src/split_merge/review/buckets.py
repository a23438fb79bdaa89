"""Sharing files among searchers so that the buckets stay the same from push to push.

A search is cached under everything that its searcher was shown. A plan that balances the load moves many files when one
file grows, and every bucket would then be paid for again. Here, whether two neighbours share a bucket depends only on
their paths and on the files near them.
"""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from split_merge.model.finding import Branch
from split_merge.model.values import fingerprint
from split_merge.pool.bucket import QueuedBucket, U
from split_merge.review.context import Review
from split_merge.review.pieces import Piece, full_bucket_weight, pieces_of


class _GroupKey(NamedTuple):
    """What the files of one bucket have in common."""

    branch_numbers: tuple[int, ...]
    rule_paths: tuple[str, ...]


class _Share(NamedTuple):
    """Pieces that are searched together, once for each branch."""

    pieces: tuple[Piece, ...]
    branch_numbers: tuple[int, ...]


def file_buckets(review: Review, branches: Sequence[Branch]) -> list[QueuedBucket[Piece]]:
    """Make the searchers' buckets, the heaviest first.

    All the concerns of a file get buckets with the same files, so that their prompts share one cached prefix.
    """
    shares = _share_out(review, branches)
    shares.sort(key=lambda share: -sum(piece.weight for piece in share.pieces))
    buckets = []
    for index, share in enumerate(shares):
        for number in share.branch_numbers:
            bucket = QueuedBucket(
                f"searcher{number + 1}-{index}",
                share.pieces,
                branches[number].concern,
                siblings=len(share.branch_numbers) - 1,
                peers=len(shares),
            )
            buckets.append(bucket)
    return buckets


def _share_out(review: Review, branches: Sequence[Branch]) -> list[_Share]:
    """Divide each group of files into shares that one searcher can take. A small change's groups stay whole."""
    task = review.context.task
    shares = []
    for key, pieces in _group_pieces(review, branches).items():
        if review.change.is_small:
            buckets = [tuple(pieces)]
        else:
            buckets = stable_buckets(pieces, task.bucket_files, full_bucket_weight(task))
        shares += [_Share(bucket, key.branch_numbers) for bucket in buckets]
    return shares


def _group_pieces(review: Review, branches: Sequence[Branch]) -> dict[_GroupKey, list[Piece]]:
    """Group the files that have the same concerns and the same rules. A small change is not divided by its rules."""
    branch_numbers: dict[str, list[int]] = defaultdict(list)
    for number, branch in enumerate(branches):
        for path in branch.paths:
            branch_numbers[path].append(number)

    groups: dict[_GroupKey, list[Piece]] = defaultdict(list)
    for path, numbers in branch_numbers.items():
        rules = () if review.change.is_small else review.rules.governing(path)
        key = _GroupKey(tuple(numbers), tuple(rule.path for rule in rules))
        groups[key] += pieces_of(review, path)
    return groups


def stable_buckets(units: Sequence[U], most_units: int, most_weight: int) -> list[tuple[U, ...]]:
    """Sort the units by path, and join neighbouring buckets wherever the two fit into one.

    Each unit starts in a bucket of its own. The boundaries deepest inside a directory are tried first, and a hash of
    the path breaks ties.
    """
    ordered = sorted(units, key=lambda unit: (posixpath.dirname(unit.name), unit.name))
    # A bucket is a slice of `ordered`. `last_of` and `weight_of` look a bucket up by the slice's first index, and
    # `first_of` looks it up by the last index. Boundary `n` lies between the units `n - 1` and `n`.
    last_of = {index: index for index in range(len(ordered))}
    weight_of = {index: unit.weight for index, unit in enumerate(ordered)}
    first_of = dict(last_of)

    def boundary_order(index: int) -> tuple[int, str]:
        shared_path = posixpath.commonpath([ordered[index - 1].name, ordered[index].name])
        depth = len(shared_path.split("/")) if shared_path else 0
        return -depth, fingerprint(ordered[index].name)

    for boundary in sorted(range(1, len(ordered)), key=boundary_order):
        first, last = first_of[boundary - 1], last_of[boundary]
        if last - first < most_units and weight_of[first] + weight_of[boundary] <= most_weight:
            weight_of[first] += weight_of.pop(boundary)
            last_of[first] = last
            first_of[last] = first
    return [tuple(ordered[first : last_of[first] + 1]) for first in weight_of]
