"""Who owns a file, by GitHub's rules for CODEOWNERS.

They are not quite gitignore's: `docs/*` leaves out subdirectories, and there is no `!`, `[ ]` or `\\#`.
"""

import re
from dataclasses import dataclass
from typing import Self

PLACES = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")
"""GitHub reads the first of these that exists."""
MOST_BYTES = 3_000_000

_LINE = re.compile(r"\s*((?:\\.|[^\s\\])+)(.*)")
_OWNER = re.compile(r"@[\w-]+(/[\w.-]+)?|[^@\s,;]+@[\w-]+(\.[\w-]+)+")
_UNSUPPORTED = re.compile(r"^!|^\\#|(?<!\\)\[.*\]|\*\*\*")
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


@dataclass(frozen=True)
class CodeOwners:
    rules: tuple[tuple[re.Pattern[str], tuple[str, ...]], ...]
    invalid_lines: tuple[int, ...]
    """GitHub skips these."""

    @classmethod
    def parse(cls, text: str) -> Self:
        rules, invalid = [], []
        for number, line in enumerate(text.splitlines(), 1):
            if not line.strip() or line.lstrip().startswith("#"):
                continue
            match = _LINE.match(line)
            owners = match[2].partition("#")[0].split() if match else []
            if not match or _UNSUPPORTED.search(match[1]) or not all(map(_OWNER.fullmatch, owners)):
                invalid.append(number)
            else:
                rules.append((_expression(match[1]), tuple(sorted({owner.lower() for owner in owners}))))
        return cls(tuple(rules), tuple(invalid))

    def of(self, path: str) -> tuple[str, ...]:
        """The owners on the last line that matches. That line may name none."""
        return next((owners for pattern, owners in reversed(self.rules) if pattern.fullmatch(path)), ())


def _expression(pattern: str) -> re.Pattern[str]:
    start = "" if "/" in pattern.removesuffix("/") else "(?:.*/)?"
    pieces = re.findall(r"\\.|(?<![^/])\*\*(?:/|$)|.", pattern.strip("/"))
    body = "".join(_WILDCARDS.get(piece) or re.escape(piece[-1]) for piece in pieces)
    below = "/.*" if pattern.endswith("/") else "" if pattern.endswith("/*") else "(?:/.*)?"
    return re.compile(start + body + below, re.DOTALL)
