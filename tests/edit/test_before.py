"""`before`: commands that change the whole tree once, and whose work is in the patch."""

import json
import shutil

import pytest

from split_merge import SplitMergeError
from tests.support.agents import APPEND, honest, writing
from tests.support.repo import states
from tests.support.runs import ALL, handed, landed, sh

PROJECT = {"a/x.py": "old\n", "b/y.py": "old\nhard\n", "uv.lock": "1\n", "gone.txt": "x\n", ".gitignore": "litter\n"}
CODEMOD = sh("sed -i s/old/new/ */*.py; echo 2 > uv.lock; printf '\\0' > new.bin; rm gone.txt; touch litter")
KEYS = {"before": CODEMOD, "include": "*.py", "contains": "hard", "select": ALL}


@pytest.fixture
def repo(repo):
    repo.commit(PROJECT)
    return repo


def test_all_that_it_changes_is_in_the_patch_and_subagents_start_from_there(repo):
    checkout = repo.fingerprint()

    result = repo.run(honest, setup="grep -q 2 uv.lock", verify="test ! -e gone.txt", **KEYS)

    assert (result.passed, handed(result), repo.fingerprint()) == (True, ["b/y.py"], checkout)
    assert [file.path for file in result.edited] == ["a/x.py", "b/y.py", "gone.txt", "new.bin", "uv.lock"]
    assert "`before` changed 5 files, and subagents went on to edit 1" in (repo.out / "changelog.md").read_text()
    assert repo.cli("apply", repo.out).status == 0
    assert [repo.read(path) for path in ("b/y.py", "uv.lock", "new.bin")] == [b"new\nhard\n# done\n", b"2\n", b"\0"]


def test_the_cache_goes_by_what_it_left(repo):
    repo.run(honest, cached=True, **KEYS)

    assert repo.run(honest, cached=True, **KEYS | {"before": "sed -i s/old/new/ b/y.py"}).subagents == ()
    assert handed(repo.run(honest, cached=True, **KEYS | {"before": "sed -i s/old/newer/ b/y.py"})) == ["b/y.py"]


def test_its_work_stays_when_a_subagent_fails(repo):
    result = repo.run(honest, check=sh('! grep -Hn done "$@"', "{files}"), retries=0, **KEYS)

    assert (result.passed, states(result)["b/y.py"], landed(repo, "b/y.py")) == (False, "check_failed", "new\nhard\n")
    assert repo.cli("apply", repo.out, "--partial").status == 0
    repo.git("apply", repo.out / "rejected.patch")
    assert repo.read("b/y.py") == b"new\nhard\n# done\n"


@pytest.mark.parametrize("contains", ["hard", "nothing"])
def test_its_work_goes_if_the_final_pass_rejects_it(repo, contains):
    result = repo.run(honest, verify="grep -q 1 uv.lock", **KEYS | {"contains": contains})

    assert (result.passed, result.edited, states(result)["uv.lock"]) == (False, [], "baseline_failed")
    assert b"+2" in (repo.out / "rejected.patch").read_bytes()


def test_an_error_that_it_brings_is_a_new_one(repo):
    result = repo.run(honest, no_new_errors=sh("! grep -Hn -e new -e hard */*.py"), retries=0, **KEYS)

    assert not result.passed


def test_a_file_that_no_subagent_got_to_is_not_passed_off_as_done(repo):
    result = repo.run(honest, budget=0, **KEYS)

    assert (states(result)["b/y.py"], landed(repo, "b/y.py")) == ("budget", "new\nhard\n")


def test_it_does_not_widen_the_selected_change(repo):
    repo.change({"b/y.py": "old\nmine\n"})

    result = repo.run(honest, before=CODEMOD, include="*.py")

    assert (handed(result), landed(repo, "a/x.py")) == (["b/y.py"], "new\n")


@pytest.mark.parametrize(
    ("before", "cause"),
    [(sh("echo no such package; false"), "no such package"), ("ln -s a link", "link"), ("no-such-program", "started")],
)
def test_if_it_fails_nothing_is_paid_for(repo, before, cause):
    with pytest.raises(SplitMergeError, match=cause):
        repo.run(pytest.fail, **KEYS | {"before": before})


def test_it_gets_no_key(repo):
    environ = {"ANTHROPIC_API_KEY": "made-up-key-for-this-test"}

    repo.run(honest, env="ANTHROPIC_API_KEY", environ=environ, **KEYS | {"before": sh("env > seen")})

    assert "PATH=" in landed(repo, "seen")
    assert "made-up" not in landed(repo, "seen")


def test_a_file_that_it_makes_can_be_edited_and_moved(repo):
    keys = {"before": sh("echo made > c.js"), "include": "*.js", "rename": "{stem}.ts", "select": ALL}

    assert repo.run(honest, **keys).passed
    assert (landed(repo, "c.ts"), landed(repo, "c.js")) == ("made\n# done\n", None)


def test_resume_keeps_the_work_that_started_from_the_same_bytes(repo):
    first = repo.run(honest, **KEYS)
    keys = KEYS | {"select": ALL | {"resume": shutil.copytree(repo.out, repo.beside / "first")}}

    again = repo.run(honest, **keys)

    assert (again.digest, again.subagents) == (first.digest, ())
    assert handed(repo.run(honest, **keys | {"before": "sed -i s/old/newer/ b/y.py"})) == ["b/y.py"]


def test_its_work_is_split_into_parts_that_pass_on_the_commit(repo):
    verify = sh("! grep -q new b/y.py || grep -q 2 uv.lock")
    result = repo.run(honest, verify=verify, split_by="directory", **KEYS)
    parts = {file.path: file.part for file in result.edited}
    assert parts["b/y.py"] == parts["uv.lock"] != parts["a/x.py"]

    ran = repo.cli("split", repo.out, "--by", "directory", "--out", repo.beside / "parts")

    assert (ran.status, len(list((repo.beside / "parts").iterdir()))) == (0, 2)


