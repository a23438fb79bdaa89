"""`split-merge apply` writes all of a run's edits or none."""

import contextlib
import itertools
import json
import os
import signal
import stat
import sys
import time
from types import SimpleNamespace

import pytest

from split_merge.model.errors import SplitMergeError
from split_merge.model.files import edits_digest
from split_merge.model.values import fingerprint
from tests.support.agents import DONE, append_done, honest, numbered_files, write_and_report
from tests.support.applying import apply, assert_lands
from tests.support.runs import ALL

EDITS = {"a": b"A\n", "gone/b": None, "on": b"c\n", "off": b"D\n", "z/deep/a": b"new\n", "z/deep/on": b""}


@pytest.fixture
def ran(repo):
    """A run that edits, deletes, creates and changes modes."""
    repo.write({"a": "a\n", "gone/b": "b\n", "on": "c\n", "off": "d\n"})
    (repo.root / "off").chmod(0o755)
    repo.commit()

    async def driver(assignment):
        (assignment.workspace / "on").chmod(0o755)
        (assignment.workspace / "off").chmod(0o644)
        return write_and_report(assignment, EDITS)

    assert repo.run(driver, select=ALL, companions=["z/deep/{name}"], allow_damage=["mode"], workers=1).passed
    return repo


def assert_refused(repo, message, **options):
    before = repo.fingerprint()
    with pytest.raises(SplitMergeError, match=message):
        apply(repo, **options)
    assert repo.fingerprint() == before


def test_new_deleted_and_mode_changed_files_land_once(ran):
    assert_lands(ran, EDITS)
    before = ran.fingerprint()

    assert apply(ran) == "The edits were already applied."
    assert ran.fingerprint() == before
    assert [os.access(ran.root / name, os.X_OK) for name in ("on", "off")] == [True, False]


def test_private_files_stay_private_and_an_emptied_directory_goes(ran):
    for name, bits in {"a": 0o400, "on": 0o640, "off": 0o700}.items():
        (ran.root / name).chmod(bits)

    assert apply(ran) == "Applied the edits to 6 files."
    assert [stat.S_IMODE((ran.root / name).stat().st_mode) for name in ("a", "on", "off")] == [0o400, 0o750, 0o600]
    assert not (ran.root / "gone").exists()


def test_one_stale_file_stops_them_all(ran):
    ran.git("config", "core.ignoreStat", "true")
    for path, content in [
        ("a", "b\n"),
        ("a", None),
        ("gone/b", "changed\n"),
        ("z/deep/a", "mine\n"),
        ("z/deep/a/b", ""),
    ]:
        ran.write({path: content})
        assert_refused(ran, f"Nothing was written: these files are not as the run found them: {path[:8]}\\.")
        ran.git("clean", "-fdq")
        ran.write({"a": "a\n", "gone/b": "b\n"})


def test_a_write_that_fails_midway_is_undone(ran):
    ran.write({"z": "a file where the last edits need a directory\n"})

    assert_refused(ran, "Nothing was written: .*Not a directory")


@pytest.mark.parametrize(("link", "target"), [("a", "../outside/a"), ("z", "../outside"), ("z", "z"), ("z", ".git")])
def test_nothing_is_written_through_a_link(ran, link, target):
    outside = ran.at(ran.beside / "outside")
    outside.write({"a": "a\n"})
    (ran.root / link).unlink(missing_ok=True)
    (ran.root / link).symlink_to(target)

    assert_refused(ran, "go through a symbolic link")
    assert outside.fingerprint() == {outside.root / "a": b"a\n"}


def test_a_forged_folder_cannot_name_a_path_outside_the_work_tree(ran):
    original = (ran.out / "result.json").read_text()
    (ran.out / "changes.patch").unlink()

    def forge(path):
        result = json.loads(original.replace('"z/deep/a"', json.dumps(path)))
        del result["checksum"]
        edits = [(file["path"], file["before_sha256"], file["sha256"], file["mode"]) for file in result["files"]]
        result["digest"] = edits_digest(edits)
        (ran.out / "result.json").write_text(json.dumps({**result, "checksum": fingerprint(result)}))

    for path in (
        "../escaped",
        "z/../../escaped",
        str(ran.beside / "escaped"),
        ".git/hooks/pre-commit",
        "z/.GIT/config",
    ):
        forge(path)
        assert_refused(ran, "not a valid result")
    forge("z/deep/on/under-a-file")
    assert_refused(ran, "fit in no one tree")
    forge("harmless")
    apply(ran)

    assert ran.read("harmless") == b"new\n"
    assert not (ran.beside / "escaped").exists()


