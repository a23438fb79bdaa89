import json
import os
import shutil
import time
from collections import Counter

import pytest

from split_merge import SplitMergeError, Task, run_task
from split_merge.cache.store import Cache
from split_merge.model.stored import StoredWork
from tests.support.agents import Envelope, honest, numbered_files, writing
from tests.support.repo import states


def ran(result):
    return sorted(path for attempt in result.subagents for path in attempt.paths)


def test_finished_work_is_paid_for_once(repo):
    repo.change(numbered_files(50))
    agent = Envelope(repo.beside)

    def run():
        agent.forget()
        return repo.run(**agent.keys, cached=True, workspace="sparse", verify="true")

    first, patch = run(), (repo.out / "changes.patch").read_bytes()
    assert [len(call["paths"]) for call in agent.calls] == [5] * 10

    second = run()
    assert (agent.calls, second.digest, second.cost_usd) == ([], first.digest, 0)
    assert (repo.out / "changes.patch").read_bytes() == patch
    assert all(file.cached for file in second.files)

    repo.commit({"d7/f07.py": "changed\n"})
    run()
    assert [call["paths"] for call in agent.calls] == [["d7/f07.py"]]

    repo.git("switch", "-q", "main")
    repo.commit({"elsewhere.txt": "moved on\n"})
    repo.git("rebase", "-q", "main", "feature")
    assert ran(run()) == []

    repo.git("apply", repo.out / "changes.patch")
    assert Counter(states(run()).values()) == {"unchanged": 50}
    assert agent.calls == []


def test_all_that_defines_the_work_is_in_the_key_and_nothing_else_is(repo):
    agent = "---\nname: mine\n---\nBe brief.\n"
    repo.change({"a.py": "a\nb\n"}, base={"STYLE.md": "Tabs.", "agent.md": agent, "check.sh": "true", "a.py": "a\n"})
    keys = {"include": "a.py", "context": "STYLE.md", "env": ["MODE", "X_API_KEY"], "check": "sh check.sh"}

    def runs(environ=None, **more):
        return bool(repo.run(honest, cached=True, environ=environ, **keys | more).subagents)

    assert runs()
    assert not runs({"X_API_KEY": "a-new-key"}, workers=3, budget=1, name="other", retries=0)
    assert runs({"MODE": "strict"})
    different = {"prompt": "Other.", "scope": "lines", "agents": "editor=agent.md"}
    for key, value in {**different, "companions": "{stem}.pyi", "allow_damage": "mode"}.items():
        assert runs(**{key: value}), key
    for key in ("check", "no_new_errors", "fix", "verify", "setup"):
        assert not runs(**{key: "true"}), key
    repo.write({"check.sh": "true # changed"})
    assert not runs()
    repo.write({"STYLE.md": "Spaces."})
    assert runs()
    (repo.root / "a.py").chmod(0o755)
    assert runs()
    assert runs(scope="lines")
    assert runs(scope="lines", select={"base": "HEAD"})
    assert runs(companions="{stem}.pyi")
    repo.write({"a.pyi": "stub\n"})
    assert runs(companions="{stem}.pyi")


def test_a_changed_program_does_its_work_again(repo):
    repo.change({"a.py": "a\n"})
    program = repo.beside / "codemod.sh"
    for version in ("echo 1 > a.py", "echo 2 > a.py"):
        program.write_text(version)
        assert repo.run(driver="command", command=["sh", str(program)], reuse=True, cached=True).subagents


def test_failures_are_never_cached(repo):
    repo.change({"good.py": "good\n", "bad.py": "BEHAVE crash\n"})
    keys = {**Envelope(repo.beside).keys, "cached": True, "bucket_files": 1, "retries": 0}
    repo.run(**keys)
    assert ran(repo.run(**keys)) == ["bad.py"]


def test_verify_runs_over_cached_edits_and_has_only_what_it_rejects_repaired(repo):
    repo.change({"a.py": "a\n", "b.py": "b\n"})
    driver = writing({"a.py": b"good\n", "b.py": b"bad\n"})
    repo.run(driver, cached=True)

    strict = repo.run(driver, cached=True, verify=["sh", "-c", "! grep bad b.py"])

    assert (ran(strict), states(strict)) == (["b.py"] * 3, {"a.py": "edited", "b.py": "verify_failed"})
    assert ran(repo.run(driver, cached=True)) == []


