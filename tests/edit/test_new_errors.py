"""Telling new errors from old ones, in what the real tools printed for the files below."""

import pytest

from split_merge.edit.output.complaints import ComplaintReader
from split_merge.edit.output.incomplete import JAVAC_REPORTS_ALL, hidden_errors
from split_merge.edit.output.new_errors import ended_worse, find_new_errors
from split_merge.edit.output.revision import Revision
from tests.edit.test_output import printed

# Each file as it was, after an edit that adds no error, and after one that fixes `first` and breaks `second` alike.
SOURCES = {
    "a.py": {
        "old": "import os\ndef first():\n    return missing\ndef second():\n    return 1\n",
        "harmless": "def second() -> int:\n    return 1\n\n\ndef first() -> int:\n    if second():\n"
        "        return missing\n    return 0\n",
        "swapped": "import os\ndef first():\n    return 1\ndef second():\n    return missing\n",
    },
    "a.ts": {
        "old": "type T = { a: 1 };\nexport function first(t: T) {\n  return missing + t.b;\n}\n"
        "export function second(t: T) {\n  return t.a;\n}\nexport const c: 'x' | 'y' = 1;\n",
        "harmless": "export const missin = 1;\ntype T = { a: 1 };\nexport function first(t: T): number {\n"
        "  return missing + t.b;\n}\nexport function second(t: T) {\n  return t.a;\n}\n"
        "export const c: 'y' | 'x' = 1;\n",
        "swapped": "type T = { a: 1 };\nexport function first(t: T) {\n  return t.a;\n}\n"
        "export function second(t: T) {\n  return missing + t.b;\n}\nexport const c: 'x' | 'y' = 1;\n",
    },
    "a.js": {
        "old": "export function first() {\n  debugger;\n  return missing;\n}\n"
        "export function second() {\n  return 1;\n}\n",
        "harmless": "//\n" * 9 + "export function renamed() {\n    return missing\n}\n",
        "swapped": "export function first() {\n  debugger;\n  return 1;\n}\n"
        "export function second() {\n  return missing;\n}\n",
    },
    "a.go": {
        "old": 'package a\nimport "os"\nfunc First() {\n\tos.Remove("a")\n}\nfunc Second() {\n\tos.Exit(1)\n}\n',
        "harmless": 'package a\nimport "os"\nfunc Second() {\n\tos.Exit(1)\n}\n\nfunc First() {\n\tos.Remove("a")\n}\n',
        "swapped": 'package a\nimport "os"\nfunc First() {\n\tos.Exit(1)\n}\nfunc Second() {\n\tos.Remove("a")\n}\n',
    },
    "A.java": {
        "old": "class A {\n  int first() {\n    return missing;\n  }\n  int second() {\n    return 1;\n  }\n}\n",
        "harmless": "class A {\n  int first(int n) {\n    return\n      missing + n;\n  }\n}\n",
        "swapped": "class A {\n  int first() {\n    return 1;\n  }\n  int second() {\n    return missing;\n  }\n}\n",
        "replaced": "class A {\n  int first() {\n    return other;\n  }\n  int second() {\n    return 1;\n  }\n}\n",
    },
}
TOOLS = {
    "mypy": "a.py",
    "mypy-pretty": "a.py",
    "pyright": "a.py",
    "pylint": "a.py",
    "ruff": "a.py",
    "tsc": "a.ts",
    "tsc-pretty": "a.ts",
    "eslint": "a.js",
    "biome": "a.js",
    "golangci-lint": "a.go",
    "javac": "A.java",
}


def compare(path, old, new, before, after):
    revision = Revision(path, old.split("\n"), new.split("\n"))
    return find_new_errors(before, after, ComplaintReader([path], keep_ambiguous=True), {path: revision})


def runs(tool):
    """Each version's exit status and output, from a file of sections that start with `$ VERSION STATUS`."""
    sections = (section.partition("\n") for section in f"\n{printed(tool)}".split("\n$ ")[1:])
    return {head.split()[0]: (int(head.split()[1]), output) for head, _, output in sections}


@pytest.mark.parametrize(
    ("tool", "edit"), [(tool, edit) for tool, path in TOOLS.items() for edit in SOURCES[path] if edit != "old"]
)
def test_only_an_error_that_is_new_in_its_place_counts(tool, edit):
    path, outputs = TOOLS[tool], runs(tool)
    (old_status, before), (status, after) = outputs["old"], outputs[edit]

    new = compare(path, SOURCES[path]["old"], SOURCES[path][edit], before, after)

    revision = Revision(path, SOURCES[path]["old"].split("\n"), SOURCES[path][edit].split("\n"))
    assert not hidden_errors(after, [JAVAC_REPORTS_ALL, "--uniq-by-line=false"], {path: revision})
    assert not ended_worse(old_status, status, after)
    if edit == "harmless":
        assert new is None
    else:
        assert ("other" if edit == "replaced" else "os.Remove" if path == "a.go" else "missing") in new
        assert not any(old in new for old in ("import os", "debugger statement", "TS2322"))


