"""Which files of the tree a Python file imports.

A regular expression reads the statements: it is twenty times quicker than `ast`, and takes Python 2 as well.
"""

import posixpath
import re
import sys
from collections.abc import Collection, Iterator

from split_merge.git.listing import lineage

SUFFIXES = (".py", ".pyi")

_COMMENT_OR_STRING = re.compile(
    r"""\#[^\n]*|'''(?:[^'\\]+|\\.|'(?!''))*+'''|\"\"\"(?:[^"\\]+|\\.|"(?!""))*+\"\"\""""
    r"""|'(?:[^'\\\n]+|\\.)*+'|"(?:[^"\\\n]+|\\.)*+\"""",
    re.DOTALL,
)
_STATEMENT = re.compile(
    r"(?:^|[;:])[ \t]*+(?:from\b[ \t]*+(\.*+)[ \t]*+([\w.]*?)[ \t]*+\b)?import\b[ \t]*+(\([^()]*+\)|[^\n;]*+)",
    re.MULTILINE,
)


class PythonImports:
    def __init__(self, tree: Collection[str]) -> None:
        self._modules: dict[str, list[str]] = {}
        """The files of each module, by its path without a suffix. A stub and its source are one module."""
        for path in tree:
            if path.endswith(SUFFIXES):
                self._modules.setdefault(path.rpartition(".")[0].removesuffix("/__init__"), []).append(path)
        self._roots: dict[str, list[str]] = {}
        """For each dotted name, the directories from which it can be imported."""
        for module in self._modules:
            for root in lineage(module)[1:]:
                if root == "." or f"{root}/__init__.py" not in tree:
                    name = module if root == "." else module[len(root) + 1 :]
                    self._roots.setdefault(name.replace("/", "."), []).append(root)

    def of(self, path: str, text: str) -> Iterator[str]:
        code = _COMMENT_OR_STRING.sub("", text.replace("\r\n", "\n")).replace("\\\n", " ")
        for dots, package, listed in _STATEMENT.findall(code):
            for name in (words[0] for item in listed.strip("()").split(",") if (words := item.split())):
                # `from a import b` names the module `a.b` if there is one, and else something in `a`.
                dotted = f"{package}.{name}" if package else name
                yield from self._find(path, dots, dotted) or self._find(path, dots, package)

    def _find(self, importer: str, dots: str, name: str) -> list[str]:
        root = posixpath.join(importer, *[".."] * len(dots)) if dots else self._root_of(name, importer)
        if root is None:
            return []
        return self._modules.get(posixpath.normpath(posixpath.join(root, *name.split("."))), [])

    def _root_of(self, name: str, importer: str) -> str | None:
        """The search path is not known, so take the root above the importer, or else the one nearest to it."""
        if not (roots := self._roots.get(name)):
            return None
        above = lineage(importer)[1:]
        if own := next((directory for directory in above if directory in roots), None):
            return own
        if name.partition(".")[0] in sys.stdlib_module_names:
            return None
        return min(roots, key=lambda root: (-len(set(above).intersection(lineage(root))), root.count("/"), root))
