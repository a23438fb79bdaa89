"""`order: imports`: a file waits for the selected files that it imports, and sees their edits."""

import sys

import anyio

from tests.support.agents import DONE, append_done, honest, write_and_report
from tests.support.repo import states

ALL = {"select": {"everything": True}, "order": "imports"}
CHAIN = {"app.py": "import model\n", "model.py": "import util\n", "util.py": "x = 1\n", "zed.py": "x = 2\n"}
# As a type checker does, it follows imports all the way, and fails a file that leads to an unmigrated one.
STRICT = """
import re, sys
def unmigrated(path, seen):
    text = open(path).read()
    others = [f"{name}.py" for name in re.findall(r"import (\\w+)", text) if f"{name}.py" not in seen]
    return "# done" not in text or "BAD" in text or any(unmigrated(other, {*seen, other}) for other in others)
bad = [f"{path}:1: error: untyped" for path in sys.argv[1:] if unmigrated(path, {path})]
sys.exit("\\n".join(bad) or 0)
"""
CHECK = [sys.executable, "-IS", "-c", STRICT, "{files}"]


def recording(driver=honest):
    async def recorded(assignment):
        recorded.buckets.append(assignment.paths)
        return await driver(assignment)

    recorded.buckets = []
    return recorded


def handoffs(driver):
    return sorted(path for bucket in driver.buckets for path in bucket)


def test_a_model_that_makes_no_mistake_passes_at_its_first_attempt(repo):
    repo.commit(CHAIN)
    driver = recording()
    assert len(repo.run(honest, check=CHECK, bucket_files=1, select={"everything": True}).subagents) > len(CHAIN)

    result = repo.run(driver, check=CHECK, bucket_files=1, retries=0, **ALL)

    assert result.passed and handoffs(driver) == sorted(CHAIN)
    assert repo.cli("apply", repo.out).status == 0 and repo.read("util.py") == b"x = 1\n" + DONE


def test_the_subagent_sees_renamed_imports_and_may_not_touch_them(repo):
    repo.commit({"a.js": "require('./b')\n", "b.js": "b = 1\n"})
    seen = {}

    async def meddling(assignment):
        if "a.ts" in assignment.paths:
            seen.update({path.name: path.read_bytes() for path in assignment.workspace.glob("b.*")})
            (assignment.workspace / "b.ts").write_text("b = 1\n")
        return append_done(assignment)

    result = repo.run(meddling, rename="{stem}.ts", retries=0, **ALL)

    assert seen == {"b.ts": b"b = 1\n" + DONE}
    assert states(result) == {"a.js": "out_of_bucket", "b.js": "edited", "b.ts": "edited"}


def test_a_file_starts_when_its_own_imports_are_done_and_not_a_whole_layer(repo):
    repo.commit({"slow/leaf.py": "x = 1\n" * 2000, "quick.py": "x = 1\n" * 2000, "user.py": "import quick\n"})
    user_started = anyio.Event()

    async def driver(assignment):
        if "user.py" in assignment.paths:
            user_started.set()
        if "slow/leaf.py" in assignment.paths:
            await user_started.wait()
        return append_done(assignment)

    assert repo.run(driver, timeout=60, retries=0, **ALL).passed


def test_a_small_cycle_shares_a_subagent_and_its_importers_see_all_of_it(repo):
    filler = "x = 1\n" * 2000
    files = {"a.py": "import z\n", "z.py": "import a\nimport util\n", "util.py": "", "top.py": "import a\n"}
    repo.commit({path: text + filler for path, text in files.items()})
    driver = recording()
    assert repo.run(driver, check=CHECK, retries=0, **ALL).passed
    assert driver.buckets == [("util.py",), ("a.py", "z.py"), ("top.py",)]


def test_a_cycle_too_large_for_one_subagent_is_shared_out(repo):
    repo.commit({f"m{n}.py": f"import m{(n + 1) % 6}\n" for n in range(6)})
    driver = recording()
    assert repo.run(driver, bucket_files=2, **ALL).passed and list(map(len, driver.buckets)) == [2, 2, 2]


