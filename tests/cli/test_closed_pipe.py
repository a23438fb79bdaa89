"""`split-merge run | head -1`."""

import json

import pytest


@pytest.mark.parametrize(("command", "status"), [("true", 0), ("false", 1)])
@pytest.mark.parametrize("closed", [["stdout"], ["stdout", "stderr"]])
def test_a_reader_that_leaves_changes_neither_the_work_nor_the_status(repo, command, status, closed):
    repo.commit({"a.py": "old\n"})
    with repo.start("run", "--all", "--out", repo.out, *repo.task_file(driver="command", command=command)) as process:
        for name in closed:
            getattr(process, name).close()
        said = "" if "stderr" in closed else process.stderr.read()
    result = json.loads((repo.out / "result.json").read_text())
    assert (process.returncode, result["error"], "pipe" in said.replace(str(repo.beside), "")) == (status, None, False)
