"""The thin core, with a driver passed in."""

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

import split_merge
from split_merge import (
    Bucket,
    FileEdit,
    MergeConflict,
    RunnerError,
    SubagentReport,
    SubagentRunner,
    merge_reports,
    run_parallel,
    run_sequential,
    split_plan,
)
from split_merge.model.files import Blob, Change
from split_merge.model.values import sha256
from split_merge.results.record import by_path

PATHS = [f"d{number % 4}/f{number}.py" for number in range(12)]


def report(name, *paths, **fields):
    edits = [FileEdit(path=p, line_start=1, line_end=1, sha256=sha256(p.encode()), summary=f"Did {p}") for p in paths]
    return SubagentReport(**{"subagent_id": name, "status": "ok", "edits": edits, **fields})


async def quick(assignment):
    return report(assignment.subagent_id, *assignment.paths, elapsed_seconds=999)


def test_every_public_name_can_be_imported():
    assert all(getattr(split_merge, name) for name in split_merge.__all__)
    assert not hasattr(split_merge, "nothing")


def test_parallel_and_sequential_runs_merge_to_the_same_change_set():
    parallel = merge_reports(run_parallel(split_plan(PATHS, 4), quick))
    sequential = merge_reports(run_sequential(split_plan(PATHS, 2), quick))

    assert parallel.digest == sequential.digest
    assert [edit.path for edit in parallel.all_edits] == sorted(PATHS)
    assert (parallel.overall_status, parallel.failed_subagents()) == ("ok", [])
    assert parallel.summaries["d0/f0.py"] == "Did d0/f0.py"
    assert parallel.total_elapsed_seconds < 999


@pytest.mark.parametrize("workers", [1, 3])
def test_as_many_run_at_once_as_there_are_workers(workers):
    running, peak = 0, 0

    async def driver(assignment):
        nonlocal running, peak
        running += 1
        peak = max(peak, running)
        await anyio.wait_all_tasks_blocked()
        running -= 1
        return await quick(assignment)

    run_parallel(split_plan(PATHS, 12), driver, workers=workers)
    assert peak == workers


async def crash(assignment):
    raise KeyError("oops")


async def hang(assignment):
    await anyio.sleep_forever()


def answering(answer):
    async def driver(assignment):
        return answer

    return driver


@pytest.mark.parametrize(
    ("driver", "kind"),
    [
        (crash, "driver_failed"),
        (hang, "timeout"),
        (answering("Done!"), "invalid_report"),
        (answering(None), "invalid_report"),
        (answering("[" * 100_000), "invalid_report"),
        (answering({"subagent_id": "w", "status": "ok"}), "invalid_report"),
        (answering(report("other", "a.py")), "id_mismatch"),
    ],
)
def test_the_runner_raises_typed_errors(driver, kind):
    with pytest.raises(RunnerError) as caught:
        anyio.run(SubagentRunner(driver, timeout=0.05).run, Bucket("w", ("a.py",)))
    assert caught.value.kind == kind


@pytest.mark.parametrize(
    ("bad", "kind"),
    [
        (crash, "driver_failed"),
        (answering(report("bad", "a.py")), "out_of_bucket"),
        (answering(report("bad", status="unchanged", unchanged=["b.py"])), "unfinished"),
    ],
)
def test_a_failure_becomes_a_report_and_spares_the_others(bad, kind):
    async def driver(assignment):
        return await (bad if assignment.subagent_id == "bad" else quick)(assignment)

    reports = run_parallel([Bucket("good", ("a.py",)), Bucket("bad", ("b.py", "c.py"))], driver)
    merged = merge_reports(reports)

    assert reports[1].error.kind == kind
    assert (merged.overall_status, merged.failed_subagents()) == ("partial", ["bad"])
    assert [edit.path for edit in merged.all_edits] == ["a.py"]
    assert "Failed" in merged.to_markdown().splitlines()[0]


def test_one_owner_a_file_is_checked_before_the_run_and_again_at_the_merge():
    with pytest.raises(MergeConflict, match=r"a\.py"):
        run_parallel([Bucket("one", ("a.py",)), Bucket("two", ("a.py",))], quick)
    with pytest.raises(MergeConflict, match=r"a\.py .* one and two"):
        merge_reports([report("one", "a.py"), report("two", "a.py")])
    with pytest.raises(MergeConflict, match="one subagent_id"):
        merge_reports([report("one", "a.py"), report("one", "b.py")])
    changes = [Change.between("a.py", None, Blob(content)) for content in (b"x", b"y")]
    with pytest.raises(MergeConflict, match=r"a\.py"):
        by_path(changes)


def test_the_merge_checks_hashes_again():
    with pytest.raises(MergeConflict, match="not the one that was verified"):
        by_path([Change("a.py", None, Blob(b"swapped"), sha256(b"verified"))])


@given(st.permutations([report(f"worker-{number}", path) for number, path in enumerate(PATHS)]))
def test_merging_ignores_order(reports):
    ordered = merge_reports(sorted(reports, key=lambda one: one.subagent_id))
    assert (merge_reports(reports).digest, merge_reports(reports).to_markdown()) == (
        ordered.digest,
        ordered.to_markdown(),
    )
    assert merge_reports(reports[1:]).digest != ordered.digest
