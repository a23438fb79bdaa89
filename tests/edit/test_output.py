"""Reading which files a tool complains of, in the forms that common tools print."""

from pathlib import Path

import pytest

from split_merge.edit.output.complaints import ComplaintReader
from split_merge.edit.output.incomplete import crashed, stopped_early
from split_merge.edit.output.text import plain_text
from split_merge.edit.output.totals import compare_tests, count_tests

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
    complaints = ComplaintReader(PATHS, tracked=[*PATHS, "a.py"]).complaints(plain_text(output.encode(), "/space"))

    assert [complaint.path for complaint in complaints if complaint.has_line] == named


def test_a_message_above_its_path_goes_with_that_path():
    output = "E1 first\n --> src/a.py:1:1\n  | code\n\nE2 second\n --> src/b.py:1:1"

    assert [complaint.text for complaint in ComplaintReader(PATHS).complaints(output)] == [
        "E1 first\n --> src/a.py:1:1\n  | code",
        "E2 second\n --> src/b.py:1:1",
    ]


def printed(name):
    """What the real tool printed."""
    return (Path(__file__).parent / "printed" / f"{name}.txt").read_text()


@pytest.mark.parametrize(
    ("output", "places"),
    [
        ("src/a.py:3:# as in src/b.py:9: note: there", [("src/a.py", 3)]),
        ("README.md:3:See src/b.py:9\nnode_modules/x.js:1:src/a.py:2", []),
        ('./src/a.py:3:  File "src/b.py", line 9\n./src/a.py:7:--> src/b.py:1', [("src/a.py", 3), ("src/a.py", 7)]),
        ("src/a.py:import src/b.py:9", [("src/a.py", None)]),
        ("src/a.py\nREADME.md\nmy dir/[id].tsx", [("src/a.py", None), ("my dir/[id].tsx", None)]),
        ("src/a.py\n3:src/b.py:9\n\nREADME.md\n4:src/b.py", [("src/a.py", 3)]),
        ('"caf\\303\\251.py":2:x', [("café.py", 2)]),
        ("web/src/app.ts(3,7): error TS2306: File 'src/a.py' is not a module.", [("web/src/app.ts", 3)]),
        ("E1 no\n --> src/a.py:2:1\n  |\n2 | open('src/b.py:9')", [("src/a.py", 2)]),
        ("src/a.py:2: error: no\n  open('src/b.py:9')\n  ^", [("src/a.py", 2)]),
        ("../../other/tree/src/a.py:2:1: no", [("src/a.py", 2)]),
        ("[ERROR] my dir/[id].tsx:[4,16] no", [("my dir/[id].tsx", 4)]),
        ("::error title=x,file=src/a.py,line=2,col=3::No", [("src/a.py", 2)]),
    ],
)
def test_a_place_is_where_the_line_starts_and_not_what_it_quotes(output, places):
    complaints = ComplaintReader([*PATHS, "café.py"], ["README.md"]).complaints(output)

    assert [(complaint.path, complaint.line) for complaint in complaints] == places


def test_thousands_of_files_with_one_name_are_told_apart():
    paths = [f"app/(shop)/[id {number}]/page.tsx" for number in range(5000)]

    complaints = ComplaintReader(paths).complaints("\n".join(f"error at {path}:1: no" for path in paths))

    assert [complaint.path for complaint in complaints] == paths


PYTEST = {"tests/test_tax.py": "no server", "tests/test_cart.py": "assert 4 == 3", "shop/tax.py": "KeyError: 'DE'"}
GO = {
    "cart/cart_test.go": "want 3",
    "tax/tax.go": "index out of range",
    "user/main_test.go": "no name",
    "stock/stock.go": "undefined: missing",
}
# Each ran two tests that pass, one that fails and one that is skipped.
FOUR_TESTS = [
    "mocha",
    "node-test",
    "node-test-tap",
    "nextest",
    "maven",
    "gradle",
    "rspec",
    "minitest",
    "phpunit",
    "ctest",
]
NODE = {"test/stock.test.js": "Cannot find module", "test/cart.test.js": "Object.is equality"}


