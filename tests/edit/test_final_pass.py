"""Green is a function of the final bytes and the task, and of nothing that happened on the way."""

import shutil

import pytest

from split_merge.edit.check import Check
from split_merge.edit.final_pass import FinalPass
from split_merge.model import limits
from split_merge.model.errors import RunnerError
from tests.support.agents import append_done, honest, numbered_files, write_and_report, writing
from tests.support.repo import states
from tests.support.runs import handed, landed, sh

UNTYPED = {"lib.py": "def f(x):\n    return x\n", "use.py": "from lib import f\ndef g():\n    f('s')\n"}
TYPED = {
    "lib.py": b"def f(x: int) -> int:\n    return x\n",
    "use.py": b"from lib import f\ndef g() -> None:\n    f('s')\n",
}
# Like a type checker, it finds nothing until both the function and its caller are typed.
TYPES = sh('! (grep -q "x: int" lib.py && grep -q None use.py && grep -Hn "f(.s.)" use.py)')


@pytest.mark.parametrize("check", [TYPES, [*TYPES, "-", "{files}"]], ids=["whole tree", "files"])
def test_edits_that_pass_apart_must_pass_together(repo, check):
    repo.change(UNTYPED)

    async def driver(assignment):
        fixed = {"use.py": TYPED["use.py"].replace(b"'s'", b"1")} if assignment.feedback else {}
        return await writing(TYPED | fixed)(assignment)

    assert states(repo.run(driver, check=check, bucket_files=1, retries=0))["use.py"] == "check_failed"
    result = repo.run(driver, check=check, bucket_files=1)
    assert (result.passed, handed(result)) == (True, ["lib.py", "use.py", "use.py"])


def test_edits_that_pass_only_together_are_green(repo):
    repo.change({"a.py": "old\n", "b.py": "old\n"})

    result = repo.run(writing({"a.py": b"new\n", "b.py": b"new\n"}), check=sh("! grep -Hn old *.py"), bucket_files=1)

    assert (result.passed, handed(result)) == (True, ["a.py", "b.py"])


def test_what_fix_does_to_a_neighbour_during_a_retry_lands(repo):
    repo.change({"a.py": "a\n", "b.py": "b\n"})

    async def driver(assignment):
        return await writing({"a.py": b"uses old\n", "b.py": b"renamed\n" if assignment.feedback else b"BAD\n"})(
            assignment
        )

    fix = sh("! grep -q renamed b.py || sed -i s/old/new/ a.py")
    assert repo.run(driver, fix=fix, check=sh('! grep -Hn BAD "$@"', "{files}"), workers=1).passed
    assert landed(repo, "a.py") == "uses new\n"


@pytest.mark.parametrize("key", ["check", "verify"])
def test_commands_see_what_setup_installs_for_the_edits(repo, key):
    repo.change({"wanted": "1\n"}, base={".gitignore": "installed\n"})
    keys = {"setup": "cp wanted installed", key: sh("! grep -qx 2 installed"), "retries": 0}

    assert not repo.run(writing({"wanted": b"2\n"}), **keys).passed
    assert repo.run(writing({"wanted": b"3\n"}), **keys).passed


def test_an_edit_that_breaks_setup_goes_back_for_repair(repo):
    repo.change({"wanted": "1\n", "other": "1\n"})

    async def driver(assignment):
        return await writing({"wanted": b"2\n" if assignment.feedback else b"BAD\n", "other": b"2\n"})(assignment)

    result = repo.run(driver, setup=sh("! grep -q BAD wanted"), verify="true")

    assert (result.passed, handed(result)) == (True, ["other", "wanted", "wanted"])


def test_a_file_that_fix_must_change_for_the_edits_and_that_nobody_owns_is_named(repo):
    repo.change({"wanted": "1\n"}, base={"index.txt": "1\n"})
    keys = {"fix": "cp wanted index.txt", "cached": True}

    result = repo.run(writing({"wanted": b"2\n"}), **keys)

    assert (result.exit_status, "index.txt" in result.error.message, "`companions`" in result.error.message) == (
        2,
        True,
        True,
    )
    assert repo.run(writing({"wanted": b"2\n"}), companions="index.txt", **keys).passed
    assert landed(repo, "index.txt") == "2\n"


def test_a_file_that_fix_would_change_anyway_is_only_mentioned(repo):
    repo.change({"a.py": "a\n"}, base={"other.py": "untidy\n"})

    result = repo.run(honest, fix="sed -i s/untidy/tidy/ other.py")

    assert (result.passed, "other.py" in result.notices[0], landed(repo, "other.py")) == (True, True, "untidy\n")


