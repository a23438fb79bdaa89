"""Markdown as a tree of whole blocks, so that it can be cut to a size without breaking."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import NamedTuple

from split_merge.render.words import counted


class Rank(IntEnum):
    """How important a block is. When a document must be cut, the last ranks are left out first."""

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
    """Text that is shown whole or not at all. `noun` names the block in the count of what was left out."""

    text: str
    rank: Rank
    noun: str
    replaces: "Block | None" = None
    """A shorter and more important form of this block, which is shown if this block does not fit."""


@dataclass(frozen=True, eq=False)
class Section:
    """Parts between an opening and a closing. A section with no part to show is left out whole."""

    opening: str
    parts: Sequence["Node"]
    closing: str = ""


Node = Block | Section


class _Placed(NamedTuple):
    block: Block
    sections: tuple[Section, ...]
    """The sections that the block lies in, the outermost first."""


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
    """Hide parts behind a line that the reader can click. `summary` is that line, in HTML."""
    return Section(f"<details><summary>{summary}</summary>\n\n", parts, "</details>\n\n")


def written(parts: Sequence[Node], limit: int | None = None, rest: str = "") -> str:
    """Write a document in at most `limit` bytes. A cut document ends with a count of what is missing, and `rest`."""
    placed = list(_placed(parts, ()))
    blocks = [block for block, _ in placed]
    whole = _text(parts, set(blocks)).removesuffix("\n")
    if limit is None or _size(whole) <= limit:
        return whole
    kept = _most_important(placed, room=limit - _size(_left_out(blocks, rest)))
    return _text(parts, kept) + _left_out([block for block in blocks if block not in kept], rest)


def _size(text: str) -> int:
    return len(text.encode())


def _placed(parts: Sequence[Node], sections: tuple[Section, ...]) -> Iterator[_Placed]:
    """Yield every block of the tree, and every shorter form of a block."""
    for part in parts:
        if isinstance(part, Section):
            yield from _placed(part.parts, (*sections, part))
            continue
        if part.replaces:
            yield _Placed(part.replaces, sections)
        yield _Placed(part, sections)


def _most_important(placed: list[_Placed], room: int) -> set[Block]:
    """Choose the blocks that fit in `room` bytes, by rank. A section costs its bytes when its first block is kept."""
    kept: set[Block] = set()
    opened: set[Section] = set()
    free = room
    last_rank = max(Rank)
    for block, sections in sorted(placed, key=lambda entry: entry.block.rank):
        if block.rank > last_rank:
            break
        size = _size(block.text)
        size += sum(_size(section.opening + section.closing) for section in sections if section not in opened)
        if block.replaces and block.replaces in kept:
            size -= _size(block.replaces.text)
        if size <= free or block.rank is Rank.VERDICT:
            free -= size
            kept.add(block)
            opened.update(sections)
        elif size <= room // 2:
            # A block of ordinary size does not fit, so stop after this rank. A huge block is only skipped.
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