@pytest.mark.parametrize(
    ("name", "errors"),
    [
        ("pytest", PYTEST),
        ("pytest-short", PYTEST),
        ("pytest-collect", {"shop/stock.py": "cannot import name 'nothing'"}),
        ("unittest", {"shop/tax.py": "KeyError: 'DE'", "unit/test_shop.py": "4 != 3"}),
        ("jest", {**NODE, "src/tax.js": "Cannot read properties"}),
        ("vitest", {**NODE, "test/tax.test.js": "Cannot read properties"}),
        ("go", GO),
        ("go-v", GO),
        ("cargo", {"src/cart.rs": "left: 4", "src/tax.rs": "InvalidDigit"}),
    ],
)
def test_each_file_gets_the_error_of_its_own_test_and_no_other(name, errors):
    reader = ComplaintReader(
        [*errors, "tests/test_tax.py", "test/tax.test.js", "tax/main_test.go", "more/test_stock.py"]
    )

    complaints = [
        complaint for complaint in reader.complaints(printed(name)) if complaint.has_line and not complaint.is_warning
    ]

    assert len(complaints) == len(errors)
    assert {
        complaint.path: [error for error in errors.values() if error in complaint.text] for complaint in complaints
    } == {path: [error] for path, error in errors.items()}


def test_a_failure_in_a_file_that_is_not_looked_for_goes_to_its_caller():
    [complaint] = ComplaintReader(["test/tax.test.js"], ["src/tax.js"]).complaints(printed("jest"))[1:]

    assert complaint.line == 4
    assert "Cannot read properties" in complaint.text


@pytest.mark.parametrize(
    ("names", "summary"),
    [
        ("pytest", "3 failed, 2 passed"),
        ("pytest-short", "3 failed, 2 passed"),
        ("pytest-collect", "1 failed, 0 passed"),
        ("unittest", "2 failed, 1 passed"),
        ("jest", "3 failed, 2 passed"),
        ("vitest", "3 failed, 2 passed"),
        ("go", "4 failed, 1 packages passed"),
        ("go-v", "4 failed, 2 passed"),
        *((name, "1 failed, 2 passed") for name in FOUR_TESTS),
        ("phpunit-ok", "2 passed"),
        (" ".join(FOUR_TESTS), f"{len(FOUR_TESTS)} failed, {2 * len(FOUR_TESTS)} passed"),
        ("cargo", "2 failed, 1 passed"),
        ("cargo cargo pytest", "7 failed, 4 passed"),
    ],
)
def test_tests_are_counted(names, summary):
    output = "".join(map(printed, names.split()))

    assert count_tests(output).summary == summary
    assert not crashed(output)


@pytest.mark.parametrize(
    ("output", "summary"),
    [
        ("214 passed, 2 xfailed, 3 warnings in 71.02s (0:01:11)", "214 passed"),
        ("==== no tests ran in 0.01s ====", "0 passed"),
        ("Ran 3 tests in 0.001s\n\nOK (expected failures=1)", "2 passed"),
        ("Passed!  - Failed:     0, Passed:    50, Skipped:     3, Total:    53, Duration: 7 s - A.dll", "50 passed"),
        ("Test summary: total: 4, failed: 1, succeeded: 2, skipped: 1, duration: 2.5s", "1 failed, 2 passed"),
        ("Test run summary: Passed! - A.dll\n  total: 12\n  failed: 0\n  succeeded: 12\n  skipped: 0", "12 passed"),
        ("  3 tests passed\n  1 test skipped", "3 passed"),
        ("4 specs, 1 failure, 1 pending spec", "1 failed, 2 passed"),
        ("3 examples, 0 failures, 1 pending", "2 passed"),
        ("DONE 4 tests, 1 skipped, 1 failure in 0.2s", "1 failed, 2 passed"),
        ("ok | 2 passed | 0 failed (9ms)", "2 passed"),
        (" 2 pass\n 0 fail\n 4 expect() calls", "2 passed"),
        ("  1 skipped\n  2 passed (1.2s)", "2 passed"),
        ("@shop/a:test: Tests:       2 passed, 2 total\npackages/b test:       Tests  3 passed (3)", "5 passed"),
        ("  Tests:    1 failed, 1 skipped, 2 passed (3 assertions)", "1 failed, 2 passed"),
        ("5 skipped in 0.01s", "0 passed"),
        (".....                                      [100%]", None),
        ("3 files checked in 0.2s\nFound 2 errors in 1 file", None),
    ],
)
def test_only_the_totals_of_tests_count(output, summary):
    assert getattr(count_tests(output), "summary", None) == summary


