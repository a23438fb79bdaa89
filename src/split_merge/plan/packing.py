"""Grouping weighted files while cutting few directories.

A *piece* is the part of one directory that lands in one group. Each further piece is context that another subagent
pays to learn, so a slightly uneven plan is better than a scattered one.
"""

import heapq
import math
from bisect import bisect_right, insort
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import accumulate, count, groupby, islice, takewhile
from operator import attrgetter, itemgetter
from typing import NamedTuple

# Both are fractions of the lower bound: the unevenness that passes for even, and the gain that pays for one more piece.
TOLERANCE = 0.009
PIECE_COST = 0.01

# The search is quadratic, and larger changes have enough light files to come out even without it.
MAX_FILES_TO_SEARCH = 100
PACKINGS_TO_SEARCH = 3
MAX_TRADES = 10


class WeightedFile(NamedTuple):
    directory: str
    path: str
    weight: float


Group = list[WeightedFile]

_weight = attrgetter("weight")


def weigh(files: Iterable[WeightedFile]) -> float:
    return math.fsum(map(_weight, files))


def in_order(files: Iterable[WeightedFile]) -> Group:
    """By directory, then path, which puts neighbours side by side."""
    # Two stable sorts on strings are faster than one on tuples.
    return sorted(sorted(files, key=attrgetter("path")), key=attrgetter("directory"))


def balance(files: Group, slots: int) -> list[Group]:
    """Share ordered files among at most `slots` groups, keeping the heaviest group light."""
    bound = max(weigh(files) / slots, max(map(_weight, files)))
    packings = _packings(files, slots, bound)
    if len(files) > MAX_FILES_TO_SEARCH:
        groups = next(packings)
    else:
        goal = bound * (1 + TOLERANCE)
        plans = (plan for packing in islice(packings, PACKINGS_TO_SEARCH) for plan in _trades(packing, goal))
        groups = min(plans, key=lambda plan: max(map(weigh, plan)) + PIECE_COST * bound * _pieces(plan))
    return [in_order(group) for group in groups if group]


def _packings(files: Group, slots: int, bound: float) -> Iterator[list[Group]]:
    """Packings under ever looser caps. They never run out: under twice the bound, any file fits the lightest group."""
    directories = [sorted(members, key=_weight) for _, members in groupby(files, key=attrgetter("directory"))]
    weights = sorted(map(_weight, files), reverse=True)
    # Some group gets n + 1 of the n * slots + 1 heaviest files, so tighter caps than this are not worth a try.
    floor = max(bound, *((n + 1) * weight for n, weight in enumerate(weights[::slots])))
    for step in count():
        if groups := _pack(directories, slots, cap=floor * (1 + TOLERANCE * 1.5**step)):
            yield groups


def _pack(directories: list[Group], slots: int, cap: float) -> list[Group] | None:
    """Place directories heaviest first, cutting only those that fit nowhere. None if `cap` is too tight.

    Each directory's files must be in order of weight, lightest first.
    """
    groups: list[Group] = [[] for _ in range(slots)]
    loads = [0.0] * slots
    by_load = [(0.0, slot) for slot in range(slots)]
    slot_of_parent: dict[str, int] = {}
    waiting = sorted(((weigh(files), files.copy()) for files in directories), key=itemgetter(0))

    while waiting:
        weight, files = waiting.pop()
        parent = files[0].directory.rpartition("/")[0]
        slot = slot_of_parent.get(parent)
        if slot is None or loads[slot] + weight > cap:
            slot = _lightest(by_load, loads)

        room = cap - loads[slot]
        if weight <= room:
            slot_of_parent[parent] = slot
            piece = files
        elif files[-1].weight <= room:
            piece = _take(files, room)
            if files:
                insort(waiting, (weight - weigh(piece), files), key=itemgetter(0))
        else:
            return None
        groups[slot] += piece
        loads[slot] += weigh(piece)
    return groups


def _lightest(by_load: list[tuple[float, int]], loads: list[float]) -> int:
    # Loads only grow, so a stale entry can wait until it reaches the top of the heap.
    while True:
        load, slot = by_load[0]
        if load == loads[slot]:
            return slot
        heapq.heapreplace(by_load, (loads[slot], slot))


def _take(files: Group, room: float) -> Group:
    """Remove and return the heaviest files that fit: the light ones left over are easier to place."""
    taken = []
    while fitting := bisect_right(files, room, key=_weight):
        taken.append(files.pop(fitting - 1))
        room -= taken[-1].weight
    return taken


def _trades(groups: list[Group], goal: float) -> Iterator[list[Group]]:
    """The plan as given, then after each trade that lightens its heaviest group."""
    yield groups
    for _ in range(MAX_TRADES):
        heaviest = max(groups, key=weigh)
        if weigh(heaviest) <= goal:
            return
        offers = (
            (_pieces(pair) - _pieces([heaviest, other]), max(map(weigh, pair)), pair, other)
            for other in groups
            for pair in _exchanges(heaviest, other)
        )
        if (best := min(offers, default=None)) is None:
            return
        *_rank, pair, partner = best
        groups = [group for group in groups if group is not heaviest and group is not partner] + pair
        yield groups


def _exchanges(heavy: Group, light: Group) -> Iterator[list[Group]]:
    """Each way to hand over one file, for one or none in return, that leaves both lighter than `heavy` was."""
    gap = weigh(heavy) - weigh(light)
    for given in heavy:
        for returned in [[], *([file] for file in light)]:
            if 0 < given.weight - weigh(returned) < gap:
                yield [
                    [file for file in heavy if file != given] + returned,
                    [file for file in light if file not in returned] + [given],
                ]


def _pieces(groups: Iterable[Group]) -> int:
    return sum(len({file.directory for file in group}) for group in groups)


def cut(files: Group, max_files: int, max_weight: float) -> list[Group]:
    """Cut ordered files into the fewest runs within the limits: between directories if possible, else evenly."""
    if len(files) <= max_files and weigh(files) <= max_weight:
        return [files]
    totals = list(accumulate(map(_weight, files), initial=0))

    def fits(start: int, end: int) -> bool:
        # A lone file always fits, however the subtraction rounds.
        return end - start == 1 or (end - start <= max_files and totals[end] - totals[start] <= max_weight)

    # Filling runs from the back shows how early each can end without making a further run necessary.
    earliest_ends = [len(files)]
    for start in reversed(range(len(files))):
        if not fits(start, earliest_ends[-1]):
            earliest_ends.append(start + 1)

    runs = []
    start = 0
    while earliest_ends:
        even = start + (len(files) - start) / len(earliest_ends)
        ends = takewhile(partial(fits, start), range(earliest_ends.pop(), len(files) + 1))
        _, _, end = min((_splits_directory(files, end), abs(end - even), end) for end in ends)
        runs.append(files[start:end])
        start = end
    return runs


def _splits_directory(files: Group, index: int) -> bool:
    return index < len(files) and files[index - 1].directory == files[index].directory