def at(*lines, says="no"):
    return "\n".join(f"a.py:{line}: {says}" for line in lines)


TWO_CLASSES = (
    "class A:\n    def run(self):\n        {}\n    x = 1\nclass B:\n    def run(self):\n        {}\n    y = 1\n"
)
LONG = "def f():\n    {}\n    a()\n    b()\n    c()\n    {}\n"


@pytest.mark.parametrize(
    ("old", "new", "before", "after", "is_new"),
    [
        (TWO_CLASSES.format("bad", "pass"), TWO_CLASSES.format("pass", "bad"), at(3), at(7), True),
        (LONG.format("g(bad)", "pass"), LONG.format("pass", "h(bad)"), at(2), at(6), True),
        (LONG.format("bad", "bad"), LONG.format("bad", "bad") + "#", at(2), at(6), True),
        (LONG.format("bad", "pass"), LONG.format("pass", "bad"), at(2), at(6), True),
        ("#\na = f(bad)\nb = 1\nc = 2\n", "#\na = 1\nb = 2\nc = f(bad)\n", at(2), at(4), True),
        ("#\na = f(bad)\nb = 1\nc = 2\n", "#\na = 1\nb = 2\nc = f(bad)\nd = 4\n", at(2), at(4), True),
        ("#\nlet a = f(bad)\n", "#\nlet a = 1\nlet b = 2\nlet c = f(bad)\n", at(2), at(4), True),
        ("#\nf(bad)\nb = 1\n", "#\nf(1)\nb = 1\nf(bad)\n", at(2), at(4), True),
        ("#\nf(bad)\nb = 1\n", "#\nf(1)\nb = bad\n", at(2), at(3), True),
        ("#\na = f(bad)\nb = 1\n", "#\na: int = f(bad)\nb: int = 1\n", at(2), at(2), False),
        ("#\na = f(bad)\n", "#\n# Why.\na: int = f(bad)\n", at(2), at(3), False),
        ("#\na = f(x, bad)\n", "#\na = f(\n    x,\n    bad,\n)\n", at(2), at(4), False),
        ("def f():\n    bad\n", "def g():\n    bad\n", at(2), at(2), False),
        ("'Doc'\nimport b\n", "'Doc'\nimport a\nimport b\n", at(2), at(2), False),
        ("import b\nimport c\nimport d\nimport a\n", "import a\nimport b\nimport c\nimport d\n", at(4), at(1), False),
        ("x\nf(t)\n", "y\nf(t)\n", at(2, says='no "b" in "{a}"'), at(2, says='no "b" in "{a; c}"'), False),
        ("x\nf(t)\n", "y\nf(t)\n", at(2, says='no "b" in "{a}"'), at(2, says='no "c" in "{a}"'), True),
        ("x\nf(t)\n", "x\nf(u)\n", at(2, says='no "b" in "{a}"'), at(2, says='no "b" in "{a; c}"'), True),
        ("x\nf(t)\n", "x\nf(u)\n", at(2, says='got "int | None"'), at(2, says='got "None | int"'), False),
        ("x\nf(t)\n", "x\nf(u)\n", at(2, says="got int, not str"), at(2, says="got str, not int"), True),
        ("x\nf(t)\n", "y\nf(t)\n", at(2, says="Argument 1 is bad"), at(2, says="Argument 2 is bad"), True),
        ("x\nf(t)\n", "y\nf(t)\n", at(2, says="F401 [*] unused"), at(2, says="F401 unused"), False),
    ],
)
def test_an_error_is_followed_through_the_edit(old, new, before, after, is_new):
    assert compare("a.py", old, new, before, after) == (after if is_new else None)


def test_an_error_in_an_unedited_file_is_new_on_another_line():
    assert find_new_errors(at(2), at(9), ComplaintReader(["a.py"]), {}) == at(9)


def test_an_error_is_followed_into_a_renamed_file_and_one_that_is_printed_in_part():
    revisions = {"a.py": Revision("old.py", ["bad"], ["", "bad"]), "x/b.py": Revision("x/b.py", ["bad"], ["", "bad"])}
    reader = ComplaintReader([*revisions, "old.py", "y/b.py"], keep_ambiguous=True)

    assert find_new_errors("old.py:1: no\nb.py:1: no", "a.py:2: no\nb.py:2: no", reader, revisions) is None


