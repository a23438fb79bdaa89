"""`plan --shards`, `run --shard` and `merge`."""

import json
import shutil
from dataclasses import replace
from functools import partial

import anyio
import pytest

from split_merge.cli.options import read_options
from split_merge.model.result import FullResult
from split_merge.render.changelog import ChangelogSetting
from split_merge.results.folder import read_folder, write_folder
from split_merge.run.options import Options
from tests.support import runs
from tests.support.agents import APPEND, append_done, numbered_files

KEYS = {"driver": "command", "command": APPEND, "workspace": "sparse", "reuse": True}
shard = partial(runs.shard, **KEYS)


def merge(repo, *folders, **flags):
    options = read_options(repo.env, {"out": repo.beside / "merged", "cache_dir": repo.cache, **flags})
    return runs.merged(replace(options, directory=repo.root), folders, trusted=True)


def paths(folder):
    return [file["path"] for file in json.loads((folder / "result.json").read_text())["files"]]


@pytest.fixture
def repo(repo):
    repo.change({**numbered_files(9, directories=3), "logo.png": b"\0"})
    return repo


def test_from_the_command_line_shards_merge_to_the_unsharded_result(repo):
    task = [*repo.task_file(**KEYS), "--no-cache"]
    whole = repo.cli("run", *task)
    matrix = json.loads(repo.cli("plan", *task, "--shards", "2", "--json").stdout)["matrix"]
    folders = [repo.cli("run", *task, "--shard", s, "--out", repo.beside / s[0]).out for s in matrix["shard"]]

    merged = repo.cli("merge", *folders, "--out", repo.beside / "merged")

    assert (merged.status, merged.states, merged.result["digest"]) == (0, whole.states, whole.result["digest"])
    assert (merged.out / "changes.patch").read_bytes() == (whole.out / "changes.patch").read_bytes()
    assert len(list((merged.out / "runs").iterdir())) == len(merged.result["subagents"])


@pytest.mark.parametrize("count", [1, 3, 12])
def test_any_shard_count_gives_the_unsharded_digest(repo, count):
    keys = {"companions": "{dir}/__init__.py"} if count == 12 else {}
    result = merge(repo, *reversed([shard(repo, f"{n}/{count}", f"s{n}", **keys) for n in range(1, count + 1)]))
    assert (result.passed, result.shard, result.digest) == (True, None, repo.run(**KEYS).digest)


def test_shares_ignore_the_cache_and_the_merge_saves_their_union(repo):
    cold = [shard(repo, f"{n}/3") for n in (1, 2, 3)]
    merge(repo, *cold)

    warm = shard(repo, "2/3", "warm", cached=True)

    assert paths(warm) == paths(cold[1])
    assert len(paths(warm)) == 3
    assert repo.run(**KEYS, cached=True).subagents == ()
    repo.git("apply", repo.beside / "merged/changes.patch")
    assert repo.run(**KEYS, cached=True).edited == []


def test_a_shard_has_its_share_of_the_budget(repo):
    async def driver(assignment):
        return append_done(assignment, cost_usd=1)

    folder = shard(repo, "1/2", using=driver, budget=4, workers=1, bucket_files=1)
    assert json.loads((folder / "result.json").read_text())["cost_usd"] == 2


def test_verify_runs_at_the_merge_on_the_edits_of_all_shards(repo):
    verify = ["sh", "-c", "! (grep -q done d0/f00.py && grep -q done d2/f08.py)"]
    folders = [shard(repo, f"{n}/3", verify=verify) for n in (1, 2, 3)]
    assert all(json.loads((folder / "result.json").read_text())["passed"] for folder in folders)

    result = merge(repo, *folders)

    assert [(file.path, file.reason) for file in result.in_state("failed")] == [("d2/f08.py", "verify_failed")]
    assert [attempt.paths for attempt in repo.run(**KEYS, cached=True).subagents] == [("d2/f08.py",)]


def test_a_shard_that_is_missing_doubled_altered_or_stale_is_named(repo):
    one, two, three = (shard(repo, f"{n}/3") for n in (1, 2, 3))

    def complaint(*folders, **options):
        result = merge(repo, *folders, **options)
        assert (result.passed, result.error.kind) == (False, "bad_shard")
        return result.error.message

    def altered(name, old, new):
        copy = shutil.copytree(two, repo.beside / f"altered-{len(old)}")
        file = next(path for path in copy.glob(name) if old in path.read_bytes())
        file.write_bytes(file.read_bytes().replace(old, new))
        return copy

    assert complaint(one, three) == "Shard 2/3 is missing."
    assert complaint(one, two, two, three) == "Shard 2/3 (shard-2) is doubled."
    assert "does not have the verified SHA-256" in complaint(one, altered("blobs/*", b"# done", b"# evil"), three)
    assert "changes.patch was altered" in complaint(one, altered("*.patch", b"+# done", b"+# evil"), three)
    assert "result.json was altered" in complaint(
        one, altered("result.json", b'"cached": false', b'"cached": true'), three
    )
    assert "(other) is stale: it ran another task" in complaint(
        shard(repo, "1/3", "other", prompt="Other."), two, three
    )
    assert "(other) is stale: it is of another selection" in complaint(one, two, shard(repo, "3/4", "other"))
    assert complaint(one, two, three, prompt="What the workflow asks for.").count("ran another task") == 3
    repo.write({"d0/f00.py": "uncommitted\n"})
    assert "they ran on other content of d0/f00.py" in complaint(one, two, three)
    repo.commit()
    assert complaint(one, two, three).count("is stale: it ran on") == 3


def test_one_whole_run_is_rebuilt_without_a_repository(repo):
    repo.run(**KEYS)
    patch = (repo.out / "changes.patch").read_bytes()
    for name in ("changes.patch", "changelog.md"):
        (repo.out / name).unlink()

    ran = repo.at(repo.beside / "home").cli("merge", repo.out, "--out", repo.out)

    assert (ran.status, (repo.out / "changes.patch").read_bytes()) == (0, patch)
    assert "Passed" in (repo.out / "changelog.md").read_text()


@pytest.mark.parametrize(
    ("mischief", "complaint"), [("takes", "holds files of another shard"), ("drops", "do not hold")]
)
def test_a_shard_that_agrees_with_itself_must_still_hold_its_own_share(repo, mischief, complaint):
    one, two = shard(repo, "1/2"), shard(repo, "2/2")
    first, second = (anyio.run(read_folder, folder, Options(repo.env, repo.root).git) for folder in (one, two))
    nothing = FullResult(second.result.model_copy(update={"files": (), "cache_keys": {}}))
    twice = replace(first, result=first.result.model_copy(update={"shard": "2/2"}))
    write_folder(two, twice if mischief == "takes" else nothing, ChangelogSetting())

    assert complaint in merge(repo, one, two).error.message


def test_one_whole_run_must_be_of_the_task_that_the_merge_is_given(repo):
    repo.run(**KEYS)
    assert merge(repo, repo.out, config=repo.task_file(**KEYS, name="split-merge")[1]).passed
    assert "it ran another task" in merge(repo, repo.out, prompt="Other.").error.message
