"""Edits change what was quoted, and nothing that a model cannot see."""

import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from split_merge.drivers.tools.editing import replace_text, rewrite_text
from split_merge.drivers.tools.errors import ToolError, UneditableFile

ENCODINGS = [(b"", "utf-8"), (codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le"), (b"\xfe\xff", "utf-16-be")]
LINES = st.lists(st.text("ab \\1é.*", max_size=5), max_size=4).map(lambda lines: "".join(f"{one}\n" for one in lines))


@given(LINES, LINES, LINES, LINES, st.sampled_from(ENCODINGS), st.sampled_from(["\n", "\r\n"]))
def test_an_edit_and_a_write_give_the_same_bytes_in_the_files_own_form(head, old, new, tail, encoding, ending):
    def stored(text):
        return encoding[0] + text.replace("\n", ending).encode(encoding[1])

    before, after = stored(f"{head}OLD\n{old}{tail}"), f"{head}NEW\n{new}{tail}"
    assert replace_text(before, f"OLD\n{old}", f"NEW\n{new}", everywhere=False) == stored(after)
    assert rewrite_text(before, after, ()) == stored(after)


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\nb\r\nc\n", "b", "b\nb2", b"a\nb\r\nb2\r\nc\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\r\n", "\nb", "\nc", b"a\r\nc\r\n"),
        (b"a\r\nb\r\n", "a\r\n", "c\r\n", b"c\r\nb\r\n"),
        (b"", "", "new\n", b"new\n"),
    ],
)
def test_new_lines_end_as_their_neighbour_does(before, old, new, after):
    assert replace_text(before, old, new, everywhere=False) == after


@pytest.mark.parametrize(
    ("content", "old", "why"),
    [(b"a a", "a", "more than once"), (b"aaa", "aa", "more than once"), (b"a", "c", "not in"), (b"a", "", "is empty")],
)
def test_a_place_that_is_not_certain_is_not_guessed(content, old, why):
    with pytest.raises(ToolError, match=why):
        replace_text(content, old, "b", everywhere=False)


def test_replace_all_takes_every_place():
    assert replace_text(b"a a", "a", "b", everywhere=True) == b"b b"


def test_a_legacy_encoding_is_rewritten_only_by_a_task_that_may_change_it():
    with pytest.raises(UneditableFile):
        rewrite_text(b"caf\xe9\r\n", "café\n", ())
    assert rewrite_text(b"caf\xe9\r\n", "café\n", ("encoding",)) == "café\r\n".encode()
    assert rewrite_text(b"caf\xe9\r\n", "café\n", ("encoding", "line-endings")) == "café\n".encode()


@pytest.mark.parametrize(
    ("old", "told"),
    [
        ("if a:\n    b()", 'Line 3 is "\\tb()  ", where you have "    b()".'),
        ("\tb()\n\n\tc(1,\xa02)", 'Line 3 is "\\tb()  ", where you have "\\tb()".'),
        ("b()  \n\tc(1,\xa02)", 'Line 4 is "", where you have "\\tc(1,\\u00a02)".'),
        ("c(1, 2)", 'Line 5 is "\\tc(1,\\u00a02)", where you have "c(1, 2)". Copy from here:\n\tc(1,\xa02)'),
        ("d\ne", 'Line 6 is "d\\re", where you have "d".'),
        ("\n\nif a:", "at your quote's start or end. Copy from here:\nif a:"),
        ("if b:", "Copy it exactly"),
        ("\t\t\t", "Copy it exactly"),
    ],
)
def test_a_quote_that_differs_only_in_white_space_is_told_where_and_how(old, told):
    with pytest.raises(ToolError) as refusal:
        replace_text("top\r\nif a:\r\n\tb()  \r\n\r\n\tc(1,\xa02)\r\nd\re".encode(), old, "new", everywhere=False)
    assert told in str(refusal.value)
