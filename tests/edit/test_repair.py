"""A fault costs its own file, whose subagent gets the draft back with the error."""

import hashlib
import sys
from collections import Counter

import anyio
import pytest

from split_merge import RunnerError
from tests.support.agents import Envelope, append_done, honest, numbered_files, write_and_report, writing
from tests.support.repo import states

NAMING = ["sh", "-c", '! grep -Hn BAD "$@"', "-", "{files}"]
CHECKS = {
    "names the file": NAMING,
    "absolute paths": ["sh", "-c", '! grep -Hn BAD "$@" | sed "s|^|$PWD/|" | grep .', "-", "{files}"],
    "path above": [
        "sh",
        "-c",
        'for f; do grep -q BAD $f && echo "$f\n  1:1  no" && s=1; done; exit ${s:-0}',
        "-",
        "{files}",
    ],
    "first error only": ["sh", "-c", '! grep -Hn BAD "$@" | head -1 | grep .', "-", "{files}"],
    "lists every file": ["sh", "-c", 'printf "checking %s\n" "$@"; ! grep -q BAD "$@"', "-", "{files}"],
    "warns of good files": ["sh", "-c", 'printf "%s:1: warning\n" "$@"; ! grep -q BAD "$@"', "-", "{files}"],
    "long output": ["sh", "-c", '! grep -Hn BAD "$@"; s=$?; seq 30000; exit $s', "-", "{files}"],
    "silent": ["sh", "-c", '! grep -q BAD "$@"', "-", "{files}"],
    "silent, whole tree": ["sh", "-c", "! grep -rq BAD d0"],
}


def slipping(bad, *, times=1, heard=None):
    """A driver that writes BAD into these files, the first `times` that it gets each."""
    seen = Counter()

    async def driver(assignment):
        seen.update(assignment.paths)
        if heard is not None:
            heard.append(assignment)
        wrong = {path for path in assignment.paths if path in bad and seen[path] <= times}
        return write_and_report(assignment, {p: b"BAD\n" if p in wrong else b"good\n" for p in assignment.paths})

    return driver


def repeats(result):
    """The files that were handed to a subagent more than once, and how often more."""
    counts = Counter(path for attempt in result.subagents for path in attempt.paths)
    return {path: count - 1 for path, count in counts.items() if count > 1}


@pytest.mark.parametrize("check", CHECKS.values(), ids=CHECKS)
def test_only_the_files_that_fail_the_check_are_done_again(repo, check):
    repo.change(numbered_files(12, 1))
    bad = {"d0/f02.py", "d0/f03.py", "d0/f09.py"}

    result = repo.run(slipping(bad), check=check, workers=1)

    assert result.passed
    assert repeats(result) == dict.fromkeys(bad, 1)


def test_a_retry_is_told_only_its_own_errors_and_is_offered_its_draft_beside_clean_files(repo):
    repo.change(numbered_files(4, 1))
    heard, on_disk = [], []
    inner = slipping({"d0/f01.py", "d0/f02.py"}, heard=heard)

    async def driver(assignment):
        on_disk.append((assignment.workspace / "d0/f01.py").read_text())
        return await inner(assignment)

    repo.run(driver, check=["sh", "-c", 'echo "other.py:3: old"; ! grep -Hn BAD "$@"', "-", "{files}"], workers=1)

    assert heard[1].draft == {"d0/f01.py": b"BAD\n", "d0/f02.py": b"BAD\n"}
    assert [line for line in heard[1].feedback.splitlines() if ".py" in line] == ["d0/f01.py:1:BAD", "d0/f02.py:1:BAD"]
    assert on_disk == ["value = 0001\n"] * 2


@pytest.mark.parametrize(
    "script", ['! (grep -q left a.py && grep -Hn right "$@")', '! (grep -q left "$@" && grep -q right "$@")']
)
def test_a_retry_must_pass_beside_the_files_that_were_kept_from_its_bucket(repo, script):
    repo.change({"a.py": "a\n", "b.py": "b\n"})

    result = repo.run(writing({"a.py": b"left\n", "b.py": b"right\n"}), check=["sh", "-c", script, "-", "{files}"])

    assert states(result) == {"a.py": "edited", "b.py": "check_failed"}


def test_an_envelope_gets_the_draft(repo):
    repo.change({"a.py": "a\n"})
    agent = Envelope(repo.beside)

    repo.run(**agent.keys, check="grep -q never {files}", retries=1)

    assert [call["draft"] for call in agent.calls] == [None, {"a.py": "a\n# done\n"}]


