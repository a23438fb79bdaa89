import errno
import json
import os
import re
import subprocess
from pathlib import Path

import jsonschema
import pytest
import yaml
from click.testing import CliRunner

from split_merge.cli.init import init
from split_merge.doctor.workflows import examine_workflows
from split_merge.model.errors import SplitMergeError
from split_merge.recipes import RECIPES
from split_merge.task.schema import task_schema
from split_merge.task.task_file import build_task
from split_merge.task.yaml_file import read_keys
from tests.support.act import program
from tests.support.repo import PROGRAMS, PROJECT

TASK, WORKFLOW = ".github/split-merge.yml", ".github/workflows/split-merge.yml"
DISMISS, FIX = ".github/workflows/split-merge-dismiss.yml", ".github/workflows/split-merge-autofix.yml"
PYPROJECT = '[project]\nname = "shop"\ndependencies = ["Pydantic<2"]\n[dependency-groups]\ndev = ["pytest"]\n'
PACKAGE = json.dumps(
    {
        "scripts": {"test": "vitest"},
        "dependencies": {"marked": "^3", "@scope/a.b": "^3"},
        "devDependencies": {"vitest": "^3"},
    }
)
POM = """<project><properties><java.version>21</java.version></properties><dependencies><dependency>
<groupId>org.slf4j</groupId><artifactId>slf4j-api</artifactId><version>1.7</version></dependency></dependencies></project>"""
PROJECTS = {
    "uv": {"pyproject.toml": PYPROJECT, "uv.lock": ""},
    "npm": {"package.json": PACKAGE, "package-lock.json": "{}"},
    "pnpm": {"package.json": PACKAGE, "pnpm-lock.yaml": "", ".nvmrc": "22\n"},
    "cargo": {"Cargo.toml": '[package]\nname = "shop"\n[dev-dependencies]\nserde-json = "1"\n'},
    "go": {"go.mod": "module shop\n\nrequire a.org/jwt/v4 v4.5.0\n"},
    "maven": {"pom.xml": POM},
}
# The project that each example is written for, and what else `init` is given.
EXAMPLES = {"repair": ("npm",), "review": ("uv",), "upgrade": ("uv", "pydantic@2")}


@pytest.fixture
def call(repo, monkeypatch):
    monkeypatch.chdir(repo.root)
    return lambda *arguments: CliRunner().invoke(init, arguments, obj=repo.env, catch_exceptions=False).output


def written(root):
    return {str(path.relative_to(root)): path.read_text() for path in root.glob(".github/**/*") if path.is_file()}


def test_without_a_recipe_it_lists_them_even_outside_a_repository(repo):
    ran = repo.at(repo.beside / "home").cli("init")
    assert ran.status == 0
    assert [line.split()[0] for line in ran.stdout.splitlines() if line.startswith("  ")] == list(RECIPES)


@pytest.mark.parametrize("recipe", RECIPES)
def test_each_example_is_exactly_what_init_writes(repo, call, recipe):
    project, *arguments = EXAMPLES.get(recipe, [None])
    repo.write(PROJECTS.get(project, {}))
    call(recipe, *arguments)
    files = written(repo.root)
    assert (FIX in files) == yaml.safe_load(files[TASK]).get("autofix", False)
    assert files.keys() - {DISMISS, FIX} == {TASK, WORKFLOW}
    assert (DISMISS in files) == (yaml.safe_load(files[TASK]).get("kind") == "review")
    assert files == written(PROJECT / "examples" / recipe)
    assert files[TASK].startswith(
        "# yaml-language-server: $schema=https://raw.githubusercontent.com/org/split-merge-action/v1/"
        "split-merge.schema.json\n"
    )
    jsonschema.validate(yaml.safe_load(files[TASK]), json.loads(task_schema()))


def test_the_workflows_pass_the_linters(repo, call):
    call("codemod")
    for recipe in RECIPES:
        call(recipe, "--name", recipe)
    for recipe in ("rules", "codemod"):
        call(recipe, "--name", f"open-{recipe}", "--forks", "--merge-queue")
    for project, files in PROJECTS.items():
        repo.write(files)
        call("repair", "--name", project)
        repo.write(dict.fromkeys(files))
    workflows = sorted(repo.root.glob(".github/workflows/*"))

    audit = [PROGRAMS / "zizmor", "--offline", "--persona=pedantic", "--format=json", *workflows]
    findings = json.loads(subprocess.run(audit, env=repo.env, capture_output=True).stdout)
    flagged = [(f["ident"], f["locations"][0]["concrete"]["feature"].split()[1]) for f in findings if not f["ignored"]]
    assert flagged == [("unpinned-uses", "org/split-merge-action@v1")] * len(workflows)
    repo.call(program("actionlint"), *workflows)


