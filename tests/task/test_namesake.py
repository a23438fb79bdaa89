"""`--name` renames a task, and never chooses its file."""

import json

from tests.support.agents import APPEND

TASK = json.dumps({"prompt": "Do it.", "include": "*.py", "driver": "command", "command": APPEND})
SECOND = ".github/split-merge/second.yml"


def test_the_name_of_another_task_file_is_refused(repo):
    repo.change({"a.py": "a\n"})
    repo.write({".github/split-merge.yml": TASK, SECOND: TASK})

    refused = repo.cli("plan", "--name", "second")

    assert (refused.status, f"give --config {SECOND}" in refused.stderr) == (2, True)
    assert repo.cli("plan", "--name", "third").status == 0
    assert repo.cli("plan", "--name", "second", "--config", SECOND).status == 0
