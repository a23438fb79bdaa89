"""Packing weighted files into groups of even weight, while splitting few directories.

`balance` shares files among workers, and `cut` divides a share that is too large for one subagent.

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

# The heaviest group may be this share above its least possible weight, and the groups still count as even.
TOLERANCE = 0.009
# One more piece must lighten the heaviest group by this share of its least possible weight.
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
    """Sort files by directory and then by path, which puts neighbours side by side."""
    # Two stable sorts on strings are faster than one on tuples.
    return sorted(sorted(files, key=attrgetter("path")), key=attrgetter("directory"))


def balance(files: Group, slots: int) -> list[Group]:
    """Share ordered files among at most `slots` groups, keeping the heaviest group light."""
    # No packing can make its heaviest group lighter than this.
    bound = max(weigh(files) / slots, max(map(_weight, files)))
    packings = _packings(files, slots, bound)
    groups = next(packings) if len(files) > MAX_FILES_TO_SEARCH else _search_for_best(packings, bound)
    return [in_order(group) for group in groups if group]


def _search_for_best(packings: Iterator[list[Group]], bound: float) -> list[Group]:
    """Improve the first few packings by trading files. Return the best, counting both evenness and pieces."""
    candidates: list[list[Group]] = []
    for packing in islice(packings, PACKINGS_TO_SEARCH):
        candidates += _trades(packing, goal=bound * (1 + TOLERANCE))
    return min(candidates, key=lambda groups: max(map(weigh, groups)) + PIECE_COST * bound * _count_pieces(groups))


def _packings(files: Group, slots: int, bound: float) -> Iterator[list[Group]]:
    """Yield packings under ever looser caps on a group's weight. A cap of twice the bound always succeeds."""
    directories = [sorted(members, key=_weight) for _, members in groupby(files, key=attrgetter("directory"))]
    weights = sorted(map(_weight, files), reverse=True)
    # Some group gets n + 1 of the n * slots + 1 heaviest files, so tighter caps than this are not worth a try.
    floor = max(bound, *((n + 1) * weight for n, weight in enumerate(weights[::slots])))
    for step in count():
        groups = _pack(directories, slots, cap=floor * (1 + TOLERANCE * 1.5**step))
        if groups:
            yield groups


def _pack(directories: list[Group], slots: int, cap: float) -> list[Group] | None:
    """Place directories heaviest first, and split only those that fit nowhere. Returns None if `cap` is too tight.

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
        # Join a sibling directory if there is room, and else the lightest group.
        slot = slot_of_parent.get(parent)
        if slot is None or loads[slot] + weight > cap:
            slot = _lightest_slot(by_load, loads)

        room = cap - loads[slot]
        if weight <= room:
            slot_of_parent[parent] = slot
            piece = files
        elif files[-1].weight <= room:
            # Place as much of the directory as fits, and queue the rest.
            piece = _take_what_fits(files, room)
            if files:
                insort(waiting, (weight - weigh(piece), files), key=itemgetter(0))
        else:
            return None
        groups[slot] += piece
        loads[slot] += weigh(piece)
    return groups


def _lightest_slot(by_load: list[tuple[float, int]], loads: list[float]) -> int:
    """Return the slot with the least load. `by_load` is a heap of loads and slots, which may be out of date."""
    # Loads only grow, so a stale entry can wait until it reaches the top of the heap.
    while True:
        load, slot = by_load[0]
        if load == loads[slot]:
            return slot
        heapq.heapreplace(by_load, (loads[slot], slot))


def _take_what_fits(files: Group, room: float) -> Group:
    """Remove and return the heaviest files that fit: the light ones left over are easier to place."""
    taken = []
    while files and files[0].weight <= room:
        heaviest_that_fits = files.pop(bisect_right(files, room, key=_weight) - 1)
        taken.append(heaviest_that_fits)
        room -= heaviest_that_fits.weight
    return taken


class _Trade(NamedTuple):
    """An exchange of files between the heaviest group and another. Trades compare by their fields, the best first."""

    extra_pieces: int
    heavier_weight: float
    new_groups: list[Group]
    partner: Group


def _trades(groups: list[Group], goal: float) -> Iterator[list[Group]]:
    """Yield the groups as given, and then again after each trade that lightens the heaviest group."""
    yield groups
    for _ in range(MAX_TRADES):
        heaviest = max(groups, key=weigh)
        if weigh(heaviest) <= goal:
            return
        trade = min(_possible_trades(heaviest, groups), default=None)
        if trade is None:
            return
        untouched = [group for group in groups if group is not heaviest and group is not trade.partner]
        groups = untouched + trade.new_groups
        yield groups


def _possible_trades(heaviest: Group, groups: list[Group]) -> Iterator[_Trade]:
    for partner in groups:
        pieces_before = _count_pieces([heaviest, partner])
        for new_groups in _exchanges(heaviest, partner):
            yield _Trade(_count_pieces(new_groups) - pieces_before, max(map(weigh, new_groups)), new_groups, partner)


def _exchanges(heavy: Group, light: Group) -> Iterator[list[Group]]:
    """Yield each way to hand over one file, for one or none in return, that leaves both groups lighter than `heavy`."""
    gap = weigh(heavy) - weigh(light)
    for given in heavy:
        for returned in [[], *([file] for file in light)]:
            if 0 < given.weight - weigh(returned) < gap:
                yield [
                    [file for file in heavy if file != given] + returned,
                    [file for file in light if file not in returned] + [given],
                ]


def _count_pieces(groups: Iterable[Group]) -> int:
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
        even_end = start + (len(files) - start) / len(earliest_ends)
        possible_ends = takewhile(partial(fits, start), range(earliest_ends.pop(), len(files) + 1))
        end = _best_end(files, possible_ends, even_end)
        runs.append(files[start:end])
        start = end
    return runs


def _best_end(files: Group, possible_ends: Iterable[int], even_end: float) -> int:
    """Choose where a run ends: between two directories if possible, and as near to `even_end` as possible."""
    return min(possible_ends, key=lambda end: (_splits_directory(files, end), abs(end - even_end)))


def _splits_directory(files: Group, index: int) -> bool:
    return index < len(files) and files[index - 1].directory == files[index].directory