def test_a_run_with_failures_needs_partial(repo):
    repo.commit({"good/a": "1\n", "bad/b": "2\n"})

    async def driver(assignment):
        return append_done(assignment) if assignment.paths == ("good/a",) else "Done!"

    repo.run(driver, select={"paths": ["bad"]}, retries=0)
    assert_refused(repo, "The run has failures")
    repo.run(driver, select=ALL)
    assert_refused(repo, "The run has failures.*--partial")
    applied = repo.cli("apply", repo.out, "--partial")

    assert (applied.status, applied.stdout) == (0, "Applied the edits to 1 file.\n")
    assert (repo.read("good/a"), repo.read("bad/b")) == (b"1\n" + DONE, b"2\n")


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT], ids=["kill -9", "Ctrl-C"])
@pytest.mark.parametrize("moment", ["checking out", "swapping", "checking again"])
def test_a_signal_leaves_all_or_nothing_and_no_litter(repo, number, moment):
    files = numbered_files(100)
    repo.commit(files)
    repo.run(honest, select=ALL, workers=1)
    first, last, reached = min(files), max(files), repo.beside / "reached"
    old = repo.fingerprint()
    new = old | {repo.root / path: content.encode() + DONE for path, content in files.items()}
    # A filter holds git at the moment wanted. The swap calls no git, so there the test has to watch.
    hold = f"touch {reached}; while test -e {reached}; do sleep 0.05; done"
    filters = {
        "checking out": {"smudge": f"touch {reached}; sleep 600"},
        "swapping": {},
        "checking again": {"smudge": "cat; echo", "clean": f"if grep -q done {first}; then {hold}; fi; grep ."},
    }[moment]
    if moment == "checking again":
        new[repo.root / last] += b"\n"
    (repo.beside / "attributes").write_text(f"{last} filter=hold\n")
    repo.git("config", "--global", "core.attributesFile", repo.beside / "attributes")
    for name, command in filters.items():
        repo.git("config", "--global", f"filter.hold.{name}", command)

    def swapping():
        with contextlib.suppress(FileNotFoundError):
            return repo.read(first).endswith(DONE)

    with repo.start("apply", repo.out, start_new_session=True) as process:
        wait_until(swapping if moment == "swapping" else reached.exists)
        os.killpg(process.pid, number)
        reached.unlink(missing_ok=True)
        _, stderr = process.communicate()
    wait_until(lambda: not any((repo.beside / "tmp").iterdir()) and not list(repo.root.glob(".git/split-merge-*")))

    assert "Traceback" not in stderr
    assert repo.fingerprint() == (old if moment == "checking out" else new)
    if number == signal.SIGINT and moment != "swapping":
        assert process.returncode == (130 if moment == "checking out" else 0)


DYING = """#!{python} -IS
import errno, os, runpy, sys
steps = iter(range({steps}))
def hook(event, arguments):
    if event == "os.rename" and {apart} and "/.git/" in str(arguments[0]):
        raise OSError(errno.EXDEV, "Another file system")
    touches = event in ("os.rename", "os.remove", "os.chmod") and any("/repo/src" in str(one) for one in arguments)
    if touches and next(steps, None) is None:
        os.kill(os.getpid(), 9)
sys.addaudithook(hook)
sys.argv = sys.argv[3:]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.mark.parametrize("apart", [False, True], ids=["one file system", "two"])
def test_a_swap_that_is_killed_at_any_step_loses_no_file_and_another_finishes(repo, monkeypatch, apart):
    repo.commit({"src/a.js": "a\n", "src/b.ts": "b\n"})
    repo.run(honest, select=ALL, rename="{dir}/{stem}.ts")
    done = {"a.ts": b"a\n" + DONE, "b.ts": b"b\n" + DONE}
    python = repo.beside / "python"

    def files():
        return {path.name: path.read_bytes() for path in (repo.root / "src").iterdir()}

    def apply_with(steps):
        python.write_text(DYING.format(python=sys.executable, steps=steps, apart=apart))
        python.chmod(0o755)
        try:
            return apply(repo)
        except SplitMergeError as error:
            return str(error)

    monkeypatch.setattr("split_merge.git.apply.sys", SimpleNamespace(executable=str(python)))
    for steps in itertools.count():
        if "run `split-merge apply` to finish" not in apply_with(steps):
            break
        assert files().get("a.js") == b"a\n" or files()["a.ts"] == done["a.ts"]
        assert files()["b.ts"] in (b"b\n", done["b.ts"])
        apply_with(100)
        assert files() == done
        assert not list(repo.root.glob(".git/split-merge-*"))
        repo.git("clean", "-fq")
        repo.git("restore", ".")
    assert steps >= 3
    assert files() == done
