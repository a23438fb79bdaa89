"""Every command, task, workflow, program and link in the docs is run or linted."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from importlib.util import find_spec
from typing import get_args

import click
import pytest
import yaml

from split_merge.cli import options
from split_merge.cli.main import cli
from split_merge.drivers.api.endpoint import URLS
from split_merge.model.errors import ErrorKind
from split_merge.model.finding import Candidate
from split_merge.model.result import Attempt, FileResult, Result, SkipReason
from split_merge.model.task import KEY_GROUPS, KEYS
from split_merge.recipes import RECIPES
from split_merge.task.task_file import build_task
from split_merge.task.yaml_file import read_keys
from tests.autofix.shop import Reviewer, job, start
from tests.support.act import Act, program
from tests.support.model import Model, answer, call, claims, together
from tests.support.repo import PROJECT

PAGES = [PROJECT / "README.md", PROJECT / "CHANGELOG.md", *sorted((PROJECT / "docs").glob("*.md"))]
VERSION = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["version"]


def blocks(language):
    return [block for page in PAGES for block in re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())]


COMMANDS = [line for block in blocks("sh") for line in block.replace("\\\n", " ").splitlines() if line.strip()]
WORKFLOWS = [block for block in blocks("yaml") if "jobs:" in block]
STEPS = [block for block in blocks("yaml") if block.startswith("- uses:")]
(HOOK,) = (block for block in blocks("yaml") if block.startswith("repos:"))
REVIEWER = Reviewer()


def parse(arguments):
    """Have the real parser and the task model read a command line, without running it."""
    command = cli.get_command(click.Context(cli), arguments[0])
    flags = command.make_context(arguments[0], arguments[1:]).params
    overrides = options.read_options({}, flags).keys if arguments[0] != "init" else {}
    return build_task(None, {"prompt": "From the file.", **overrides})


@pytest.mark.parametrize("line", COMMANDS)
def test_a_command_is_one_that_exists(line):
    match shlex.split(re.sub(r"^uv run (--no-dev --with ruff )?", "", line), comments=True):
        case ["split-merge", *arguments] | ["claude", "mcp", "add", _, "--", "split-merge", *arguments]:
            assert parse(arguments)
        case ["python", "-m", module, *_]:
            assert find_spec(module)
        case ["bash", path] | ["python", path, *_] | ["pytest", path]:
            assert (PROJECT / path).exists()
        case ["pytest", "-m", marker]:
            assert f'"{marker}: ' in (PROJECT / "pyproject.toml").read_text()
        case ["uv", "tool", "install", requirement]:
            project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
            name, extras = re.match(r"(.+)\[(.+)\] @ git\+https://", requirement).groups()
            assert name == project["name"]
            assert project["optional-dependencies"].keys() >= set(extras.split(","))
        case ["git", "apply", patch]:
            assert patch.endswith(("/changes.patch", "/rejected.patch"))
        case other:
            assert other in (["pytest"], ["git", "diff"], ["uv", "sync"])


def test_the_readmes_first_command_does_the_main_job_with_no_key(repo):
    shutil.copytree(PROJECT / "examples/quickstart", repo.root / "examples/quickstart")
    repo.commit()

    ran = repo.cli(*shlex.split(COMMANDS[0].partition(" split-merge ")[2]))

    assert ran.status == 0
    assert "edits to 3 files are proposed" in ran.stdout
    assert "+    def dearest(self) -> str | None:" in (ran.out / "changelog.md").read_text()


@pytest.mark.parametrize("block", [block for block in blocks("yaml") if block not in [*WORKFLOWS, *STEPS, HOOK]])
def test_a_task_loads(block):
    """A block may show only the keys that its section is about, so it is given what those keys need."""
    rest = {"prompt": "From the file."}
    if "reproduce" in block:
        rest["kind"] = "review"
    if block == "fail-on: reproduced\n":
        rest["reproduce"] = "pytest {files}"
    assert build_task(read_keys(block, "task.yml"), rest)


def test_the_pre_commit_hook_is_one_that_ships():
    (hook,) = yaml.safe_load((PROJECT / ".pre-commit-hooks.yaml").read_text())
    (example,) = yaml.safe_load(HOOK)["repos"]
    assert example["hooks"] == [{"id": hook["id"]}]
    assert example["rev"] == f"v{VERSION}"


@pytest.mark.parametrize("block", STEPS)
def test_a_step_gives_only_real_inputs(block):
    (step,) = (step for step in yaml.safe_load(block) if step["uses"] == "org/split-merge-action@v1")
    assert step["with"].keys() <= yaml.safe_load((PROJECT / "action.yml").read_text())["inputs"].keys()


@pytest.mark.parametrize("block", WORKFLOWS)
def test_a_workflow_passes_actionlint_and_gives_only_real_inputs(block):
    inputs = yaml.safe_load((PROJECT / "action.yml").read_text())["inputs"]
    steps = [step for job in yaml.safe_load(block)["jobs"].values() for step in job["steps"]]
    (ours,) = (step for step in steps if step["uses"] == "org/split-merge-action@v1")
    assert ours["with"].keys() <= inputs.keys()
    keys = {key: value for key, value in ours["with"].items() if key in KEYS}
    assert build_task(None, {"prompt": "From the file.", **keys})
    linted = subprocess.run([program("actionlint"), "-"], input=block, capture_output=True, text=True)
    assert linted.returncode == 0, linted.stdout


def reviewer(talk):
    """`Act.run` takes a script only as a function at the top level of a module."""
    return REVIEWER(talk)


def test_the_readmes_workflow_as_it_stands_blocks_a_bug_and_suggests_its_fix(repo):
    workflow = WORKFLOWS[0]
    assert workflow in (PROJECT / "README.md").read_text()
    start(repo)
    act = Act(repo)

    run = act.run(workflow, model=reviewer)

    assert run.status == 1, run.log
    (comment,) = run.comments
    assert "Failed: 1 finding to resolve, 1 fix ready" in comment["body"]
    (thread,) = act.github.threads
    assert "```suggestion\ndef add_1(x): return x + 1\n" in thread["body"]


@pytest.mark.parametrize("block", blocks("python"), ids=lambda block: block.split("\n")[0])
def test_a_program_runs(repo, block):
    repo.commit({"a.py": "x=1\n"})
    assert "Traceback" not in repo.call(sys.executable, "-c", block)


def test_the_examples_of_the_protocol_are_json():
    assert all("subagent_id" in json.loads(block) for block in blocks("json"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("errors.md", get_args(ErrorKind)),
        ("recipes.md", RECIPES),
        ("drivers.md", URLS),
        ("results.md", get_args(SkipReason)),
        ("results.md", [*Result.model_fields, *Result.model_computed_fields]),
        ("results.md", [*FileResult.model_fields, *Attempt.model_fields, *Candidate.model_fields]),
    ],
)
def test_every_name_is_documented(page, names):
    text = (PROJECT / "docs" / page).read_text()
    assert [name for name in names if f"`{name}`" not in text] == []


def test_the_readme_leads_to_every_page():
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(PROJECT)})" not in PAGES[0].read_text()] == []


def test_the_changelog_starts_with_this_release():
    assert re.search(r"(?m)^## (.*)", (PROJECT / "CHANGELOG.md").read_text())[1] == VERSION


def test_the_architecture_names_only_definitions_that_exist():
    text = (PROJECT / "docs/architecture.md").read_text()
    named = re.findall(r"`(\w+)`\s+in\s+`(\w+/\w+\.py)`", text)
    assert ("checks_of", "edit/check.py") in named
    for name, path in named:
        assert re.search(rf"(?m)^ *(class |def |async def )?{name}\b", (PROJECT / "src/split_merge" / path).read_text())


def test_the_architecture_names_only_files_that_exist():
    named = re.findall(r"`((?:\w+/)+(?:\w+\.py)?)`", (PROJECT / "docs/architecture.md").read_text())
    roots = (PROJECT, PROJECT / "src/split_merge")
    assert named
    assert [path for path in named if not any((root / path).exists() for root in roots)] == []


def test_every_key_is_in_one_group():
    assert sorted(key for keys in KEY_GROUPS.values() for key in keys) == sorted(KEYS)


@pytest.mark.parametrize("name", ["run", "plan", "merge", "doctor", "mcp"])
def test_help_lists_the_keys_by_group_after_the_commands_own_flags(name):
    command = cli.get_command(click.Context(cli), name)
    own, *groups = command.get_help(click.Context(command)).split("\nTask keys (")

    assert "--config FILE" in own
    assert not re.search(r"(?m)^  [^ -]", own.partition("Options:")[2])
    assert [tuple(re.findall(r"(?m)^  --([\w-]+)", group)) for group in groups] == list(KEY_GROUPS.values())


def without_figures(output):
    """Times, costs and tokens differ from run to run."""
    return re.sub(r"(\d+m )?[\d.]+s\b|\$[\d.]+|[\d,]+ tokens", "#", output)


def assert_shown(sample, printed):
    """The output has the sample's lines, in their order. A line of `...` stands for any that the sample leaves out."""
    parts = (re.escape(part) for part in re.split(r"(?m)^\.\.\.\n", without_figures(sample)))
    assert re.search(".*".join(parts), without_figures(printed), re.DOTALL), printed


