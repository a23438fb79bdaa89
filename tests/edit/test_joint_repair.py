"""One subagent gets the whole failure, and may write to every selected file."""

import shutil

import pytest

from tests.support.model import Model, answer, call, claims, together
from tests.support.providers import MODELS, Providers
from tests.support.repo import states
from tests.support.runs import ALL, landed, sh

TESTS = "import one, two\ndef test_one(): assert one.X == 'new'\ndef test_two(): assert two.X == 'new'\n"
PROJECT = {"one.py": "X = 'old'\n", "two.py": "X = 'old'\n", "test_it.py": TESTS, ".gitignore": "__pycache__\n"}
# A script that prints as pytest does, and starts much sooner.
VERIFY = sh(
    'f=$(cat one.py two.py | grep -vc new); for n in $(seq $f); do echo "test_it.py:2: AssertionError"; done; '
    'echo "$f failed, $((2 - f)) passed in 0.1s"; test $f = 0'
)


@pytest.fixture
def repo(repo):
    repo.commit(PROJECT)
    return repo


def is_joint(talk):
    return "This is a joint repair" in talk.prompt


def edit(path, old="old", new="new"):
    return call("Edit", file_path=path, old_string=old, new_string=new)


def fixing(*rounds):
    """Editors see nothing to do. Each joint round makes the next of these edits, and after those none."""
    left = list(rounds)

    def script(talk):
        if not is_joint(talk):
            return answer(files=claims(talk.paths, "unchanged"))
        path, *texts = left.pop(0) if left else (None,)
        return together(*([edit(path, *texts)] if path else []), answer(files=claims([path] if path else [])))

    return script


def run(repo, script, **keys):
    with Providers(lambda talk: answer(files=[]) if "You are the lead" in talk.prompt else script(talk)) as server:
        keys = {"driver": "api", "model": MODELS["chat"], "include": "*.py", "verify": VERIFY, "select": ALL, **keys}
        result = repo.run(environ=server.env, **keys)
    return result, [talk for talk in server.heard if is_joint(talk)]


def test_it_goes_on_while_the_failures_fall_and_its_work_is_cached(repo):
    result, joint = run(repo, fixing(["one.py"], ["two.py"]), retries=1, cached=True)

    assert (result.passed, [file.subagent_id for file in result.edited]) == (True, ["joint-1", "joint-2"])
    assert "2 failed" in joint[0].prompt and "1 failed" in joint[1].prompt
    assert "weakening tests" in joint[0].prompt and "X = 'old'" not in joint[0].prompt
    changelog = (repo.out / "changelog.md").read_text()
    assert "A joint repair touched 2 files: `one.py`, `two.py`" in changelog.replace(" and ", ", ")
    assert "`verify` without the patch: `2 failed, 0 passed`" in changelog
    again, _ = run(repo, pytest.fail, retries=1, cached=True)
    assert (again.digest, again.subagents) == (result.digest, ())


def test_the_log_counts_the_failures_with_claude_code_too(repo):
    def script(talk):
        if not is_joint(talk):
            return answer(files=claims(talk.paths, "unchanged"))
        paths = ["one.py", "two.py"]
        turns = [together(*(call("Read", file_path=p) for p in paths)), together(*map(edit, paths))]
        return turns[talk.turn] if talk.turn < 2 else answer(files=claims(paths))

    task = repo.task_file(include="*.py", verify=VERIFY, model=["haiku", "opus"])
    with Model(script) as server:
        ran = repo.cli("run", "--all", "--no-cache", *task, env=server.env)

    assert (ran.status, "repair 1: 2 → 0 failing" in ran.stderr) == (0, True)
    assert ran.stderr.index("`verify` fails. Starting a joint repair.") < ran.stderr.index("joint-1")
    assert {talk.body["model"].split("-")[1] for talk in server.heard if is_joint(talk)} == {"opus"}