def test_a_tool_that_stopped_or_broke_is_told_from_source_that_says_so():
    broke, stopped = "Traceback (most recent call last):", printed("pytest-x")
    quoted = "\n".join(f"a.py:1:{line}" for line in [broke, *stopped.splitlines()])

    assert (crashed(broke), crashed(quoted)) == (True, False)
    assert "--maxfail=0" in stopped_early(stopped).cure
    assert stopped_early(quoted) is None


@pytest.mark.parametrize(
    ("name", "cure"),
    [
        ("biome-capped", "--max-diagnostics=none"),
        ("golangci-lint-capped", "--max-same-issues=0"),
        ("javac-capped", "-Xmaxerrs"),
        ("go-capped", "-gcflags=-e"),
        ("go-vet-stopped", "compile"),
        ("javac-stopped", "syntax error"),
        ("tsc-stopped", "syntax error"),
        ("mypy-stopped", "the error that stopped it"),
        ("pytest-collect", "--continue-on-collection-errors"),
    ],
)
def test_output_that_is_cut_short_is_given_its_cure(name, cure):
    assert cure in stopped_early(printed(name)).cure


def test_a_cap_that_is_not_announced_is_judged_by_the_command():
    assert not stopped_early(printed("golangci-lint-capped"), ["golangci-lint", "run", "--max-same-issues=0"])
    assert not stopped_early(printed("py_compile"), ["python", "-m", "py_compile", "bad.py"])
    assert stopped_early(printed("py_compile"), ["python", "-m", "py_compile", "bad.py", "other.py"])


@pytest.mark.parametrize(
    ("before", "after", "loss", "caveat"),
    [
        ("5 passed in 1s", "6 passed in 1s", None, None),
        ("5 passed in 1s", "1 passed, 4 skipped in 1s", "Fewer tests pass than before: 1, where 5 did", None),
        ("5 passed in 1s", "1 passed, 4 xfailed in 1s", "Fewer tests pass", None),
        ("2 failed, 3 passed in 1s", "3 passed, 2 skipped in 1s", "Fewer tests run than before: 3, where 5", None),
        ("2 failed, 3 passed in 1s", "5 passed in 1s", None, None),
        ("3 passed, 3 errors in 1s", "3 passed in 1s", None, None),
        ("Ran 1 test in 1s\n\nFAILED (failures=3)", "Ran 1 test in 1s\n\nOK", None, None),
        ("Tests:       5 passed, 5 total", "      Tests  5 passed (5)", None, None),
        ("5 passed in 1s", "", "no longer printed", None),
        ("4 tests completed, 1 failed", "BUILD SUCCESSFUL in 1s", None, "nothing could be compared"),
        (".....  [100%]", ".ssss  [100%]", None, "nothing could be compared"),
        ("ok  \ta\t0.1s", "ok  \ta\t0.1s", None, "Pass `-v`"),
        ("ok  \ta\t0.1s", "?   \ta\t[no test files]", "Fewer packages pass", None),
    ],
)
def test_lost_tests_are_a_loss_and_what_cannot_be_compared_is_said(before, after, loss, caveat):
    comparison = compare_tests(before, after)

    assert loss in comparison.loss if loss else comparison.loss is None
    assert caveat in comparison.caveat("verify") if caveat else comparison.caveat("verify") is None


@pytest.mark.parametrize(
    ("name", "paths", "error"),
    [
        ("node", ["src/tax.js", "src/cart.js", "src/main.js"], "TypeError: Cannot read properties"),
        ("mocha", ["src/tax.js", "src/cart.js"], "TypeError: Cannot read properties"),
        ("node-test", ["src/tax.js", "src/cart.js"], "Cannot read properties"),
        ("node-test-tap", ["src/tax.js"], "Cannot read properties"),
        ("node-esm", ["src/esm.mjs"], "does not provide an export named 'gone'"),
        ("node-require", ["src/req.js"], "Cannot find module './gone'"),
    ],
)
def test_each_file_of_a_node_trace_gets_the_error(name, paths, error):
    complaints = [complaint for complaint in ComplaintReader(paths).complaints(printed(name)) if complaint.has_line]

    assert {complaint.path for complaint in complaints} == set(paths)
    assert all(error in complaint.text for complaint in complaints)


def test_a_failed_npm_ci_keeps_its_error_and_loses_the_help_text():
    lines = plain_text(printed("npm-ci").encode(), "/space").split("\n")

    assert lines[4] == "npm error Missing: ms@2.1.3 from lock file"
    assert len(lines) == 7