def follow(repo, guide, script, by_hand=None):
    """Do what a guide says, in order, with the real Claude Code. Gives each command with its exit status and output.

    A Markdown block is AGENTS.md, a YAML block says in its first line where it goes, and a text block is output of
    the last block of commands. A console block shows a program that the test does not run. `by_hand` maps a
    command to a function that does what the guide's prose asks for before that command.
    """
    steps, printed = [], ""
    with Model(script) as model:
        for language, block in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", (PROJECT / "docs" / guide).read_text()):
            if language == "markdown":
                repo.write({"AGENTS.md": block})
            elif block == HOOK:
                repo.write({".pre-commit-config.yaml": block})
            elif language == "yaml":
                verb, path = re.match(r"# (Add to|Replace) (\S+)", block).groups()
                repo.write({path: (repo.read(path).decode() if verb == "Add to" else "") + block})
            elif language == "text":
                assert_shown(block, printed)
            elif language != "console":
                printed = ""
                for line in block.splitlines():
                    if by_hand and line in by_hand:
                        by_hand[line]()
                    env = {**repo.env, **model.env}
                    ran = subprocess.run(shlex.split(line), cwd=repo.root, env=env, capture_output=True, text=True)
                    steps.append((line, ran.returncode, ran.stdout + ran.stderr))
                    printed += ran.stdout + ran.stderr
    print(*(f"$ {line}\n{output}" for line, _, output in steps), sep="\n")
    return steps


