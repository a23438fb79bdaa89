"""Choosing the files for `sample`: a few that stand for the whole selection, with nothing left to chance."""

import heapq
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence

from split_merge.model.values import fingerprint


def spread_sample(sizes: Mapping[str, int], count: int) -> list[str]:
    """Choose `count` paths from as many directories as possible, and from the smallest files to the largest.

    The tree is cut into `count` regions, and the range of sizes into `count` evenly spaced percentiles. Each region
    gives the file that comes closest to a percentile that is still free.
    """
    # An empty file, as `__init__.py` often is, teaches nothing about a prompt.
    non_empty = {path: size for path, size in sizes.items() if size}
    if len(non_empty) >= count:
        sizes = non_empty
    if count >= len(sizes):
        return sorted(sizes)

    by_size = sorted(sizes, key=lambda path: (sizes[path], path))
    percentile_of = {path: index / len(sizes) for index, path in enumerate(by_size)}
    free_percentiles = [(step + 0.5) / count for step in range(count)]
    regions = _cut_into_regions(sorted(sizes, key=lambda path: path.split("/")), count, depth=0)
    chosen = []
    # Small regions have the least choice, so they choose first.
    for region in sorted(regions, key=lambda region: (len(region), fingerprint(region[0]))):
        path, percentile = _closest_pair(region, percentile_of, free_percentiles)
        free_percentiles.remove(percentile)
        chosen.append(path)
    return sorted(chosen)


def _closest_pair(paths: Sequence[str], percentile_of: Mapping[str, float], free: list[float]) -> tuple[str, float]:
    """Return the path and the free percentile that lie closest to each other. `free` is sorted."""
    candidates = []
    for path in paths:
        index = bisect_left(free, percentile_of[path])
        for neighbour in free[max(index - 1, 0) : index + 1]:
            candidates.append((abs(percentile_of[path] - neighbour), path, neighbour))
    _distance, path, percentile = min(candidates)
    return path, percentile


def _cut_into_regions(paths: Sequence[str], count: int, depth: int) -> Iterator[Sequence[str]]:
    """Cut the files under one directory, which is `depth` levels down, into `count` regions."""
    by_subdirectory: dict[str, list[str]] = {}
    for path in paths:
        directories = path.split("/")[:-1]
        subdirectory = directories[depth] if depth < len(directories) else ""
        by_subdirectory.setdefault(subdirectory, []).append(path)
    children = list(by_subdirectory.values())

    if count == 1 or list(by_subdirectory) == [""]:
        # There is nothing to divide by, so deal the files out in turn.
        for start in range(count):
            yield paths[start::count]
    elif count < len(children):
        # Neighbouring subdirectories have to share a region.
        for number in range(count):
            neighbours = children[number * len(children) // count : (number + 1) * len(children) // count]
            yield [path for child in neighbours for path in child]
    else:
        shares = _apportion([len(child) for child in children], count)
        for child, share in zip(children, shares, strict=True):
            yield from _cut_into_regions(child, share, depth + 1)


def _apportion(file_counts: list[int], regions: int) -> list[int]:
    """Give each directory one region, and each further region to the directory that would have most files in each."""
    shares = [1] * len(file_counts)
    # A heap of the files per region that each directory would have with one more region, negated for the largest first.
    queue = sorted((-file_count / 2, index) for index, file_count in enumerate(file_counts))
    for _ in range(regions - len(file_counts)):
        _, index = queue[0]
        shares[index] += 1
        heapq.heapreplace(queue, (-file_counts[index] / (shares[index] + 1), index))
    return shares
