"""A lock file follows its manifest into the patch, and no subagent sees it."""

import json
import shutil

import pytest

from tests.support.agents import honest, writing
from tests.support.repo import states
from tests.support.runs import ALL, handed, landed, sh, sharded

PROJECT = {"app/package.json": "1\n", "app/package-lock.json": "1\n", "lib/a.js": "a\n"}
LOCK = "cp app/package.json app/package-lock.json"
FROZEN = "cmp app/package.json app/package-lock.json"
WAYS = {"setup": {"setup": LOCK}, "fix": {"fix": LOCK}, "fix, with a frozen setup": {"fix": LOCK, "setup": FROZEN}}
ADDING = writing({"app/package.json": b"2\n", "lib/a.js": b"b\n"})


@pytest.fixture
def repo(repo):
    repo.commit(PROJECT)
    return repo


@pytest.mark.parametrize("keys", WAYS.values(), ids=WAYS)
@pytest.mark.parametrize("verify", [None, FROZEN])
def test_the_lock_file_that_a_command_writes_is_in_the_patch(repo, keys, verify):
    result = repo.run(ADDING, select=ALL, verify=verify, **keys)

    assert (result.passed, landed(repo, "app/package-lock.json")) == (True, "2\n")
    assert handed(result) == ["app/package.json", "lib/a.js"]
    assert "updated to follow its manifest" in (repo.out / "changelog.md").read_text()


def test_it_lands_with_its_manifest_and_goes_with_it(repo):
    repo.run(ADDING, select=ALL, setup=LOCK)
    assert repo.cli("apply", repo.out, "app/package.json").status == 0
    assert (repo.read("app/package-lock.json"), repo.read("lib/a.js")) == (b"2\n", b"a\n")
    repo.git("checkout", ".")

    result = repo.run(ADDING, select=ALL, setup=LOCK, verify=sh("! grep -Hn 2 app/package.json"), retries=0)

    assert [file.path for file in result.edited] == ["lib/a.js"]


def test_it_follows_a_manifest_that_before_changed_or_whose_name_is_not_known(repo):
    repo.run(honest, select=ALL, include="*.js", before="sed -i s/1/2/ app/package.json", setup=LOCK)
    assert landed(repo, "app/package-lock.json") == "2\n"

    repo.run(ADDING, select=ALL, include="*.js", setup="cp lib/a.js app/package-lock.json", verify="true")
    assert landed(repo, "app/package-lock.json") == "b\n"


def test_one_that_setup_rewrites_whatever_the_edits_or_creates_stays_out(repo):
    setup = sh("echo newer format > app/package-lock.json; touch app/yarn.lock")

    result = repo.run(ADDING, select=ALL, include="*.js", setup=setup, verify="true")

    assert [file.path for file in result.edited] == ["lib/a.js"]
    result = repo.run(ADDING, select=ALL, include="*.js", fix=setup)
    assert ([file.path for file in result.edited], result.notices) == (["lib/a.js"], ())


@pytest.mark.parametrize("keys", WAYS.values(), ids=WAYS)
def test_the_merge_of_shards_writes_it(repo, keys):
    whole, merged = repo.run(ADDING, select=ALL, **keys), sharded(repo, ADDING, select=ALL, **keys)

    assert (merged.passed, merged.digest, states(merged)) == (True, whole.digest, states(whole))


def test_it_costs_no_further_run_of_setup(repo):
    count = repo.beside / "count"
    keys = {"check": "true", "verify": "true", "workers": 1}
    setup = sh(f"{LOCK}; echo >> {count}")

    assert repo.run(honest, select=ALL, setup=setup, **keys).passed
    assert count.read_text() == "\n\n"


@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
def test_npm_ci_accepts_the_patch_of_an_edit_that_adds_a_dependency(repo):
    manifest = {"name": "shop", "version": "1.0.0"}
    tool = json.dumps({"name": "tool", "version": "1.0.0"})
    repo.write({"package.json": json.dumps(manifest), "tool/package.json": tool, ".gitignore": "node_modules\n"})
    quiet = ["--offline", "--no-audit", "--no-fund", "--no-update-notifier"]
    repo.call("npm", "install", *quiet)
    repo.commit()
    driver = writing({"package.json": json.dumps(manifest | {"dependencies": {"tool": "file:tool"}}).encode()})

    assert repo.run(driver, select=ALL, include="/package.json", setup=["npm", "install", *quiet]).passed

    repo.git("apply", repo.out / "changes.patch")
    repo.call("npm", "ci", *quiet)


@pytest.mark.parametrize("before", [None, "sed -i s/1/3/ lib/package.json"], ids=["editors", "before and an editor"])
def test_manifests_that_share_it_land_together_and_can_be_resumed(repo, before):
    repo.commit({"lib/package.json": "1\n", "package-lock.json": "1\n1\n"})
    edits = writing({"app/package.json": b"2\n"} | ({} if before else {"lib/package.json": b"3\n"}))
    keys = {"include": "package.json", "before": before, "setup": sh("cat */package.json > package-lock.json")}
    first = repo.run(edits, select=ALL, **keys)

    resumed = repo.run(pytest.fail, select=ALL | {"resume": shutil.copytree(repo.out, repo.beside / "first")}, **keys)

    assert (resumed.digest, resumed.subagents) == (first.digest, ())
    assert repo.cli("apply", repo.out, "lib").status == 0
    assert (repo.read("app/package.json"), repo.read("package-lock.json")) == (b"2\n", b"2\n3\n")