def failures(steps):
    return {line: status for line, status, _ in steps if status}


def editing(rewrite):
    """A model that gives each of its files to `rewrite`, along with the conversation."""

    def script(talk):
        if talk.works_alone:
            return answer(files=[], notes="I found nothing to change.")
        contents = {path: rewrite(talk, path, talk.content(path)) for path in talk.paths}
        writes = (call("Write", file_path=path, content=content) for path, content in contents.items())
        return answer(files=claims(talk.paths), notes="") if talk.turn else together(*writes)

    return script


def test_the_guide_to_reviews_finds_a_broken_rule_on_the_branch_and_in_its_history(repo):
    hole = 'db.execute("SELECT * FROM orders WHERE customer = " + customer)'
    message = "The value goes into the SQL text, so a quote in it changes the query. Pass it as a parameter."
    repo.change({"shop/orders.py": f"def find_orders(db, customer):\n    return {hole}\n"})
    finding = {
        "path": "shop/orders.py",
        "line": 2,
        "quote": hole,
        "severity": "high",
        "message": message,
        "rule": "AGENTS.md:3",
    }

    def script(talk):
        assert "Never build SQL" in talk.text
        if talk.role == "searcher":
            return answer(findings=[finding for path in talk.paths if path == "shop/orders.py"])
        (candidate,) = talk.candidates
        return answer(rulings=[{"id": candidate["id"], "keep": True, "reason": "It breaks the rule."}])

    def commit_the_task_to_main():
        repo.git("switch", "-q", "main")
        repo.commit()
        repo.git("switch", "-q", "feature")
        repo.git("merge", "-q", "--no-edit", "main")

    steps = follow(repo, "guide-rules.md", script, {"split-merge plan --base main": commit_the_task_to_main})

    assert failures(steps) == {"split-merge run --base main --no-autofix": 1}
    assert steps[-1][0].startswith("split-merge replay")
    assert message in steps[-1][2]


