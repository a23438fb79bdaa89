"""A subagent that lies turns the gate red, and takes nobody else's work with it."""

import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.agents import APPEND, DONE, Envelope, append_done, honest, numbered_files, writing
from tests.support.repo import Repo, states

LIES = {
    "wrong_hash": "sha_mismatch",
    "wrong_id": "id_mismatch",
    "foreign_file": "out_of_bucket",
    "foreign_claim": "out_of_bucket",
    "unreported_edit": "unreported_edit",
    "phantom_edit": "phantom_edit",
    "left_out": "unfinished",
    "prose": "invalid_report",
    "silence": "invalid_report",
    "crash": "driver_failed",
}


def test_each_lie_gets_its_error_kind_and_honest_edits_survive(repo):
    lies = {**LIES, "hang": "timeout"}
    repo.change({f"{word}.py": f"BEHAVE {word}\n" for word in [*lies, "honest"]})
    task = repo.task_file(**Envelope(repo.beside).keys, retries=0, bucket_files=1, timeout=4)

    ran = repo.cli("run", *task, "--json")

    assert ran.status == 1
    assert ran.states == {"honest.py": "edited", **{f"{word}.py": kind for word, kind in lies.items()}}
    assert json.loads(ran.stdout) == ran.result
    assert len(ran.result["failed_subagents"]) == len(lies)
    assert max(attempt["elapsed_seconds"] for attempt in ran.result["subagents"]) < 999
    answers = {path.stem: path.read_text() for path in (ran.out / "runs").iterdir()}
    assert answers.keys() == {attempt["subagent_id"] for attempt in ran.result["subagents"]}
    assert sum(answer.startswith("All done!") for answer in answers.values()) == 1
    repo.git("apply", ran.out / "changes.patch")
    assert repo.git("status", "--porcelain") == "M honest.py"


@settings(max_examples=10)
@given(st.lists(st.sampled_from(["honest"] * 12 + list(LIES)), min_size=1, max_size=4), st.integers(0, 1))
def test_for_any_mix_of_subagents_green_means_that_every_file_was_verified(words, retries):
    with tempfile.TemporaryDirectory() as directory:
        repo = Repo.create(Path(directory).resolve())
        files = {f"f{number}.py": f"BEHAVE {word}\n".encode() for number, word in enumerate(words)}
        repo.change(files)

        result = repo.run(**Envelope(repo.beside).keys, retries=retries, bucket_files=2)

        assert result.passed == (set(words) == {"honest"})
        assert states(result).keys() == files.keys()
        repo.git("apply", "--allow-empty", repo.out / "changes.patch")
        for file in result.files:
            assert file.state == "failed" or b"honest" in files[file.path]
            assert repo.read(file.path) == files[file.path] + (DONE if file.state == "edited" else b"")


def test_digest_and_patch_do_not_depend_on_the_number_of_workers(repo):
    repo.change(numbered_files(30))
    seen = set()
    for workers in (1, 3, 10):
        result = repo.run(driver="command", command=APPEND, workers=workers)
        assert len(result.subagents) == workers
        seen.add((result.digest, (repo.out / "changes.patch").read_bytes()))
    assert len(seen) == 1
    assert result.cost_usd is None


@pytest.mark.parametrize(
    "trespass", ["rm other.py", "echo x >> other.py", "chmod +x other.py", "mkdir new; touch new/x"]
)
def test_a_command_may_touch_only_its_own_files(repo, trespass):
    repo.change({"a.py": "a\n"}, base={"other.py": "other\n"})
    result = repo.run(driver="command", command=["sh", "-c", f"echo x >> a.py; {trespass}"], retries=0)
    assert states(result) == {"a.py": "out_of_bucket"}
    assert not result.edited


def test_a_deletion_is_an_edit(repo):
    repo.change({"a.py": "a\n"})
    result = repo.run(writing({"a.py": None}))
    assert [(file.state, file.sha256, file.mode) for file in result.files] == [("edited", None, None)]


def test_a_report_that_lists_its_unchanged_files_is_held_to_that_list(repo):
    repo.change({"a.py": "a\n", "b.py": "b\n", "c.py": "c\n"})

    async def driver(assignment):
        return append_done(assignment, ["a.py"], unchanged=["b.py"])

    assert states(repo.run(driver, retries=0)) == {"a.py": "edited", "b.py": "unchanged", "c.py": "unfinished"}


def test_fail_on_edits_makes_a_proposal_binding(repo):
    repo.change({"a.py": "a\n"})
    assert repo.run(honest).passed
    assert not repo.run(honest, fail_on="edits").passed
    assert repo.run(writing({}), fail_on="edits").passed


def test_a_command_hears_the_task_its_files_and_its_context(repo):
    repo.change({"-a.py": "a\n"}, base={"STYLE.md": "Use tabs."})
    heard = repo.beside / "heard"
    script = f'cat > {heard}; echo "$@" >> {heard}'
    repo.run(driver="command", command=["sh", "-c", script, "-", "{files}"], prompt="$(Tidy) it.", context="STYLE.md")
    assert heard.read_text().startswith("$(Tidy) it.\n")
    assert "Use tabs." in heard.read_text()
    assert heard.read_text().endswith('- "-a.py"\n./-a.py\n')


def test_a_sparse_workspace_has_its_files_and_the_configuration_above_them(repo):
    around = {
        "pyproject.toml": "",
        "pkg/.editorconfig": "",
        "pkg/sibling.py": "",
        "other/setup.cfg": "",
        "list.sh": 'git ls-files > "$1"',
    }
    repo.change({"pkg/a.py": "a\n"}, base=around)
    repo.run(driver="command", command=["sh", "list.sh", str(repo.beside / "seen")], workspace="sparse")
    assert (repo.beside / "seen").read_text().split() == ["list.sh", "pkg/.editorconfig", "pkg/a.py", "pyproject.toml"]


def test_a_file_too_large_for_any_bucket_fails_and_five_tiny_files_share_one_subagent(repo):
    repo.change({"big.py": "x" * 400_001, **numbered_files(5)})
    result = repo.run(honest)
    assert states(result)["big.py"] == "too_large"
    assert not result.passed
    assert [len(attempt.paths) for attempt in result.subagents] == [5]
