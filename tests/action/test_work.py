"""One job that runs and publishes."""

import json
import signal
import time
from pathlib import Path

from tests.support import github_events
from tests.support.act_job import SOURCE
from tests.support.agents import Envelope
from tests.support.github_server import TOKEN


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()[0]
        time.sleep(0.02)


def test_a_green_run_gives_outputs_a_summary_and_a_comment(job_for):
    job = job_for()
    before = job.checkout.fingerprint()

    step = job.use()

    assert step.status == 0
    assert step.outputs == {
        "passed": "true",
        "failed-subagents": "[]",
        "edited-files": '["a/a.py", "b/b.py"]',
        "cost-usd": "",
        "digest": step.result["digest"],
        "result-dir": job.artifacts["split-merge"],
    }
    (comment,) = job.github.comments
    for text in (step.summary, comment["body"]):
        assert "Passed: edits to 2 files" in text
        assert "gh run download 1 -n split-merge -D" in text
        assert f"uvx --from {SOURCE} \\\n  split-merge apply" in text
    assert job.checkout.fingerprint() == before


def test_a_lie_is_red_and_annotated_and_no_child_sees_the_inputs(job_for, repo):
    agent = Envelope(repo.beside)
    job = job_for({"a/a.py": "a\n", "b/b.py": "BEHAVE wrong_hash\n"}, **agent.keys)

    step = job.use(anthropic_api_key="made-up-model-key")

    assert (step.status, step.outputs["passed"], step.outputs["edited-files"]) == (1, "false", '["a/a.py"]')
    assert json.loads(step.outputs["failed-subagents"]) == step.result["failed_subagents"] != []
    assert step.log.count("::error file=b/b.py,") == 1
    assert "sha_mismatch" in step.summary
    seen = json.dumps(agent.calls)
    assert TOKEN not in seen
    assert "made-up-model-key" not in seen


def test_without_write_permission_it_says_so_and_the_verdict_stands(job_for):
    job = job_for()
    job.github.read_only = True

    step = job.use()

    assert (step.status, step.outputs["passed"]) == (0, "true")
    assert "::warning::No write permission" in step.log
    assert "Passed" in step.summary


def test_a_missing_key_is_red_and_the_comment_says_why(job_for):
    job = job_for(driver="claude", command=None)

    step = job.use(anthropic_api_key="")

    assert (step.status, step.outputs) == (2, {})
    assert "Give the action `anthropic-api-key`" in step.summary
    assert "There is no model key" in job.github.comments[0]["body"]


def test_the_same_task_twice_keeps_both_folders_and_one_comment(job_for):
    job = job_for(reuse=True)

    first, second = job.use(paths="a"), job.use(all="true", exclude=".github")

    assert [(file["path"], file["cached"]) for file in first.result["files"]] == [("a/a.py", False)]
    assert [(file["path"], file["cached"]) for file in second.result["files"]] == [("a/a.py", True), ("b/b.py", False)]
    (comment,) = job.github.comments
    assert "edits to 2 files" in comment["body"]


def test_a_checkout_in_a_subdirectory_serves_a_merge_group(job_for):
    job = job_for()
    job.workspace = job.checkout.root.parent
    job.on("merge_group", github_events.merge_group(job.github, *map(job.github.git.tip, ("main", "feature"))))

    step = job.use(working_directory=job.checkout.root.name, fail_on="edits")

    assert (step.status, step.outputs["edited-files"]) == (1, '["a/a.py", "b/b.py"]')
    (comment,) = job.github.comments
    assert "Failed in the merge queue: 2 files need edits" in comment["body"]


def test_a_cancelled_job_ends_its_live_comment_and_keeps_the_finished_work(job_for, repo):
    agent = Envelope(repo.beside)
    job = job_for({"a/a.py": "a\n", "b/b.py": "BEHAVE hang\n"}, timeout=60, **agent.keys)
    cache = Path(job.prepare().outputs["cache-dir"])

    process = job.start()
    wait_until(lambda: job.github.comments and len(agent.calls) == 2 and any(cache.glob("*/*")), process)
    live = job.github.comments[0]["body"]
    process.send_signal(signal.SIGINT)
    step = job.finish(process)

    assert "stage=live" in live
    assert (step.status, step.outputs["passed"], step.outputs["edited-files"]) == (130, "false", '["a/a.py"]')
    (comment,) = job.github.comments
    assert "Cancelled: 1 of 2 files finished" in comment["body"]


BEFORE = {"before": ["sh", "-c", "sed -i s/a/A/ a/a.py; echo 2 > uv.lock; printf '\\0' > new.bin"]}


def test_what_before_changed_is_committed_with_the_rest(job_for):
    job = job_for(**BEFORE, deliver="commit")

    assert job.use().status == 0
    assert [job.github.git.git("show", f"feature:{path}") for path in ("a/a.py", "uv.lock")] == ["A\n# done", "2"]


def test_what_before_changed_is_suggested_where_the_diff_has_room_for_it(job_for):
    job = job_for(before="sed -i s/a/A/ a/a.py", deliver="suggest", include="a")

    assert job.use().status == 0
    (suggestion,) = job.github.review_comments
    assert "suggestion\nA\n# done\n" in suggestion["body"]


def test_an_edit_is_not_suggested_without_the_files_that_before_created(job_for):
    job = job_for(**BEFORE, deliver="suggest", include="a")

    assert job.use().status == 0
    assert not job.github.review_comments
    assert "uv.lock" in job.github.comments[0]["body"]
