"""The summary counts failures by what they have in common."""

import pytest

from split_merge.render.changelog import changelog
from split_merge.render.problems import common_causes
from split_merge.render.summary import summary
from tests.render.page import ATTACKS, assert_printable
from tests.support.outcomes import failed, outcome


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        (
            "{path}({n},9): error TS7006: Parameter '{name}' implicitly has an 'any' type.",
            "error TS7006: Parameter '...' implicitly has an '...' type.",
        ),
        (
            '{path}:{n}: error: Name "{name}" is not defined  [name-defined]\n{path}:{n}: note: See\nFound 1 error',
            'error: Name "..." is not defined [name-defined]',
        ),
        (
            "F821 Undefined name `{name}`\n --> {path}:{n}:1\n  |\n{n} | {name}\n\nFound 1 error.",
            "F821 Undefined name `...`",
        ),
        (
            "/w/{path}\n  {n}:7  error  '{name}' is unused  no-unused-vars\n\n1 problem",
            "error '...' is unused no-unused-vars",
        ),
        ("{path}:{n}: in test\n    f()\nE   KeyError: 'id'\n1 failed in 0.{n}s", "E KeyError: 'id'"),
        ("{path} lost its {n} CRLF line endings.", "... lost its ... CRLF line endings."),
    ],
)
def test_one_error_in_different_words(output, cause):
    failures = {output.format(path=f"f{n}.x", n=n, name="v" * n): [f"f{n}.x"] for n in (3, 14, 15)}
    assert common_causes(failures) == [(cause, 3)]


def test_the_commonest_comes_first_and_counts_each_file_once():
    def errors(path, *codes):
        return failed(path, message="\n".join(f"{path}:{n}:1: {code} bad `x{path}`" for n, code in enumerate(codes, 1)))

    full = outcome(
        errors("a.py", "E1", "E2", "E2"), errors("b.py", "E2"), errors("c.py", "E2", "E1"), errors("d.py", "E3")
    )
    assert "By cause:\n    3 files: E2 bad `...`\n    2 files: E1 bad `...`\n    1 file: E3 bad `xd.py`\n" in summary(
        full, None
    )
    assert "| 3 | `` E2 bad `...` `` |\n| 2 |" in changelog(full)


def test_failures_with_nothing_in_common_are_only_listed():
    assert common_causes({"a.py:1: error: one": ["a.py"], "b.py:1: error: two": ["b.py", "c.py"]}) == []


def test_a_cause_stays_text():
    for words in ATTACKS:
        assert_printable(summary(outcome(*(failed(f"{n}.py", message=f"{n}.py:1: {words}") for n in (1, 2))), None))
