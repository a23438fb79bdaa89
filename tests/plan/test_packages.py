"""`packages`: buckets and commands stay within a package."""

import pytest

from split_merge import SplitMergeError
from tests.support.agents import append_done, honest

NAMES = ("api", "core", "core/plugin", "web")
MONOREPO = {f"pkg/{name}/{file}": "x = 1\n" for name in NAMES for file in ("package.json", "a.js", "src/b.js")}
KEYS = {"select": {"everything": True}, "include": ["*.js"], "packages": ["package.json"]}


def logging(log, *words):
    return ["sh", "-c", f'echo "$@" >> {log}', "-", *words]


def test_a_check_gets_one_package_and_only_its_files(repo):
    repo.commit(MONOREPO | {"tool.js": "x = 1\n"})
    log = repo.beside / "log"

    assert repo.run(honest, workers=2, check=logging(log, "{package}", "{files}"), **KEYS).passed

    expected = [f"pkg/{name} pkg/{name}/a.js pkg/{name}/src/b.js" for name in NAMES]
    assert sorted(set(log.read_text().splitlines())) == [". tool.js", *expected]


def test_verify_runs_before_and_after_the_edits_for_each_package_with_selected_files(repo):
    repo.commit(MONOREPO)
    log = repo.beside / "log"

    async def driver(assignment):
        return append_done(assignment, [path for path in assignment.paths if path.startswith(("pkg/api", "pkg/web"))])

    assert repo.run(driver, verify=logging(log, "{package}/tsconfig.json"), **KEYS, exclude="plugin").passed
    assert log.read_text().split() == [f"pkg/{name}/tsconfig.json" for name in ("api", "core", "web")] * 2


def test_a_package_that_fails_verify_costs_only_its_own_edits(repo):
    repo.commit(MONOREPO)
    log = repo.beside / "log"
    verify = ["sh", "-c", f'echo "$1" >> {log}; test "$1" != pkg/web || ! grep -q done "$1/a.js"', "-", "{package}"]

    result = repo.run(honest, verify=verify, retries=0, **KEYS)

    assert [file.path for file in result.in_state("failed")] == ["pkg/web/a.js"]
    assert log.read_text().split().count("pkg/api") <= 3


def test_a_marker_may_be_a_pattern(repo):
    repo.commit({"a/A.csproj": "", "a/x.js": "x = 1\n"})
    assert repo.run(honest, check="test {package} = a", **KEYS | {"packages": ["*.csproj"]}).passed


def test_a_marker_that_marks_nothing_is_an_error(repo):
    repo.commit(MONOREPO)
    with pytest.raises(SplitMergeError, match=r"packages\.json"):
        repo.run(honest, **KEYS | {"packages": ["packages.json"]})
