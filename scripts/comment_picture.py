"""Draw a changelog much as GitHub shows a comment: `uv run python scripts/comment_picture.py changelog.md OUT.png`."""

import argparse
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from cmarkgfm import Options, github_flavored_markdown_to_html

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
STYLE = """
html { background: #fff }
body { margin: 0; padding: 12px; color: #1f2328;
       font: 14px/1.5 -apple-system, "Segoe UI", "Noto Sans", Helvetica, Arial, sans-serif, "Noto Color Emoji" }
article { border: 1px solid #d1d9e0; border-radius: 6px; overflow: hidden }
header { padding: 8px 16px; background: #f6f8fa; border-bottom: 1px solid #d1d9e0; color: #59636e }
header b { color: #1f2328 }
main { padding: 16px; overflow-wrap: break-word }
main > :first-child { margin-top: 0 }
main > :last-child { margin-bottom: 0 }
h3, h4 { margin: 24px 0 16px; font-weight: 600; line-height: 1.25 }
h3 { font-size: 1.25em }
h4 { font-size: 1em }
p, ul, pre, table, blockquote, details { margin: 0 0 16px }
ul { padding-left: 2em }
a { color: #0969da; text-decoration: none }
blockquote { padding: 0 1em; color: #59636e; border-left: .25em solid #d1d9e0 }
code { padding: .2em .4em; border-radius: 6px; background: #818b981f;
       font: 85% ui-monospace, Menlo, Consolas, "Liberation Mono", monospace }
h3 code { font-size: inherit; font-weight: inherit; padding: 0 .2em }
pre { padding: 16px; border-radius: 6px; background: #f6f8fa; overflow: hidden; line-height: 1.45 }
pre code { padding: 0; background: none }
ins { color: #116329; background: #dafbe1; text-decoration: none }
del { color: #82071e; background: #ffebe9; text-decoration: none }
table { border-collapse: collapse }
th, td { padding: 6px 13px; border: 1px solid #d1d9e0 }
tr:nth-child(2n) { background: #f6f8fa }
"""
# A screenshot is of the window, so a first visit asks how tall the window must be.
MEASURE = "<script>document.title = document.body.offsetHeight</script>"


def open_folds(markdown: str, titles: list[str]) -> str:
    """Open each fold whose title contains one of these texts."""
    for title in titles:
        markdown = re.sub(rf"<details>(?=<summary>.*{re.escape(title)})", "<details open>", markdown)
    return markdown


def colour_diff(block: re.Match[str]) -> str:
    with_additions = re.sub(r"(?m)^\+.*", r"<ins>\g<0></ins>", block[0])
    return re.sub(r"(?m)^-.*", r"<del>\g<0></del>", with_additions)


def page(markdown: str) -> str:
    body = github_flavored_markdown_to_html(markdown, options=Options.CMARK_OPT_UNSAFE)
    body = re.sub(r'(?s)<pre[^>]*"diff".*?</pre>', colour_diff, body)
    comment = f"<article><header><b>github-actions</b> commented</header><main>{body}</main></article>"
    return f'<!doctype html><meta charset="utf-8"><style>{STYLE}</style><body>{comment}{MEASURE}'


def visit(browser: str, html: Path, *flags: str) -> str:
    quiet = ["--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]
    sandbox = ["--no-sandbox"] if os.geteuid() == 0 else []
    profile = f"--user-data-dir={html.parent / 'profile'}"
    argv = [browser, "--headless", "--hide-scrollbars", profile, *quiet, *sandbox, *flags, html.as_uri()]
    return subprocess.run(argv, check=True, capture_output=True, text=True, timeout=120).stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("changelog", type=Path)
    parser.add_argument("picture", type=Path)
    parser.add_argument("--width", type=int, default=880, help="in pixels")
    parser.add_argument("--open", action="append", default=[], metavar="TEXT", help="open the folds with such a title")
    arguments = parser.parse_args()
    markdown = open_folds(arguments.changelog.read_text("utf-8"), arguments.open)
    browser = next(filter(None, map(shutil.which, BROWSERS)), None) or sys.exit("Put chromium on PATH.")
    with TemporaryDirectory() as folder:
        html = Path(folder, "comment.html")
        html.write_text(page(markdown), "utf-8")
        measured = visit(browser, html, f"--window-size={arguments.width},600", "--dump-dom")
        [height] = re.findall(r"<title>(\d+)</title>", measured)
        size = [f"--window-size={arguments.width},{height}", "--force-device-scale-factor=1.5"]
        visit(browser, html, *size, f"--screenshot={arguments.picture.resolve()}")


if __name__ == "__main__":
    main()
