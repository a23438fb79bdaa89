"""Shards together with the other features: their merge gives what one whole run does."""

from tests.edit.test_before import KEYS as BEFORE
from tests.edit.test_before import PROJECT as FOR_BEFORE
from tests.edit.test_find import KEYS as FIND
from tests.edit.test_find import PROJECT as FOR_FIND
from tests.edit.test_find import fixing
from tests.plan.test_order import CHAIN, CHECK
from tests.plan.test_rename import FILES, TO_TS
from tests.support.agents import APPEND, honest, writing
from tests.support.repo import states
from tests.support.runs import ALL, landed, sh, sharded


def test_with_before_shards_equal_the_whole_and_must_agree(repo):
    repo.commit(FOR_BEFORE)
    keys = BEFORE | {"contains": None, "verify": "grep -q 2 uv.lock"}
    whole, merged = repo.run(honest, **keys), sharded(repo, honest, **keys)
    assert (merged.passed, merged.digest, states(merged)) == (True, whole.digest, states(whole))

    differing = sharded(repo, honest, **keys | {"before": sh("mktemp > uv.lock")})

    assert "`before` left other content in different shards: uv.lock" in differing.error.message


def test_with_find_shards_equal_the_whole(repo):
    repo.commit(FOR_FIND)
    whole, merged = repo.run(fixing, **FIND), sharded(repo, fixing, **FIND)

    assert (merged.passed, merged.digest, states(merged)) == (True, whole.digest, states(whole))


def test_shards_keep_importers_with_their_imports(repo):
    repo.commit(CHAIN)
    task = repo.task_file(driver="command", command=APPEND, check=CHECK, order="imports")
    shards = [repo.cli("run", "--all", *task, "--shard", f"{n}/3", "--out", repo.beside / f"s{n}") for n in (1, 2, 3)]
    assert [sorted(ran.states) for ran in shards] == [["app.py", "model.py", "util.py"], ["zed.py"], []]
    assert "3 of the 4" in shards[0].result["notices"][0]
    assert repo.cli("merge", *(ran.out for ran in shards), *task, "--out", repo.out).status == 0


def test_with_rename_shards_merge_to_the_same_patch(repo):
    repo.commit(FILES)
    task = repo.task_file(driver="command", command=APPEND, verify="test -f a.ts -a ! -e a.js", **TO_TS)
    repo.cli("run", "--all", *task)
    shards = [repo.cli("run", "--all", *task, "--shard", f"{n}/2", "--out", repo.beside / f"s{n}").out for n in (1, 2)]

    merged = repo.cli("merge", *shards, *task, "--out", repo.beside / "merged")

    assert merged.status == 0, merged.stdout + merged.stderr
    assert (merged.out / "changes.patch").read_bytes() == (repo.out / "changes.patch").read_bytes()


def test_a_merge_caches_the_bytes_from_before_fix(repo):
    repo.change({"a.py": "a\n", "b.py": "b\n"})
    keys = {"fix": sh('for f; do echo fixed >> "$f"; done', "{files}"), "cached": True}
    assert sharded(repo, honest, **keys).passed
    assert landed(repo, "a.py") == "a\n# done\nfixed\n"

    assert (repo.run(honest, cached=True).subagents, landed(repo, "a.py")) == ((), "a\n# done\n")


def test_a_merge_fails_the_importers_of_a_file_that_verify_rejects(repo):
    repo.commit({"lib.py": "x = 1\n", "use.py": "import lib\n", "zed.py": "z = 1\n"})
    check = sh(
        'for f; do test $f != use.py || grep -q done lib.py || ! echo "$f:1: untyped" || exit 1; done', "{files}"
    )
    keys = {"order": "imports", "check": check, "verify": sh("! grep -Hn done lib.py"), "retries": 0, "select": ALL}
    expected = {"lib.py": "verify_failed", "use.py": "import_failed", "zed.py": "edited"}

    assert states(repo.run(honest, **keys)) == states(sharded(repo, honest, **keys)) == expected


def test_a_moved_file_that_its_editor_deletes_survives_a_merge(repo):
    repo.change({"a.js": "a\n", "b.js": "b\n"})
    driver, keys = writing({"a.ts": None, "b.ts": b"typed\n"}), {"rename": "{stem}.ts", "cached": True}

    merged = sharded(repo, driver, **keys)

    again = repo.run(driver, **keys)
    assert (merged.passed, merged.digest, again.subagents) == (True, again.digest, ())


def test_a_merge_keeps_the_hunks_that_suggestions_need(repo):
    repo.change({"a.py": "x\n", "b.py": "y\n"})

    assert [file.hunks for file in sharded(repo, honest, deliver="suggest").files] == [((1, 1),)] * 2