@pytest.mark.parametrize(
    "kind", ["damaged_file", "link", "out_of_scope", "secret_in_edit", "phantom_edit", "unreported_edit"]
)
def test_a_fault_that_names_a_file_costs_only_that_file(repo, kind):
    repo.change({"a.py": "old\nnew\n", "b.py": "old\nnew\n"}, base={"a.py": "old\n", "b.py": "old\n"})
    secret = "made-up-secret-value-1"
    wrong = {"damaged_file": b"", "out_of_scope": b"x\n", "secret_in_edit": f"old\n{secret}\n".encode()}

    async def driver(assignment):
        report = write_and_report(assignment, {"a.py": b"old\na\n", "b.py": wrong.get(kind, b"old\nb\n")})
        if kind == "phantom_edit":
            (assignment.workspace / "b.py").write_text("old\nnew\n")
        elif kind == "unreported_edit":
            report["edits"].pop()
        elif kind == "link":
            (assignment.workspace / "b.py").unlink()
            (assignment.workspace / "b.py").symlink_to("a.py")
        return report

    result = repo.run(driver, scope="lines", retries=0, environ={"MY_API_KEY": secret})

    assert states(result) == {"a.py": "edited", "b.py": "damaged_file" if kind == "link" else kind}
    assert not any(secret.encode() in path.read_bytes() for path in repo.out.rglob("*") if path.is_file())


def test_what_is_finally_rejected_can_be_finished_by_hand(repo):
    repo.change(numbered_files(3, 1))

    result = repo.run(slipping({"d0/f01.py"}, times=9), check=NAMING)

    assert (repeats(result), result.failed_subagents) == ({"d0/f01.py": 2}, ("worker-0-try3",))
    repo.git("apply", repo.out / "changes.patch", repo.out / "rejected.patch")
    assert [repo.read(path) for path in numbered_files(3, 1)] == [b"good\n", b"BAD\n", b"good\n"]


@pytest.mark.parametrize(
    "command", ["! grep -rn BAD d0", "! grep -rl BAD d0", "! grep -rq BAD d0", "grep -rn . d0; ! grep -rq BAD d0"]
)
@pytest.mark.parametrize("times", [1, 9], ids=["fixed", "never fixed"])
def test_verify_alone_loses_no_good_edit(repo, command, times):
    repo.change(numbered_files(24, 1))
    bad = {f"d0/f{number:02}.py" for number in (1, 2, 11, 23)}

    result = repo.run(slipping(bad, times=times), verify=["sh", "-c", command], retries=1)

    assert repeats(result) == dict.fromkeys(bad, 1)
    assert {file.path for file in result.in_state("failed")} == (bad if times > 1 else set())
    assert len(result.edited) == 24 - len(result.in_state("failed"))


CALLERS = {f"use{number}.py": "from lib import old\n" for number in range(6)}
IMPORT_ALL = [sys.executable, "-c", "import lib, use0, use1, use2, use3, use4, use5"]


def renaming(typo_in):
    async def driver(assignment):
        def renamed(path):
            new = "nwe" if path == typo_in and not assignment.feedback else "new"
            return (f"def {new}(): ...\n" if path == "lib.py" else f"from lib import {new}\n").encode()

        return write_and_report(assignment, {path: renamed(path) for path in assignment.paths})

    return driver


@pytest.mark.parametrize(
    "keys",
    [{"verify": IMPORT_ALL, "bucket_files": 2}, {"check": IMPORT_ALL, "workers": 1}],
    ids=["verify", "check"],
)
def test_edits_that_need_each_other_are_not_pulled_apart_for_one_typo(repo, keys):
    repo.change({"lib.py": "def old(): ...\n", **CALLERS})

    result = repo.run(renaming("use3.py"), **keys)

    assert (result.passed, repeats(result)) == (True, {"use3.py": 1})


def test_a_silent_verify_does_not_pull_them_apart_for_a_bad_edit_elsewhere(repo):
    repo.change({"a.py": "0\n", "m.py": "0\n", "z.py": "0\n", "b.py": "0\n"})
    verify = ["sh", "-c", "cmp -s a.py z.py && cmp -s a.py b.py && ! grep -q BAD m.py"]

    result = repo.run(slipping({"m.py"}, times=9), verify=verify, retries=0)

    assert states(result) == {"a.py": "edited", "b.py": "edited", "m.py": "verify_failed", "z.py": "edited"}


def test_a_repair_works_on_the_merged_tree(repo):
    repo.change(numbered_files(3, 1))
    seen, inner = [], slipping({"d0/f01.py"})

    async def driver(assignment):
        seen.append((assignment.workspace / "d0/f00.py").read_text())
        return await inner(assignment)

    assert repo.run(driver, verify=["sh", "-c", "! grep -rn BAD d0"], bucket_files=1).passed
    assert seen[-1] == "good\n"


def test_a_verify_that_states_the_goal_shows_the_typo_and_not_the_baseline(repo):
    repo.change(numbered_files(3, 1))

    result = repo.run(slipping({"d0/f01.py"}, times=9), verify=["sh", "-c", "! grep -rn -e value -e BAD d0"])

    assert states(result) == {
        "d0/f00.py": "baseline_failed",
        "d0/f01.py": "verify_failed",
        "d0/f02.py": "baseline_failed",
    }
    assert result.files[1].message.endswith("d0/f01.py:1:BAD")


