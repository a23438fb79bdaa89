"""Real package managers in the sandbox, and toolchains laid out under a home as their installers do it."""

import json
import os
import subprocess
import sys

import pytest

from split_merge.process.environment import Environment
from tests.support.act import program

PYPROJECT = """\
[project]
name = "shop"
version = "1"
dependencies = ["six", "pytest"]
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
"""
POM = "<project><modelVersion>4.0.0</modelVersion>{}</project>"
PARENT = "<groupId>shop</groupId><artifactId>parent</artifactId><version>1</version>"
CENTRAL = "<repositories><repository><id>central</id><url>file:repository</url></repository></repositories>"
PROJECTS = {
    "mvn": (
        "mvn -B validate",
        ["sh", "-c", "mvn -B --offline validate | grep 'Building shop 222'"],
        "pom.xml",
        {
            "pom.xml": POM.format(
                f"<parent>{PARENT}<relativePath/></parent><artifactId>shop</artifactId><version>111</version>{CENTRAL}"
            ),
            "repository/shop/parent/1/parent-1.pom": POM.format(f"{PARENT}<packaging>pom</packaging>"),
        },
    ),
    "uv": (
        "uv sync",
        "uv run pytest -q",
        "src/shop/__init__.py",
        {
            "pyproject.toml": PYPROJECT,
            "src/shop/__init__.py": "import six\nPRICE = 111\n",
            "tests/test_shop.py": "import shop\ndef test_price():\n    assert shop.PRICE == 222\n",
        },
    ),
    "npm": (
        "npm install --no-audit",
        "npm test",
        "shop.js",
        {
            "package.json": json.dumps({"dependencies": {"is-number": "7.0.0"}, "scripts": {"test": "node shop.js"}}),
            "shop.js": "require('is-number'); require('assert').equal(111, 222)\n",
        },
    ),
    "cargo": (
        "cargo fetch",
        "cargo test",
        "src/lib.rs",
        {
            "Cargo.toml": '[package]\nname = "shop"\nversion = "1.0.0"\nedition = "2021"\n',
            "src/lib.rs": "#[test]\nfn price() { assert_eq!(111, 222) }\n",
        },
    ),
    "go": (
        "go mod tidy",
        "go run .",
        "main.go",
        {
            "go.mod": "module shop\n\ngo 1.21\n",
            "main.go": "package main\n\nfunc main() { if 111 != 222 { panic(1) } }\n",
        },
    ),
}


@pytest.mark.downloads
@pytest.mark.parametrize("sandbox", ["online", True])
@pytest.mark.parametrize("tool", PROJECTS)
def test_a_project_is_set_up_and_checked_and_no_cache_of_the_user_is_written(repo, bwrap, tool, sandbox):
    program(tool)
    setup, check, source, files = PROJECTS[tool]
    ignored = ".venv\nuv.lock\nnode_modules\npackage-lock.json\ntarget\nCargo.lock\n"
    repo.commit({**files, ".gitignore": ignored})
    caches = repo.beside / "caches"
    variables = {name: str(caches / name) for name in ("UV_CACHE_DIR", "CARGO_HOME", "GOCACHE", "XDG_CACHE_HOME")}
    repo.env = Environment(os.environ).for_check(()) | variables | {"TMPDIR": repo.env["TMPDIR"]}
    command = ["sed", "-i", "s/111/222/", "{files}"]
    task = repo.task_file(sandbox=sandbox, driver="command", command=command, setup=setup, check=check, retries=0)

    ran = repo.cli("run", *task, "--no-cache", source)

    assert (ran.status, ran.states) == (0, {source: "edited"}), ran.stderr
    assert not caches.exists()


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def test_toolchains_under_the_home_directory_work(repo, run_as):
    home = repo.beside / "home"
    # A version manager's shim, a proxy that looks in $HOME, and a global npm package behind an alias.
    script(home / ".pyenv/shims/shimmed", f"exec {home}/.pyenv/versions/1/bin/real")
    script(home / ".pyenv/versions/1/bin/real", "true")
    script(home / ".cargo/bin/proxied", 'touch ~/.cargo/registry && exec "$HOME/.rustup/toolchains/stable/real"')
    script(home / ".rustup/toolchains/stable/real", "true")
    script(home / ".nvm/v22/lib/node_modules/tool/cli.js", 'test -e "$(dirname "$(realpath "$0")")/../other"')
    (home / ".nvm/v22/lib/node_modules/other").touch()
    link(home / ".nvm/v22/bin/aliased", "../lib/node_modules/tool/cli.js")
    link(home / ".nvm/current", "v22")
    # As `uv tool` and pipx do it: a link into an environment, whose Python is a link to yet another place.
    environment = home / ".local/share/uv/tools/tool"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    script(environment / "bin/installed", f"exec {environment}/bin/python -c 'import json'")
    link(home / ".local/bin/installed", environment / "bin/installed")
    script(home / ".local/share/uv/python/cpython-3.99/bin/python3.99", "mkdir -p ~/.local/share/uv/python/another")
    script(repo.beside / "elsewhere/by-path", "true")
    repo.change({"a.txt": "a\n"})
    on_path = [home / name for name in (".pyenv/shims", ".cargo/bin", ".nvm/current/bin", ".local/bin")]
    repo.env["PATH"] = ":".join(map(str, [*on_path, *repo.env["PATH"].split(":")[1:]]))
    command = ["sh", "-exc", "shimmed; proxied; aliased; installed; python3.99; git log -p; echo b >> a.txt"]
    task = repo.task_file(sandbox=True, driver="command", command=command, check=[repo.beside / "elsewhere/by-path"])

    ran = run_as(*task)

    assert (ran.status, ran.states) == (0, {"a.txt": "edited"}), ran.stderr


def test_history_can_be_read_in_a_linked_work_tree_of_a_clone_that_borrows_its_objects(repo, bwrap):
    repo.change({"a.txt": "a\n"})
    repo.git("clone", "-q", "--shared", ".", repo.beside / 'clone "é"')
    repo.at(repo.beside / 'clone "é"').git("worktree", "add", "-q", "--detach", repo.beside / "tree")
    task = repo.task_file(sandbox=True, driver="command", command="git log -p", retries=0)

    ran = repo.at(repo.beside / "tree").cli("run", *task, "--all")

    assert ran.status == 0, ran.stderr
