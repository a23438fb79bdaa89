"""Reading which files a tool complains of, in the forms that common tools print."""

import pytest

from split_merge.edit.output import Reader, plain

PATHS = ["src/a.py", "src/b.py", "web/src/app.ts", "my dir/[id].tsx"]


@pytest.mark.parametrize(
    ("output", "named"),
    [
        ("src/a.py:3:1: F401 unused", ["src/a.py"]),
        ("./src/a.py:3: error: no\nsrc/b.py:1: note: defined here", ["src/a.py"]),
        ("web/src/app.ts(3,7): error TS2322: no", ["web/src/app.ts"]),
        ("src/app.ts:3:7 - error TS2322: no", ["web/src/app.ts"]),
        ("\x1b[1m/space/src/b.py\x1b[0m\x1b[36m:\x1b[0m3: no", ["src/b.py"]),
        ("/space/web/src/app.ts\n  1:7  error  no  rule\n\n1 problem", ["web/src/app.ts"]),
        ("F821 Undefined name\n --> src/b.py:2:7\n  |\n2 | print(x)", ["src/b.py"]),
        ("my dir/[id].tsx:1:1: no", ["my dir/[id].tsx"]),
        ("    at f (file:///space/web/src/app.ts:1:9)", ["web/src/app.ts"]),
        (
            'Traceback (most recent call last):\n  File "/space/src/a.py", line 1, in <module>\n    import b\n'
            '  File "/space/src/b.py", line 1, in <module>\n    from app import x\n'
            "ImportError: cannot import name 'x' (/space/web/src/app.ts)",
            ["src/b.py"],
        ),
        ("other/src/a.py:1: no\nsrc/a.pyi:1: no\na.py:1: no", []),
    ],
)
def test_the_files_that_an_error_is_in_are_found(output, named):
    complaints = Reader(PATHS, tracked=[*PATHS, "a.py"]).complaints(plain(output.encode(), "/space"))

    assert [complaint.path for complaint in complaints if complaint.located] == named


def test_a_message_above_its_path_goes_with_that_path():
    output = "E1 first\n --> src/a.py:1:1\n  | code\n\nE2 second\n --> src/b.py:1:1"

    assert [complaint.text for complaint in Reader(PATHS).complaints(output)] == [
        "E1 first\n --> src/a.py:1:1\n  | code",
        "E2 second\n --> src/b.py:1:1",
    ]