def test_a_failed_import_is_named_where_its_dependants_fail(repo):
    repo.commit(CHAIN | {"util.py": "BAD = 1\n"})
    driver = recording()

    result = repo.run(driver, check=CHECK, **ALL)

    failed = {"util.py": "check_failed", "model.py": "import_failed", "app.py": "import_failed"}
    assert states(result) == failed | {"zed.py": "edited"}
    assert all("util.py" in file.message for file in result.in_state("failed"))


def test_a_dependant_that_passes_anyway_is_kept(repo):
    repo.commit(CHAIN | {"util.py": "BAD = 1\n"})
    result = repo.run(honest, check=["sh", "-c", '! grep -Hn BAD "$@"', "-", "{files}"], **ALL)
    assert [file.path for file in result.in_state("failed")] == ["util.py"]


def test_an_import_that_is_done_afresh_voids_its_importers_and_no_other_file(repo):
    repo.commit(CHAIN)
    driver = recording()
    repo.run(driver, cached=True, **ALL)
    driver.buckets.clear()
    assert repo.run(driver, cached=True, **ALL).passed and not driver.buckets

    repo.commit({"model.py": "import util\ny = 2\n"})
    repo.run(driver, cached=True, **ALL)
    assert handoffs(driver) == ["app.py", "model.py"]


def test_limit_takes_imports_before_their_importers(repo):
    repo.commit(CHAIN)
    result = repo.run(honest, check=CHECK, limit=2, **ALL)
    assert result.passed and [file.path for file in result.edited] == ["model.py", "util.py"]


def test_a_language_that_is_not_covered_is_named(repo):
    repo.commit({"a.go": 'import "b"\n', "b.py": "x = 1\n"})
    result = repo.run(honest, **ALL)
    assert result.passed and any("not covered" in notice and ".go (1)" in notice for notice in result.notices)


def test_when_verify_rejects_an_import_no_edit_that_needs_it_is_left_green(repo):
    repo.commit(CHAIN)

    async def driver(assignment):
        contents = {path: (repo.root / path).read_bytes() + DONE for path in assignment.paths}
        return write_and_report(assignment, {p: c + b"# slow\n" * (p == "util.py") for p, c in contents.items()})

    result = repo.run(driver, check=CHECK, verify=["sh", "-c", "! grep -Hn slow *.py"], **ALL)

    assert [file.path for file in result.edited] == ["zed.py"]


def test_imports_are_followed_through_files_that_are_not_selected(repo):
    repo.commit({**CHAIN, "model.py": "import helper\n", "helper.py": "import model, util\n"})
    driver = recording()
    assert repo.run(driver, include=["app.py", "util.py"], **ALL).passed
    assert driver.buckets == [("util.py",), ("app.py",)]


def test_a_vite_project_is_ordered_and_its_jsx_becomes_tsx(repo):
    repo.commit(
        {
            "tsconfig.json": '{"files": [], "references": [{"path": "./tsconfig.app.json"}]}',
            "tsconfig.app.json": '\ufeff{"extends": ["./config/paths", "./.nuxt/tsconfig.json"], "include": ["src"]}',
            "config/paths.json": '{"compilerOptions": {"paths": {"@/*": ["../src/*"]}}}',
            "fixtures/tsconfig.json": "{ broken",
            "src/App.js": "import { sum } from '@/lib'\nexport default () => <p>{sum(1, 2)}</p>\n",
            "src/lib/index.ts": "export * from './sum'\n",
            "src/lib/sum.js": "export const sum = (a, b) => a + b\n",
        }
    )
    driver = recording()
    result = repo.run(driver, include=["*.js"], rename="{dir}/{stem}.ts", **ALL)
    assert driver.buckets == [("src/lib/sum.ts",), ("src/App.tsx",)]
    assert [notice.rpartition(": ")[2] for notice in result.notices] == [".nuxt/tsconfig.json."]