def test_verify_runs_for_a_package_that_needed_no_edit(repo):
    repo.change({"web/a.js": "a\n"}, base={"web/package.json": "{}"})

    assert not repo.run(writing({}), packages="package.json", verify="false {package}").passed


def test_resumed_work_is_held_to_the_scope_of_this_task(repo):
    repo.change({"a.py": "old\nnew\n"}, base={"a.py": "old\n"})
    repo.run(writing({"a.py": b"rewritten\n"}))
    earlier = {"resume": shutil.copytree(repo.out, repo.beside / "earlier")}

    result = repo.run(honest, scope="lines", select=earlier)

    assert (result.passed, landed(repo, "a.py")) == (True, "old\nnew\n# done\n")


def test_a_check_with_no_files_left_counts_only_if_it_passes_without_the_edit(repo):
    repo.change({"a.py": "x = 1\n"}, base={"old.py": "import os\n"})
    keys = {"driver": "command", "command": "rm {files}", "retries": 0}

    assert repo.run(**keys, check="ruff check --isolated --no-cache {files}").passed
    assert "every file was deleted" in repo.run(**keys, check=sh("test -e a.py", "{files}")).files[0].message


@pytest.mark.parametrize("key", ["check", "verify"])
def test_an_unselected_file_that_a_command_refreshes_is_put_back(repo, key):
    repo.change({"a.py": "a\n"}, base={"badge.svg": "old\n"})

    result = repo.run(honest, **{key: [sh("echo new > badge.svg"), ["grep", "-q", "old", "badge.svg"]]})

    assert (result.passed, "badge.svg" in result.notices[0], landed(repo, "badge.svg")) == (True, True, "old\n")


def test_later_commands_see_what_earlier_ones_built(repo):
    repo.change(numbered_files(4, 1))
    commands = [sh("cat d0/* > built"), sh("test -e built && ! grep -q BAD built")]

    async def driver(assignment):
        return write_and_report(assignment, {p: b"BAD\n" if p == "d0/f02.py" else b"ok\n" for p in assignment.paths})

    assert [file.path for file in repo.run(driver, verify=commands, retries=0).in_state("failed")] == ["d0/f02.py"]


def test_a_check_too_slow_for_all_files_at_once_gets_fewer(repo):
    repo.change(numbered_files(2, 1))

    assert repo.run(honest, check=sh("test $# = 1 || sleep 60", "{files}"), bucket_files=1, timeout=2).passed


def test_a_command_is_not_run_again_on_a_tree_that_it_has_passed(repo):
    repo.change(numbered_files(2, 1))

    assert repo.run(honest, check=sh(f"echo >> {repo.beside}/count"), workers=1).passed
    assert (repo.beside / "count").read_text() == "\n"


def test_notes_outlive_the_run_that_paid_for_them(repo):
    repo.change({"a.py": "a\n"})

    async def driver(assignment):
        return append_done(assignment, notes="Callers must now close it.")

    repo.run(driver, cached=True)
    earlier = {"resume": shutil.copytree(repo.out, repo.beside / "earlier")}
    for again in ({"cached": True}, {"select": earlier}):
        assert repo.run(driver, **again).subagents == ()
        assert "Callers must now close it" in (repo.out / "changelog.md").read_text()


def test_a_tool_that_reads_one_file_gets_no_more_than_bucket_files(repo):
    repo.change({"a.sh": "echo 1\n", "b.sh": "echo 1\n"})
    keys = {"bucket_files": 1, "retries": 0, "cached": True}
    driver = writing({"a.sh": b"echo 2\n", "b.sh": b"if (\nA\n"})

    assert repo.run(driver, fix=sh('sort -o "$1" "$1"', "{files}"), check=sh("test $# = 1", "{files}"), **keys).passed
    assert landed(repo, "b.sh") == "A\nif (\n"
    assert states(repo.run(driver, check="bash -n {files}", **keys)) == {"a.sh": "edited", "b.sh": "check_failed"}


def test_what_an_early_check_rejected_is_not_passed_for_standing_second_in_a_list(repo):
    repo.change({"a.sh": "echo 1\n" * 2000, "b.sh": "echo 1\n" * 2000})

    result = repo.run(writing({"a.sh": b"echo 2\n", "b.sh": b"if (\n"}), check="bash -n {files}", retries=0)

    assert states(result) == {"a.sh": "edited", "b.sh": "check_failed"}


def test_a_driver_of_the_user_s_own_does_not_cut_the_final_check_into_batches(repo):
    files = numbered_files(50, 1)
    repo.change(files)
    driver = writing({"d0/f00.py": b"LEFT\n", "d0/f49.py": b"RIGHT\n"})

    assert not repo.run(driver, check=sh('! (grep -q LEFT "$@" && grep -Hn RIGHT "$@")', "{files}"), retries=0).passed


