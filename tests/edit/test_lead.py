"""One subagent works first and alone, and every editor builds on its patch."""

import json
import re
import shutil

import pytest

from split_merge import SplitMergeError
from tests.support import runs
from tests.support.agents import honest
from tests.support.model import answer, call, claims, together
from tests.support.providers import MODELS, Providers
from tests.support.repo import states
from tests.support.runs import ALL, handed, landed, sh

CALLERS = ["a.py", "b.py", "c.py"]
PROJECT = dict.fromkeys(CALLERS, "x = max(0, min(x, 9))\n") | {"old.py": "x = 0\n", "notes.txt": "Hello.\n"}
KEYS = {"driver": "api", "model": MODELS["chat"], "include": "*.py", "lead": "Add a helper.", "select": ALL}
DRIVERS = {"api": {}, "claude": {"driver": "claude", "model": "sonnet"}}


@pytest.fixture
def repo(repo):
    repo.commit(PROJECT)
    return repo


def is_lead(talk):
    return "You are the lead" in talk.prompt


def team(name="clamp", path="util.py"):
    """The lead looks around, writes a helper and deletes old.py. Editors call the helper that they are shown."""

    def script(talk):
        if is_lead(talk):
            if talk.turn == 0:
                return together(call("Read", file_path="notes.txt"), call("Grep", pattern="^def ", glob="*.py"))
            if talk.turn == 1:
                return call("Write", file_path=path, content=f"def {name}(x): ...\n")
            return answer(files=[*claims([path]), *claims(["old.py"], "deleted")], notes="Import it from util.")
        helper = re.search(r"(?m)^\+def (\w+)", talk.system)
        if not helper:
            return answer(files=claims(talk.paths, "unfinished", "It needs a shared helper."))
        if talk.turn == 0:
            return together(*(call("Write", file_path=own, content=f"x = {helper[1]}(x)\n") for own in talk.paths))
        return answer(files=claims(talk.paths))

    return script


def run(repo, script, **keys):
    with Providers(script) as server:
        return repo.run(environ=server.env, **KEYS | keys), server.heard


def ids(result):
    return [attempt.subagent_id for attempt in result.subagents]


@pytest.mark.parametrize("keys", DRIVERS.values(), ids=DRIVERS)
def test_its_patch_is_shown_to_every_editor_and_is_in_the_result(repo, keys):
    result, heard = run(repo, team(), verify="test -e util.py -a ! -e old.py", **keys)

    assert (result.passed, ids(result)) == (True, ["lead", "worker-0"])
    assert result.subagents[1].paths == tuple(CALLERS)
    assert "Import it from util." in heard[-1].system
    changelog = (repo.out / "changelog.md").read_text()
    assert "The lead changed 2 files" in changelog
    assert re.findall(r"<summary><code>(\w+\.py)", changelog) == ["old.py", "util.py", *CALLERS]
    assert repo.cli("apply", repo.out).status == 0
    assert (repo.read("a.py"), (repo.root / "old.py").exists()) == (b"x = clamp(x)\n", False)


def test_it_has_the_last_model(repo):
    _, heard = run(repo, team(), model=["anthropic:claude-haiku-4-5", "anthropic:claude-sonnet-5-6"])

    assert {(is_lead(talk), talk.body["model"].split("-")[1]) for talk in heard} == {(True, "sonnet"), (False, "haiku")}


@pytest.mark.parametrize("lead", ["Add a helper.", ""], ids=["given", "on notes"])
def test_it_is_paid_for_once_even_after_it_has_landed(repo, lead):
    first, _ = run(repo, team(), lead=lead, cached=True)
    earlier = shutil.copytree(repo.out, repo.beside / "first")

    for again in ({"cached": True}, {"select": ALL | {"resume": earlier}}):
        result, _ = run(repo, pytest.fail, lead=lead, **again)
        assert (result.passed, result.digest, result.subagents) == (True, first.digest, ())
    repo.cli("apply", repo.out)
    result, _ = run(repo, pytest.fail, lead=lead, cached=True)
    assert (result.passed, result.edited, result.subagents) == (True, [], ())


