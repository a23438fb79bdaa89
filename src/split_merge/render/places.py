"""Where a finding is: in words, and as a link."""

import re
from urllib.parse import quote

from split_merge.model.finding import Candidate
from split_merge.model.markup import code
from split_merge.model.result import Result
from split_merge.render.words import clipped

# GitHub renders these, and a rendered page has no lines to point at.
_RENDERED = (".md", ".markdown", ".mdx", ".rst", ".adoc", ".org", ".csv", ".tsv", ".ipynb", ".svg")
_RULES_SHOWN, _RULE_LENGTH = 5, 100


def place(finding: Candidate) -> str:
    return f"{finding.path}:{finding.line}" if finding.path else "the whole change"


def removal(finding: Candidate) -> str:
    """Return the words that follow a finding's place if the change removed that text, and else nothing."""
    return " (removed)" if finding.removed else ""


def uri(path: str) -> str:
    try:
        return quote(path, errors="surrogateescape")
    except UnicodeEncodeError:  # No file has such a name, but a result folder may say so.
        return quote(path, errors="replace")


def linked_place(finding: Candidate, result: Result, repository_url: str | None) -> str:
    """Write a finding's place as a Markdown link.

    The link must not open a paragraph, where a path with `]:` in it would turn the link into a link definition.
    """
    if not finding.path:
        return place(finding)
    commit = result.base if finding.removed else result.head
    return _linked(code(place(finding)), repository_url, commit, finding.path, finding.line)


def linked_rules(finding: Candidate, repository_url: str | None) -> list[str]:
    """Name each rule that a finding breaks, with a Markdown link to where the rule is written."""
    return [
        f"rule {_linked(code(clipped(rule.name, _RULE_LENGTH)), repository_url, rule.commit, rule.path, rule.line)}"
        for rule in finding.rules[:_RULES_SHOWN]
    ]


def linked_commit(commit: str, repository_url: str | None) -> str:
    return f"[`{commit[:7]}`]({repository_url}/commit/{commit})" if repository_url else f"`{commit[:7]}`"


def linked_lesson(finding: Candidate, repository_url: str | None) -> str:
    """Link the earlier dismissal that the judge followed in dropping a finding. The sentence starts with a space."""
    # The address comes from a result folder, so it may point only at this repository's pull requests.
    if repository_url and re.fullmatch(rf"{re.escape(repository_url)}/pull/\d+(#[\w-]+)?", finding.lesson or ""):
        return f" It follows [an earlier dismissal]({finding.lesson})."
    return ""


def _linked(text: str, repository_url: str | None, commit: str | None, path: str, line: int) -> str:
    if not (repository_url and commit):
        return text
    query = "?plain=1" if path.lower().endswith(_RENDERED) else ""
    return f"[{text}]({repository_url}/blob/{commit}/{uri(path)}{query}#L{line})"


def head_line(finding: Candidate) -> int | None:
    """Return the finding's line in the head's version of its file, or None if the head has no such file."""
    return finding.head_line if finding.removed or not finding.path else finding.line
