"""`action.yml` itself, in the shipped workflows."""

import json

import yaml

from tests.support.act import Act
from tests.support.agents import APPEND, Envelope, numbered_files
from tests.support.repo import PROJECT

TASK = ".github/split-merge.yml"
TRAP = "raise SystemExit('the pull request was imported')\n"
HOSTILE = {
    "uv.toml": 'required-version = "==0.0.1"\n',
    ".python-version": "2.7\n",
    "yaml.py": TRAP,
    "sitecustomize.py": TRAP,
    "split_merge/__init__.py": TRAP,
}


def example(name):
    return (PROJECT / "examples/workflows" / name).read_text()


def gate(**inputs):
    """The gate example with other inputs, and a last step that prints the action's outputs."""
    workflow = yaml.safe_load(example("gate.yml").replace("\non:", '\n"on":'))
    job = workflow["jobs"]["split-merge"]
    job["env"] = {"PYTHONPATH": "${{ github.workspace }}"}
    job["steps"][-1] |= {"id": "gate", "with": inputs}
    outputs = {"OUTPUTS": "${{ toJSON(steps.gate.outputs) }}"}
    job["steps"].append({"if": "always()", "env": outputs, "run": 'echo outputs: "${OUTPUTS//[[:space:]]/}"'})
    return yaml.dump(workflow)


def outputs(run):
    (line,) = (record["msg"] for record in run.records if record["msg"].startswith("outputs: "))
    return json.loads(line.removeprefix("outputs: "))


def test_claude_takes_a_hostile_pull_request_from_a_shallow_checkout_to_one_green_comment(repo):
    repo.change({"app/a.py": "a = 1\n", **HOSTILE}, base={"app/old.py": "old = 1\n"})
    repo.git("switch", "-q", "main")
    repo.commit({"app/later.py": "later = 1\n"})
    act = Act(repo)

    run = act.run(gate(prompt="Mark it.", include="app/", **{"anthropic-api-key": "${{ secrets.ANTHROPIC_API_KEY }}"}))

    assert run.status == 0, run.log
    assert run.model_requests == 2
    (comment,) = run.comments
    assert "Passed: edits to 1 file" in comment["body"]
    assert "uvx --from git+http://127.0.0.1:8765/org/split-merge-action@v1 \\\n  split-merge apply" in comment["body"]
    assert "Passed: edits to 1 file" in run.commands("summary")[0]["content"]
    assert outputs(run).items() >= {"passed": "true", "edited-files": '["app/a.py"]', "failed-subagents": "[]"}.items()
    assert float(outputs(run)["cost-usd"]) > 0
    assert outputs(run)["digest"] == act.result("split-merge")["digest"]


def test_a_red_run_keeps_its_result_and_the_next_run_its_finished_work(repo):
    agent = Envelope(repo.beside)
    task = json.dumps({"prompt": "Do it.", "retries": 0, "bucket-files": 1, **agent.keys})
    repo.change({"a/good.py": "good\n", "b/liar.py": "BEHAVE wrong_hash\n"}, base={TASK: task})
    act = Act(repo)

    first = act.run(gate())

    assert first.status == 1, first.log
    assert outputs(first)["passed"] == "false", first.log
    assert json.loads(outputs(first)["failed-subagents"]) == act.result("split-merge")["failed_subagents"] != []
    assert "b/liar.py" in [record["kvPairs"].get("file") for record in first.commands("error")]

    agent.forget()
    second = act.run(gate())

    assert second.status == 1, second.log
    assert [call["paths"] for call in agent.calls] == [["b/liar.py"]]
    assert "venv" not in agent.calls[0]["env"]["PATH"]
    (comment,) = second.comments
    assert "1 from the cache" in comment["body"]


def test_the_shards_example_ends_in_one_comment_and_the_unsharded_digest(repo):
    task = json.dumps({"prompt": "Do it.", "driver": "command", "command": APPEND, "reuse": True})
    repo.change(numbered_files(9), base={TASK: task})
    unsharded = repo.run(driver="command", command=APPEND, select={"base": "main"})
    act = Act(repo)

    run = act.run(example("shards.yml"))

    assert run.status == 0, run.log
    assert [act.result(f"split-merge@shard-{number}")["shard"] for number in (1, 2, 3)] == ["1/3", "2/3", "3/3"]
    assert act.result("split-merge")["digest"] == unsharded.digest
    (comment,) = run.comments
    assert "edits to 9 files" in comment["body"]
    assert unsharded.digest[:12] in comment["body"]
    (cache,) = act.caches.iterdir()
    assert len(list(cache.glob("*/*"))) >= 9
