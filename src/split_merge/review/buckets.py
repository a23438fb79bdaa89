"""Sharing files among searchers so that the buckets stay the same from push to push.

A search is cached under everything that its searcher was shown. A plan that balances the load moves many files when one
file grows, and every bucket would then be paid for again. Here, whether two neighbours share a bucket depends only on
their paths and on the files near them.
"""

import posixpath
from collections.abc import Sequence

from split_merge.model.values import fingerprint
from split_merge.pool.bucket import U


def stable_buckets(units: Sequence[U], most_units: int, most_weight: int) -> list[tuple[U, ...]]:
    """Join neighbouring units for as long as they fit, those that share the longest directory first."""
    ordered = sorted(units, key=lambda unit: (posixpath.dirname(unit.name), unit.name))
    # A bucket is a run of `ordered`. Each run is known by its first index and by its last.
    last_of = {index: index for index in range(len(ordered))}
    first_of = dict(last_of)
    weights = {index: unit.weight for index, unit in enumerate(ordered)}

    def joining_order(index: int) -> tuple[int, str]:
        shared = posixpath.commonpath([ordered[index - 1].name, ordered[index].name])
        return -len(shared.split("/")) if shared else 0, fingerprint(ordered[index].name)

    for right in sorted(range(1, len(ordered)), key=joining_order):
        left, last = first_of[right - 1], last_of[right]
        if last - left < most_units and weights[left] + weights[right] <= most_weight:
            weights[left] += weights.pop(right)
            last_of[left], first_of[last] = last, left
    return [tuple(ordered[first : last_of[first] + 1]) for first in weights]
