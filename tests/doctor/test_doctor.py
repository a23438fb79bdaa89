import json
import shutil
from dataclasses import replace

import pytest
from click.testing import CliRunner

from split_merge.cli.doctor import doctor
from split_merge.doctor.workflows import examine_workflows
from split_merge.drivers.claude.program import TESTED_VERSION
from split_merge.model.task import Task
from split_merge.recipes import RECIPES
from split_merge.recipes.workflow import workflows
from tests.support.model import KEY
from tests.support.repo import PROJECT

TASK = ".github/split-merge.yml"
READ = {"contents": "read"}
COMMENT = {**READ, "pull-requests": "write"}
COMMIT = {**COMMENT, "contents": "write"}
LOOPBACK = {"ANTHROPIC_BASE_URL": "http://127.0.0.1:9"}


@pytest.fixture
def examine(repo, monkeypatch):
    monkeypatch.chdir(repo.root)

    def invoke(*arguments, **variables):
        environ = {**repo.env, **LOOPBACK, **variables}
        return CliRunner().invoke(doctor, arguments, obj=environ, catch_exceptions=False).output

    return invoke


def subjects(output, status):
    return [line.removeprefix(status).split(":")[0].strip() for line in output.splitlines() if line.startswith(status)]


def fake(repo, name, output, status=0):
    path = repo.beside / "home" / name
    path.write_text(f"#!/bin/sh\necho '{output}'\nexit {status}\n")
    path.chmod(0o755)
    return path


def test_a_sound_set_up_passes_and_its_key_is_not_shown(repo):
    shutil.copytree(PROJECT / "examples/type-hints", repo.root, dirs_exist_ok=True)
    repo.commit({"a.py": ""})
    before = repo.fingerprint()

    ran = repo.cli("doctor", env={**LOOPBACK, "ANTHROPIC_API_KEY": KEY})

    assert ran.status == 0
    assert subjects(ran.stdout, "ok")[:7] == [
        "git",
        "task",
        "check",
        "no-new-errors",
        "sandbox",
        "agent",
        "credentials",
    ]
    assert f"Claude Code {TESTED_VERSION}" in ran.stdout
    assert ran.stdout.endswith("0 problems, 0 warnings.\n")
    assert KEY not in ran.stdout + ran.stderr
    assert repo.fingerprint() == before


def test_a_broken_task_hides_neither_the_credentials_nor_the_workflows(repo):
    repo.write({TASK: "promt: Do it.\n", ".github/workflows/a.yml": "uses: org/split-merge-action@v1\n\tx"})
    logged_out = fake(repo, "claude", TESTED_VERSION, status=1)
    ran = repo.cli("doctor", env={"SPLIT_MERGE_CLAUDE": str(logged_out)})
    assert ran.status == 1
    assert subjects(ran.stdout, "problem") == ["task", "credentials", "a.yml"]
    assert "Did you mean 'prompt'?" in ran.stdout
    assert "claude auth login" in ran.stdout


def test_every_missing_program_and_variable_is_named(examine):
    flags = ["--prompt=x", "--driver=command", "--command=no-a", "--check=./no-b", "--verify=no-c", "--include=*.none"]
    token = "made-up-github-token"
    output = examine(*flags, "--env=UNSET,COPY,SET", GITHUB_TOKEN=token, COPY=token, SET="made-up-value")
    assert subjects(output, "problem") == ["env", "command", "check", "verify"]
    assert subjects(output, "warning") == ["task", "env", "workflows"]
    assert subjects(output, "ok") == ["git", "task", "env", "sandbox"]
    assert "made-up" not in output


@pytest.mark.parametrize("key", ["setup", "before"])
def test_what_an_earlier_command_may_install_is_not_missed(examine, key):
    output = examine("--prompt=x", f"--{key}=no-a", "--check=no-b", ANTHROPIC_API_KEY=KEY)
    assert subjects(output, "problem") == [key]


