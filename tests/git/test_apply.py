"""`split-merge apply` writes all of a run's edits or none."""

import itertools
import json
import os
import signal
import stat
import subprocess
import sys
import time

import anyio
import pytest

from split_merge.git.apply import apply_changes
from split_merge.git.checkout import Checkout
from split_merge.model.errors import SplitMergeError
from split_merge.model.files import Blob, Change, edits_digest
from split_merge.model.values import fingerprint
from split_merge.process.scratch import scratch_space
from split_merge.run.options import Options
from tests.support.agents import DONE, append_done, honest, numbered_files, write_and_report
from tests.support.applying import apply, assert_lands
from tests.support.runs import ALL, sh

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
@pytest.mark.parametrize("moment", ["checking out", "checking again"])
def test_a_signal_leaves_all_or_nothing_and_no_litter(repo, number, moment):
    files = numbered_files(100)
    repo.commit(files)
    repo.run(honest, select=ALL, workers=1)
    first, last, reached = min(files), max(files), repo.beside / "reached"
    old = repo.fingerprint()
    new = old | {repo.root / path: content.encode() + DONE for path, content in files.items()}
    # A filter holds git at the moment wanted.
    hold = f"touch {reached}; while test -e {reached}; do sleep 0.05; done"
    filters = {
        "checking out": {"smudge": f"touch {reached}; sleep 600"},
        "checking again": {"smudge": "cat; echo", "clean": f"if grep -q done {first}; then {hold}; fi; grep ."},
    }[moment]
    if moment == "checking again":
        new[repo.root / last] += b"\n"
    (repo.beside / "attributes").write_text(f"{last} filter=hold\n")
    repo.git("config", "--global", "core.attributesFile", repo.beside / "attributes")
    for name, command in filters.items():
        repo.git("config", "--global", f"filter.hold.{name}", command)

    with repo.start("apply", repo.out, start_new_session=True) as process:
        wait_until(reached.exists)
        os.killpg(process.pid, number)
        reached.unlink(missing_ok=True)
        _, stderr = process.communicate()
    wait_until(lambda: not any((repo.beside / "tmp").iterdir()))

    assert "Traceback" not in stderr
    assert repo.fingerprint() == (old if moment == "checking out" else new)
    if number == signal.SIGINT:
        assert process.returncode == (130 if moment == "checking out" else 0)


DYING = """
import os, sys
from split_merge.cli.main import main
steps = iter(range(int(sys.argv.pop())))
def hook(event, arguments):
    touches = event in ("os.rename", "os.remove") and any("/repo/src" in str(one) for one in arguments)
    if touches and os.path.exists(arguments[0]) and next(steps, None) is None:
        os.kill(os.getpid(), 9)
sys.addaudithook(hook)
main()
"""


def test_an_apply_that_is_killed_at_any_step_loses_no_file_and_another_finishes(repo):
    repo.commit({"src/a.js": "a\n", "src/b.ts": "b\n"})
    repo.run(honest, select=ALL, rename="{dir}/{stem}.ts")
    done = {"a.ts": b"a\n" + DONE, "b.ts": b"b\n" + DONE}

    def files():
        return {path.name: path.read_bytes() for path in (repo.root / "src").iterdir()}

    for steps in itertools.count():
        argv = [sys.executable, "-c", DYING, "apply", repo.out, str(steps)]
        if subprocess.run(argv, cwd=repo.root, env=repo.env).returncode != -signal.SIGKILL:
            break
        assert files().get("a.js") == b"a\n" or files()["a.ts"] == done["a.ts"]
        assert files()["b.ts"] in (b"b\n", done["b.ts"])
        apply(repo)
        assert files() == done
        repo.git("clean", "-fq")
        repo.git("restore", ".")
    assert steps == 3
    assert files() == done


def reshape(repo):
    """Apply the changes by which the file `util` becomes a directory, and the directory `lib` a file."""
    one, two = Blob(b"one\n"), Blob(b"two\n")
    versions = {"util": (one, None), "util/a": (None, one), "lib/deep/a": (two, None), "lib": (None, two)}
    changes = {path: Change.between(path, *blobs) for path, blobs in versions.items()}

    async def work():
        with scratch_space() as scratch:
            return await apply_changes(changes, await Checkout.find(repo.root, Options(repo.env).environment), scratch)

    return anyio.run(work)


def test_a_file_that_becomes_a_directory_and_the_reverse_are_applied_once(repo):
    repo.commit({"util": "one\n", "lib/deep/a": "two\n"})
    (repo.root / "lib/empty").mkdir()

    assert len(reshape(repo)) == 4
    assert (repo.read("util/a"), repo.read("lib")) == (b"one\n", b"two\n")
    assert reshape(repo) == []


def test_a_run_turns_a_file_into_a_directory_and_back(repo):
    repo.commit({"util": "one\n", "lib/a": "two\n", "other": "three\n"})
    script = "rm -r util lib; mkdir util; echo one > util/a; echo two > lib"

    assert repo.run(honest, select=ALL, include="other", before=sh(script)).passed
    assert apply(repo) == "Applied the edits to 5 files."
    assert (repo.read("util/a"), repo.read("lib")) == (b"one\n", b"two\n")


def test_a_directory_with_another_file_in_it_does_not_become_a_file(repo):
    repo.commit({"util": "one\n", "lib/deep/a": "two\n", "lib/mine": "mine\n"})
    before = repo.fingerprint()

    with pytest.raises(SplitMergeError, match=r"not as the run found them: lib\."):
        reshape(repo)
    assert repo.fingerprint() == before
