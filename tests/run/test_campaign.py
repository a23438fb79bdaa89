"""Sample, tune and sweep: `sample`, `limit` and `--resume`."""

import json

import pytest

from split_merge import SplitMergeError
from tests.support.agents import APPEND, DONE, Envelope, append_done, honest, numbered_files
from tests.support.repo import states

ALL = {"select": {"everything": True}}
NO_BAD = ["sh", "-c", '! grep -Hn BAD "$@"', "-", "{files}"]


def test_a_sample_is_spread_the_same_each_time_and_free_in_the_sweep(repo):
    repo.commit(numbered_files(40))
    pilot, again = (repo.run(honest, sample=5, cached=True, **ALL) for _ in range(2))
    sampled = [file.path for file in pilot.edited]
    assert len({path[:2] for path in sampled}) == 5 and again.digest == pilot.digest
    assert list(states(pilot).values()).count("sample") == 35

    sweep = repo.run(honest, cached=True, **ALL)
    assert [file.path for file in sweep.files if file.cached] == sampled


def test_sample_and_limit_exclude_each_other(repo):
    repo.commit(numbered_files(4))
    with pytest.raises(SplitMergeError, match="`sample` and `limit`"):
        repo.run(honest, sample=2, limit=1, **ALL)


def test_a_sample_says_when_it_lacks_its_imports(repo):
    repo.commit({"a.py": "import b\n", "b.py": "import a\n"})
    assert "outside the sample" in " ".join(repo.run(honest, sample=1, order="imports", **ALL).notices)


async def sparing(assignment):
    """Rightly leaves the files alone that only mention the old name."""
    due = [path for path in assignment.paths if b"old()" in (assignment.workspace / path).read_bytes()]
    return append_done(assignment, due)


CAMPAIGN = {f"f{number}.py": "# old is gone\n" if number < 3 else "old()\n" for number in range(5)}


def test_limit_moves_past_files_that_rightly_stay_unchanged(repo):
    repo.commit(CAMPAIGN)
    runs = [repo.run(sparing, contains="old", limit=2, cached=True, **ALL) for _ in range(2)]
    assert [[file.path for file in run.edited] for run in runs] == [[], ["f3.py"]]
    assert [path for attempt in runs[1].subagents for path in attempt.paths] == ["f2.py", "f3.py"]


def test_so_it_does_with_a_codemod(repo):
    repo.commit(CAMPAIGN)
    command = ["sh", "-c", 'for f; do if grep -q "old()" "$f"; then echo "new()" > "$f"; fi; done', "-", "{files}"]
    task = repo.task_file(driver="command", command=command, contains="old", limit=2)
    for _ in range(3):
        last = repo.cli("run", "--all", *task, "--cache-dir", repo.cache)
        repo.cli("apply", repo.out)
        repo.commit()
    assert repo.read("f4.py") == b"new()\n" and "limit" not in last.states.values()


class Campaign:
    """A first run in which `c.py` failed, and the resumed runs after it."""

    def __init__(self, repo, **keys):
        self.repo, self.agent = repo, Envelope(repo.beside)
        self.keys = {"check": ["sh", "-c", '! grep -Hn "c = 1" "$@"', "-", "{files}"], "retries": 0, **keys}
        repo.commit({"a.py": "a = 1\n", "b.py": "b = 1\n", "c.py": "c = 1\n"})
        self.first = self.run("--out", repo.beside / "first")
        assert self.first.status == 1

    def run(self, *flags, **keys):
        task = self.repo.task_file(**self.agent.keys | self.keys | keys)
        return self.repo.cli("run", "--all", "--no-cache", *task, *flags)

    def resume(self, *flags, **keys):
        return self.run("--resume", self.first.out, *flags, **{"prompt": "Do it better.", "check": NO_BAD} | keys)


def handed(ran):
    return sorted(path for attempt in ran.result["subagents"] for path in attempt["paths"])


def test_resume_pays_only_for_what_failed(repo):
    resumed = Campaign(repo).resume()
    assert resumed.status == 0 and handed(resumed) == ["c.py"]
    assert repo.cli("apply", resumed.out).status == 0 and repo.read("a.py") == b"a = 1\n" + DONE


def test_resume_runs_again_a_file_that_has_changed_or_is_new(repo):
    campaign = Campaign(repo)
    repo.commit({"a.py": "a = 2\n", "d.py": "d = 1\n"})
    assert handed(campaign.resume()) == ["a.py", "c.py", "d.py"]


def test_resume_holds_kept_work_to_todays_checks(repo):
    resumed = Campaign(repo).resume(check=["sh", "-c", '! grep -Hn "a = 1" "$@"', "-", "{files}"])
    assert resumed.states == {"a.py": "check_failed", "b.py": "edited", "c.py": "edited"}


def test_resume_does_not_replace_the_only_record_of_the_finished_work(repo):
    campaign = Campaign(repo)
    before = campaign.first.result

    refused = campaign.resume("--out", campaign.first.out)

    assert (refused.status, refused.result) == (2, before)
    assert "another place" in refused.stderr


def test_resume_with_rename_and_order(repo):
    resumed = Campaign(repo, rename="{stem}.pyx", order="imports").resume()
    assert resumed.status == 0 and handed(resumed) == ["c.pyx"]
    assert {file["renamed_from"] for file in resumed.result["files"]} == {None, "a.py", "b.py", "c.py"}


def test_resume_keeps_a_codemods_work_too_if_it_may_be_reused(repo):
    resumed = Campaign(repo, driver="command", command=APPEND, reuse=True).resume()
    assert resumed.status == 0 and handed(resumed) == ["c.py"]


def test_resume_refuses_a_folder_that_was_altered(repo):
    campaign = Campaign(repo)
    record = campaign.first.out / "result.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"files": []}))
    campaign.agent.forget()
    assert campaign.resume().status == 2 and not campaign.agent.calls


def test_resume_refuses_another_tasks_result(repo):
    refused = Campaign(repo).resume(name="another")
    assert refused.status == 2 and "another" in refused.stderr
