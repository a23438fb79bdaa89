"""Which file imports which, and the order that follows."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from split_merge.plan.imports import Imports, uncovered_notice
from split_merge.plan.order import Order, with_indirect_imports
from split_merge.plan.script_imports import has_jsx

PYTHON = [
    *(f"src/shop/{name}.py" for name in ("__init__", "cart", "tax", "json", "db/__init__", "db/rows", "important")),
    *("tools/csv.py", "tools/helper.py", "other/helper.py", "libs/space/inner.py", "top.py", "typed.py", "typed.pyi"),
]


def imported(path, text, tree, settings=None):
    settings = {
        name: value if isinstance(value, str) else json.dumps(value) for name, value in (settings or {}).items()
    }
    return sorted(Imports({path, *tree, *settings}, settings).of({path: text})[path])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("import shop.tax", ["tax"]),
        ("import os, shop.tax as t, shop.db.rows", ["db/rows", "tax"]),
        ("from shop import tax, VERSION", ["__init__", "tax"]),
        ("from shop.tax import RATE", ["tax"]),
        ("from . import tax", ["tax"]),
        ("from . import VERSION", ["__init__"]),
        ("from .import tax", ["tax"]),
        ("from .important import x", ["important"]),
        ("from .db import *", ["db/__init__"]),
        ("from ..shop.db.rows import Row", ["db/rows"]),
        ("from . import (\n    tax,  # rates (all)\n    db as d,\n)", ["db/__init__", "tax"]),
        ("from . import tax, \\\r\n    db\r\n", ["db/__init__", "tax"]),
        ("def f():\n\tfrom .tax import RATE\n", ["tax"]),
        ("if TYPE_CHECKING: from .tax import T; import shop.db", ["db/__init__", "tax"]),
        ("print 'old'\nimport shop.tax", ["tax"]),
        ('"""Use it so:\n\nfrom shop import tax\n"""\n# import shop.db\nx = "; import shop.db"', []),
        ("import json, csv, requests", []),
        ("from ..... import tax\nimport shop.cart", []),
    ],
)
def test_python(text, expected):
    assert imported("src/shop/cart.py", text, PYTHON) == [f"src/shop/{name}.py" for name in expected]


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("tests/test_a.py", "from shop.tax import RATE", ["src/shop/tax.py"]),
        ("tools/run.py", "import helper, csv", ["tools/csv.py", "tools/helper.py"]),
        ("a.py", "from space import inner", ["libs/space/inner.py"]),
        ("a.py", "from . import top", ["top.py"]),
        ("a.py", "import typed", ["typed.py", "typed.pyi"]),
        ("a.py", "import tax", []),
    ],
)
def test_python_roots(path, text, expected):
    assert imported(path, text, PYTHON) == expected


SCRIPTS = ["a.js", "src/b.js", "src/c.ts", "src/d/index.jsx", "src/d.min.js", "src/index.js", "src.js", "src/t.d.ts"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("const b = require('./b')", ["src/b.js"]),
        ('import {\n  x,\n  y } from "./b.js";', ["src/b.js"]),
        ("import type { T } from './c.js'", ["src/c.ts"]),
        ("export * from './d'\nimport '../a'", ["a.js", "src/d/index.jsx"]),
        ("import x from'./d.min'", ["src/d.min.js"]),
        ("await import(/* chunk */ `./b`)", ["src/b.js"]),
        ("import b = require('./b?raw')", ["src/b.js"]),
        ("require('.'); require('./')", ["src/index.js"]),
        ('/// <reference path="t.d.ts" />', ["src/t.d.ts"]),
        ("/** @param {import('./c').T} t */", ["src/c.ts"]),
        ("/** @import { T } from './c' */", ["src/c.ts"]),
        ("const glob = 'x/*', slash = /[/*`]/; require('./b') /* */", ["src/b.js"]),
        ("<p>Don't</p>\nimport b from './b'", ["src/b.js"]),
        ("// require('./b')\n/* import './c' */ /** require('./b') */ s = `\nimport './b'`; t = \"from './b'\"", []),
        ("require('b'); require('./gone'); require('../../a'); Array.from('./b'); require(name)", []),
    ],
)
def test_javascript_and_typescript(text, expected):
    assert imported("src/main.ts", text, SCRIPTS) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("@acme/core", "packages/core/src/main.js"),
        ("@acme/core/extra", "packages/core/src/extra.js"),
        ("../../core", "packages/core/src/main.js"),
        ("plain", "packages/plain/index.js"),
        ("mapped/parts/one", "packages/mapped/code/one.js"),
        ("@/util", "packages/app/src/util.js"),
        ("#util", "packages/app/src/util.js"),
        ("packages/plain/index", "packages/plain/index.js"),
    ],
)
def test_a_monorepos_packages_and_aliases(name, expected):
    tree = ["core/src/main", "core/src/extra", "plain/index", "mapped/code/one", "app/src/util"]
    settings = {
        "packages/core/package.json": {"name": "@acme/core", "main": "dist/main.js"},
        "packages/plain/package.json": {"name": "plain"},
        "packages/mapped/package.json": {"name": "mapped", "exports": {"./parts/*": {"import": "./code/*.js"}}},
        "packages/app/package.json": {"imports": {"#util": "./src/util.js"}},
        "packages/app/tsconfig.json": {"extends": "../../tsconfig.base"},
        "tsconfig.base.json": '//\n{"compilerOptions": {"baseUrl": ".", "paths": {"@/*": ["packages/app/src/*"],},}}',
        "fixtures/package.json": "{ broken",
    }
    found = imported("packages/app/src/main.js", f"import '{name}'", [f"packages/{path}.js" for path in tree], settings)
    assert found == [expected]


def alias(target, **keys):
    return {"compilerOptions": {"paths": {"@/*": [f"{target}/*"]}}, **keys}


def refers(*paths):
    return {"files": [], "references": [{"path": path} for path in paths]}


PROJECTS = {
    "the referenced project that includes it": {
        "tsconfig.json": refers("./tsconfig.node.json", "./tsconfig.app.json"),
        "tsconfig.node.json": alias("./wrong", include=["vite.config.ts"]),
        "tsconfig.app.json": alias("./right", include=["src/**/*.ts"]),
    },
    "not one that excludes it": {
        "tsconfig.json": refers("./a.json", "./config"),
        "a.json": alias("./wrong", exclude=["src/main*"]),
        "config/tsconfig.json": alias("../right", files=["../src/main.ts"]),
    },
    "past a nearer one that does not": {
        "src/tsconfig.json": alias("../wrong", include=["tests"]),
        "tsconfig.json": alias("./right"),
    },
    "the last parent, with all of its own": {
        "tsconfig.json": {"extends": ["./a", "./b.json"]},
        "a.json": alias("./wrong"),
        "b.json": {"extends": "./c"},
        "c.json": alias("./right"),
    },
    "a parent in a workspace package": {
        "tsconfig.json": {"extends": "@acme/config/base.json"},
        "config/package.json": {"name": "@acme/config"},
        "config/base.json": alias("${configDir}/right"),
    },
}


@pytest.mark.parametrize("settings", PROJECTS.values(), ids=PROJECTS)
@pytest.mark.parametrize("importer", ["src/main.ts", "src/main.js"])
def test_an_alias_is_that_of_the_files_own_project(importer, settings):
    assert imported(importer, "import '@/a.js'", ["right/a.js", "right/a.ts", "wrong/a.ts"], settings) == ["right/a.ts"]


def test_root_directories_are_one_to_a_relative_import():
    settings = {"tsconfig.json": {"compilerOptions": {"rootDirs": ["src", "generated"]}}}
    assert imported("src/a/b.ts", "import './c'", ["generated/a/c.ts"], settings) == ["generated/a/c.ts"]


def test_an_indirect_import_does_not_undo_the_order_of_direct_ones():
    graph = {"a": {"b"}, "b": {"index"}, "index": {"a", "b", "c"}, "c": set()}
    assert with_indirect_imports(graph, {"a", "b", "c"}) == {"a": {"b"}, "b": {"index", "c"}, "c": set()}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("render(<App />)", True),
        ("return ( // it's a list\n  <>\n<li>Don't</li></>)", True),
        ("const a = ok && <b>it's Jo's</b>", True),
        ("export default () => <p/>", True),
        ("if (a <b && c > d) x = y << z", False),
        ("html = '<p>' + `=<b>` // = <i>\nm = /(<a|:<b)/; /** @type {Array<T>}, <x> */", False),
    ],
)
def test_jsx_is_told_from_comparisons_and_text(text, expected):
    assert has_jsx("a.js", text) == expected


def test_other_languages_are_named():
    assert uncovered_notice(["a.py", "b.tsx"]) is None
    assert uncovered_notice(["a.py", "b.go", "c.go", "Makefile"]).endswith(".go (2), Makefile (1).")


def reachable(graph, start):
    seen, queue = set(), list(graph[start])
    for name in queue:
        if name not in seen:
            seen.add(name)
            queue += graph[name]
    return seen


@given(st.fixed_dictionaries(dict.fromkeys("abcdefg", st.sets(st.sampled_from("abcdefg"), max_size=3))))
def test_a_file_comes_after_all_that_it_imports_outside_its_cycle(graph):
    order = Order.from_graph(graph)
    names = list(order.waits_for)
    for name in graph:
        cycle = {other for other in reachable(graph, name) if name in reachable(graph, other)}
        assert reachable(order.waits_for, name) == reachable(graph, name) - cycle
        assert all(names.index(other) < names.index(name) for other in order.waits_for[name])
        assert (tuple(sorted(cycle)) in order.cycles) == (len(cycle) > 1)
    undirected = {name: {other for other in graph if other in graph[name] or name in graph[other]} for name in graph}
    assert set(order.islands()) == {tuple(sorted({name, *reachable(undirected, name)})) for name in graph}


def test_a_long_chain_needs_no_recursion():
    chain = {f"f{number}": [f"f{number + 1}"] for number in range(5000)} | {"f5000": []}
    assert next(iter(Order.from_graph(chain).waits_for)) == "f5000"