def test_from_a_subdirectory_it_writes_at_the_root_and_its_advice_works_from_there(repo):
    repo.commit({"src/a.py": "import sys\nimport os\n"})
    inside = repo.at(repo.root / "src")

    said = inside.cli("init", "codemod", "--name", "tidy").stdout

    assert written(repo.root).keys() == {".github/split-merge/tidy.yml", ".github/workflows/split-merge-tidy.yml"}
    doctor, run = (line.split(": split-merge ")[1].split() for line in said.splitlines() if ": split-merge " in line)
    assert inside.cli(*doctor).stdout.endswith("0 problems, 0 warnings.\n")
    ran = inside.cli(*run)
    assert (ran.result["task"], ran.states) == ("tidy", {"src/a.py": "edited"})


def test_an_upgrade_is_planned_whole_and_not_sampled(repo):
    said = repo.cli("init", "upgrade").stdout
    assert "split-merge plan --all\n" in said and "--sample" not in said
    assert said.endswith("gh workflow run split-merge.yml\n")


@pytest.mark.parametrize("project", PROJECTS)
def test_an_upgrade_that_names_no_dependency_leaves_blanks_to_fill_in(repo, call, project):
    repo.write(PROJECTS[project])
    assert "replace <name> and <version>" in call("upgrade")
    assert "<name>" in lines(task_of(written(repo.root)[TASK]), "before")[0]


def test_a_workflow_that_was_written_by_hand_is_kept_and_the_error_says_how_to_replace_it(repo, call):
    repo.write({WORKFLOW: "name: mine\n"})
    with pytest.raises(SplitMergeError, match="To replace it, delete it"):
        call("review")
    assert written(repo.root) == {WORKFLOW: "name: mine\n"}


def test_a_second_task_goes_beside_the_first(repo, call):
    call("codemod")
    first = written(repo.root)
    with pytest.raises(SplitMergeError, match="split-merge init tests --name tests"):
        call("tests")

    assert "gh secret set ANTHROPIC_API_KEY" in call("tests", "--name", "tests")

    files = written(repo.root)
    assert first.items() < files.items()
    workflow = yaml.safe_load(files[".github/workflows/split-merge-tests.yml"])
    assert workflow["name"] != yaml.safe_load(files[WORKFLOW])["name"]
    assert files[workflow["jobs"]["split-merge"]["steps"][-1]["with"]["config"]] == RECIPES["tests"].task


@pytest.mark.parametrize("there", [TASK, WORKFLOW, ".github/split-merge.yaml"])
def test_it_never_overwrites_or_shadows_a_file(repo, call, there):
    repo.write({there: "mine"})
    with pytest.raises(SplitMergeError, match=f"{there} exists"):
        call("codemod")
    assert written(repo.root) == {there: "mine"}


def test_a_gate_hears_a_new_base_and_labels_and_leaves_the_sandbox_on(repo, call):
    call("tests")
    workflow = yaml.load(written(repo.root)[WORKFLOW], yaml.BaseLoader)
    assert {"edited", "labeled", "unlabeled", "ready_for_review"} <= set(workflow["on"]["pull_request"]["types"])
    assert "sandbox" not in workflow["jobs"]["split-merge"]["steps"][-1]["with"]


def test_for_forks_a_key_comes_only_with_a_checkout_of_the_base_and_commands_only_with_a_token_that_reads(repo, call):
    call("rules", "--forks", "--merge-queue")
    call("codemod", "--forks", "--merge-queue", "--name", "tidy")
    review, tidy, publish = (
        yaml.load(written(repo.root)[f".github/workflows/split-merge{name}.yml"], yaml.BaseLoader)
        for name in ("", "-tidy", "-tidy-publish")
    )
    assert (
        (PROJECT / "examples/workflows/fork-review.yml")
        .read_text()
        .endswith(written(repo.root)[WORKFLOW].replace("  merge_group:\n", ""))
    )
    assert list(review["on"]) == ["pull_request_target", "merge_group"]
    assert review["jobs"]["split-merge"]["steps"][0]["with"] == {"persist-credentials": "false"}
    assert list(tidy["on"]) == ["pull_request", "merge_group"]
    assert set(tidy["jobs"]["split-merge"]["permissions"].values()) == {"read"}
    assert publish["on"]["workflow_run"]["workflows"] == [tidy["name"]]
    assert {found.status for found in examine_workflows(repo.root)} == {"ok"}


