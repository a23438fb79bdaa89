"""Splitting files into buckets, so that each file has exactly one subagent."""

import math
from collections.abc import Iterable, Mapping

from split_merge.model.errors import MergeConflict
from split_merge.model.report import Bucket
from split_merge.plan.packing import Group, WeightedFile, balance, cut, in_order, weigh


def split_plan(
    paths: Iterable[str],
    workers: int,
    weights: Mapping[str, float] | None = None,
    *,
    max_files: int | None = None,
    max_weight: float | None = None,
    min_weight: float = 0,
) -> list[Bucket]:
    """Split paths into buckets, heaviest first, so that `workers` subagents at once finish as early as they can.

    Directories stay whole, and next to their neighbours, unless that holds up the run. Without `weights` each file
    weighs 1. The order of `paths`, and repeats among them, make no difference.

    There are at most `workers` buckets, unless one worker's share exceeds `max_files` or `max_weight` and becomes
    several. `min_weight` is the work that justifies starting a subagent: there are no more buckets than the total
    weight pays for, unless those limits demand it.
    """
    if isinstance(paths, str):
        raise TypeError("paths is one string; give a list of paths")
    _check_arguments(workers, max_files, max_weight, min_weight)
    max_weight = math.inf if max_weight is None else max_weight
    files = in_order(_weighted_file(path, weights, max_weight) for path in dict.fromkeys(paths))
    if not files:
        return []
    groups = _group_files(files, workers, max_files or len(files), max_weight, min_weight)
    heaviest_first = sorted(groups, key=lambda group: (-weigh(group), group[0]))
    return [
        Bucket(subagent_id=f"worker-{number}", paths=tuple(sorted(file.path for file in group)))
        for number, group in enumerate(heaviest_first)
    ]


def verify_disjoint(buckets: Iterable[Bucket]) -> None:
    """Raise `MergeConflict` if any path is in two buckets."""
    owners: dict[str, str] = {}
    for bucket in buckets:
        for path in bucket.paths:
            if path in owners:
                raise MergeConflict(
                    f"{path} is assigned to both {owners[path]} and {bucket.subagent_id}; a file can have one owner"
                )
        owners.update(dict.fromkeys(bucket.paths, bucket.subagent_id))


def _group_files(files: Group, workers: int, max_files: int, max_weight: float, min_weight: float) -> list[Group]:
    """Spread the files over as many workers as their weight justifies, within the limits on one bucket."""
    most_buckets = int(min(weigh(files) // min_weight, len(files))) if min_weight else len(files)
    fewest_groups = cut(files, max_files, max_weight)
    if len(fewest_groups) > most_buckets:
        return fewest_groups
    for slots in range(min(workers, most_buckets), 1, -1):
        # Balancing before cutting keeps every worker busy to the end: never eleven full buckets for ten workers.
        groups = []
        for share in balance(files, slots):
            groups += cut(share, max_files, max_weight)
        if len(groups) <= most_buckets:
            return groups
    return fewest_groups


def _check_arguments(workers: int, max_files: int | None, max_weight: float | None, min_weight: float) -> None:
    for name, value, least in [
        ("workers", workers, 1),
        ("max_files", max_files, 1),
        ("max_weight", max_weight, 0),
        ("min_weight", min_weight, 0),
    ]:
        # Written with `not`, so that NaN is refused too.
        if value is not None and not value >= least:
            raise ValueError(f"{name} must be at least {least}, not {value}")


def _weighted_file(path: str, weights: Mapping[str, float] | None, max_weight: float) -> WeightedFile:
    weight = 1 if weights is None else weights.get(path)
    if weight is None:
        raise ValueError(f"{path} has no weight; give one for every path, or no weights at all")
    if not 0 <= weight < math.inf:
        raise ValueError(f"{path} weighs {weight}; a weight must be finite and not negative")
    if weight > max_weight:
        raise ValueError(f"{path} weighs {weight}, so it fits no bucket under max_weight={max_weight}")
    return WeightedFile(path.rpartition("/")[0], path, weight)
