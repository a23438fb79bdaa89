"""Cases from a history's own words: the commits that later ones blame, and the lines that those had to change."""

import codecs
import os
import re
from collections import Counter
from dataclasses import replace

from split_merge.git.store import Store
from split_merge.model.errors import SplitMergeError
from split_merge.replay.cases import SHALLOW, Bug, Case, Span, is_shallow, read_log, subject

_BLAME = re.compile(
    r"(?im)(^[ \t]*fixes:|\bregress(?:ion|ed)\s+(?:(?:introduced|caused)\s+)?(?:from|in|since|by)|this reverts)"
    r"\s+(?:commit\s+|\S+/commit/)?`?([0-9a-f]{7,64})\b"
)
_HUNK = re.compile(rb"(?m)^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_ORIGIN = re.compile(rb"(?ms)^([0-9a-f]{40,64}) (\d+) (\d+) (\d+)$.*?^filename ([^\n]*)")
UNTRACED, UNKNOWN = "whose fix touches nothing that the change did", "naming no earlier change of this history"


async def find_regressions(store: Store, revisions: str, most: int) -> tuple[list[Case], Counter[str]]:
    """The `most` changes that were blamed last, and how many pairs of change and fix were left out, by reason."""
    git = store.git
    if await is_shallow(git):
        raise SplitMergeError(SHALLOW)
    cases: dict[str, Case] = {}
    left_out: Counter[str] = Counter()
    for fix, parent, message in await read_log(
        store.checkout.git, revisions, "-i", "-E", "--grep=fixes:|regress|revert"
    ):
        if len(cases) >= most:
            break
        blamed = {await git.commit(name): words.lower() for words, name in _BLAME.findall(message)}
        for guilty, words in blamed.items():
            earlier = guilty and await git.maybe("merge-base", "--is-ancestor", guilty, parent) is not None
            _, base, said = (await read_log(git, guilty, "-1"))[0] if guilty and earlier else ("", "", "")
            if not (guilty and base):
                left_out[UNKNOWN] += 1
            elif words == "this reverts" and re.match(r'Revert "(?!Revert)', said):
                continue  # Bringing a reverted change back blames nobody.
            elif not (spans := await _trace(store, base, guilty, parent, fix)):
                left_out[UNTRACED] += 1
            elif guilty in cases or len(cases) < most:
                case = cases.setdefault(guilty, Case(base, guilty, subject(said)))
                # A merge may repeat the words of the fix that it brings.
                if all(bug.spans != spans for bug in case.bugs or ()):
                    bug = Bug(spans, note=f"Fixed by {fix[:12]} {subject(message)}")
                    cases[guilty] = replace(case, bugs=(*(case.bugs or ()), bug))
    if not cases:
        others = "".join(f" Left out: {count} {why}." for why, count in left_out.items())
        raise SplitMergeError(
            f"No commit of {revisions} can be traced to a change that it blames with `Fixes: SHA`, `Regression from "
            f"SHA`, `regressed in SHA` or `This reverts commit SHA`.{others}"
        )
    return list(cases.values()), left_out


async def _trace(store: Store, base: str, guilty: str, before_fix: str, fix: str) -> tuple[Span, ...]:
    """The lines that the guilty change touched and its fix did too, numbered as that change left them."""
    traced: dict[str, set[int]] = {}
    fixed, fix_renames = await store.changes(before_fix, fix)
    for path in (path for path, old in fixed.items() if old and old.is_file):
        old_name = fix_renames.get(path, path)
        lines, _ = await _touched(store, before_fix, fix, old_name, path)
        if guilty == before_fix:
            traced[old_name] = lines
            continue
        # With the guilty change as the boundary, every line that has lasted since then is traced to it.
        options = ("--incremental", "-w", "--no-textconv", "--no-ignore-revs-file", f"^{guilty}", before_fix)
        for commit, then, now, count, name in _origins(await store.git("blame", *options, "--", old_name)):
            if commit == guilty and (found := {then + n for n in range(count) if now + n in lines}):
                traced.setdefault(name, set()).update(found)
    spans: list[Span] = []
    _, renames = await store.changes(base, guilty)
    for path, lines in sorted(traced.items()):
        _, touched = await _touched(store, base, guilty, renames.get(path, path), path)
        for line in sorted(lines & touched):
            follows = spans and (spans[-1].path, spans[-1].end_line) == (path, line - 1)
            spans.append(Span(path, spans.pop().line if follows else line, line))
    return tuple(spans)


async def _touched(store: Store, old: str, new: str, *paths: str) -> tuple[set[int], set[int]]:
    """A file's changed lines, before and after. Where one side has none, the two around the gap stand in."""
    before: set[int] = set()
    after: set[int] = set()
    for hunk in _HUNK.finditer(await store.git("diff-tree", "-p", "-U0", "-M", old, new, "--", *paths)):
        for lines, start, count in ((before, hunk[1], hunk[2]), (after, hunk[3], hunk[4])):
            lines.update(range(int(start) or 1, int(start) + (int(count or 1) or 2)))
    return before, after


def _origins(blame: bytes) -> list[tuple[str, int, int, int, str]]:
    """Each run of lines: its commit, its first line then and now, its length, and its file's name then."""
    return [
        (commit.decode(), int(then), int(now), int(count), _unquoted(name))
        for commit, then, now, count, name in _ORIGIN.findall(blame)
    ]


def _unquoted(name: bytes) -> str:
    return os.fsdecode(codecs.decode(name[1:-1], "unicode_escape").encode("latin-1") if name[:1] == b'"' else name)
