"""Which files of the tree a JavaScript or TypeScript file imports."""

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
_TYPE_IMPORT = re.compile(r"""(?:\bimport\(|@import\b[^'"@]*+(?<=from\s))['"]([^'"\n]++)""")
# Plain JavaScript has no `<` where an expression starts.
_JSX = re.compile(r"(?:[(,=:?&|;{\[]|=>|\b(?:return|default|yield|await))\s*+<(?:[^\W\d]|>)")
_SUFFIX = re.compile(r"(?:\.d)?\.[cm]?[jt]sx?$")
_BUILT = re.compile(r"(^|/)(?:dist|lib|build|out)(?:/(?:esm|cjs|types))?/(?!.*\b(?:dist|lib|build|out)/)")


class ScriptImports:
    def __init__(self, tree: Collection[str], settings: Mapping[str, str]) -> None:
        """`settings` holds the text of each `package.json` and `tsconfig.json`, and of what those link to."""
        self._tree, self.projects = tree, Projects(settings)

    def of(self, path: str, text: str) -> Iterator[str]:
        for name in _specifiers(text):
            if found := next(filter(None, map(self._module_at, self.projects.places(name, path))), None):
                yield found

    def _module_at(self, place: str) -> str | None:
        path = posixpath.normpath(place)
        if not place.endswith(("/", "/.", "/..")) and (file := self._file_at(path)):
            return file
        # What a package exports is often built, and so not in the tree. Its source is.
        entries = [*self.projects.entries(path), f"{path}/index", path]
        sources = [_BUILT.sub(r"\1src/", entry) for entry in entries]
        return next(filter(None, map(self._file_at, map(posixpath.normpath, [*entries, *sources]))), None)

    def _file_at(self, path: str) -> str | None:
        """TypeScript writes `./a.js` for `a.ts`."""
        stems = (path, _SUFFIX.sub("", path))
        typed = re.sub(r"\.([cm]?)js(x?)$", r".\1ts\2", path)
        names = (typed, path, *(stem + suffix for stem in stems for suffix in (*SUFFIXES, ".d.ts")))
        return next((name for name in names if name in self._tree), None)


def has_jsx(path: str, text: str) -> bool:
    code = _TOKEN.sub(lambda token: " " if token[0].startswith("/") else "0", text)
    return path.endswith((".js", ".jsx", ".mjs", ".cjs")) and bool(_JSX.search(code))


def _specifiers(text: str) -> Iterator[str]:
    for token in _TOKEN.finditer(text):
        if token["name"]:
            yield token["name"].partition("?")[0]
        elif token["reference"]:
            yield f"./{token['reference']}"
        elif token["jsdoc"]:
            yield from _TYPE_IMPORT.findall(token["jsdoc"])