def test_doctor_warns_of_an_override_label_that_starts_no_run(repo, call):
    call("codemod")
    repo.write({TASK: RECIPES["codemod"].task + "override-label: urgent\n"})
    assert [found.status for found in examine_workflows(repo.root)] == ["ok"]
    repo.write({WORKFLOW: written(repo.root)[WORKFLOW].replace(" labeled,", "")})
    assert "starts no run" in examine_workflows(repo.root)[0].message


def test_two_reviews_share_the_workflow_for_dismissals(repo, call):
    assert DISMISS in call("rules")
    assert DISMISS not in call("security-review", "--name", "security")


def test_another_providers_model_brings_its_driver_and_its_key(repo, call):
    assert "gh secret set OPENAI_API_KEY" in call("rules", "--model", "openai:gpt-5")
    task, workflow = (yaml.safe_load(written(repo.root)[name]) for name in (TASK, WORKFLOW))
    assert (task["driver"], task["model"]) == ("api", "openai:gpt-5")
    assert workflow["jobs"]["split-merge"]["steps"][-1]["env"] == {"OPENAI_API_KEY": "${{ secrets.OPENAI_API_KEY }}"}


def test_it_does_not_write_through_a_dangling_link(repo, call):
    (repo.root / ".github").mkdir()
    (repo.root / TASK).symlink_to(repo.beside / "elsewhere")
    with pytest.raises(SplitMergeError, match="exists"):
        call("codemod")
    assert not (repo.beside / "elsewhere").exists()


def test_when_the_second_file_cannot_be_written_the_first_is_taken_back(repo, call):
    repo.write({".github/workflows": "not a directory"})
    before = repo.fingerprint()
    with pytest.raises(NotADirectoryError):
        call("codemod", "--name", "tidy")
    assert repo.fingerprint() == before


def test_it_works_on_a_file_system_without_hard_links(repo, call, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, os.strerror(errno.EPERM))

    monkeypatch.setattr(Path, "hardlink_to", refuse)
    call("codemod")
    assert written(repo.root) == written(PROJECT / "examples/codemod")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["codemod", "--driver", "api"], "takes no --driver"),
        (["tests", "--forks"], "needs a key, and its `setup` works on a fork's code"),
        (["codex", "--forks"], "no workflow can serve forks safely"),
        (["typescript", "--merge-queue"], "started by hand"),
        (["codemod", "--name", "dismiss"], "is kept for"),
        (["typehints"], "Did you mean 'type-hints'"),
        (["repair", "--forks"], "no workflow can serve forks safely"),
        (["--forks"], "There is no task yet"),
        (["upgrade", "pydantic"], "is not NAME@VERSION"),
        (["upgrade", "a'; rm -r ~@2"], "is not NAME@VERSION"),
        (["review", "pydantic@2"], "Only `init upgrade` takes a dependency"),
        (["codemod", "--name", "../up"], "name: use up to 64 letters"),
    ],
)
def test_bad_arguments_write_nothing(repo, call, arguments, complaint):
    with pytest.raises(SplitMergeError, match=complaint):
        call(*arguments)
    assert not (repo.root / ".github").exists()


def test_a_review_with_commands_can_serve_forks_unless_its_task_file_would_run_their_code(repo, call):
    call("review")
    task = written(repo.root)[TASK] + "reproduce: pytest {files}\n"

    repo.write({TASK: task + "forks: run\n"})
    with pytest.raises(SplitMergeError, match="its `reproduce` works on a fork's code"):
        call("--forks")

    repo.write({TASK: task})
    call("--forks")
    assert "pull_request_target" in written(repo.root)[WORKFLOW]


def task_of(text):
    return build_task(read_keys(text.encode(), "task.yml"), {})


def lines(task, key):
    return [" ".join(command) for command in task.commands(key)]


