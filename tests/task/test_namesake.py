"""`--name` renames a task, and never chooses its file."""

import json

from tests.support.agents import APPEND

TASK = json.dumps({"prompt": "Do it.", "include": "*.py", "driver": "command", "command": APPEND})
SECOND = ".github/split-merge/second.yml"


def test_the_name_of_another_task_file_is_a_warning(repo):
    repo.change({"a.py": "a\n"})
    repo.write({".github/split-merge.yml": TASK, SECOND: TASK})

    assert f"give --config {SECOND}" in repo.cli("plan", "--name", "second").stdout
    assert "--config" not in repo.cli("plan", "--name", "third").stdout
    assert "--config" not in repo.cli("plan", "--name", "second", "--config", SECOND).stdout