def test_rounds_without_progress_end_it_and_are_not_paid_for_twice(repo):
    result, joint = run(repo, fixing(["one.py"], ["one.py", "new", "worse"]), cached=True, include=["one.py", "two.py"])

    assert (result.passed, len(joint)) == (False, 3)
    assert b"+X = 'new'" in (repo.out / "rejected.patch").read_bytes()
    assert "Fix the branch" not in (repo.out / "changelog.md").read_text()
    assert run(repo, pytest.fail, cached=True, include=["one.py", "two.py"])[0].subagents == ()
    assert run(repo, fixing(["two.py"]), cached=True, include=["one.py", "two.py"], retries=3)[0].passed


def test_it_follows_one_fruitless_round_by_file_and_hears_what_that_found(repo):
    traceback = "; ".join(f"echo frame {number}" for number in range(9))
    verify = sh(f"grep -q new one.py || {{ for n in 1 2; do echo test_it.py:$n: no; {traceback}; done; exit 1; }}")

    def script(talk):
        if is_joint(talk):
            return together(edit("one.py"), answer(files=claims(["one.py"])))
        assert "These files fail as they stand" in talk.prompt
        return together(edit("test_it.py", "import", "import os,"), answer(files=claims(talk.paths), notes="See one."))

    result, (joint,) = run(repo, script, find="git grep -n nothing", verify=verify)

    assert (result.passed, [attempt.subagent_id for attempt in result.subagents]) == (True, ["repair-0", "joint-1"])
    assert ("See one." in joint.prompt, joint.prompt.count("frame 4")) == (True, 1)


def test_it_cannot_write_to_a_file_that_is_not_selected(repo):
    result, _ = run(repo, fixing(["one.py"], ["two.py"]), include="one.py")

    assert (result.passed, result.edited) == (False, [])


def test_it_may_write_to_files_that_find_did_not_name_and_to_their_companions(repo):
    keys = {"find": "git grep -n nothing", "include": "one.py", "companions": "two.py"}

    result, _ = run(repo, fixing(["one.py"], ["two.py"]), **keys)

    assert (result.passed, [attempt.subagent_id for attempt in result.subagents][-1]) == (True, "joint-2")


@pytest.mark.parametrize("outcome", ["edited", "unfinished"])
def test_it_takes_over_a_file_whose_subagent_needs_another_file_if_it_calls_that_done(repo, outcome):
    def script(talk):
        if is_joint(talk):
            assert "one.py: It needs two.py." in talk.prompt and "Mind the default." in talk.prompt
            return together(edit("one.py"), edit("two.py"), answer(files=claims(["one.py", "two.py"], outcome)))
        own = ("unfinished", "It needs two.py.") if talk.paths == ["one.py"] else ("unchanged",)
        return answer(files=claims(talk.paths, *own), notes="Mind the default." * (len(own) > 1))

    assert run(repo, script, bucket_files=1)[0].passed == (outcome == "edited")


def test_it_edits_a_moved_file_on_top_of_its_draft(repo):
    def script(talk):
        path, texts = ("one.pyi", ("half", "new")) if is_joint(talk) else ("one.pyi", ("old", "half"))
        return together(edit(path, *texts), answer(files=claims([path])))

    result, _ = run(repo, script, include="one.py", rename="{stem}.pyi", verify="grep -q new one.pyi")

    assert (result.passed, landed(repo, "one.pyi"), landed(repo, "one.py")) == (True, "X = 'new'\n", None)


def test_its_edits_are_held_to_the_scope(repo):
    repo.change({"one.py": "X = 'old'\nY = 1\n", "two.py": "X = 'new'\n"})

    result, joint = run(repo, fixing(["one.py"]), scope="lines", select={})

    assert (result.passed, result.edited, "out_of_scope" in joint[1].prompt) == (False, [], True)


def test_bisection_comes_after_it(repo):
    def script(talk):
        if is_joint(talk):
            return answer(files=[])
        if "failure" in talk.prompt:
            return answer(files=claims(talk.paths))
        return together(edit("one.py"), edit("two.py", new="BAD"), answer(files=claims(talk.paths)))

    result, joint = run(repo, script, include=["one.py", "two.py"], verify=sh("! grep -q BAD two.py"), retries=1)

    assert (states(result), len(joint)) == ({"one.py": "edited", "two.py": "verify_failed"}, 1)


