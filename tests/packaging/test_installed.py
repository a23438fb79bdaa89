"""The project as a user gets it: installed outside the checkout, with none of its development dependencies."""

import json
import shlex
import sys
import tomllib

import pytest

from tests.support.act import copy_project, uv
from tests.support.agents import APPEND, DONE
from tests.support.model import Model, editor
from tests.support.repo import PROJECT, Repo

pytestmark = pytest.mark.packaging


@pytest.fixture(scope="module", params=["wheel", "git"])
def venv(request, tmp_path_factory):
    """The wheel, built from the source archive, comes with Claude Code. The git URL comes with no extra."""
    source = Repo.create(tmp_path_factory.mktemp(request.param))
    copy_project(source.root)
    source.commit({".gitignore": (PROJECT / ".gitignore").read_text()})
    if request.param == "wheel":
        uv("build", "--out-dir", source.out, cwd=source.root)
        requirement = f"{next(source.out.glob('*.whl'))}[claude]"
    else:
        requirement = f"git+{source.root.as_uri()}"
    venv = source.beside / "venv"
    uv("venv", "--python", sys.executable, venv, cwd=source.beside)
    uv("pip", "install", "--python", venv, requirement, cwd=source.beside)
    source.root.rename(source.beside / "gone")
    return venv


@pytest.fixture
def user(repo, venv):
    repo.env["PATH"] = f"{venv}/bin:/usr/bin:/bin"
    repo.change({"a.py": "a\n"})
    return repo


def test_it_runs_a_codemod_and_applies_the_edits(user):
    user.call("split-merge", "run", "--driver=command", f"--command={shlex.join(APPEND)}", "--apply")

    assert user.read("a.py") == b"a\n" + DONE


@pytest.mark.parametrize("venv", ["wheel"], indirect=True)
def test_the_claude_extra_is_all_that_a_prompt_needs(user, venv):
    with Model(editor) as model:
        user.env |= model.env
        user.call("split-merge", "run", "--prompt=Do it.", "--apply")

    assert user.read("a.py") == b"a\n" + DONE


def test_every_recipe_is_written_and_planned_with_the_built_in_agents(user):
    recipes = [file.stem for file in (PROJECT / "src/split_merge/recipes").glob("*.yml")]
    assert recipes
    user.write({"AGENTS.md": "Be brief.\n"})
    for recipe in recipes:
        user.call("split-merge", "init", recipe, "--name", recipe)
        user.commit()
        # `plan` runs `before`, and this project has no dependency to upgrade.
        task = [f"--config=.github/split-merge/{recipe}.yml", *["--before=true"] * (recipe == "upgrade")]
        plan = user.call("split-merge", "plan", *task, "--all", "--include=*.py", "--contains=a", "--json")
        assert json.loads(plan)["task"] == recipe


def test_it_knows_its_version_completes_in_a_shell_and_is_typed(user, venv):
    version = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["version"]
    completion = """eval "$(_SPLIT_MERGE_COMPLETE=bash_source split-merge)"
        COMP_WORDS=(split-merge "$@") COMP_CWORD=$#
        _split_merge_completion split-merge; echo "${COMPREPLY[@]}" """

    assert user.call("split-merge", "--version") == f"split-merge, version {version}"
    assert user.call("bash", "-c", completion, "-", "m") == "merge mcp"
    assert user.call("bash", "-c", completion, "-", "run", "--worke") == "--workers"
    assert list(venv.glob("lib/*/site-packages/split_merge/py.typed"))