def test_without_git_the_rest_is_still_checked(repo, examine):
    output = examine(PATH=str(repo.beside / "home"), ANTHROPIC_API_KEY=KEY)
    assert "Install git 2.32 or later" in output
    assert subjects(output, "ok") == ["agent", "credentials"]


def test_an_old_git_is_a_problem(repo, examine):
    output = examine(PATH=str(fake(repo, "git", "git version 2.9.5").parent), ANTHROPIC_API_KEY=KEY)
    assert "problem  git: git version 2.9.5. Install git 2.32" in output


def test_an_untested_agent_is_a_warning_and_a_missing_one_a_problem(repo, examine):
    old = examine("--prompt=x", SPLIT_MERGE_CLAUDE=str(fake(repo, "claude", "1.0.0")), ANTHROPIC_API_KEY=KEY)
    assert "warning  agent: Claude Code 1.0.0 has not been tested" in old
    assert subjects(examine("--prompt=x", SPLIT_MERGE_CLAUDE="/no/claude"), "problem") == ["agent", "credentials"]


def test_a_login_serves_on_a_laptop_but_not_in_ci(repo, examine):
    claude = {"SPLIT_MERGE_CLAUDE": str(fake(repo, "claude", TESTED_VERSION))}
    assert "ok       credentials: your own Claude Code login" in examine("--prompt=x", **claude)
    assert subjects(examine("--prompt=x", CI="true", **claude), "problem") == ["credentials"]


def job_with(repo, permissions, inputs=(), *, on="pull_request", top=None, checkout=True, task="prompt: x\n"):
    steps = [{"uses": "actions/checkout@v7", "with": {"persist-credentials": False}}] if checkout else []
    steps.append(
        {"uses": "org/split-merge-action@v1", "with": {"anthropic-api-key": "${{ secrets.K }}", **dict(inputs)}}
    )
    job = {"steps": steps} | ({} if permissions is None else {"permissions": permissions})
    workflow = {"on": on, "jobs": {"gate": job}} | ({"permissions": top} if top else {})
    repo.write({TASK: task, ".github/workflows/gate.yaml": json.dumps(workflow), ".github/workflows/other.yml": "\t["})
    return "\n".join(f"{found.status}: {found.message}" for found in examine_workflows(repo.root))


@pytest.mark.parametrize(
    ("permissions", "inputs", "more"),
    [
        (COMMENT, {}, {}),
        (None, {}, {"top": COMMENT}),
        (COMMENT, {}, {"top": "write-all"}),
        (COMMIT, {}, {"task": "prompt: x\ndeliver: commit\n"}),
        (READ, {"deliver": "none"}, {"task": "prompt: x\ndeliver: commit\n"}),
        (COMMENT, {"prompt": "${{ inputs.task }}"}, {"task": "prompt: x\ndeliver: commit\n"}),
        (READ, {"step": "run", "deliver": "commit"}, {}),
        (READ, {"step": "merge"}, {}),
        (READ, {}, {"on": ["push", "merge_group"]}),
        (COMMIT, {"deliver": "commit"}, {"on": {"workflow_dispatch": None}}),
        (READ, {"deliver": "commit", "github-token": "${{ steps.app.outputs.token }}"}, {}),
        ({"pull-requests": "write", "actions": "read"}, {"step": "publish", "run-id": "1"}, {"checkout": False}),
    ],
)
def test_least_privilege_is_recognised(repo, permissions, inputs, more):
    assert job_with(repo, permissions, inputs, **more).startswith("ok: ")


