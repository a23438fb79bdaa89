"""A project that an earlier step installed from the checkout must not stand in for the edited one."""

import sys

import pytest

from split_merge import SplitMergeError
from tests.support.act import uv
from tests.support.agents import writing
from tests.support.repo import states

pytestmark = pytest.mark.downloads

SETUPTOOLS = '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"\n'
HATCH = '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'
PROJECT = '[project]\nname = "shop"\nversion = "1"\n'
RENAMED = '[tool.setuptools]\npackages = ["shop"]\npackage-dir = {shop = "lib"}\n'
COMPILED = '[tool.setuptools]\next-modules = [{name = "shop.fast", sources = ["fast.c"]}]\n'


def install(repo, files, *how):
    """Commit a project, and install it in an environment that is first on PATH."""
    repo.commit({**files, "tests/check.py": "import shop\n", ".gitignore": "build\n*.egg-info\n*.so\n"})
    environment = repo.beside / "environment"
    uv("venv", "--python", sys.executable, environment, cwd=repo.beside)
    uv("pip", "install", "--python", environment, *how, cwd=repo.root)
    repo.env["PATH"] = f"{environment}/bin:{repo.env['PATH']}"


def run(repo, path, content, **keys):
    return repo.run(
        writing({path: content}), select={"paths": [path]}, verify="python tests/check.py", retries=0, **keys
    )


@pytest.mark.parametrize(
    ("backend", "directory", "path", "flags"),
    [
        (SETUPTOOLS, ".", "src/shop/__init__.py", []),
        (SETUPTOOLS, ".", "src/shop/__init__.py", ["-e"]),
        (SETUPTOOLS, ".", "shop/__init__.py", []),
        (SETUPTOOLS, ".", "shop/__init__.py", ["-e"]),
        (SETUPTOOLS, ".", "shop.py", ["-e"]),
        (HATCH, ".", "shop/__init__.py", ["-e"]),
        (HATCH, "./back end", "back end/src/shop/__init__.py", []),
    ],
    ids=["src", "src by .pth", "flat", "flat by finder", "one module", "flat by .pth", "below the root"],
)
def test_the_checks_import_the_edited_code(repo, bwrap, backend, directory, path, flags):
    install(repo, {f"{directory}/pyproject.toml": PROJECT + backend, path: "PRICE = 1\n"}, *flags, directory)

    for sandbox in ("online", False):
        assert states(run(repo, path, b"raise SystemExit(1)\n", sandbox=sandbox)) == {path: "verify_failed"}
        assert run(repo, path, b"PRICE = 2\n", sandbox=sandbox).passed


def test_also_if_the_installed_copy_came_from_another_clone(repo):
    files = {"pyproject.toml": PROJECT + HATCH, "src/shop/__init__.py": "PRICE = 1\n"}
    repo.at(repo.beside / "clone").write(files)
    install(repo, files, repo.beside / "clone")

    assert not run(repo, "src/shop/__init__.py", b"raise SystemExit(1)\n").passed


@pytest.mark.parametrize(
    ("settings", "path", "flags"),
    [(RENAMED, "lib/__init__.py", []), (RENAMED, "lib/__init__.py", ["-e"]), (COMPILED, "src/shop/__init__.py", [])],
    ids=["renamed", "renamed by finder", "compiled"],
)
def test_a_copy_that_the_workspace_cannot_replace_stops_the_run_before_any_subagent(repo, settings, path, flags):
    install(repo, {"pyproject.toml": PROJECT + SETUPTOOLS + settings, path: "", "fast.c": "int fast;\n"}, *flags, ".")
    calls = []

    async def driver(assignment):
        calls.append(assignment)

    with pytest.raises(SplitMergeError, match="would test the unedited code"):
        repo.run(driver, select={"paths": [path]}, verify="python tests/check.py")
    assert not calls


def test_an_application_with_no_modules_is_no_obstacle(repo):
    files = {"pyproject.toml": PROJECT + SETUPTOOLS + "[tool.setuptools]\npy-modules = []\n", "main.py": ""}
    install(repo, files, "-e", ".")

    assert repo.run(writing({"main.py": b"1\n"}), select={"paths": ["main.py"]}, verify="python main.py").passed
