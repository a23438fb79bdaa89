"""No child sees the runner's tokens, and no secret's value reaches anything that a run writes."""

import base64
import re

import pytest

from split_merge import SplitMergeError
from split_merge.process.child import excerpt
from split_merge.process.secrets import Secrets
from tests.support.agents import Envelope, honest, write_and_report, writing
from tests.support.repo import states

SECRET = "made-up-5ecret-value"
RUNNER = {
    name: f"made-up-{name.lower()}"
    for name in (
        *("GITHUB_TOKEN", "GH_TOKEN", "ACTIONS_RUNTIME_TOKEN", "ACTIONS_ID_TOKEN_REQUEST_TOKEN", "INPUT_GITHUB-TOKEN"),
        *("GITHUB_ENV", "GITHUB_PATH", "GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY", "SPLIT_MERGE_INPUTS", "RUNNER_TEMP"),
        *("ANTHROPIC_API_KEY", "AWS_SECRET_ACCESS_KEY", "PYTHONPATH", "NODE_OPTIONS"),
    )
}


def everything_written(repo):
    written = b"".join(p.read_bytes() for top in (repo.out, repo.cache) for p in top.rglob("*") if p.is_file())
    stored = re.findall(rb'"content": "([^"]*)"', written)
    return written + b"".join(map(base64.b64decode, stored))


def test_a_child_sees_only_what_is_allowed_or_named(repo):
    repo.change({"a.py": "a\n"})
    agent = Envelope(repo.beside)
    repo.run(**agent.keys, env=["MODE"], environ={**RUNNER, "MODE": "strict", "PATH": f".:{repo.env['PATH']}"})
    env = agent.calls[0]["env"]
    assert (env["MODE"], env.keys() & RUNNER.keys(), env["PATH"]) == ("strict", set(), repo.env["PATH"])


def test_the_github_token_cannot_be_passed_on_under_another_name(repo):
    repo.change({"a.py": "a\n"})
    with pytest.raises(SplitMergeError, match="ALIAS holds the GitHub token"):
        repo.run(honest, env=["ALIAS"], environ={**RUNNER, "ALIAS": RUNNER["GITHUB_TOKEN"]})


def test_a_secret_that_a_command_prints_or_writes_reaches_no_output(repo):
    repo.change({"prints.py": "a\n", "writes.py": "a\n", "names.py": "a\n", "fine.py": "a\n"})
    script = """case $1 in
        prints.py) echo "$X_TOKEN"; echo "$X_TOKEN" >&2; exit 1;;
        writes.py) echo "$X_TOKEN" >> $1;;
        names.py) touch "$X_TOKEN";;
        *) echo b >> $1;; esac"""
    task = repo.task_file(
        driver="command", command=["sh", "-c", script, "-", "{files}"], env="X_TOKEN", bucket_files=1, retries=0
    )

    ran = repo.cli("run", *task, "--prompt", f"Use {SECRET}.", "--cache-dir", repo.cache, env={"X_TOKEN": SECRET})

    assert ran.states == {
        "prints.py": "driver_failed",
        "writes.py": "secret_in_edit",
        "names.py": "out_of_bucket",
        "fine.py": "edited",
    }
    assert SECRET not in ran.stdout + ran.stderr
    assert SECRET.encode() not in everything_written(repo)


def test_a_secret_in_a_summary_or_a_note_is_redacted(repo):
    repo.change({"a.py": "a\n"})

    async def driver(assignment):
        report = write_and_report(assignment, {"a.py": b"b\n"}, notes=f"I saw {SECRET}")
        report["edits"][0]["summary"] = f"Used {SECRET}"
        return report

    result = repo.run(driver, cached=True, environ={"ANTHROPIC_API_KEY": SECRET})
    assert (result.files[0].message, result.subagents[0].notes) == ("Used ***", "I saw ***")
    assert SECRET.encode() not in everything_written(repo)


@pytest.mark.parametrize(
    ("before", "after"), [(f"{SECRET}\n".encode(), b"gone\n"), ("a\n".encode("utf-16"), f"{SECRET}\n".encode("utf-16"))]
)
def test_a_secret_cannot_ride_in_removed_lines_or_another_encoding(repo, before, after):
    repo.change({"a.py": before})
    result = repo.run(writing({"a.py": after}), retries=0, environ={"ANTHROPIC_API_KEY": SECRET})
    assert states(result) == {"a.py": "secret_in_edit"}


def test_a_review_can_report_a_committed_secret_without_repeating_it(repo):
    repo.change({"a.py": f"KEY = '{SECRET}'\n"})

    async def driver(assignment):
        return {
            "findings": [
                {"path": "a.py", "line": 1, "quote": f"KEY = '{SECRET}'", "severity": "high", "message": SECRET}
            ]
        }

    result = repo.run(driver, kind="review", concerns=["keys"], judge=False, cached=True, environ={"X_TOKEN": SECRET})
    assert [finding.quote for finding in result.findings] == ["KEY = '***'"]
    assert SECRET.encode() not in everything_written(repo)


def test_what_counts_as_a_secret():
    variables = {
        "POSTGRES_PASSWORD": "postgres",
        "DATABASE_URL": "postgres://user:password@localhost/test",
        "NODE_ENV": "production",
        "AWS_SECRET_ACCESS_KEY": "/k7MDENGbPxRfiCY/wJalrXUtnFEMI",
        "INDEX_URL": "https://a-token-as-the-user@registry.example/simple",
        "HOLDER": "The Example Company",
        "GOOGLE_APPLICATION_CREDENTIALS": "/etc/example/credentials.json",
        "HTTPS_PROXY": "http://user:proxy-password@127.0.0.1:9",
        "DSN": "an-opaque-value-passed-on",
        "DEPLOY_KEY": "-----BEGIN-----\nAAAAB3NzaC1yc2EAAAADAQABAAAB\n-----END-----",
    }
    redact = Secrets(variables, passed_on=["POSTGRES_PASSWORD", "NODE_ENV", "HOLDER", "DSN"]).redact
    harmless = "postgres password production The Example Company /etc/example/credentials.json"
    assert redact(harmless) == harmless
    assert redact("/k7MDENGbPxRfiCY/wJalrXUtnFEMI a-token-as-the-user") == "*** ***"
    assert redact("proxy-password an-opaque-value-passed-on AAAAB3NzaC1yc2EAAAADAQABAAAB") == "*** *** ***"


def test_cutting_output_never_leaves_half_a_secret():
    assert excerpt(f"key {SECRET} end".encode(), most=14) == "[...] end"