def test_the_guide_to_fixing_repairs_a_slip_and_applies_the_edits(repo):
    source = "def double(n):\n    return n * 2\n"
    repo.change({f"shop/{name}.py": source for name in ("receipt", "stock", "tax")})

    def rewrite(talk, path, content):
        if "one-line docstring" in talk.text:
            return content.replace(":\n", ":\n    '''Double it.'''\n")
        slips = path == "shop/tax.py" and "Incompatible" not in talk.prompt
        return f"def double(n: float) -> {'int' if slips else 'float'}:\n    return n * 2\n"

    assert failures(follow(repo, "guide-fix.md", editing(rewrite))) == {}
    assert repo.read("shop/tax.py") == b'def double(n: float) -> float:\n    """Double it."""\n    return n * 2\n'


def test_the_guide_to_migrating_ends_with_every_file_done_and_none_paid_for_twice(repo):
    paths = [f"{directory}/m{number}.py" for directory in ("billing", "shop") for number in range(6)]
    repo.commit(dict.fromkeys(paths, "from datetime import datetime\nnow = datetime.utcnow()\n"))
    new = "from datetime import datetime, timezone\nnow = datetime.now(timezone.utc)\n"
    finished = []

    def rewrite(talk, path, content):
        """Only the stronger model can do the last file."""
        if len(finished) == len(paths) - 1 and "opus" not in talk.body["model"]:
            return f"{content}# Later.\n"
        finished.extend([path] * (talk.turn == 0))
        return new

    steps = follow(repo, "guide-migrate.md", editing(rewrite))

    assert failures(steps) == {"split-merge run --all --out ../sweep": 1}
    assert sorted(finished) == paths
    assert {repo.read(path).decode() for path in paths} == {new}


def test_the_guide_to_proofs_shows_what_its_task_prints(repo):
    guide = (PROJECT / "docs/guide-prove.md").read_text()
    task = yaml.safe_load(re.search(r"(?ms)^```yaml\n(.*?)^```", guide)[1])
    shown = next(block for block in re.findall(r"(?ms)^```text\n(.*?)^```", guide) if "fix ready" in block)
    source = 'def page_count(items, size):\n    """Count the pages."""\n    return {}\n'
    right, wrong = "-(-len(items) // size)", "len(items) // size + 1"
    test = "from shop.paging import page_count\n\n\ndef test_count():\n    assert page_count(range({}), 10) == 2\n"
    base = {"shop/paging.py": source.format(right), "conftest.py": "", "tests/test_paging.py": test.format(15)}
    repo.change({"shop/paging.py": source.format(wrong)}, {".gitignore": "__pycache__\n", **base})
    message = "When the items fill their pages exactly, this counts an empty page too."
    finding = {"path": "shop/paging.py", "line": 3, "quote": wrong, "severity": "high", "message": message}

    def write(path, content, summary):
        done = answer(files=claims([path], summary=summary))
        return together(call("Write", file_path=path, content=content), done)

    def script(talk):
        match job(talk):
            case "searcher":
                return answer(findings=[finding])
            case "judge":
                return answer(rulings=[{"id": talk.candidates[0]["id"], "keep": True, "reason": "It does."}])
            case "prover":
                return write("tests/test_full_pages.py", test.format(20), "Count full pages.")
            case "judge-test":
                return answer(verdict="shows_defect", reason="It counts three pages.")
            case "judge-fix":
                return answer(verdict="fixed", reason="It rounds up.")
        if not talk.turn:
            return call("Read", file_path="shop/paging.py")
        summary = "Round the number of pages up, so that a full last page adds none."
        return write("shop/paging.py", source.format(right), summary)

    # pytest is on PATH already, so there is nothing for `setup` to install.
    del task["setup"]
    with Model(script) as model:
        ran = repo.cli("run", *repo.task_file(**task, driver="api"), "--apply", env=model.env)

    assert ran.status == 1
    assert [part for part in shown.split("\n\n") if part not in ran.stdout] == []
    assert repo.read("shop/paging.py").decode() == source.format(right)