def test_a_sample_s_lead_serves_the_whole_run(repo):
    run(repo, team(), sample=1, cached=True)

    result, _ = run(repo, team("other"), cached=True)

    assert (result.passed, len(handed(result)), landed(repo, "a.py")) == (True, 2, "x = clamp(x)\n")


@pytest.mark.parametrize("earlier", ["cache", "resume"])
def test_if_it_is_done_again_under_another_name_so_are_its_callers(repo, earlier):
    run(repo, team(), cached=True)
    resume = {"select": ALL | {"resume": shutil.copytree(repo.out, repo.beside / "first")}}
    repo.commit({"notes.txt": "Call it limit.\n"} if earlier == "cache" else {"old.py": "x = 1\n"})

    run(repo, team("limit"), **({"cached": True} if earlier == "cache" else resume))

    assert [landed(repo, path) for path in ("util.py", "a.py")] == ["def limit(x): ...\n", "x = limit(x)\n"]


@pytest.mark.parametrize("keys", DRIVERS.values(), ids=DRIVERS)
def test_without_the_key_it_runs_on_the_notes_of_editors_who_then_try_again(repo, keys):
    result, heard = run(repo, team(), lead="", **keys)

    assert (result.passed, ids(result)) == (True, ["worker-0", "lead", "worker-1"])
    assert "a.py, b.py, c.py, old.py: It needs a shared helper." in next(filter(is_lead, heard)).prompt


def test_editors_are_not_asked_again_if_it_makes_nothing_of_their_notes(repo):
    result, _ = run(repo, lambda talk: answer(files=[]) if is_lead(talk) else team()(talk), lead="")

    assert (set(states(result).values()), ids(result)) == ({"unfinished"}, ["worker-0", "lead"])


def test_if_it_fails_no_editor_starts(repo):
    result, _ = run(repo, lambda _: answer(files=claims(["util.py"], "unfinished", "Which helper?")))

    assert (result.passed, ids(result), "Which helper?" in result.error.message) == (False, ["lead"], True)


@pytest.mark.parametrize(
    ("path", "keys"),
    [
        ("util.txt", {}),
        ("vendor/util.py", {"exclude": "vendor"}),
        (".github/workflows/ci.yml", {"include": ()}),
        (".github/split-merge.yml", {"include": ()}),
        ("AGENTS.md", {"include": ()}),
        ("uv.lock", {"include": ()}),
    ],
)
def test_what_it_may_not_create(repo, path, keys):
    result, _ = run(repo, team(path=path), retries=0, **keys)

    assert (result.passed, result.edited) == (False, [])


def test_under_scope_lines_it_creates_and_deletes_nothing(repo):
    repo.change({"old.py": "x = 1\n"})

    result, _ = run(repo, team(), scope="lines", select={}, retries=0)

    assert (result.passed, result.edited) == (False, [])


def test_a_placeholder_for_the_rest_of_a_file_goes_back_to_it(repo):
    repo.commit({"util.py": "".join(f"def f{number}():\n    return {number}\n" for number in range(30))})

    def script(talk):
        content = "def clamp(x): ...\n# ... rest of the file remains unchanged ...\n"
        return together(call("Write", file_path="util.py", content=content), answer(files=claims(["util.py"])))

    result, _ = run(repo, script, retries=1)

    assert (result.passed, ids(result), result.edited) == (False, ["lead", "lead-try2"], [])


def test_its_new_files_are_fixed_and_checked(repo):
    assert run(repo, team(), fix="sed -i s/[.][.][.]/pass/ {files}")[0].passed
    assert landed(repo, "util.py") == "def clamp(x): pass\n"

    result, _ = run(repo, team(), check=sh('! echo "$@" | grep -q util.py', "{files}"), retries=0)

    assert (result.passed, result.edited) == (False, [])


