"""The numbered hunks that stand in for a changed file."""

import difflib
import re

from hypothesis import given
from hypothesis import strategies as st

from split_merge.model.files import Blob, Source

LINES = st.lists(st.sampled_from(["a", "b", "  c", "", "-- x", "++ y", "@@ -1 +1 @@", "...", "1\tz"]), max_size=60)


def excerpt(old, new):
    diff = "\n".join(list(difflib.unified_diff(old, new, lineterm=""))[2:])
    old_blob, new_blob = (Blob("".join(f"{line}\n" for line in lines).encode()) for lines in (old, new))
    return Source("a.py", new_blob, old_blob, diff, hunks_only=True).excerpt


@given(LINES, LINES)
def test_every_changed_line_is_shown_under_its_true_number(old, new):
    rows = [
        (mark, int(number), text) for mark, number, text in re.findall(r"(?m)^([-+]?)(\d+)\t(.*)", excerpt(old, new))
    ]
    assert all((old if mark == "-" else new)[number - 1] == text for mark, number, text in rows)

    def without(lines, mark):
        marked = {number for found, number, _ in rows if found == mark}
        return [line for number, line in enumerate(lines, 1) if number not in marked]

    assert without(old, "-") == without(new, "+")


def test_a_hunk_comes_with_the_lines_that_open_its_blocks():
    body = ["        step()"] * 20
    head = ["import x", "class A:", "    def other(self):", *body, "    def run(", "        self,", "    ):", *body]
    shown = excerpt([*head, "        old()"], [*head, "        new()"])
    assert shown.startswith("...\n2\tclass A:\n...\n24\t    def run(\n...\n43\t        step()\n")


def test_a_very_long_line_is_cut_only_if_it_did_not_change():
    shown = excerpt(["x" * 500_000, "a"], ["x" * 500_000, "y" * 5000])
    assert len(shown) < 8000
    assert "y" * 5000 in shown