def test_an_editor_is_told_of_the_run(repo):
    repo.commit({"two.py": "import one\nX = 'old'\n"})

    def script(talk):
        return together(edit(talk.paths[0]), answer(files=claims(talk.paths), notes="X is new now."))

    with Providers(script) as server:
        keys = {"find": "git grep -n old", "verify": "test -e one.py", "order": "imports", "select": ALL}
        assert repo.run(driver="api", model=MODELS["chat"], environ=server.env, **keys).passed

    request = server.heard[-1]
    assert '"one.py", "two.py"' in request.system and "test -e one.py" in request.system
    assert "-X = 'old'\n+X = 'new'" in request.prompt and "X is new now." in request.prompt
    assert "two.py:2:X = 'old'" in request.prompt and "one.py:1" not in request.prompt


@pytest.mark.parametrize("listed", [["one.py", "two.py"], ["two.py"]])
def test_it_goes_on_from_unfinished_edits_which_land_only_if_it_calls_them_done(repo, listed):
    def script(talk):
        if is_joint(talk):
            return together(*[edit("two.py")] * ("2 failed" in talk.prompt), answer(files=claims(listed)))
        return together(edit("one.py"), answer(files=claims(["one.py"], "unfinished", "It needs two.py.")))

    result, _ = run(repo, script, find="git grep -n old one.py", include=["one.py", "two.py"], retries=1)

    assert (result.passed, states(result)["one.py"]) == (
        (True, "edited") if "one.py" in listed else (False, "unfinished")
    )


def test_one_that_changes_nothing_is_asked_once_and_its_diagnosis_is_shown(repo):
    def script(talk):
        files = [] if is_joint(talk) else claims(talk.paths, "unchanged")
        return answer(files=files, notes="The database is gone." if is_joint(talk) else "")

    task = repo.task_file(driver="api", model=MODELS["chat"], include=["one.py", "two.py"], verify=VERIFY)
    with Providers(script) as server:
        runs = [repo.cli("run", "--all", *task, "--cache-dir", repo.cache, env=server.env) for _ in range(2)]

    (joint,) = filter(is_joint, server.heard)
    assert "failed in the very same way before any subagent's edit" in joint.prompt
    assert "`verify` fails before any edit" in runs[0].stderr
    assert all((ran.stderr + ran.stdout).count("The database is gone.") == 1 for ran in runs)
    assert runs[1].result["diagnosis"] == "The database is gone."


def test_a_cached_one_stays_out_once_a_person_has_done_the_job(repo):
    keys = {"find": "git grep -n nothing", "verify": sh("grep -q new one.py two.py"), "cached": True}
    assert run(repo, fixing(["one.py"]), **keys)[0].passed
    repo.commit({"two.py": "X = 'new'\n"})

    result, _ = run(repo, pytest.fail, **keys)

    assert (result.passed, result.edited) == (True, [])


def test_a_cached_one_is_carried_onto_a_file_that_has_changed_elsewhere(repo):
    repo.commit({"one.py": "X = 'old'\n\n\n\nY = 1\n"})
    keys = {"find": "git grep -n nothing", "verify": "grep -q new one.py", "cached": True}
    run(repo, fixing(["one.py"]), **keys)
    repo.commit({"one.py": "X = 'old'\n\n\n\nY = 2\n"})

    result, _ = run(repo, pytest.fail, **keys)

    assert (result.passed, result.joint_paths) == (True, ("one.py",))
    assert landed(repo, "one.py") == "X = 'new'\n\n\n\nY = 2\n"


@pytest.mark.parametrize(("manifest", "lower"), [("go.mod", "1.8"), ("go.mod", "1.9"), ("pin", "1.8")])
def test_it_cannot_pass_by_taking_back_the_version_that_before_raised(repo, manifest, lower):
    repo.commit({manifest: "lib==1.8\n"})
    keys = {"before": sh(f"sed -i s/1.8/2.0/ {manifest}; echo >> two.py"), "verify": sh(f"! grep -q 2.0 {manifest}")}

    result, joint = run(repo, fixing([manifest, "2.0", lower]), include="*", **keys)

    assert (result.passed, "`before` wrote" in joint[1].prompt) == (False, True)


