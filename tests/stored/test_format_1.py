"""What the first release stored, which every later one must go on reading. Never regenerate `format-1`."""

import json
import shutil
from pathlib import Path

import pytest

STORED = Path(__file__).with_name("format-1")


@pytest.fixture
def repo(repo):
    """The project that the stored files were made on."""
    shutil.copytree(STORED / "project", repo.root, dirs_exist_ok=True)
    for script in repo.root.glob("*.sh"):
        script.chmod(0o755)
    repo.commit()
    return repo


def stored(name):
    return json.loads((STORED / name / "result.json").read_text())


def test_a_result_folder_can_be_applied(repo):
    assert repo.cli("apply", STORED / "edit").status == 0
    assert repo.read("greeting.txt") == b"HELLO\n"


@pytest.mark.parametrize("name", ["edit", "review"])
def test_a_result_folder_opens_whole(repo, name):
    assert_opens_whole(repo, STORED / name)


@pytest.mark.parametrize("name", ["edit", "review"])
def test_an_old_cache_does_not_change_the_result(repo, name):
    shutil.copytree(STORED / "cache", repo.cache)
    result = repo.cli("run", "--all", "--config", f"{name}.yml", "--cache-dir", repo.cache).result
    assert result["digest"] == stored(name)["digest"]


def assert_opens_whole(repo, folder):
    """Read a result folder and write it again. Nothing may be lost, and a review's `memory` becomes its `records`."""
    rebuilt = repo.cli("merge", folder, "--out", repo.out).result
    original = json.loads((folder / "result.json").read_text())
    del original["checksum"]
    if memory := original.pop("memory", None):
        recorded = {record["finding"]["key"]: record["finding"] for record in rebuilt["records"]["findings"]}
        assert holds(recorded, {kept["finding"]["key"]: kept["finding"] for kept in memory["findings"]})
    assert holds(rebuilt, original)


def holds(new, old):
    """Whether `new` is `old` with at most some fields added."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old