@pytest.mark.parametrize("lock", ["setup", "fix"])
def test_editors_are_checked_with_the_dependency_that_it_adds(repo, lock):
    repo.commit({"package.json": "none\n", "package-lock.json": "none\n", ".gitignore": "installed\n"})
    update, install = (
        "cp package.json package-lock.json",
        "cmp package.json package-lock.json && cp package.json installed",
    )
    keys = {"setup": sh(f"{update}; {install}")} if lock == "setup" else {"setup": sh(install), "fix": update}

    def script(talk):
        if is_lead(talk):
            return together(
                call("Write", file_path="package.json", content="tool\n"), answer(files=claims(["package.json"]))
            )
        assert "package-lock.json" not in talk.system.partition("# The lead")[2]
        return answer(files=claims(talk.paths, "unchanged"))

    result, _ = run(repo, script, include=["a.py", "package.json"], check="grep -q tool installed", **keys)

    assert (result.passed, ids(result), landed(repo, "package-lock.json")) == (True, ["lead", "worker-0"], "tool\n")


def test_shards_share_the_lead_of_an_earlier_run_or_are_refused(repo):
    whole, _ = run(repo, team())
    run(repo, team(), sample=1)
    clamp = {"select": ALL | {"resume": shutil.copytree(repo.out, repo.beside / "clamp")}}
    run(repo, team("limit"), sample=1)
    limit = {"select": ALL | {"resume": shutil.copytree(repo.out, repo.beside / "limit")}}

    with Providers(team("never")) as server:
        repo.env |= server.env
        with pytest.raises(SplitMergeError, match="same lead"):
            runs.shard(repo, "1/2", **KEYS)
        one, two = (runs.shard(repo, f"{number}/2", **KEYS | clamp) for number in (1, 2))
        other = runs.shard(repo, "2/2", "other", **KEYS | limit)

    assert not any(map(is_lead, server.heard))
    merged = runs.merged(runs.options_for(repo, **KEYS), [one, two])
    assert (merged.passed, merged.digest) == (True, whole.digest)
    assert "different leads" in runs.merged(runs.options_for(repo, **KEYS), [one, other]).error.message


def test_plan_counts_it_and_calls_nobody(repo):
    def forecast(**keys):
        task = repo.task_file(driver="api", model=MODELS["chat"], include="*.py", **keys)
        return json.loads(repo.cli("plan", "--all", *task, "--json").stdout)["cost_usd"]

    assert forecast(lead="Add a helper.") > forecast()


def test_it_needs_a_model(repo):
    with pytest.raises(SplitMergeError, match="needs a model"):
        repo.run(honest, lead="Add a helper.", select=ALL)


def test_no_caller_lands_without_its_work(repo):
    repo.commit({"far/d.py": PROJECT["a.py"]})
    run(repo, team())

    def parts(name):
        assert repo.cli("split", repo.out, "--by", "directory", "--out", repo.beside / name).status == 0
        return len(list((repo.beside / name).iterdir()))

    assert parts("joined") == 1
    assert "util.py" in repo.cli("apply", repo.out, "a.py").stdout
    assert repo.git("status", "--porcelain").split() == ["M", "a.py", "D", "old.py", "??", "util.py"]
    repo.commit()
    assert parts("apart") == 2


@pytest.mark.parametrize("lead", ["Add a helper.", ""], ids=["given", "on notes"])
def test_progress_ends_with_every_file_done_once(repo, lead):
    task = repo.task_file(driver="api", model=MODELS["chat"], include="*.py", lead=lead)
    with Providers(team()) as server:
        ran = repo.cli("run", "--all", "--no-cache", *task, env=server.env)

    assert re.findall(r"\d+ of \d+ files done(?:, \d+ failed)?", ran.stderr)[-1] == "4 of 4 files done"