def restructuring(talk):
    if not is_joint(talk):
        return answer(files=claims(talk.paths, "unchanged"))
    if talk.turn == 0:
        return call("Write", file_path="lib/three.py", content="X = 'new'\n")
    return answer(files=[*claims(["lib/three.py"]), *claims(["two.py"], "deleted")])


@pytest.mark.parametrize("keys", [{}, {"driver": "claude", "model": "sonnet"}], ids=["api", "claude"])
def test_it_creates_and_deletes_files_which_the_cache_and_resume_keep(repo, keys):
    keys = {"contains": "assert", "verify": "test -e lib/three.py -a ! -e two.py", **keys}

    result, _ = run(repo, restructuring, cached=True, **keys)

    assert (result.passed, landed(repo, "lib/three.py"), landed(repo, "two.py")) == (True, "X = 'new'\n", None)
    earlier = shutil.copytree(repo.out, repo.beside / "first")
    for again in ({"cached": True}, {"select": ALL | {"resume": earlier}}):
        repeated, _ = run(repo, pytest.fail, **keys, **again)
        assert (repeated.digest, repeated.subagents) == (result.digest, ())


def test_outside_all_it_may_not_delete_a_file_that_is_not_selected(repo):
    repo.change({"one.py": "X = 1\n"})

    result, _ = run(repo, restructuring, verify="test ! -e two.py", select={}, retries=1)

    assert (result.passed, result.edited) == (False, [])


def test_in_a_repair_the_lock_file_follows_a_manifest_that_could_not_be_installed(repo):
    repo.change({"package.json": "old\n", "uv.lock": "old\n"}, base={"package.json": "first\n", "uv.lock": "first\n"})
    keys = {"setup": sh("! grep old package.json uv.lock"), "fix": "cp package.json uv.lock", "verify": "true"}

    result, _ = run(repo, fixing(["package.json"]), kind="repair", include=(), select={}, **keys)

    assert (result.has_failures, landed(repo, "uv.lock")) == (False, "new\n")


def test_a_repair_that_spent_its_whole_budget_in_vain_is_not_paid_for_again(repo):
    repo.change({"one.py": "X = 'broken'\n"})
    keys = {"kind": "repair", "verify": sh("! grep -q broken one.py"), "select": {}, "cached": True, "budget": 0.0001}

    def wandering(talk):
        return call("Read", file_path="two.py", offset=talk.turn)

    assert [bool(run(repo, wandering, **keys)[1]) for _ in range(2)] == [True, False]
    assert run(repo, wandering, max_turns=2, **keys | {"budget": 0.0002})[1]


def test_it_is_not_asked_to_finish_a_file_that_the_audit_withdrew(repo):
    def empty_one_py(talk):
        if talk.paths == ["one.py"]:
            return together(edit("one.py", "X = 'old'\n", ""), answer(files=claims(talk.paths)))
        return answer(files=claims(talk.paths, "unchanged"))

    def decline(talk):
        return answer(files=[] if is_joint(talk) else claims(talk.paths, "unfinished", "I cannot."))

    # The resumed edit of one.py fails today's audit, and its editor declines to repair it.
    run(repo, empty_one_py, verify=None, allow_damage="empty", bucket_files=1)
    earlier = shutil.copytree(repo.out, repo.beside / "earlier")

    result, joint = run(repo, decline, select=ALL | {"resume": earlier})

    assert states(result)["one.py"] == "unfinished"
    assert joint and "These files were left unfinished" not in joint[0].prompt


def test_the_warning_that_verify_fails_before_any_edit_shows_both_ends_of_its_output(repo):
    task = repo.task_file(include="*.py", verify=sh("seq -f 'line %g.' 40; exit 1"), retries=0)
    with Model(lambda talk: answer(files=claims(talk.paths, "unchanged"))) as server:
        log = repo.cli("run", "--all", "--no-cache", *task, env=server.env).stderr

    warning = log.partition("fails before any edit")[2].partition("worker-0")[0]
    assert [f"line {number}." in warning for number in (1, 20, 40)] == [True, False, True]