@pytest.mark.parametrize(
    ("permissions", "inputs", "said"),
    [
        (READ, {}, "problem: Its token lacks pull-requests: write. Give the job `permissions: {contents: read, pull-"),
        ({}, {"step": "plan"}, "problem: Its token lacks contents: read."),
        (COMMENT, {"deliver": "Commit"}, "problem: Its token lacks contents: write."),
        (COMMENT, {"step": "publish", "run-id": "1"}, "problem: Its token lacks actions: read."),
        ("read-all", {}, "problem: Its token lacks pull-requests: write."),
        (COMMIT, {}, "warning: Its token has more than the action needs (contents: write)."),
        (COMMENT, {"step": "run"}, "warning: Its token has more than the action needs (pull-requests: write)."),
        ({**COMMENT, "id-token": "write"}, {}, "warning: Its token has more than the action needs (id-token: write)."),
        ("write-all", {"deliver": "commit"}, "warning: Its token has more than the action needs"),
        (None, {}, "warning: Its token's rights depend on settings elsewhere."),
        (COMMIT, {"deliver": "${{ inputs.how }}"}, "warning: `deliver` is an expression"),
        (COMMENT, {"fail-on": "findings"}, "problem: The workflow or a flag sets `fail-on`, over .github/"),
        (COMMENT, {"config": "gone.yml"}, "problem: The task file gone.yml does not exist."),
        (COMMENT, {"step": "pubish"}, "problem: step: 'pubish' is not a step. Did you mean 'publish'?"),
        (COMMENT, {"fork": "run"}, "problem: 'fork' is not an input. Did you mean 'forks'?"),
        (COMMENT, {"openai_api_key": "${{ secrets.K }}"}, "problem: 'openai_api_key' is not an input."),
        (COMMENT, {"run-id": "1"}, "problem: run-id: it means nothing to `step: all`."),
        (COMMENT, {"anthropic-api-key": ""}, "problem: The action gets no model key. Set `with: anthropic-api-key`"),
        (COMMENT, {"driver": "command", "command": "x", "env": "X_API_KEY"}, "problem: The action gets no model key."),
    ],
)
def test_too_little_is_a_problem_and_too_much_a_warning(repo, permissions, inputs, said):
    found = job_with(repo, permissions, inputs)
    assert found.startswith(said)
    assert "ok: " not in found or "model key" in said


def test_every_task_that_a_workflow_names_is_checked_and_nothing_is_said_twice(repo, examine):
    repo.commit({"a.py": "a\n", "AGENTS.md": "A rule.\n"})
    for name, task in {"lint": "prompt: x\ncheck: no-linter\n", "style": "prompt: x\ncontext: GONE.md\n"}.items():
        assert repo.cli("init", "conventions", "--name", name).status == 0
        repo.write({f".github/split-merge/{name}.yml": task})
    job_with(repo, COMMENT, {"prompt": "Inline.", "verify": "no-tests"})

    output = examine(ANTHROPIC_API_KEY=KEY)

    assert subjects(output, "problem") == ["verify", "check", "task"]
    assert "GONE.md" in output and output.count("No task uses AGENTS.md") == output.count("credentials:") == 1


def test_a_gate_that_skips_drafts_is_a_warning(repo):
    shutil.copytree(PROJECT / "examples/codemod", repo.root, dirs_exist_ok=True)
    workflow = repo.root / ".github/workflows/split-merge.yml"
    workflow.write_text(workflow.read_text().replace("merged_at", "draft"))
    assert "can pass without running" in examine_workflows(repo.root)[0].message


def test_a_forks_code_beside_the_secrets_is_a_problem_without_the_sandbox(repo):
    task = {"on": "pull_request_target", "task": "prompt: x\ncheck: make\n"}
    assert job_with(repo, COMMENT, {"forks": "run", "sandbox": "false"}, **task).startswith(
        "problem: A fork's code can run"
    )
    assert job_with(repo, COMMENT, {"forks": "run"}, **task).startswith("ok: ")


def test_a_checkout_that_keeps_its_token_is_a_warning(repo):
    shutil.copytree(PROJECT / "examples/codemod", repo.root, dirs_exist_ok=True)
    workflow = repo.root / ".github/workflows/split-merge.yml"
    workflow.write_text(workflow.read_text().replace("persist-credentials: false", "fetch-depth: 2"))
    assert "persist-credentials: false" in examine_workflows(repo.root)[0].message


