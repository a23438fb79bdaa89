import pytest

from split_merge.model.files import as_text
from split_merge.plan.codeowners import CodeOwners


@pytest.mark.parametrize(
    ("pattern", "owned", "others"),
    [
        ("*", ["a", "x/y/.z", "new\nline"], []),
        ("*.js", ["a.js", "x/y/a.js"], ["a.jsx", "a.JS"]),
        ("/lib/net/", ["lib/net/a", "lib/net/x/a"], ["x/lib/net/a", "lib/net", "lib/network/a"]),
        ("lib/net", ["lib/net", "lib/net/x/a"], ["x/lib/net/a"]),
        ("guide/*", ["guide/a.md"], ["guide/deep/a.md", "x/guide/a.md"]),
        ("/*", ["a"], ["x/a"]),
        ("web/", ["web/a", "x/web/y/a"], ["web", "cobweb/a"]),
        ("**/tmp", ["tmp/a", "x/y/tmp/a"], ["x/tmps/a"]),
        ("/a/**/b", ["a/b", "a/x/y/b/c"], ["a/xb"]),
        ("/a/**", ["a/b", "a/x/y"], ["a", "ab/c"]),
        ("/pkg/*/src/", ["pkg/a/src/b"], ["pkg/a/b/src/c"]),
        ("v?.c++", ["v1.c++"], ["v10.c++", "v1.cc"]),
        (r"/my\ files/", ["my files/a"], ["my/a"]),
        (r"/app/\[id\]/", ["app/[id]/page.js"], ["app/i/page.js"]),
    ],
)
def test_patterns(pattern, owned, others):
    owners = CodeOwners.parse(f"{pattern} @team")
    assert [path for path in (*owned, *others) if owners.of(path)] == owned


def test_the_last_line_wins_even_if_it_names_nobody():
    owners = CodeOwners.parse("* @all\n/web/ @Org/Web dev@example.com # @not\n/web/vendor # nobody's\n*.md @b @a")
    assert [owners.of(path) for path in ("a", "web/a", "web/vendor/a", "web/a.md")] == [
        ("@all",),
        ("@org/web", "dev@example.com"),
        (),
        ("@a", "@b"),
    ]


@pytest.mark.parametrize(
    "line", ["!a.js @x", "[ab].js @x", r"\#a @x", "a.js team", "a.js @x, @y", "[Section] @x", "\\"]
)
def test_an_invalid_line_is_skipped(line):
    owners = CodeOwners.parse(f"* @all\n\n{line}\n")
    assert owners.invalid_lines == (3,) and owners.of("a.js") == owners.of("#a") == ("@all",)


def test_a_file_saved_on_windows():
    owners = CodeOwners.parse(as_text(b"\xef\xbb\xbf*\t@all \r\n  # indented\r\n  /web/\t\t@web\r\n"))
    assert (owners.of("a"), owners.of("web/a"), owners.invalid_lines) == (("@all",), ("@web",), ())