def test_plan_runs_it(repo):
    task = repo.task_file(driver="command", command=APPEND, before=CODEMOD, contains="new")

    plan = json.loads(repo.cli("plan", "--all", *task, "--json").stdout)

    assert (len(plan["before"]), [p for bucket in plan["buckets"] for p in bucket["paths"]]) == (
        5,
        ["a/x.py", "b/y.py"],
    )


@pytest.mark.parametrize("allowed", [(), "tests"])
def test_a_codemod_that_silences_tests_fails_unless_that_is_allowed(repo, allowed):
    repo.commit({"test_a.py": "def test_one(): pass\ndef test_old(): pass\n"})
    keys = {"before": "sed -i s/test_old/check/ test_a.py", "verify": "pytest -q", "select": ALL}

    result = repo.run(writing({}), allow_damage=allowed, **keys)

    assert result.passed == bool(allowed)
    assert "Fewer tests pass" in (result.notices[0] if allowed else result.error.message)
    assert "1 passed" in (repo.out / "runs/verify.log").read_text()
    assert not allowed or (result.tests.before, result.tests.after) == ("2 passed", "1 passed")


UNSELECTED = {
    "not selected": "echo BAD >> a/x.py",
    "created": "echo BAD > a/new.py",
    "moved": "seq 20 > a/x.py; mv long.py long.pyi; echo BAD >> long.pyi",
}
CHECKS = {
    "check": sh('! grep -Hn BAD "$@" /dev/null', "{files}"),
    "no_new_errors": sh('! grep -Hn -e BAD -e hard "$@" /dev/null', "{files}"),
    "find": sh('grep -Hn BAD "$@" /dev/null', "{files}"),
}


@pytest.mark.parametrize("key", CHECKS)
@pytest.mark.parametrize("before", UNSELECTED.values(), ids=UNSELECTED)
def test_what_it_writes_escapes_no_check(repo, before, key):
    repo.commit({"long.py": "".join(f"line_{number} = 1\n" for number in range(20))})

    result = repo.run(honest, retries=0, **KEYS | {"before": sh(before), key: CHECKS[key]})

    assert (result.passed, result.edited, "BAD" in result.error.message) == (False, [], True)


def test_a_check_is_not_given_the_manifests_and_lock_files_that_it_changes(repo):
    assert repo.run(honest, check=sh('! echo "$@" | grep -e lock -e bin', "{files}"), **KEYS).passed


def test_the_old_errors_of_a_file_that_it_moves_stay_old(repo):
    keys = {"before": "mv b/y.py b/z.py", "no_new_errors": CHECKS["no_new_errors"], "contains": "old"}

    assert repo.run(honest, retries=0, **KEYS | keys).passed


def test_resume_does_not_bring_back_the_edit_of_a_codemod_that_was_fixed(repo):
    repo.commit({"b/y.py": "old\n\n\n\nhard\n"})
    keys = {"include": "b", "find": "git grep -n hard"}

    async def driver(assignment):
        text = (assignment.workspace / "b/y.py").read_bytes()
        return await writing({"b/y.py": text.replace(b"hard", b"easy")})(assignment)

    repo.run(driver, before="sed -i s/old/FAULTY/ b/y.py", select=ALL, **keys)
    earlier = shutil.copytree(repo.out, repo.beside / "first")

    assert repo.run(driver, before="sed -i s/old/new/ a/x.py", select=ALL | {"resume": earlier}, **keys).passed
    assert landed(repo, "b/y.py") == "old\n\n\n\neasy\n"


def test_resume_runs_a_codemod_again(repo):
    keys = {"driver": "command", "include": "a"}
    repo.run(command="sed -i s/old/FAULTY/ {files}", select=ALL, **keys)
    earlier = shutil.copytree(repo.out, repo.beside / "first")

    repo.run(command="sed -i s/old/new/ {files}", select=ALL | {"resume": earlier}, **keys)

    assert landed(repo, "a/x.py") == "new\n"


@pytest.mark.parametrize(
    ("before", "path"),
    [("rm gone.txt; mkdir gone.txt; echo x > gone.txt/a", "gone.txt/a"), ("rm -r a; echo x > a", "a")],
)
def test_a_file_can_become_a_directory_and_the_reverse(repo, before, path):
    assert repo.run(honest, check="true {files}", verify="true", **KEYS | {"before": sh(before)}).passed
    assert repo.cli("apply", repo.out).status == 0
    assert repo.read(path) == b"x\n"


def test_resume_does_not_bring_back_what_a_subagent_undid(repo):
    driver = writing({"b/y.py": PROJECT["b/y.py"].encode()})
    first = repo.run(driver, **KEYS)

    again = repo.run(driver, **KEYS | {"select": ALL | {"resume": shutil.copytree(repo.out, repo.beside / "first")}})

    assert again.digest == first.digest


def test_it_does_not_hide_that_nothing_is_selected(repo):
    with pytest.raises(SplitMergeError, match="give --all"):
        repo.run(honest, before=CODEMOD)


def test_a_skipped_file_that_it_changes_is_in_the_patch_and_still_fails_require(repo):
    keys = {"before": sh("echo 2 > uv.lock"), "include": "uv.lock", "select": ALL}

    assert "edits to 1 file" in (repo.run(honest, **keys) and (repo.out / "changelog.md").read_text())
    assert repo.run(honest, require="uv.lock", **keys).error.kind == "required_skipped"