def test_the_result_of_a_rejected_edit_does_not_count_as_done(repo):
    repo.change({"a.py": "a\n"})
    repo.run(honest, cached=True, verify=["sh", "-c", "! grep done a.py"])
    repo.write({"a.py": "a\n# done\n"})
    assert ran(repo.run(honest, cached=True)) == ["a.py"]


def test_a_damaged_or_misplaced_entry_is_a_miss(repo):
    repo.change(numbered_files(4))
    first = repo.run(honest, cached=True)
    entries = [path for path in (repo.cache / "v1").iterdir() if b"content" in path.read_bytes()]
    shutil.copy(entries[3], entries[0])
    entries[1].write_bytes(entries[1].read_bytes().replace(b'"summary": null', b'"summary": "x"'))
    entries[2].write_bytes(b"")

    second = repo.run(honest, cached=True)

    assert (len(ran(second)), second.digest) == (3, first.digest)


def test_a_cache_inside_the_work_tree_is_refused_by_any_route(repo):
    repo.change({"a.py": "a\n"})
    (repo.beside / "link").symlink_to(repo.root / "cache")
    (repo.root / "outward").symlink_to(repo.beside)
    for place in (repo.root / "cache", repo.beside / "link", repo.root / "outward/cache"):
        with pytest.raises(SplitMergeError, match="inside the work tree"):
            run_task(Task(prompt="x"), repo.root, driver=honest, cache_dir=place, environ=repo.env)


def test_a_cache_that_cannot_be_written_costs_no_work(repo):
    repo.change({"a.py": "a\n"})
    repo.cache.write_text("a file in the way")
    result = repo.run(honest, cached=True)
    assert result.passed
    assert "cache could not be written" in result.notices[0]


def test_runs_can_share_a_cache_at_once(repo):
    repo.change(numbered_files(20))
    task = [*repo.task_file(**Envelope(repo.beside).keys, workspace="sparse"), "--cache-dir", repo.cache, "--json"]
    runs = [repo.start("run", *task, "--out", repo.beside / f"out{number}") for number in range(2)]
    results = [json.loads(run.communicate()[0]) for run in runs]

    plan = json.loads(repo.cli("plan", *task).stdout)

    assert [(result["passed"], result["digest"]) for result in results] == [(True, results[0]["digest"])] * 2
    assert (plan["buckets"], len(plan["cached"])) == ([], 20)


def test_pruning_removes_the_old_and_then_the_least_recently_used(tmp_path):
    cache = Cache(tmp_path, print)
    keys = [str(number) * 64 for number in range(4)]
    for key, days in zip(keys, [31, 3, 2, 1], strict=True):
        cache.put(key, StoredWork())
        os.utime(tmp_path / "v1" / key, (time.time() - days * 86400,) * 2)
    (tmp_path / "v1/notes.txt").touch()

    cache.prune()
    assert cache.get(keys[0], StoredWork) is None
    assert cache.get(keys[1], StoredWork)
    cache.prune(most_bytes=2 * 4096)
    assert sorted(path.name for path in (tmp_path / "v1").iterdir()) == [keys[1], keys[3], "notes.txt"]


def test_a_reused_codemod_runs_again_when_its_configuration_or_a_script_in_its_shell_text_changes(repo):
    repo.change({"pkg/a.py": "a\n"}, base={"pkg/ruff.toml": "", "other/ruff.toml": "", "fix.sh": "true"})

    def runs(files):
        repo.write(files)
        return bool(
            repo.run(driver="command", reuse=True, command="sh -c 'sh fix.sh'", include="*.py", cached=True).subagents
        )

    changes = [{}, {"other/ruff.toml": "x"}, {"pkg/ruff.toml": "x"}, {"fix.sh": "true # x"}]
    assert list(map(runs, changes)) == [True, False, True, True]