def test_a_lazy_cached_answer_does_not_keep_the_run_red(repo):
    repo.change(numbered_files(3, 1))
    contents = dict.fromkeys(numbered_files(3, 1), b"good\n")
    keys = {"verify": ["sh", "-c", "! grep -rn value d0"], "cached": True, "retries": 0}
    assert not repo.run(writing({"d0/f00.py": b"good\n", "d0/f02.py": b"good\n"}), **keys).passed

    second = repo.run(writing(contents), **keys)

    assert (second.passed, [attempt.paths for attempt in second.subagents]) == (True, [("d0/f01.py",)])


def test_a_broken_branch_does_not_pay_for_its_unchanged_files_at_every_run(repo):
    repo.change(numbered_files(3, 1))

    runs = [repo.run(writing({}), verify="false", cached=True) for _ in range(4)]

    assert [(run.error.kind, len(run.subagents)) for run in runs] == [("baseline_failed", n) for n in (1, 0, 0, 0)]


@pytest.mark.parametrize("kind", ["budget", "max_turns", "timeout"])
def test_a_stopped_attempt_leaves_a_draft_for_the_next_one_and_for_the_next_run(repo, kind):
    repo.change({"a.py": "a\n", "b.py": "b\n"})
    drafts = []

    async def driver(assignment):
        drafts.append((assignment.paths, dict(assignment.draft)))
        if assignment.draft:
            return append_done(assignment)
        (assignment.workspace / "a.py").write_text("half\n")
        assignment.receipt.cost_usd = 0.5
        if kind == "timeout":
            await anyio.sleep_forever()
        raise RunnerError(kind, "Stopped.")

    keys = {"timeout": 0.5, "cached": True}
    expected = [(("a.py", "b.py"), {}), (("a.py", "b.py"), {"a.py": b"half\n"})]
    assert repo.run(driver, **keys).passed
    assert drafts == expected

    drafts.clear()
    assert not repo.run(driver, prompt="Other.", budget=0.5, **keys).passed
    assert b"+half" in (repo.out / "rejected.patch").read_bytes()
    assert repo.run(driver, prompt="Other.", **keys).passed
    assert drafts == expected


def test_a_deliberate_unfinished_is_asked_once(repo):
    repo.change({"a.py": "a\n", "b.py": "b\n"})

    async def driver(assignment):
        return append_done(assignment, ["a.py"], status="partial", error={"kind": "unfinished", "message": "Needs c."})

    result = repo.run(driver)

    assert (states(result), len(result.subagents)) == ({"a.py": "edited", "b.py": "unfinished"}, 1)


def test_a_model_that_only_ever_does_a_few_files_gets_through_all(repo):
    repo.change(numbered_files(12, 1))

    async def driver(assignment):
        return append_done(assignment, assignment.paths[:2], status="partial")

    assert repo.run(driver, workers=1).passed


def test_work_that_a_check_rejected_is_free_once_the_check_is_corrected(repo):
    repo.change(numbered_files(3, 1))
    assert not repo.run(honest, cached=True, check="grep -q typo {files}").passed

    second = repo.run(honest, cached=True, check="grep -q done {files}")

    assert (second.passed, second.subagents) == (True, ())


def test_a_cached_file_that_now_fails_is_repaired_and_no_other(repo):
    repo.change(numbered_files(6, 1), base={"banned": "nothing\n"})
    driver = slipping({"d0/f04.py"})
    keys = {"check": ["sh", "-c", '! grep -Hnf banned "$@"', "-", "{files}"], "cached": True, "include": "d0"}
    assert repo.run(driver, **keys).passed
    repo.commit({"banned": "BAD\n"})

    second = repo.run(driver, retries=0, **keys)

    assert (second.passed, [attempt.paths for attempt in second.subagents]) == (True, [("d0/f04.py",)])
    assert second.files[4].sha256 == hashlib.sha256(b"good\n").hexdigest()


def test_a_codemod_needs_no_prompt_and_is_simply_run_again(repo):
    repo.change({"a.py": "a\n"}, base={"lint/word": "one\n"})
    flags = ["--driver", "command", "--command", """sh -c 'cat lint/* | tee "$@"' - {files}""", "--include", "*.py"]
    first = repo.cli("run", *flags, "--cache-dir", repo.cache).result
    repo.commit({"lint/word": "two\n"})

    second = repo.cli("run", *flags, "--cache-dir", repo.cache).result

    assert (first["passed"], second["passed"], second["files"][0]["cached"]) == (True, True, False)
    assert b"+two" in (repo.out / "changes.patch").read_bytes()