@pytest.mark.parametrize(
    ("name", "paths", "test"),
    [
        ("go", ["cart/cart_test.go"], "TestTotal/small"),
        ("jest", ["test/cart.test.js"], "● total"),
        ("cargo", ["src/cart.rs"], "cart::adds"),
    ],
)
def test_a_failing_test_is_known_by_its_name(name, paths, test):
    before, reader = printed(name), ComplaintReader(paths)

    assert find_new_errors(before, before.replace("0.00s", "0.25s").replace(":3:", ":8:"), reader, {}) is None
    assert f"{test}2" in find_new_errors(before, before.replace(test, f"{test}2"), reader, {})


def test_golangci_lint_may_hide_a_new_error_behind_an_old_one_on_an_edited_line():
    old, (_, output) = SOURCES["a.go"]["old"], runs("golangci-lint")["old"]

    def doubt(new, *flags):
        return hidden_errors(output, flags, {"a.go": Revision("a.go", old.split("\n"), new.split("\n"))})

    assert "--uniq-by-line=false" in doubt(old.replace('Remove("a")', "Remove(f())")).cure
    assert not doubt(old.replace('Remove("a")', "Remove(f())"), "--uniq-by-line=false")
    assert not doubt(old.replace("Exit(1)", "Exit(2)"))


def test_a_new_error_in_a_file_that_is_not_tracked_counts():
    after = f"{at(2)}\nbuild/made.ts(3,1): error TS2304: no"

    assert find_new_errors(at(2), after, ComplaintReader(["a.py"]), {}) == after
    assert find_new_errors(after, after.replace("(3,", "(4,"), ComplaintReader(["a.py"]), {}) is None


def edited(*paths):
    return {path: Revision(path, ["old"], ["new"]) for path in paths}


@pytest.mark.parametrize(
    ("name", "cure", "needs_flag"),
    [
        ("maven-capped", "-Xmaxerrs", True),
        ("maven-stopped", "syntax error", False),
        ("javac-flow", JAVAC_REPORTS_ALL, True),
        ("clang-capped", "-ferror-limit=0", True),
        ("make-stopped", "-k", True),
        ("gcc-stopped", "fatal error", False),
        ("clang-stopped", "fatal error", False),
        ("gcc-syntax", "syntax error", False),
        ("rustc-stopped", "syntax error", False),
        ("rustc-name", "compile", False),
        ("go-stopped", "syntax error", False),
        ("go-dependency", "compile", False),
        ("tsc-number", "syntax and options", False),
        ("tsc-options", "syntax and options", False),
    ],
)
def test_a_compiler_that_stopped_may_hide_an_error_in_any_file(name, cure, needs_flag):
    stop = hidden_errors(printed(name), ["build"], edited("elsewhere"))

    assert cure in stop.cure
    assert stop.needs_flag == needs_flag


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("ruff-stopped", "a.py"),
        ("compileall", "a.py"),
        ("eslint-stopped", "a.js"),
        ("node-check", "a.js"),
        ("shellcheck-stopped", "a.sh"),
        ("bash-n", "a.sh"),
        ("php-l", "a.php"),
        ("ruby-c", "a.rb"),
    ],
)
def test_a_linter_that_cannot_parse_a_file_may_hide_an_error_in_that_file_alone(name, path):
    assert "syntax error" in hidden_errors(printed(name), ["lint"], edited(path)).cure
    assert not hidden_errors(printed(name), ["lint"], edited("elsewhere") | {path: Revision(path, ["x"], ["x"])})


def test_a_build_that_keeps_going_hides_nothing():
    assert not hidden_errors(printed("make-k"), ["make", "-k"], edited("e.c"))
    assert not hidden_errors(printed("javac-flow"), ["javac", JAVAC_REPORTS_ALL], edited("A.java"))


def test_the_findings_of_go_vet_are_no_failed_build():
    finding = "# shop/a\na/a.go:4:2: unreachable code"

    assert not hidden_errors(finding, ["go", "vet", "./..."], edited("a/a.go"))
    assert hidden_errors(printed("go-dependency"), ["go", "vet", "./..."], edited("b/b.go"))


def test_a_denied_lint_in_a_rust_library_hides_the_errors_of_what_uses_the_library():
    output = "error: unused import\n --> core/src/a.rs:1:5\n\nerror: could not compile `core` (lib) due to 1 error"

    assert not hidden_errors(output, ["cargo", "clippy"], edited("core/src/b/c.rs", "README.md"))
    for path in ("core/src/main.rs", "core/tests/a.rs", "cli/src/lib.rs"):
        assert hidden_errors(output, ["cargo", "clippy"], edited(path))
