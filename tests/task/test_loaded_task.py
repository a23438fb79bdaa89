"""What a loaded task knows of itself."""

import json

import pytest

from split_merge import Task
from split_merge.task.load import LoadedTask
from tests.support.agents import honest
from tests.support.runs import ALL


def loaded(**keys):
    return LoadedTask(Task(**keys), "", {}, (), own_files=frozenset(["ci/task.yml"]))


@pytest.mark.parametrize(
    ("path", "steers"),
    [
        *((path, True) for path in ("ci/task.yml", ".github/split-merge/a.yml", "new/AGENTS.md", "style/new.md")),
        *((path, False) for path in ("ci/other.yml", "style/check.py", "docs/style/a.md", "README.md")),
    ],
)
def test_the_files_that_steer_a_task_are_known_before_they_exist(path, steers):
    assert loaded(rules=["./style/"]).steers(path) == steers


def test_a_result_of_an_earlier_release_is_matched_by_its_keys(repo):
    repo.commit({"a": "1\n"})
    result = repo.run(honest, select=ALL)
    stored = json.loads((repo.out / "result.json").read_text())
    keys = {key: value for key, value in stored["config"].items() if key != "lead"}
    earlier = result.model_copy(update={"config": Task(**keys | {"sandbox": False})})

    assert loaded(**keys | {"sandbox": "online"}).is_same_task(earlier)
    assert not loaded(**keys | {"prompt": "Something else."}).is_same_task(earlier)
    assert not loaded(**keys).is_same_task(result.model_copy(update={"config": Task(**stored["config"])}))


@pytest.mark.parametrize("rules", [[], ["--rules=auto"]])
def test_a_repair_needs_no_task_file_prompt_or_rule(repo, rules):
    repo.commit({"a": "1\n"})

    ran = repo.cli("plan", "--all", "--kind=repair", "--verify=true", *rules)

    assert ran.status == 0, ran.stderr