@pytest.mark.parametrize(
    ("project", "source", "setup", "verify", "toolchain"),
    [
        ("uv", "*.py", "uv sync --locked", "pytest", "astral-sh/setup-uv"),
        ("npm", "*.ts", "npm ci", "npm test", "node-version: lts/*"),
        ("pnpm", "*.js", "pnpm install --frozen-lockfile", "pnpm test", "node-version-file: .nvmrc"),
        ("cargo", "*.rs", "cargo fetch", "cargo test --workspace --no-fail-fast", "rustup"),
        ("go", "*.go", "go mod download", "go test -v ./...", "go-version-file: go.mod"),
        ("maven", "*.java", "mvn -B -ntp -q --fail-never dependency:go-offline", "mvn -B -ntp test", "version: 21"),
    ],
)
def test_a_repair_is_written_for_the_project_that_is_there(repo, call, project, source, setup, verify, toolchain):
    repo.write(PROJECTS[project])
    said = call("repair")
    task = task_of(written(repo.root)[TASK])
    assert (task.kind, lines(task, "setup"), lines(task, "verify")) == ("repair", [setup], [verify])
    assert source in task.include and toolchain in written(repo.root)[WORKFLOW]
    assert "gh secret set ANTHROPIC_API_KEY --app dependabot" in said and "gitIgnoredAuthors" in said
    assert {found.status for found in examine_workflows(repo.root)} == {"ok"}


@pytest.mark.parametrize(
    ("project", "dependency", "before", "user"),
    [
        ("uv", "pydantic@2", "uv add pydantic>=2,<3", "from pydantic import BaseModel"),
        ("uv", "pytest@9.1", "uv add --group dev pytest>=9.1,<10", "import pytest"),
        ("npm", "@scope/a.b@4", "npm install --no-audit --no-fund @scope/a.b@4", "require('@scope/a.b')"),
        ("pnpm", "marked@4", "pnpm update --recursive marked@4", "import 'marked'"),
        ("cargo", "serde-json@2", "cargo add --dev serde-json@2", "use serde_json::Value;"),
        ("go", "a.org/jwt/v5@v5.0.0", "go get a.org/jwt/v5@v5.0.0", 'import "a.org/jwt/v4"'),
        ("maven", "org.slf4j:slf4j-api@2.0.9", "-Dincludes=org.slf4j:slf4j-api -DdepVersion=2.0.9", "org.slf4j.Logger"),
    ],
)
def test_an_upgrade_raises_the_version_and_selects_its_users(repo, call, project, dependency, before, user):
    repo.write(PROJECTS[project])
    call("upgrade", dependency)
    task = task_of(written(repo.root)[TASK])
    assert before in lines(task, "before")[0]
    assert re.search(task.contains, user) and not re.search(task.contains, "import os")


def test_two_projects_are_repaired_together_and_upgraded_apart(repo, call):
    repo.write(PROJECTS["uv"] | PROJECTS["npm"])
    call("repair")
    call("upgrade", "marked@4", "--name", "marked")
    assert lines(task_of(written(repo.root)[TASK]), "verify") == ["pytest", "npm test"]
    assert lines(task_of(written(repo.root)[".github/split-merge/marked.yml"]), "verify") == ["npm test"]
    with pytest.raises(SplitMergeError, match="Did you mean 'marked'"):
        call("upgrade", "markd@4", "--name", "other")


@pytest.mark.parametrize("needs", ["pytest>=8", "pytest-cov"])
def test_pytest_is_installed_from_the_extra_that_has_it(repo, call, needs):
    repo.write({"pyproject.toml": f'[project]\nname = "a"\n[project.optional-dependencies]\ntest = ["{needs}"]\n'})
    call("repair")
    task = task_of(written(repo.root)[TASK])
    assert lines(task, "setup") + lines(task, "verify") == ["uv sync --extra test", "pytest"]


def test_pytest_is_brought_along_if_the_project_does_not_name_it(repo, call):
    repo.write({"pyproject.toml": '[project]\nname = "a"\n[tool.pytest.ini_options]\n'})
    call("repair")
    assert lines(task_of(written(repo.root)[TASK]), "verify") == ["uv run --no-sync --with pytest python -m pytest"]


@pytest.mark.parametrize("pins", ["requirements.txt", "requirements/base.txt", "poetry.lock", "pdm.lock"])
def test_a_project_whose_versions_uv_would_ignore_is_not_given_to_uv(repo, call, pins):
    repo.write({"pyproject.toml": PYPROJECT, pins: ""})
    assert "put your own commands" in call("repair")


