"""The front matter of a rule file."""

import re
from collections.abc import Mapping

from split_merge.task.globs import QUOTES

GLOB_KEYS = ("paths", "globs", "applyto")
_READ = (*GLOB_KEYS, "name", "description", "severity", "severitydefault", "alwaysapply", "root", "excludeagent")
# `targets` lists the tools for which rulesync generates files.
_DESCRIPTIVE = ("title", "author", "authors", "version", "date", "created", "updated", "license", "tags", "targets")
_FRONT_MATTER = re.compile(r"\s*---+[ \t]*\n(.*?)^[ \t]*---+[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_KEY = re.compile(r"""["']?([A-Za-z][\w-]*)["']?[ \t]*:(.*)""")
_COMMENT = re.compile(r"""("[^"]*"|'[^']*')|(?:^|\s)#(?:\s.*|[A-Za-z].*|$)""")


def split_front_matter(text: str) -> tuple[dict[str, str], int]:
    """Return each key with its raw value, and the number of lines before the body.

    A key is in lower case without dashes or underscores. The items of a list are on lines of their own.
    Front matter is read line by line, as other tools read it, because `globs: *.sql` is common and is not YAML.
    """
    keys: dict[str, str] = {}
    end = 0
    # Cursor puts an empty block of its own above a block that was pasted in.
    while block := _FRONT_MATTER.match(text, end):
        found = _front_matter_keys(block[1])
        if not found:
            break
        keys = found | {key: value for key, value in keys.items() if value}
        end = block.end()
    skipped = text.count("\n", 0, end)
    if end and end == len(text):
        skipped += 1
    return keys, skipped


def ignored_keys(keys: Mapping[str, str]) -> list[str]:
    """Return the keys that have a value and no effect, apart from those that only describe the file."""
    return [key for key, value in keys.items() if value and key not in _READ and key not in _DESCRIPTIVE]


def unquoted(value: str) -> str:
    return " ".join(value.split()).strip(QUOTES)


def _front_matter_keys(block: str) -> dict[str, str]:
    lines = [line for line in block.replace("\N{NO-BREAK SPACE}", " ").split("\n") if line.strip()]
    lines = [line for line in lines if not line.lstrip().startswith("#")]
    if not lines or not _KEY.match(lines[0].lstrip()):
        return {}
    margin = len(lines[0]) - len(lines[0].lstrip())
    values: dict[str, list[str]] = {}
    current: list[str] = []
    for line in lines:
        starts_at_margin = line[:margin].isspace() and line[margin : margin + 1].strip()
        if found := _KEY.match(line.lstrip() if starts_at_margin else line):
            current = values.setdefault(re.sub(r"[-_]", "", found[1].lower()), [])
            line = found[2]
        value = _COMMENT.sub(lambda match: match[1] or "", line).strip()
        if not re.fullmatch(r"[|>][+-]?|null|~|\[\s*\]|\"\"|''|", value):
            current.append(re.sub(r"^-\s+", "", value))
    return {key: "\n".join(items) for key, items in values.items()}
