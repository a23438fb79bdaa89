"""The work tree, the home and the temporary directory of a sandboxed command."""

from tests.support.agents import APPEND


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
