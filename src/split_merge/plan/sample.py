"""Choosing a pilot: a few files that stand for the whole selection."""

import heapq
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence

from split_merge.model.values import fingerprint


def spread_sample(sizes: Mapping[str, int], count: int) -> list[str]:
    """`count` paths from as many directories as can be, and from the smallest files to the largest.

    The selection is cut into `count` regions of the tree, and each gives one file. Nothing is random.
    """
    # An empty file, as many an `__init__.py` is, teaches nothing about a prompt.
    if len(filled := {path: size for path, size in sizes.items() if size}) >= count:
        sizes = filled
    if count >= len(sizes):
        return sorted(sizes)
    rank = {path: place / len(sizes) for place, path in enumerate(sorted(sizes, key=lambda path: (sizes[path], path)))}
    regions = list(_regions(sorted(sizes, key=lambda path: path.split("/")), count, depth=0))
    wanted = [(step + 0.5) / count for step in range(count)]
    chosen = []
    # Small regions have the least choice, so they choose first which band of sizes they stand for.
    for region in sorted(regions, key=lambda region: (len(region), fingerprint(region[0]))):
        _, path, band = min(
            (abs(rank[path] - band), path, band) for path in region for band in _near(wanted, rank[path])
        )
        wanted.remove(band)
        chosen.append(path)
    return sorted(chosen)


def _near(bands: list[float], rank: float) -> list[float]:
    place = bisect_left(bands, rank)
    return bands[max(place - 1, 0) : place + 1]


def _regions(paths: Sequence[str], count: int, depth: int) -> Iterator[Sequence[str]]:
    """Cut the files under one directory into `count` regions, keeping subdirectories apart while there are enough."""
    by_child: dict[str, list[str]] = {}
    for path in paths:
        by_child.setdefault("/".join(path.split("/")[:-1][depth : depth + 1]), []).append(path)
    children = list(by_child.values())
    if count == 1 or list(by_child) == [""]:
        yield from (paths[start::count] for start in range(count))
    elif count < len(children):
        for number in range(count):
            neighbours = children[number * len(children) // count : (number + 1) * len(children) // count]
            yield [path for child in neighbours for path in child]
    else:
        for child, share in zip(children, _shares(list(map(len, children)), count), strict=True):
            yield from _regions(child, share, depth + 1)


def _shares(sizes: list[int], count: int) -> list[int]:
    """One for each, and each further one to whichever has the most files for its share."""
    shares = [1] * len(sizes)
    queue = sorted((-size / 2, index) for index, size in enumerate(sizes))
    for _ in range(count - len(sizes)):
        _, index = queue[0]
        shares[index] += 1
        heapq.heapreplace(queue, (-sizes[index] / (shares[index] + 1), index))
    return shares