def test_it_has_the_whole_tree_even_if_the_early_checks_do_not(repo):
    repo.change({"a.py": "a\n"}, base={"far/away.py": "BAD\n"})

    assert not repo.run(honest, check=sh("! grep -rq BAD --include=*.py ."), workspace="sparse", retries=0).passed


TOTALS = sh('echo "$(cat *.py | grep -c ^test) passed in 0.1s"')


def test_a_patch_with_which_fewer_tests_pass_goes_to_repair(repo):
    repo.change({"a.py": "test\ntest\n", "b.py": "b\n"})

    async def driver(assignment):
        return await writing({"a.py": b"test 1\ntest 2\n" if assignment.feedback else b"test 1\n"})(assignment)

    assert states(repo.run(driver, verify=TOTALS, retries=0)) == {"a.py": "verify_failed", "b.py": "unchanged"}
    result = repo.run(driver, verify=TOTALS)
    assert (result.passed, handed(result), result.notices) == (True, ["a.py", "a.py", "b.py"], ())


def test_it_says_when_no_tests_could_be_compared(repo):
    repo.change({"a.py": "a\n"})

    assert "compared" in repo.run(honest, verify="true").notices[0]


def test_a_verify_that_cannot_be_started_is_reported_before_anything_is_paid_for(repo):
    repo.change(numbered_files(4))

    result = repo.run(pytest.fail, verify=sh("no-such-program"))

    assert (result.error.kind, result.subagents, "no-such-program" in result.error.message) == ("bad_command", (), True)


def test_a_program_that_an_edit_of_the_manifest_installs_is_not_missing(repo):
    repo.change({"package.json": "{}\n"}, base={".gitignore": "node_modules\n"})
    setup = sh("mkdir -p node_modules/.bin; ! grep -q tool package.json || ln -s /bin/true node_modules/.bin/tool")

    assert repo.run(writing({"package.json": b'{"tool": 1}\n'}), setup=setup, verify="tool").passed


def test_a_failure_that_reads_like_a_wrong_flag_is_retried(repo):
    repo.change({"a.py": "a\n"})
    check = sh("grep -q good a.py || { echo 'error: unrecognized arguments: --json' >&2; exit 2; }")

    async def driver(assignment):
        return await writing({"a.py": b"good\n" if assignment.feedback else b"typo\n"})(assignment)

    assert repo.run(driver, check=check).passed


def test_output_past_the_limit_is_refused_unparsed(repo, monkeypatch):
    repo.change({"a.py": "a\n"})
    monkeypatch.setattr(limits, "OUTPUT_BYTES", 10_000)

    result = repo.run(honest, no_new_errors=sh("yes a.py:1: old | head -9999; exit 1"), retries=0)

    assert (result.passed, "printed more" in result.files[0].message) == (False, True)


def test_split_accepts_the_old_errors_of_a_renamed_file(repo):
    repo.change({"a/x.js": "old\n", "b/y.js": "old\n"})
    keys = {"rename": "{dir}/{stem}.ts", "no_new_errors": sh('! grep -Hn old "$@"', "{files}")}
    assert repo.run(honest, **keys).passed

    assert repo.cli("split", repo.out, "--by", "directory", "--out", repo.beside / "parts").status == 0


@pytest.mark.parametrize("hangs", ["true", "grep -q done a.py"], ids=["always", "with the edits"])
def test_no_edit_is_called_verified_after_verify_has_timed_out(repo, hangs):
    repo.change({"a.py": "a\n"})

    result = repo.run(honest, verify=sh(f"! {hangs} || sleep 60"), timeout=2, retries=0)

    assert (result.passed, result.edited) == (False, [])
    assert "were verified" not in (repo.out / "changelog.md").read_text()
    assert "no edits" in repo.cli("apply", repo.out, "--partial").stdout


def test_no_edit_is_called_verified_after_an_error_has_stopped_the_final_pass(repo, monkeypatch):
    async def cannot_decide(tree):
        raise RunnerError("check_failed", "It cannot decide.")

    monkeypatch.setattr(FinalPass, "checks", [Check("guard", function=cannot_decide)])
    repo.change({"a.py": "a\n"})

    result = repo.run(honest, verify="true")

    assert (result.passed, result.error.kind, len(result.edited)) == (False, "check_failed", 1)
    assert "were verified" not in (repo.out / "changelog.md").read_text()
    assert "`verify` has not passed them" in repo.cli("apply", repo.out, "--partial").stdout
