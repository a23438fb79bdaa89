"""Reading a CODEOWNERS file as GitHub does."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple, Self

from split_merge.git.repo import Repo
from split_merge.model.errors import SplitMergeError
from split_merge.model.files import as_text
from split_merge.model.values import first_few

# GitHub reads the first of these that exists.
_LOCATIONS = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")
_MAX_BYTES = 3_000_000

_LINE = re.compile(r"\s*(?P<pattern>(?:\\.|[^\s\\])+)(?P<owners>.*)")
_OWNER = re.compile(r"@[\w-]+(/[\w.-]+)?|[^@\s,;]+@[\w-]+(\.[\w-]+)+")
_UNSUPPORTED = re.compile(r"^!|^\\#|(?<!\\)\[.*\]|\*\*\*")
# An escaped character, a `**` that is a whole path component, or any one character.
_PATTERN_TOKEN = re.compile(r"\\.|(?<![^/])\*\*(?:/|$)|.")
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


class _Rule(NamedTuple):
    pattern: re.Pattern[str]
    owners: tuple[str, ...]


@dataclass(frozen=True)
class CodeOwners:
    """Says who owns a file.

    The patterns are not quite gitignore's: `docs/*` leaves out subdirectories, and there is no `!`, `[ ]` or `\\#`.
    """

    rules: tuple[_Rule, ...]
    invalid_lines: tuple[int, ...]
    """The numbers of the lines that GitHub would skip."""

    @classmethod
    def parse(cls, text: str) -> Self:
        rules = []
        invalid_lines = []
        for number, line in enumerate(text.splitlines(), 1):
            if not line.strip() or line.lstrip().startswith("#"):
                continue
            rule = _parse_rule(line)
            if rule:
                rules.append(rule)
            else:
                invalid_lines.append(number)
        return cls(tuple(rules), tuple(invalid_lines))

    def of(self, path: str) -> tuple[str, ...]:
        """Return the owners on the last line that matches a path. That line may name nobody."""
        return next((rule.owners for rule in reversed(self.rules) if rule.pattern.fullmatch(path)), ())


async def read_code_owners(repo: Repo, tree: Collection[str], warn: Callable[[str], None]) -> CodeOwners:
    """Read the commit's CODEOWNERS. Raises `SplitMergeError` if there is none that GitHub would read."""
    path = next((path for path in _LOCATIONS if path in tree), None)
    content = await repo.store.file(repo.commit, path) if path else None
    if content is None:
        advice = f"add one of {', '.join(_LOCATIONS)}, or split by package or directory"
        raise SplitMergeError(f"There are no code owners to split by: {advice}.")
    if len(content) >= _MAX_BYTES:
        raise SplitMergeError(f"{path} has 3 MB or more, so GitHub does not read it. Shorten it.")
    owners = CodeOwners.parse(as_text(content))
    if owners.invalid_lines:
        lines = first_few([str(number) for number in owners.invalid_lines], 10)
        warn(f"These lines of {path} are not valid, and are skipped as GitHub skips them: {lines}.")
    return owners


def _parse_rule(line: str) -> _Rule | None:
    """Parse one line, or return None if it is not valid."""
    match = _LINE.match(line)
    if not match or _UNSUPPORTED.search(match["pattern"]):
        return None
    owners = match["owners"].partition("#")[0].split()
    if not all(_OWNER.fullmatch(owner) for owner in owners):
        return None
    return _Rule(_compile_pattern(match["pattern"]), tuple(sorted({owner.lower() for owner in owners})))


def _compile_pattern(pattern: str) -> re.Pattern[str]:
    # A pattern with a slash before its end starts at the root. Any other matches at every depth.
    start = "" if "/" in pattern.removesuffix("/") else "(?:.*/)?"
    tokens = _PATTERN_TOKEN.findall(pattern.strip("/"))
    body = "".join(_WILDCARDS.get(token) or re.escape(token[-1]) for token in tokens)
    if pattern.endswith("/"):
        end = "/.*"  # Only what is in the directory.
    elif pattern.endswith("/*"):
        end = ""  # Nothing in subdirectories.
    else:
        end = "(?:/.*)?"  # A file, or what is in a directory of that name.
    return re.compile(start + body + end, re.DOTALL)
