"""The front matter of a rule file."""

import re

from split_merge.task.globs import QUOTES

_FRONT_MATTER = re.compile(r"\s*---+[ \t]*\n(.*?)^[ \t]*---+[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_KEY = re.compile(r"""["']?([A-Za-z][\w-]*)["']?[ \t]*:(.*)""")
_COMMENT = re.compile(r"""("[^"]*"|'[^']*')|(?:^|\s)#(?:\s.*|[A-Za-z].*|$)""")


def split_front_matter(text: str) -> tuple[dict[str, str], int]:
    """Each key with its raw value, and the number of lines before the body.

    A key is in lower case without dashes or underscores. The items of a list are on lines of their own. It is
    read line by line, as the tools that define it do. Much of it is not YAML: `globs: *.sql` would be an alias.
    """
    keys: dict[str, str] = {}
    end = 0
    # Cursor puts an empty block of its own above one that was pasted in.
    while (block := _FRONT_MATTER.match(text, end)) and (found := _front_matter_keys(block[1])):
        keys = found | {key: value for key, value in keys.items() if value}
        end = block.end()
    return keys, text.count("\n", 0, end) + (end == len(text) and end > 0)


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
        if found := _KEY.match(line.lstrip() if line[:margin].isspace() and line[margin:][:1].strip() else line):
            current = values.setdefault(re.sub(r"[-_]", "", found[1].lower()), [])
            line = found[2]
        value = _COMMENT.sub(lambda match: match[1] or "", line).strip()
        if not re.fullmatch(r"[|>][+-]?|null|~|\[\s*\]|\"\"|''|", value):
            current.append(re.sub(r"^-\s+", "", value))
    return {key: "\n".join(items) for key, items in values.items()}
