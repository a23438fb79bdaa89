"""`split` and `split-by`: a result in parts that each pass `verify`."""

import json
import shutil

import pytest

from split_merge import SplitMergeError
from tests.support.agents import APPEND, DONE, honest

OWNERS = "/api/ @acme/api\n/core/ @acme/core\n/web/ @acme/web\n/web/old.py\n"
FILES = dict.fromkeys(("api/a.py", "core/a.py", "core/deep/er/b.py", "web/a.py", "web/old.py"), "x = 1\n")
API_NEEDS_CORE = ["sh", "-c", "! grep -q done api/a.py || grep -q done core/a.py"]


def run(repo, more=None, **keys):
    repo.commit(FILES | {".github/CODEOWNERS": OWNERS, "CODEOWNERS": "* @ignored\n"} | (more or {}))
    return repo.cli("run", "--all", *repo.task_file(driver="command", command=APPEND, include=["*.py"], **keys))


def split(repo, by):
    ran = repo.cli("split", repo.out, "--by", by, "--out", repo.beside / "parts")
    results = {path.parent.name: json.loads(path.read_text()) for path in ran.out.glob("*/result.json")}
    return ran, {name: [file["path"] for file in result["files"]] for name, result in results.items()}


def test_by_code_owners_and_each_part_applies_alone(repo):
    run(repo)
    ran, parts = split(repo, "codeowners")
    assert ran.status == 0 and parts == {
        "acme-api": ["api/a.py"],
        "acme-core": ["core/a.py", "core/deep/er/b.py"],
        "acme-web": ["web/a.py"],
        "unowned": ["web/old.py"],
    }
    assert repo.cli("apply", ran.out / "acme-web").status == 0
    assert repo.git("diff", "--name-only") == "web/a.py" and repo.read("web/a.py").endswith(DONE)


def test_by_directory_and_by_package(repo):
    run(repo, {"core/go.mod": "", "core/deep/er/go.mod": ""})
    assert sorted(split(repo, "directory")[1]) == ["api", "core", "core-deep-er", "web"]
    assert split(repo, "package")[1] == {
        "core": ["core/a.py"],
        "core-deep-er": ["core/deep/er/b.py"],
        "root": ["api/a.py", "web/a.py", "web/old.py"],
    }


def test_a_part_is_joined_to_the_one_that_it_needs(repo):
    run(repo, verify=API_NEEDS_CORE)
    ran, parts = split(repo, "codeowners")
    assert parts["acme-api"] == ["api/a.py", "core/a.py", "core/deep/er/b.py"] and len(parts) == 3
    assert "@acme/api, @acme/core" in ran.stdout


def test_a_part_names_every_owner_whose_files_it_holds(repo):
    assert (
        "@acme/api + @acme/core + @acme/web + unowned: 5 files"
        in run(repo, atomic=True, **{"split-by": "codeowners"}).stdout
    )
    ran, parts = split(repo, "codeowners")
    assert list(parts) == ["acme-api"]
    assert "5 files for @acme/api, @acme/core, @acme/web and 1 more (joined, as some files must land" in ran.stdout


def test_a_unit_is_never_cut(repo):
    run(repo, rename="web/{dir}/{stem}.pyx")
    parts = split(repo, "directory")[1]
    assert parts["web-api"] == ["api/a.py", "web/api/a.pyx"]


def test_failed_and_stale_files_are_in_no_part_and_are_named(repo):
    run(repo, check=["sh", "-c", 'case "$*" in *old*) echo web/old.py:1: no; exit 1;; esac', "-", "{files}"])
    repo.commit({"api/a.py": "x = 2\n"})
    ran, parts = split(repo, "codeowners")
    assert sorted(parts) == ["acme-core", "acme-web"]
    assert ran.status == 1 and "web/old.py" in ran.stdout and "api/a.py" in ran.stdout


def test_after_one_part_has_landed_the_rest_is_split_again(repo):
    run(repo, rename="{dir}/{stem}.pyx")
    repo.cli("apply", split(repo, "directory")[0].out / "web")
    repo.commit()
    ran, parts = split(repo, "directory")
    assert ran.status == 0 and sorted(parts) == ["api", "core", "core-deep-er"] and "already applied" in ran.stdout


def test_nothing_is_written_if_the_whole_no_longer_passes(repo):
    run(repo, verify="test ! -e broken")
    repo.commit({"broken": ""})
    ran, parts = split(repo, "directory")
    assert ran.status == 2 and "verify" in ran.stderr and not parts


def test_only_earlier_parts_are_replaced(repo):
    run(repo)
    kept = shutil.copytree(repo.out, repo.beside / "parts/another-run")
    assert split(repo, "directory")[0].status == 2 and (kept / "changes.patch").exists()


def test_split_by_puts_the_parts_in_the_result(repo):
    ran = run(repo, {".github/CODEOWNERS": OWNERS + "!web @x\n"}, verify=API_NEEDS_CORE, split_by="codeowners")
    parts = {file["path"]: file["part"] for file in ran.result["files"]}
    assert parts["api/a.py"] == parts["core/a.py"] == ["@acme/api", "@acme/core"] and parts["web/a.py"] == ["@acme/web"]
    assert "skips them: 5." in ran.stderr and "Parts:\n  @acme/api + @acme/core: 3 files\n" in ran.stdout


def test_shards_are_cut_when_they_are_merged(repo):
    run(repo, verify=API_NEEDS_CORE, split_by="codeowners")
    task = ["--config", repo.beside / "task.yml"]
    shards = [repo.cli("run", "--all", *task, "--shard", f"{n}/2", "--out", repo.beside / f"s{n}").out for n in (1, 2)]
    merged = repo.cli("merge", *shards, *task, "--out", repo.beside / "merged")
    assert len({tuple(file["part"]) for file in merged.result["files"]}) == 3


def test_split_by_without_code_owners_stops_before_any_subagent(repo):
    repo.commit(FILES)
    with pytest.raises(SplitMergeError, match="no code owners"):
        repo.run(honest, select={"everything": True}, split_by="codeowners")