@pytest.mark.parametrize("recipe", RECIPES)
def test_each_recipes_workflow_has_just_what_its_task_needs(recipe):
    assert {found.status for found in examine_workflows(PROJECT / "examples" / recipe)} == {"ok"}


def test_a_providers_model_without_the_api_driver_is_a_warning(repo):
    repo.commit({"a.py": "a\n"})

    ran = repo.cli("doctor", "--prompt", "Do it.", "--model", "openai:gpt-5", env={"ANTHROPIC_API_KEY": "made-up"})

    assert "set `driver: api`" in ran.stdout


@pytest.mark.parametrize(("permissions", "problems"), [({**COMMENT, "id-token": "write"}, 0), (COMMENT, 1)])
def test_federation_needs_no_key_but_the_right_to_an_oidc_token(repo, permissions, problems):
    step = {"uses": "org/split-merge-action@v1", "with": {"prompt": "Do it.", "deliver": "comment"}}
    job = {"permissions": permissions, "env": {"ANTHROPIC_FEDERATION_RULE_ID": "fdrl_1"}, "steps": [step]}
    repo.write({".github/workflows/a.yml": json.dumps({"on": "pull_request", "jobs": {"a": job}})})
    found = [one.message for one in examine_workflows(repo.root) if one.status != "ok"]
    assert ["lacks id-token: write" in message for message in found] == [True] * problems


def test_a_replay_needs_a_key_too(repo, examine):
    workflow = (PROJECT / "examples/workflows/replay.yml").read_text().partition("          anthropic-api-key")[0]
    repo.commit({TASK: "kind: review\nprompt: Find bugs.\n", ".github/workflows/replay.yml": workflow})
    assert "The action gets no model key" in examine(ANTHROPIC_API_KEY=KEY)


@pytest.mark.parametrize(
    ("file", "old", "new", "warning"),
    [
        ("split-merge", "name: split-merge\n\non", "name: gate\n\non", "It follows `split-merge`, and no workflow"),
        ("second", "\n  merge_group:", "", "Another gate runs in the merge queue"),
        ("split-merge-dismiss", ", edited, deleted", "", "edited or deleted starts no run"),
        ("split-merge-dismiss", "body, '/split-merge')", "body, '/split-merge dismiss')", "no reply to a finding"),
    ],
)
def test_workflows_that_no_longer_fit_together_are_found(repo, file, old, new, warning):
    keyless = replace(RECIPES["review"], secrets=())
    task = Task(kind="review", driver="envelope", command="true", prompt="Look.")
    texts = workflows(keyless, task, "split-merge", None, forks=True, merge_queue=True)
    texts |= workflows(keyless, task, "second", None, forks=False, merge_queue=True)
    repo.write({TASK: "kind: review\nprompt: Look.\ndriver: envelope\ncommand: 'true'\n"})
    repo.write({f".github/workflows/{name}.yml": text for name, text in texts.items()})
    assert {found.status for found in examine_workflows(repo.root)} == {"ok"}

    repo.write({f".github/workflows/{file}.yml": texts[file].replace(old, new)})
    (amiss,) = (found for found in examine_workflows(repo.root) if found.status != "ok")
    assert warning in amiss.message


def test_a_missing_sandbox_is_a_problem_unless_a_workflow_runs_the_task(repo, examine):
    tools = repo.beside / "tools"
    tools.mkdir()
    (tools / "bwrap").write_text("#!/bin/sh\necho 'No permissions to create a new namespace' >&2\nexit 1\n")
    (tools / "bwrap").chmod(0o755)
    variables = {"PATH": f"{tools}:{repo.env['PATH']}", "ANTHROPIC_API_KEY": KEY}
    shutil.copytree(PROJECT / "examples/type-hints", repo.root, dirs_exist_ok=True)
    repo.commit({"a.py": ""})
    assert "sandbox" in subjects(examine(**variables), "warning")

    repo.commit({".github/workflows/split-merge.yml": None})
    assert subjects(examine(**variables), "problem") == ["sandbox"]
