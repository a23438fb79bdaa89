"""The `typescript` recipe moves the real `semver` package to TypeScript in one run, under the real, strict `tsc`."""

import json
import shutil
import subprocess
import zlib
from collections import Counter
from pathlib import Path

import anyio
import pytest
import yaml

from split_merge.recipes import RECIPES
from tests.support.agents import write_and_report
from tests.support.model import Model, answer, call, claims, together

pytestmark = pytest.mark.downloads

PACKAGES = ("semver@7.7.2", "typescript@5.9.3")
OPTIONS = {
    "strict": True,
    "module": "commonjs",
    "lib": ["es2022"],
    "target": "es2022",
    "skipLibCheck": True,
    "outDir": "out",
}
SLIPS = (b"const slip: number = 'one'\n", b"// @ts-ignore\nslip()\n")
USE = """
const semver = require('./out')
console.log(semver.maxSatisfying(['1.2.3', '1.9.0', '2.0.0'], '^1.2'), semver.inc('1.2.3', 'minor'),
  semver.subset('~1.2', '1.x'), new semver.Comparator('>1.0.0').intersects(new semver.Comparator('<0.5.0')))
"""


@pytest.fixture(scope="module")
def modules(tmp_path_factory):
    folder = tmp_path_factory.mktemp("npm")
    subprocess.run(["npm", "install", "--ignore-scripts", "--no-audit", "--prefix", folder, *PACKAGES], check=True)
    return folder / "node_modules"


def slip_for(path):
    """One file in eight gets a mistake at its first attempt."""
    number = zlib.crc32(path.encode()) % 16
    return SLIPS[number] if number < len(SLIPS) else b""


def test_semver_moves_in_one_run(repo, modules):
    shutil.copytree(modules / "semver", repo.root / "src", ignore=shutil.ignore_patterns("bin", "package.json"))
    config = json.dumps({"compilerOptions": OPTIONS, "include": ["src"]})
    repo.write({"src/globals.d.ts": "declare const process: any, console: any, module: any\n"})
    repo.commit({"tsconfig.json": config, "package.json": "{}", ".gitignore": "node_modules\nout\n"})
    sources = sorted(str(path.relative_to(repo.root)) for path in repo.root.glob("src/**/*.js"))
    handoffs = Counter()

    async def typist(assignment):
        script = Path(__file__).with_name("typist.js")
        await anyio.run_process(["node", script, *assignment.paths], cwd=assignment.workspace, env=repo.env)
        contents = {}
        for path in assignment.paths:
            assert bool(handoffs[path]) == (path in (assignment.feedback or "") and bool(slip_for(path)))
            contents[path] = (assignment.workspace / path).read_bytes() + (b"" if handoffs[path] else slip_for(path))
        handoffs.update(assignment.paths)
        return write_and_report(assignment, contents)

    # The workspaces have no way to the registry, so they link to what was installed above.
    keys = yaml.safe_load(RECIPES["typescript"].task) | {"setup": ["ln", "-s", str(modules), "node_modules"]}
    result = repo.run(typist, select={"everything": True}, **keys | {"workers": 2})

    assert result.passed, [file.message for file in result.in_state("failed")]
    assert len(sources) >= 40 and sorted(result.renames.values()) == sources
    slipped = [path for path in result.renames if slip_for(path)]
    assert {slip_for(path) for path in slipped} == set(SLIPS)
    assert handoffs == Counter([*result.renames, *slipped])

    assert repo.cli("apply", repo.out).status == 0 and not list(repo.root.glob("src/**/*.js"))
    (repo.root / "node_modules").symlink_to(modules)
    repo.call("npx", "--no", "--", "tsc")
    assert repo.call("node", "-e", USE) == "1.9.0 1.3.0 true false"


@pytest.mark.parametrize("driver", ["claude", "api"])
def test_the_recipe_through_each_model_driver(repo, modules, driver):
    config = json.dumps({"compilerOptions": OPTIONS, "include": ["src"]})
    repo.write({"tsconfig.json": config, "package.json": "{}", ".gitignore": "node_modules\n"})
    repo.commit({"src/double.js": "module.exports = (n) => n * 2\n"})

    def script(talk):
        kind = "number" if "error TS" in talk.prompt else "string"
        write = call("Write", file_path="src/double.ts", content=f"export = (n: {kind}) => n * 2\n")
        return together(write, answer(files=claims(talk.paths)))

    keys = yaml.safe_load(RECIPES["typescript"].task) | {"setup": ["ln", "-s", str(modules), "node_modules"]}
    with Model(script) as model:
        result = repo.run(select={"everything": True}, environ=model.env, driver=driver, **keys)

    assert (result.passed, result.renames) == (True, {"src/double.ts": "src/double.js"})
    assert [attempt.error and attempt.error.kind for attempt in result.subagents] == ["check_failed", None]


def test_the_recipe_moves_a_file_with_jsx(repo, modules):
    config = json.dumps({"compilerOptions": {**OPTIONS, "jsx": "preserve"}, "include": ["src"]})
    repo.write({"tsconfig.json": config, "package.json": "{}", ".gitignore": "node_modules\n"})
    repo.write({"src/jsx.d.ts": "declare namespace JSX { interface IntrinsicElements { p: {} } }\n"})
    repo.commit({"src/a.js": "export const A = () => <p>Hi</p>\n", "src/b.jsx": "import { A } from './a'\n;<A />\n"})

    async def leaving(assignment):
        return write_and_report(assignment, {})

    keys = yaml.safe_load(RECIPES["typescript"].task) | {"setup": ["ln", "-s", str(modules), "node_modules"]}
    result = repo.run(leaving, select={"everything": True}, **keys)

    assert (result.passed, sorted(result.renames)) == (True, ["src/a.tsx", "src/b.tsx"])
