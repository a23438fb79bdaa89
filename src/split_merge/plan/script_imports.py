"""Finding the files of the tree that a JavaScript or TypeScript file imports.

This module reads the import statements, and tries file names. `script_projects.py` says in which places to look.
"""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping

from split_merge.plan.script_projects import Projects

SUFFIXES = (".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs")

# Comments, strings and regular expressions are matched too, so that nothing inside them is taken for an import.
_TOKEN = re.compile(
    r"""
    (?<![\w$])(?:from|import|(?:import|require|require\.resolve)\s*+\() (?:\s++|/\*.*?\*/)*+
        (?P<quote>['"`])(?P<name>[^'"`\n]++)(?P=quote)
    | ///[ \t]*<reference[ \t]+path=['"](?P<reference>[^'"\n]++)
    | (?P<jsdoc>/\*\*(?!/).*?(?:\*/|\Z))
    | /\*.*?(?:\*/|\Z) | //[^\n]*+
    | '(?:[^'\\\n]++|\\.)*+' | "(?:[^"\\\n]++|\\.)*+" | `(?:[^`\\]++|\\.)*+`
    | (?:[(,=:\[!&|?]|\breturn)\s*+/(?![/*])(?:[^/\\\[\n]++|\\.|\[(?:[^\]\\\n]++|\\.)*+\])++/
    """,
    re.VERBOSE | re.DOTALL,
)
# `import("a")` or `@import ... from "a"`, in a JSDoc comment.
_TYPE_IMPORT = re.compile(r"""(?:\bimport\(|@import\b[^'"@]*+(?<=from\s))['"]([^'"\n]++)""")
# Plain JavaScript has no `<` where an expression starts.
_JSX = re.compile(r"(?:[(,=:?&|;{\[]|=>|\b(?:return|default|yield|await))\s*+<(?:[^\W\d]|>)")
_SUFFIX = re.compile(r"(?:\.d)?\.[cm]?[jt]sx?$")
# The last directory of build output in a path, such as `dist/` or `lib/esm/`.
_BUILD_DIRECTORY = re.compile(r"(^|/)(?:dist|lib|build|out)(?:/(?:esm|cjs|types))?/(?!.*\b(?:dist|lib|build|out)/)")


class ScriptImports:
    """Resolves import statements against the files of a tree."""

    def __init__(self, tree: Collection[str], settings: Mapping[str, str]) -> None:
        self._tree = tree
        self.projects = Projects(settings)

    def of(self, path: str, text: str) -> Iterator[str]:
        """Yield the path of each file that this file imports."""
        for specifier in _specifiers(text):
            for place in self.projects.places(specifier, path):
                if module := self._module_at(place):
                    yield module
                    break

    def _module_at(self, place: str) -> str | None:
        """Find the file that a path stands for: the file of that name, or else a directory's entry point."""
        path = posixpath.normpath(place)
        must_be_directory = place.endswith(("/", "/.", "/.."))
        file = None if must_be_directory else self._file_at(path)
        if file:
            return file
        entry_points = [*self.projects.entry_points(path), f"{path}/index", path]
        # A package's entry point is often build output, which is not in the tree. Its source is.
        sources = [_BUILD_DIRECTORY.sub(r"\1src/", entry_point) for entry_point in entry_points]
        for candidate in [*entry_points, *sources]:
            if file := self._file_at(posixpath.normpath(candidate)):
                return file
        return None

    def _file_at(self, path: str) -> str | None:
        """Find a file by a path whose suffix may be missing or different. TypeScript imports `a.ts` as `./a.js`."""
        as_typescript = re.sub(r"\.([cm]?)js(x?)$", r".\1ts\2", path)
        names = [as_typescript, path]
        for stem in (path, _SUFFIX.sub("", path)):
            names += [stem + suffix for suffix in (*SUFFIXES, ".d.ts")]
        return next((name for name in names if name in self._tree), None)


def has_jsx(path: str, text: str) -> bool:
    """Whether a JavaScript file contains JSX."""
    if not path.endswith((".js", ".jsx", ".mjs", ".cjs")):
        return False
    # Blank out comments, and put a plain value in place of each string and regular expression.
    code = _TOKEN.sub(lambda token: " " if token[0].startswith("/") else "0", text)
    return bool(_JSX.search(code))


def _specifiers(text: str) -> Iterator[str]:
    """Yield what each import names, such as `./cart` or `react`."""
    for token in _TOKEN.finditer(text):
        if token["name"]:
            yield token["name"].partition("?")[0]
        elif token["reference"]:
            yield f"./{token['reference']}"
        elif token["jsdoc"]:
            yield from _TYPE_IMPORT.findall(token["jsdoc"])