def test_a_manifest_that_cannot_be_installed_goes_back_to_it_with_its_diff(repo):
    repo.commit({"package.json": "none\n"})

    def script(talk):
        if not is_lead(talk):
            return answer(files=claims(talk.paths, "unchanged"))
        is_retry = "+typo" in talk.prompt and "`setup` fails" in talk.prompt
        write = call("Write", file_path="package.json", content="tool\n" if is_retry else "typo\n")
        return together(write, answer(files=claims(["package.json"]), notes="" if is_retry else "Import tool."))

    result, heard = run(repo, script, include=["a.py", "package.json"], setup=sh("! grep typo package.json"))

    assert (result.passed, ids(result)) == (True, ["lead", "lead-try2", "worker-0"])
    assert "Import tool." in heard[-1].system


def leading(written, deleted=()):
    """The lead writes and deletes these files, and the editors call the helper that they are shown."""

    def script(talk):
        if not is_lead(talk):
            own = [path for path in talk.paths if path in CALLERS]
            helper = re.search(r"(?m)^\+def (\w+)", talk.system)[1]
            writes = (call("Write", file_path=path, content=f"x = {helper}(x)\n") for path in own)
            return together(*writes, answer(files=[*claims(own), *claims({*talk.paths} - {*own}, "unchanged")]))
        writes = (call("Write", file_path=path, content=content) for path, content in written.items())
        return together(*writes, answer(files=[*claims(written), *claims(deleted, "deleted")]))

    return script


def test_callers_that_have_landed_are_done_again_if_it_renames_their_helper(repo):
    run(repo, leading({"util.py": "def clamp(x): ...\n"}), cached=True)
    repo.cli("apply", repo.out)
    repo.commit()

    run(repo, leading({"util.py": "def limit(x): ...\n"}), lead="Rename the helper.", cached=True)

    assert landed(repo, "a.py") == "x = limit(x)\n"


@pytest.mark.parametrize("key", ["sample", "limit"])
def test_a_file_that_it_changes_is_fixed_even_if_the_run_takes_only_other_files(repo, key):
    repo.commit({"util.py": "y = 0\n"})
    keys = {key: 1, "fix": "sed -i s/[.][.][.]/pass/ {files}", "check": "sh -c '! grep -F ... util.py'", "retries": 0}

    result, _ = run(repo, leading({"util.py": "def clamp(x): ...\n"}), **keys)

    assert (result.passed, landed(repo, "util.py")) == (True, "def clamp(x): pass\n")
    assert list(states(result).values()).count(key) == 3


@pytest.mark.parametrize("whole", [True, False])
def test_a_file_that_it_moves_has_to_be_written_out_in_full(repo, whole):
    functions = [f"def f{number}():\n    return {number}\n" for number in range(30)]
    repo.commit({"big.py": "".join(functions)})
    moved = "".join(functions if whole else [functions[0], "# ... rest of the file remains unchanged ...\n"])

    result, _ = run(repo, leading({"moved.py": moved}, ["big.py"]), retries=0)

    assert (result.passed, result.error and result.error.kind) == (whole, None if whole else "damaged_file")


def test_apply_names_a_new_file_that_a_commit_would_leave_out(repo):
    repo.commit({".gitignore": "lib/\n"})
    run(repo, leading({"lib/util.py": "def clamp(x): ...\n", "new.py": "y = 0\n"}))

    assert "`git add -f`: lib/util.py." in repo.cli("apply", repo.out).stdout


def test_if_it_takes_back_what_before_did_no_editor_is_paid(repo):
    result, heard = run(repo, leading({"old.py": "x = 0\n"}), before="sed -i s/0/2.0/ old.py", retries=1)

    assert (result.passed, ids(result)) == (False, ["lead", "lead-try2"])
    assert "take back everything that `before` changed" in heard[-1].prompt
