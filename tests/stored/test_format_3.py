"""What the third release stored, which every later one must go on reading. Never regenerate `format-3`."""

import json
import shutil
from pathlib import Path

import pytest

from tests.stored.test_format_1 import assert_opens_whole
from tests.stored.test_format_2 import make_project
from tests.support.model import Model, editor, refuse

STORED = Path(__file__).with_name("format-3")


@pytest.fixture
def repo(repo):
    return make_project(repo, STORED)


def stored(name):
    return json.loads((STORED / name / "result.json").read_text())


def test_a_result_with_a_codemod_and_renames_can_be_applied(repo):
    assert repo.cli("apply", STORED / "edit").status == 0
    assert repo.read("VERSION.txt") == b"2\n"
    assert repo.read("src/base.ts") == b"export const one = 1\n// raised\n# done\n// tidy\n"
    assert not (repo.root / "src/base.js").exists()


@pytest.mark.parametrize("name", ["edit", "command", "review"])
def test_a_result_folder_opens_whole(repo, name):
    assert_opens_whole(repo, STORED / name)


def test_a_result_folder_can_be_resumed_without_a_model(repo):
    with Model(lambda _: refuse(400, "invalid_request_error")) as model:
        ran = repo.cli("run", "--config", "edit.yml", "--resume", STORED / "edit", "--no-cache", env=model.env)
    assert (ran.status, ran.result["digest"], model.heard) == (0, stored("edit")["digest"], [])


@pytest.mark.parametrize("task", [[], ["--config", "command.yml"]], ids=["task from the shards", "task from its file"])
def test_shards_merge_into_the_whole(repo, task):
    merged = repo.cli("merge", STORED / "shard-1", STORED / "shard-2", *task, "--out", repo.out)
    assert (merged.status, merged.result["digest"]) == (0, stored("command")["digest"])


@pytest.mark.parametrize("name", ["edit", "command"])
def test_an_old_cache_does_not_change_the_result(repo, name):
    shutil.copytree(STORED / "cache", repo.cache)
    with Model(editor) as model:
        ran = repo.cli("run", "--config", f"{name}.yml", "--cache-dir", repo.cache, env=model.env)
    assert (ran.status, ran.result["digest"]) == (0, stored(name)["digest"])
