"""Cases from a history's own words: the commits that later commits blame, and the lines that the fixes changed."""

import codecs
import os
import re
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from split_merge.git.command import Git
from split_merge.git.store import Store
from split_merge.model.errors import SplitMergeError
from split_merge.replay.blame import CommitIndex, find_blamed, is_revert
from split_merge.replay.cases import SHALLOW, Bug, Case, Commit, Span, is_shallow, read_log

_HUNK = re.compile(rb"(?m)^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_ORIGIN = re.compile(rb"(?ms)^([0-9a-f]{40,64}) (\d+) (\d+) (\d+)$.*?^filename ([^\n]*)")
UNTRACED = "whose fix touches nothing that the change did"
UNKNOWN = "naming no earlier change of this history"


class _Origin(NamedTuple):
    """A run of lines, as `git blame` traces it."""

    commit: str
    path_then: str
    line_then: int
    line_now: int
    length: int


async def find_regressions(store: Store, revisions: str, most: int) -> tuple[list[Case], Counter[str]]:
    """Find the `most` changes that were blamed last. Also count the pairs of change and fix left out, by reason."""
    git = store.checkout.git
    if await is_shallow(git):
        raise SplitMergeError(SHALLOW)
    fixes = await read_log(git, revisions)
    # A fix inside a range may blame a change from before the range.
    history = await read_log(git, fixes[0].id) if fixes and ".." in revisions else fixes
    index = CommitIndex((commit.id, commit.message) for commit in history)
    cases: dict[str, Case] = {}
    left_out: Counter[str] = Counter()
    for fix in fixes:
        if len(cases) >= most:
            break
        for guilty in await _blamed_by(git, fix, index):
            if not guilty:
                left_out[UNKNOWN] += 1
                continue
            spans = await _trace(store, guilty, fix)
            if not spans:
                left_out[UNTRACED] += 1
            elif guilty.id in cases or len(cases) < most:
                case = cases.get(guilty.id) or Case(guilty.parent, guilty.id, guilty.subject, ())
                cases[guilty.id] = _with_bug(case, Bug(spans, note=f"Fixed by {fix.id[:12]} {fix.subject}"))
    if not cases:
        others = "".join(f" Left out: {count} {why}." for why, count in left_out.items())
        raise SplitMergeError(
            f"No commit of {revisions} can be traced to a change that it blames, with words such as `Fixes: SHA`, "
            f"`Regression from #12` or `This reverts commit SHA`.{others}"
        )
    return list(cases.values()), left_out


async def _blamed_by(git: Git, fix: Commit, index: CommitIndex) -> list[Commit | None]:
    """The changes that a commit blames, with None for a name that is no earlier change."""
    blamed = find_blamed(fix.message)
    commit_ids = [await git.commit(name) for name in dict.fromkeys(blamed.commit_ids)]
    found: list[Commit | None] = []
    for commit_id in dict.fromkeys([*commit_ids, *index.find(blamed)]):
        if not commit_id or await git.maybe("merge-base", "--is-ancestor", commit_id, fix.parent) is None:
            found.append(None)
            continue
        (guilty,) = await read_log(git, commit_id, "-1")
        brings_change_back = is_revert(guilty.message) and fix.subject.startswith(("Revert", "Reapply"))
        if not brings_change_back:
            found.append(guilty if guilty.parent else None)
    # A revert may name its change twice: by an id that a squash has lost, and by a number.
    return [guilty for guilty in found if guilty] or found


def _with_bug(case: Case, bug: Bug) -> Case:
    """Add a bug to a case, unless the case has it. A merge may repeat the words of the fix that it brings."""
    bugs = case.bugs or ()
    if any(known.spans == bug.spans for known in bugs):
        return case
    return replace(case, bugs=(*bugs, bug))


async def _trace(store: Store, guilty: Commit, fix: Commit) -> tuple[Span, ...]:
    """The lines that both a change and its fix touched, numbered as the change left them."""
    spans: list[Span] = []
    _, renames = await store.changes(guilty.parent, guilty.id)
    for path, fixed_lines in sorted((await _fixed_lines(store, guilty, fix)).items()):
        _, changed_lines = await _touched_lines(store, guilty, renames.get(path, path), path)
        for line in sorted(fixed_lines & changed_lines):
            if spans and (spans[-1].path, spans[-1].end_line) == (path, line - 1):
                spans[-1] = spans[-1]._replace(end_line=line)
            else:
                spans.append(Span(path, line, line))
    return tuple(spans)


async def _fixed_lines(store: Store, guilty: Commit, fix: Commit) -> dict[str, set[int]]:
    """The lines that a fix touched, by the path and the number that each had just after the guilty change."""
    traced: dict[str, set[int]] = {}
    fixed, renames = await store.changes(fix.parent, fix.id)
    for path, before in fixed.items():
        if not before or not before.is_file:
            continue
        old_name = renames.get(path, path)
        lines, _ = await _touched_lines(store, fix, old_name, path)
        if guilty.id == fix.parent:
            traced[old_name] = lines
            continue
        # With the guilty change as the boundary, every line that has lasted since then is traced to that change.
        options = ("--incremental", "-w", "--no-textconv", "--no-ignore-revs-file", f"^{guilty.id}", fix.parent)
        for origin in _read_blame(await store.git("blame", *options, "--", old_name)):
            offsets = [offset for offset in range(origin.length) if origin.line_now + offset in lines]
            if origin.commit == guilty.id and offsets:
                traced.setdefault(origin.path_then, set()).update(origin.line_then + offset for offset in offsets)
    return traced


async def _touched_lines(store: Store, commit: Commit, *paths: str) -> tuple[set[int], set[int]]:
    """A file's changed lines, before and after a commit. Where one side has none, the two around the gap stand in."""
    before: set[int] = set()
    after: set[int] = set()
    for hunk in _HUNK.finditer(await store.git("diff-tree", "-p", "-U0", "-M", commit.parent, commit.id, "--", *paths)):
        for lines, start, count in ((before, hunk[1], hunk[2]), (after, hunk[3], hunk[4])):
            length = int(count or 1) or 2
            lines.update(range(int(start) or 1, int(start) + length))
    return before, after


def _read_blame(output: bytes) -> list[_Origin]:
    return [
        _Origin(commit.decode(), _unquote(name), int(then), int(now), int(length))
        for commit, then, now, length, name in _ORIGIN.findall(output)
    ]


def _unquote(name: bytes) -> str:
    """Read a path that git may have put in C-style quotes."""
    if name.startswith(b'"'):
        name = codecs.decode(name[1:-1], "unicode_escape").encode("latin-1")
    return os.fsdecode(name)
