"""The work tree, the home and the temporary directory of a sandboxed command."""

import uuid
from pathlib import Path

import pytest

from tests.support.agents import APPEND
from tests.support.runs import sh


def run_with(repo, **commands):
    repo.commit({"a.txt": "a\n"})
    return repo.run(driver="command", command=APPEND, sandbox="online", select={"everything": True}, **commands)


def test_a_file_can_be_renamed_between_them(repo, bwrap):
    program = "import os; os.rename('a.txt', t := os.environ['TMPDIR'] + '/a'); os.link(t, os.path.expanduser('~/a'))"
    assert run_with(repo, verify=["python", "-c", f"{program}; os.rename(t, 'a.txt')"]).passed


def test_a_link_in_place_of_the_work_tree_is_not_followed(repo, bwrap):
    outside = repo.beside / "outside"
    outside.mkdir()
    (outside / "kept.txt").write_text("kept")
    swap = f"cd .. && mv work gone && ln -s {outside} work"

    result = run_with(repo, verify=[["sh", "-c", swap], ["true"]])

    assert not result.passed
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"kept.txt": "kept"}


def test_a_socket_fits_into_the_temporary_directory_however_deep_the_runner_lies(repo, bwrap):
    runner = repo.beside / "home/actions-runner/_work/_temp"
    runner.mkdir(parents=True)
    repo.env["RUNNER_TEMP"] = str(runner)
    program = "import os, socket; socket.socket(socket.AF_UNIX).bind(os.environ['TMPDIR'] + '/' + 'x' * 80)"

    assert run_with(repo, verify=["python", "-c", program]).passed


def test_the_usual_temporary_directories_can_be_written_and_are_private(repo, bwrap):
    files = [Path(directory, f"canary-{uuid.uuid4()}") for directory in ("/tmp", "/var/tmp", "/dev/shm")]

    assert run_with(repo, verify=["touch", *map(str, files)]).passed
    assert not any(file.exists() for file in files)


@pytest.mark.parametrize("directory", [".local/bin", "go/bin"])
@pytest.mark.parametrize("user_has_one", [False, True])
def test_a_program_that_setup_installs_into_the_home_is_found(repo, bwrap, directory, user_has_one):
    """pip installs there when Python itself is read-only, and so do pipx, `uv tool` and `go install`."""
    users = repo.beside / "home" / directory
    verify = [["installed"]]
    if user_has_one:
        users.mkdir(parents=True)
        (users / "earlier").write_text("#!/bin/sh\n")
        (users / "earlier").chmod(0o755)
        repo.env["PATH"] += f":{users}"
        verify += [["earlier"], sh(f"~/{directory}/earlier")]
    setup = sh(f"mkdir -p ~/{directory} && cd ~/{directory} && echo '#!/bin/sh' > installed && chmod +x installed")

    result = run_with(repo, setup=setup, verify=verify)

    assert result.passed, (result.error, result.files)
    assert not (users / "installed").exists()
