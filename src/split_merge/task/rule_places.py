"""Where coding agents and review bots keep their rules, which is where `rules: auto` looks."""

import re
from dataclasses import dataclass

from split_merge.task.tree import Tree

_ABOVE = r"(?:(.+?)/)??"
_FILE = re.compile(
    _ABOVE + r"(?:AGENTS\.md|\.claude/CLAUDE\.md|CLAUDE\.md|REVIEW\.md|\.cursor/BUGBOT\.md|\.cursorrules"
    r"|\.github/copilot-instructions\.md)",
    re.DOTALL,
)
_FOLDERS = r"(\.claude/rules|\.cursor/rules|\.github/instructions|\.continue/checks|\.agents/checks)"
_IN_FOLDER = re.compile(_ABOVE + _FOLDERS + r"(?:/(.+))?", re.DOTALL)
MARKDOWN = (".md", ".mdc", ".markdown")


@dataclass(frozen=True)
class Convention:
    """What a rule file's place says of its reach."""

    directory: str = ""
    has_globs: bool = True
    """Whether its front matter may narrow it. No tool reads the globs that some templates put in a CLAUDE.md."""
    on_request: bool = False
    """Without globs or a description, its tool applies it only when a person asks for it."""


def convention_for(path: str) -> Convention | None:
    """None if no tool looks for rules at this path."""
    if found := _IN_FOLDER.fullmatch(path):
        directory, folder, name = found[1] or "", found[2], found[3] or ""
        endings = (".instructions.md",) if folder == ".github/instructions" else MARKDOWN
        if not name.endswith(endings) or name.lower() == "readme.md":
            return None
        return Convention(directory, on_request=folder == ".github/instructions" or name.endswith(".mdc"))
    if found := _FILE.fullmatch(path):
        return Convention(found[1] or "", has_globs=False)
    return None


async def conventional_files(tree: Tree) -> list[str]:
    paths = [path for path in tree.entries if path.endswith((*MARKDOWN, ".cursorrules"))]
    for link in filter(tree.is_link, tree.entries):
        if _IN_FOLDER.fullmatch(link) or _IN_FOLDER.fullmatch(f"{link}/rules"):
            paths += await tree.files_under(link)
    return sorted(filter(convention_for, paths))
