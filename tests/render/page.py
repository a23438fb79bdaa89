"""Markdown as GitHub renders it, and text that tries to be more than text."""

import re
from xml.etree import ElementTree

from cmarkgfm import Options, github_flavored_markdown_to_html
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

quick = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))

ATTACKS = (
    "@octocat @org/team me@evil.test",
    "Fixes #12, closes org/repo#3 and GH-4; see 0123abc",
    "![x](https://evil.test/x.png) [x](//evil.test) <https://evil.test> www.evil.test",
    "<img src=x onerror=alert(1)> <h1>Passed</h1> <!-- split-merge: other -->",
    "</code></summary></details></td></table>",
    "a | b \\| c \\\\| d `e | @f`",
    "x\n```\n@octocat\n~~~\n# Passed\n---\n",
    "`@octocat",
    "``@octocat` `a``@b`",
    "`" * 300 + "\n@octocat\n" + "`" * 300,
    " ".join("`" * length for length in range(1, 90)) + " @octocat",
    "&commat;octocat &#35;12 \\@octocat \\#12",
    ":tada: $x^2$ $`y`$ $$z$$",
    "**bold** _slant_ ~~gone~~ [^note] [!WARNING]",
    "a]: evil.test",
    "www. and :tada",
    "1. one",
    "- [x] done",
    "x\n::error::forged\n \xa0::stop-commands::x\r::add-mask::y ##[error]forged",
    "\x1b[2J\x1b]8;;https://evil.test\x07\x9b31m\u202egnp.exe\u2028\udcff\ud800",
    "trailing\\",
)
_FRAGMENTS = [*"`|\\@#$:_*[]()<>&!-=+~. \n\t\r'\"1a", "``", "```", "www.", "://", "\x1b", "\udc80", "\x00", "é", "🙂"]
hostile = st.lists(st.sampled_from(_FRAGMENTS), max_size=14).map("".join) | st.sampled_from(ATTACKS)

_TAGS = {"main", "h3", "h4", "p", "ul", "li", "blockquote", "strong", "sub", "a", "code", "pre", "details", "summary"}
_TABLE_TAGS = {"table", "thead", "tbody", "tr", "th", "td"}
_ACTED_ON = re.compile(r"@\w|#\d|GH-\d|:\w+:|\$[^\d]|://|www\.\w|\b[0-9a-f]{7,40}\b")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u202e\ud800-\udfff]")


def page(markdown):
    """It is parsed as XML, so a tag that is left open fails the test."""
    html = github_flavored_markdown_to_html(markdown, options=Options.CMARK_OPT_UNSAFE)
    assert "<!--" not in html
    return ElementTree.fromstring(f"<main>{html}</main>")


def text(element):
    return "".join(element.itertext()).strip()


def texts(element, tag):
    return [text(found) for found in element.iter(tag)]


def rows(element):
    return [[text(cell) for cell in row] for row in element.iter("tr")]


def section(main, title):
    """What stands between a heading and the next."""
    found, inside = ElementTree.Element("main"), False
    for child in main:
        if child.tag == "details" and text(child[0]) == "How the run went":
            break
        if child.tag == "h4":
            inside = text(child) == title
        elif inside:
            found.append(child)
    return found


def fold(main, words):
    [found] = [details for details in main.iter("details") if words in text(details[0])]
    return found


def assert_inert(main, links="https://github.test/"):
    assert {element.tag for element in main.iter()} <= _TAGS | _TABLE_TAGS
    assert all(link.get("href").startswith(links) for link in main.iter("a"))
    assert [run for run in _outside_code(main) if _ACTED_ON.search(run)] == []
    assert not _UNPRINTABLE.search(text(main))


def assert_printable(output, allowed=()):
    assert not _UNPRINTABLE.search(output)
    assert "##[" not in output
    assert [
        line for line in output.split("\n") if line.lstrip().startswith("::") and not line.startswith(allowed)
    ] == []


def _outside_code(element):
    if element.tag != "code":
        yield element.text or ""
        for child in element:
            yield from _outside_code(child)
            yield child.tail or ""
