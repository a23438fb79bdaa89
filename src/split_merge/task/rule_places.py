"""Where coding agents and review bots keep their rules, which is where `rules: auto` looks."""

import re
from dataclasses import dataclass

from split_merge.task.tree import CommitTree

MARKDOWN = (".md", ".mdc", ".markdown")
_ABOVE = r"(?:(.+?)/)??"
_FILE = re.compile(
    _ABOVE + r"(?:AGENTS\.md|\.claude/CLAUDE\.md|CLAUDE\.md|REVIEW\.md|\.cursor/BUGBOT\.md|\.cursorrules"
    r"|\.github/copilot-instructions\.md)",
    re.DOTALL,
)
_TOOLS = {
    ".claude/rules": "claude",
    ".cursor/rules": "cursor",
    ".github/instructions": "copilot",
    ".continue/checks": "continue",
    ".agents/checks": "amp",
    ".ruler": "ruler",
    ".rulesync/rules": "rulesync",
}
_IN_FOLDER = re.compile(rf"{_ABOVE}({'|'.join(map(re.escape, _TOOLS))})(?:/(.+))?", re.DOTALL)
# Other tools' places, and slips in those above. Below the root, `agents.md` is more likely a page about agents.
_NEAR_MISS = re.compile(
    r"(?i:(\.github/|\.claude/|\.cursor/)?(\.?(agents?|claude|gemini|review|bugbot|rules)|agents\.override"
    r"|copilot[-_]instructions?)\.(md|mdc|markdown|txt)(\.txt|\.md)?)"
    r"|(.+/)?((AGENTS?(\.override)?|CLAUDE|REVIEW)\.(?i:md)|GEMINI\.md|BUGBOT\.md|[^/]+\.instructions\.md|\.cursor/.+\.mdc"
    r"|\.(cursor|windsurf|cline|roo)-?rules(\.md)?|\.(junie/guidelines|gemini/styleguide)\.md"
    r"|(\.[\w-]+/(rules?(-\w+)?|instructions|steering|guidelines)|\.\w+rules)/.+\.(md|mdc|txt))"
)


@dataclass(frozen=True)
class Convention:
    """Which files a rule governs, going by where the rule file lies."""

    directory: str = ""
    has_globs: bool = True
    """Whether front matter may narrow the rule. No tool reads the globs that some templates put in a CLAUDE.md."""
    on_request: bool = False
    """Whether a rule without globs or a description applies only when a person asks for the rule."""
    tool: str = ""

    @property
    def is_source(self) -> bool:
        """Whether other tools' rule files are generated from this file. The copies may be committed or ignored."""
        return self.tool in ("ruler", "rulesync")


def convention_for(path: str) -> Convention | None:
    """Return the convention for a rule file at this path, or None if `auto` does not look for rules there."""
    if found := _IN_FOLDER.fullmatch(path):
        directory = found[1] or ""
        tool = _TOOLS[found[2]]
        name = (found[3] or "").lower()
        if not name.endswith(".instructions.md" if tool == "copilot" else MARKDOWN) or name == "readme.md":
            return None
        if tool == "ruler" and name.startswith(("skills/", "agents/")):
            return None
        on_request = tool == "copilot" or name.endswith(".mdc")
        return Convention(directory, has_globs=tool != "ruler", on_request=on_request, tool=tool)
    if found := _FILE.fullmatch(path):
        return Convention(found[1] or "", has_globs=False)
    return None


def is_rule_in_directory(path: str) -> bool:
    return path.lower().endswith(MARKDOWN) and not f"/{path.lower()}".endswith("/readme.md")


async def conventional_files(tree: CommitTree) -> list[str]:
    """List the files that `auto` reads. Sources come last, after any file that was generated from them."""
    paths = [path for path in tree.entries if path.lower().endswith((*MARKDOWN, ".cursorrules"))]
    for link in filter(tree.is_link, tree.entries):
        if _leads_to_rules(link):
            paths += await tree.files_under(link)
    found = []
    for path in set(paths):
        if convention := convention_for(path):
            found.append((convention.is_source, path))
    return [path for _, path in sorted(found)]


async def near_misses(tree: CommitTree) -> list[str]:
    """List what looks like rules and is not read by `auto`: files, submodules, and links that lead to nothing."""
    found = []
    for path, entry in tree.entries.items():
        if convention_for(path) or path.lower().endswith("/readme.md") or "/skills/" in path:
            continue
        is_linked_folder = not entry.is_file and _leads_to_rules(path)
        if _NEAR_MISS.fullmatch(path) or (is_linked_folder and not await tree.files_under(path)):
            found.append(path)
    return found


def _leads_to_rules(path: str) -> bool:
    return bool(_IN_FOLDER.fullmatch(path) or _IN_FOLDER.fullmatch(f"{path}/rules"))
