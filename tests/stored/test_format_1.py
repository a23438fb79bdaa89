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
    rebuilt, original = repo.cli("merge", STORED / name, "--out", repo.out).result, stored(name)
    del original["checksum"]
    assert holds(rebuilt, original)


@pytest.mark.parametrize("name", ["edit", "review"])
def test_an_old_cache_does_not_change_the_result(repo, name):
    shutil.copytree(STORED / "cache", repo.cache)
    result = repo.cli("run", "--all", "--config", f"{name}.yml", "--cache-dir", repo.cache).result
    assert result["digest"] == stored(name)["digest"]


def holds(new, old):
    """Whether `new` is `old` with at most some fields added."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old
