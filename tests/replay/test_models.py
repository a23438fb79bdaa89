"""Replaying with models that look things up."""

import re

import pytest

from tests.support.model import Model, answer, call, together


def reviewer(talk):
    """Report a call of `run` if the tree of that change has `run` use eval. The judge looks for itself."""
    if not talk.turn:
        return together(call("Grep", pattern="def run", output_mode="content"), call("Read", file_path="version.txt"))
    is_unsafe = "eval" in talk.results[0]
    if talk.role == "judge":
        return answer(rulings=[{"id": one["id"], "keep": is_unsafe, "reason": "So."} for one in talk.candidates])
    said = {"line": 1, "quote": "run(text)", "severity": "high", "message": "Unsafe."}
    return answer(findings=[{"path": path, **said} for path in talk.paths if is_unsafe])


@pytest.mark.parametrize(("driver", "workers"), [("api", 1), ("api", 3), ("claude", 2)])
def test_each_change_is_reviewed_against_its_own_tree(project, repo, driver, workers):
    for number, body in enumerate(["eval(text)", "int(text)", "eval(text)"]):
        files = {"lib/run.txt": f"def run(text): return {body}\n", "version.txt": f"version {number}\n"}
        repo.commit({**files, f"use{number}.py": "run(text)\n"})
    repo.write(project.files(driver=driver, command=None, workers=workers, concerns=["Unsafe calls."]))

    with Model(reviewer) as model:
        ran = repo.cli("replay", "--out", repo.out, env=model.env)
        asked = len(model.heard)
        again = repo.cli("replay", "--out", repo.out, env=model.env)

    assert (ran.status, again.status, len(model.heard)) == (0, 0, asked), ran.stdout
    assert [change["passed"] for change in project.report["changes"]] == [False, True, False]
    for talk in model.heard:
        if talk.turn:
            number = re.search(r"use(\d)\.py", talk.prompt)[1]
            assert f"version {number}" in talk.results[1]
