"""Finding the files of the tree that a Python file imports.

A regular expression reads the statements. It is twenty times quicker than `ast`, and reads Python 2 as well.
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
# `from .package import a, b` or `import a, b`. The groups are the leading dots, the package, and the list of names.
_STATEMENT = re.compile(
    r"(?:^|[;:])[ \t]*+(?:from\b[ \t]*+(\.*+)[ \t]*+([\w.]*?)[ \t]*+\b)?import\b[ \t]*+(\([^()]*+\)|[^\n;]*+)",
    re.MULTILINE,
)


class PythonImports:
    """Resolves import statements against the Python files of a tree."""

    def __init__(self, tree: Collection[str]) -> None:
        self._files_of_module = _index_modules(tree)
        self._roots_of_name = _index_import_roots(self._files_of_module, tree)

    def of(self, path: str, text: str) -> Iterator[str]:
        """Yield the path of each file that this file imports."""
        code = _COMMENT_OR_STRING.sub("", text.replace("\r\n", "\n")).replace("\\\n", " ")
        for dots, package, name_list in _STATEMENT.findall(code):
            for name in _imported_names(name_list):
                # `from a import b` imports the module `a.b` if there is one, and otherwise a name from `a`.
                dotted_name = f"{package}.{name}" if package else name
                yield from self._resolve(path, dots, dotted_name) or self._resolve(path, dots, package)

    def _resolve(self, importer: str, dots: str, name: str) -> list[str]:
        """Return the files of a module. `dots` are the leading dots of a relative import."""
        root = posixpath.join(importer, *(".." for _ in dots)) if dots else self._guess_root(name, importer)
        if root is None:
            return []
        module = posixpath.normpath(posixpath.join(root, *name.split(".")))
        return self._files_of_module.get(module, [])

    def _guess_root(self, name: str, importer: str) -> str | None:
        """Guess the directory from which an absolute import is resolved, since `sys.path` is not known."""
        roots = self._roots_of_name.get(name)
        if not roots:
            return None
        parents = lineage(importer)[1:]
        for parent in parents:
            if parent in roots:
                return parent
        if name.partition(".")[0] in sys.stdlib_module_names:
            return None

        def distance(root: str) -> tuple[int, int, str]:
            shared_parents = set(parents).intersection(lineage(root))
            return -len(shared_parents), root.count("/"), root

        return min(roots, key=distance)


def _index_modules(tree: Collection[str]) -> dict[str, list[str]]:
    """Return the files of each module, by its path without a suffix. A stub and its source are one module."""
    files_of_module: dict[str, list[str]] = {}
    for path in tree:
        if path.endswith(SUFFIXES):
            module = path.rpartition(".")[0].removesuffix("/__init__")
            files_of_module.setdefault(module, []).append(path)
    return files_of_module


def _index_import_roots(modules: Collection[str], tree: Collection[str]) -> dict[str, list[str]]:
    """Return, for each dotted name, the directories from which it can be imported. A package is no such directory."""
    roots_of_name: dict[str, list[str]] = {}
    for module in modules:
        for root in lineage(module)[1:]:
            if root == "." or f"{root}/__init__.py" not in tree:
                relative_path = module if root == "." else module[len(root) + 1 :]
                roots_of_name.setdefault(relative_path.replace("/", "."), []).append(root)
    return roots_of_name


def _imported_names(name_list: str) -> list[str]:
    """Return the names in a list such as `(a as b, c)`, without their aliases."""
    return [item.split()[0] for item in name_list.strip("()").split(",") if item.strip()]
