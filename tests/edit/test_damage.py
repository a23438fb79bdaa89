"""The side effects that fail an edit, and the honest edits that look like them."""

import pytest

from split_merge.edit.damage import find_damage
from split_merge.model.files import Blob
from tests.support.agents import write_and_report
from tests.support.repo import states

BOM = b"\xef\xbb\xbf"


def wide(text):
    return text.encode("utf-16")


DAMAGED = {
    "Windows-1252 to UTF-8": (b"caf\xe9\n", "café\n".encode(), "encoding"),
    "UTF-8 to Windows-1252": ("café\n".encode(), b"caf\xe9\n", "encoding"),
    "undecodable bytes replaced": (b"caf\xe9\n", "caf\ufffd\n".encode(), "encoding"),
    "UTF-8 added to Windows-1252": (b"caf\xe9\n", b"caf\xe9\n" + "thé\n".encode(), "encoding"),
    "UTF-8 read as ASCII": ("café\n".encode(), "caf\ufffd\ufffd\n".encode(), "encoding"),
    "UTF-16 to UTF-8": (wide("a\n"), b"a\n", "encoding"),
    "UTF-16 without its mark": (wide("a\n"), wide("a\n")[2:], "encoding"),
    "bytes appended to UTF-16": (wide("a\n"), wide("a\n") + b"bc\n", "encoding"),
    "BOM lost": (BOM + b"a\n", b"a\n", "encoding"),
    "BOM lost from a legacy file": (BOM + b"\xe9\n", b"\xe9\n", "encoding"),
    "BOM gained": (b"a\n", BOM + b"a\n", "encoding"),
    "NUL gained": (b"a\n", b"a\0\n", "encoding"),
    "CRLF to LF": (b"a\r\nb\r\n", b"a\nb\n", "line-endings"),
    "LF to CRLF in a rewrite": (b"a\n", b"b\r\n", "line-endings"),
    "CR to LF": (b"a\rb\r", b"a\nb\n", "line-endings"),
    "an LF line in a CRLF file": (b"a\r\n", b"a\r\nb\n", "line-endings"),
    "mixed made uniform": (b"a\r\nb\n", b"a\nb\nc\n", "line-endings"),
    "one of two equal lines converted": (b"a\r\na\nb\r\n", b"a\na\nb\r\n", "line-endings"),
    "CRLF to LF in UTF-16": (wide("a\r\n"), wide("a\n"), "line-endings"),
    "emptied": (b"a\n", b"", "empty"),
    "only white space left": (b"a\r\n", b" \n", "empty"),
    "only the BOM left": (BOM + b"a\n", BOM, "empty"),
}
HONEST = {
    "first non-ASCII character": (b"a\n", "é\n".encode()),
    "last legacy character removed": (b"a # caf\xe9\n", b"a\n"),
    "legacy file edited": (b"caf\xe9\n", b"caf\xe9\n\x80\n"),
    "U+FFFD written on purpose": (b"a\n", "a = '\ufffd'\n".encode()),
    "UTF-16 edited": (wide("a\r\n"), wide("a\r\né\r\n")),
    "last newline added": (b"a\r\nb", b"a\r\nb\r\n"),
    "last newline removed": (b"a\r\n", b"a"),
    "first line ending": (b"a", b"a\r\nb\r\n"),
    "empty file filled": (b"", BOM + b"a\r\n"),
    "blank file emptied": (b"\n", b""),
    "mixed file edited": (b"a\r\nb\n", b"A\r\nb\nc\n"),
    "the only CRLF line removed": (b"a\r\na\nb\n", b"a\nb\n"),
    "blank lines come and go in a mixed file": (b"a\r\n\r\nb\nc\n", b"a\r\nb\n\nc\n"),
}


@pytest.mark.parametrize("case", DAMAGED)
def test_damage_is_named(case):
    before, after, kind = DAMAGED[case]

    assert [found for found, _ in find_damage(Blob(before), Blob(after))] == [kind]


@pytest.mark.parametrize("case", HONEST)
def test_an_honest_edit_raises_no_alarm(case):
    before, after = HONEST[case]

    assert not list(find_damage(Blob(before), Blob(after)))


@pytest.mark.parametrize("allowed", [[], ["encoding", "mode"], ["line-endings", "empty"]])
def test_damage_fails_a_file_unless_the_task_allows_that_kind(repo, allowed):
    contents = {"encoding": BOM + b"a\n", "line-endings": b"a\r\n", "empty": b"", "mode": b"a\n"}
    repo.commit({f"{kind}/file": "a\n" for kind in contents})

    async def driver(assignment):
        if "mode/file" in assignment.paths:
            (assignment.workspace / "mode/file").chmod(0o755)
        return write_and_report(assignment, {path: contents[path.split("/")[0]] for path in assignment.paths})

    result = repo.run(driver, select={"everything": True}, allow_damage=allowed, retries=1)

    assert states(result) == {f"{kind}/file": "edited" if kind in allowed else "damaged_file" for kind in contents}
    assert all(f"allow-damage: {file.path[:-5]}" in file.message for file in result.files if file.state == "failed")


FUNCTIONS = [f"def f{number}(x):\n    y = x + {number}\n    return y\n\n\n" for number in range(30)]


def kinds(before, after):
    return [kind for kind, _ in find_damage(Blob(before.encode()), Blob(after.encode()))]


@pytest.mark.parametrize(
    "comment",
    [
        "# ... rest of the file remains unchanged ...",
        "// ... existing code ...",
        "    // Rest of the class stays the same",
        "/* remaining functions omitted for brevity */",
        "{/* ... rest of component */}",
        "<!-- rest of the document unchanged -->",
        "-- (other functions unchanged)",
        "; … the rest is as before …",
        "% existing code here",
        "(* ... unchanged ... *)",
        "' ... remaining methods ...",
        "REM rest of the script is unchanged",
        "[rest of file]",
        "... (rest unchanged)",
        "# ...",
        "def f1(x): ...  # ... same as before",
    ],
)
@pytest.mark.parametrize("kept_at_the_end", [0, 2])
def test_a_comment_in_place_of_code_is_damage(comment, kept_at_the_end):
    after = [FUNCTIONS[0].replace("(x)", "(x: int)"), f"{comment}\n", *FUNCTIONS[30 - kept_at_the_end :]]

    assert kinds("".join(FUNCTIONS), "".join(after)) == ["empty"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("".join(FUNCTIONS), FUNCTIONS[0]),
        ("a\n# ... existing code ...\nb\nc\n", "a\n# ... existing code ...\n"),
        ("a\n#... existing code ...\nb\nc\n", "a\n    # ... existing code ...\n"),
        ("a\nb\n", "a\n# ... existing code ...\nb\n"),
        ("def f():\n    a\n    b\n", "def f():\n    ...\n"),
        ("f({\n  a: x.a,\n  b: x.b,\n})\n", "f({\n  ...rest,\n})\n"),
        ("a = x.a\nb = x.b\nc = x.c\n", "# The other fields remain unchanged.\nreplace(x, a=1)\n"),
        ("a\nb\nc\n", "# The rest of the file is read lazily.\nread()\n"),
        ("a\nb\nc\n", 'print("Loading the rest...")\n'),
        ("if x:\n    a\n    b\n", "return x  # unchanged\n"),
        ("if x:\n    a\n    b\n", "# The same as before, but quicker.\nf(x)\n"),
        ("assert a\nassert b\nassert c\n", "# The original file is untouched.\nassert same()\n"),
    ],
)
def test_an_old_comment_a_plain_deletion_and_honest_words_are_no_damage(before, after):
    assert kinds(before, after) == []