def test_a_misspelt_dependency_is_refused_rather_than_installed(repo, call):
    repo.write(PROJECTS["npm"])
    with pytest.raises(SplitMergeError, match="Did you mean 'marked'"):
        call("upgrade", "markd@4")


@pytest.mark.parametrize(
    ("files", "key", "command"),
    [
        ({"package.json": '{"workspaces": ["apps/*"]}'}, "verify", "npm test --workspaces --if-present"),
        ({"package.json": "{}", "pnpm-lock.yaml": "", "pnpm-workspace.yaml": ""}, "verify", "pnpm --recursive test"),
        ({"pyproject.toml": "[tool.uv.workspace]\n", "uv.lock": ""}, "setup", "uv sync --locked --all-packages"),
    ],
)
def test_a_repair_covers_the_members_of_a_workspace(repo, call, files, key, command):
    repo.write(files)
    call("repair")
    assert lines(task_of(written(repo.root)[TASK]), key) == [command]


def test_an_upgrade_raises_the_version_in_each_npm_workspace_that_has_it(repo, call):
    members = {"apps/a/package.json": PACKAGE, "apps/b/package.json": "{}", "apps/c/package.json": PACKAGE}
    repo.write({"package.json": '{"workspaces": ["apps/*"]}', **members})
    call("upgrade", "marked@4")
    (before,) = lines(task_of(written(repo.root)[TASK]), "before")
    assert before.endswith("--no-package-lock --workspace apps/a --workspace apps/c marked@4")


def test_an_unknown_project_is_named_as_that_and_a_broken_manifest_too(repo, call):
    assert "put your own commands" in call("repair")
    repo.write({"package.json": "{"})
    with pytest.raises(SplitMergeError, match=r"package\.json cannot be read"):
        call("repair", "--name", "second")


@pytest.mark.parametrize("project", PROJECTS)
def test_a_review_offers_fixes_and_shows_how_to_prove_findings(repo, call, project):
    repo.write(PROJECTS[project])
    call("review")
    text = written(repo.root)[TASK]
    assert task_of(text).autofix and not task_of(text).reproduce
    proving = task_of(re.sub(r"(?m)^# (?=setup|reproduce|verify|  )", "", text))
    assert proving.setup and proving.verify and "{files}" in proving.reproduce


@pytest.mark.parametrize("again", [["--forks"], ["rules", "--forks"]])
def test_forks_can_be_served_later_and_the_task_is_kept(repo, call, again):
    assert "split-merge init --forks" in call("rules", "--merge-queue", "--model", "openai:gpt-5")
    repo.write({TASK: written(repo.root)[TASK] + "min-severity: high\n"})
    task = written(repo.root)[TASK]

    assert "allow pull_request_target" in call(*again)

    workflow = yaml.load(written(repo.root)[WORKFLOW], yaml.BaseLoader)
    assert list(workflow["on"]) == ["pull_request_target", "merge_group"]
    assert written(repo.root)[TASK] == task and "OPENAI_API_KEY" in written(repo.root)[WORKFLOW]


def test_a_workflow_with_edits_of_your_own_is_not_rewritten_for_forks(repo, call):
    call("rules")
    repo.write({WORKFLOW: written(repo.root)[WORKFLOW].replace("ubuntu-latest", "our-runner")})
    before = written(repo.root)
    with pytest.raises(SplitMergeError, match="Move it away"):
        call("--forks")
    assert written(repo.root) == before
    repo.write({WORKFLOW: None})
    call("--forks")
    assert "pull_request_target" in written(repo.root)[WORKFLOW]


def test_doctor_warns_that_renovate_would_stop_updating_a_repaired_branch(repo, call):
    call("repair")
    repo.write({"renovate.json": "{}"})
    assert [found.subject for found in examine_workflows(repo.root) if found.status != "ok"] == ["renovate.json"]
    repo.write({"renovate.json": '{"gitIgnoredAuthors": ["41898282+github-actions[bot]@users.noreply.github.com"]}'})
    assert {found.status for found in examine_workflows(repo.root)} == {"ok"}


def test_include_has_only_the_kinds_of_file_that_the_project_has(repo, call):
    repo.commit(PROJECTS["npm"] | {"src/a.ts": "", "test/a.mjs": ""})
    call("repair")
    assert task_of(written(repo.root)[TASK]).include == ("*.[cm]js", "*.ts", "package.json")
