"""Which of the places that `find` names are old under `scope: lines`, by git's diff."""

import os

import pytest

from split_merge.edit.find_scope import places_in_scope
from split_merge.edit.output.complaints import Complaint
from split_merge.git.command import Git
from split_merge.model.files import Blob, Source
from split_merge.process.scratch import scratch_space

pytestmark = pytest.mark.anyio


async def counting(tmp_path, base, head, after_before=None, edited=None):
    """The lines with `old` in them that count against the run."""

    def grep(text):
        return [Complaint("a.py", number, line) for number, line in enumerate(text.split("\n"), 1) if "old" in line]

    start = after_before or head
    final = edited or start
    source = Source("a.py", Blob(start.encode()), Blob(base.encode()))
    committed = {"a.py": Blob(head.encode())} if after_before else {}
    git = Git(tmp_path, {"PATH": os.environ["PATH"]})
    with scratch_space() as scratch:
        edits = {"a.py": Blob(final.encode())}
        places = await places_in_scope(grep(final), grep(start), {"a.py": source}, edits, committed, git, scratch)
    return [place.line for place in places]


async def test_an_old_line_stays_old_between_two_edits_of_a_long_file(tmp_path):
    base = "old()\npass\n" * 300

    assert await counting(tmp_path, base, f"a\n{base}b\n", edited=f"A\n{base}B\nold()\n") == [603]


async def test_a_line_that_before_only_reformatted_stays_old(tmp_path):
    base = "x=old('a',1)\nf(1, old, 2)\ng(\n  old\n)\n"
    formatted = 'x = old("a", 1)\nf(\n    1,\n    old,\n    2,\n)\ng(old)\ny = old("b")\n'

    assert await counting(tmp_path, base, f"{base}y=old('b')\n", formatted) == [8]


@pytest.mark.parametrize("written", ["a = old(1, 2, 3)", "a = old(1)", "a = old(1, 4)"])
async def test_a_line_that_before_wrote_counts(tmp_path, written):
    base = "a = old(1, 2)\nb = old()\n"

    assert await counting(tmp_path, base, f"{base}c\n", f"{written}\nb = old()\nc\n") == [1]
