"""Markdown as a tree of whole blocks, so that it can be cut to a size without breaking."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto

from split_merge.render.words import counted


class Rank(IntEnum):
    """What stays longest comes first."""

    VERDICT = auto()
    SUMMARY = auto()
    CURE = auto()
    CAUSE = auto()
    FINDING = auto()
    CONTEXT = auto()
    CHANGE = auto()
    ROUTINE = auto()
    DIFF = auto()


@dataclass(frozen=True, eq=False)
class Block:
    """Text that is shown whole or not at all. `noun` counts it once it is left out."""

    text: str
    rank: Rank
    noun: str
    replaces: "Block | None" = None
    """A shorter form of a higher rank, which is shown when this one is not."""


@dataclass(frozen=True, eq=False)
class Section:
    """Its opening and closing are shown if any of its parts is."""

    opening: str
    parts: Sequence["Node"]
    closing: str = ""


Node = Block | Section
_Placed = tuple[Block, tuple[Section, ...]]


def paragraph(text: str, rank: Rank, noun: str = "note") -> Block:
    return Block(f"{text}\n\n", rank, noun)


def item(text: str, rank: Rank, noun: str) -> Block:
    return Block(f"- {text}\n", rank, noun)


def row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |\n"


def listed(items: Sequence[Node]) -> Section:
    return Section("", items, "\n")


def titled(title: str, parts: Sequence[Node]) -> Section:
    return Section(f"#### {title}\n\n", parts)


def folded(summary: str, parts: Sequence[Node]) -> Section:
    """`summary` is HTML."""
    return Section(f"<details><summary>{summary}</summary>\n\n", parts, "</details>\n\n")


def written(parts: Sequence[Node], limit: int | None = None, rest: str = "") -> str:
    """The document in at most `limit` bytes. If it was cut, it ends by saying what is missing, and then `rest`."""
    placed = list(_placed(parts, ()))
    blocks = [block for block, _ in placed]
    whole = _text(parts, set(blocks)).removesuffix("\n")
    if limit is None or _size(whole) <= limit:
        return whole
    kept = _most_important(placed, room=limit - _size(_left_out(blocks, rest)))
    return _text(parts, kept) + _left_out([block for block in blocks if block not in kept], rest)


def _size(text: str) -> int:
    return len(text.encode())


def _placed(parts: Sequence[Node], around: tuple[Section, ...]) -> Iterator[_Placed]:
    for part in parts:
        if isinstance(part, Section):
            yield from _placed(part.parts, (*around, part))
        else:
            yield from ((block, around) for block in (part.replaces, part) if block)


def _most_important(placed: list[_Placed], room: int) -> set[Block]:
    kept: set[Block] = set()
    opened: set[Section] = set()
    free, last_rank = room, max(Rank)
    for block, around in sorted(placed, key=lambda pair: pair[0].rank):
        if block.rank > last_rank:
            break
        size = _size(block.text) + sum(_size(s.opening + s.closing) for s in around if s not in opened)
        if block.replaces and block.replaces in kept:
            size -= _size(block.replaces.text)
        if size <= free or block.rank is Rank.VERDICT:
            free -= size
            kept.add(block)
            opened.update(around)
        elif size <= room // 2:
            # The room is used up. One outsize block, though, must not take all lesser ones with it.
            last_rank = block.rank
    return kept


def _text(parts: Sequence[Node], kept: set[Block]) -> str:
    texts = []
    for part in parts:
        if isinstance(part, Section):
            if inner := _text(part.parts, kept):
                texts += [part.opening, inner, part.closing]
        elif part in kept:
            texts.append(part.text)
        elif part.replaces and part.replaces in kept:
            texts.append(part.replaces.text)
    return "".join(texts)


def _left_out(blocks: list[Block], rest: str) -> str:
    counts = ", ".join(counted(number, noun) for noun, number in Counter(block.noun for block in blocks).items())
    return f"> Left out to fit: {counts}. {rest}".rstrip() + "\n"
