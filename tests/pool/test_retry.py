import random
from collections import Counter

import anyio
import pytest

from split_merge import RunnerError
from split_merge.model.files import Blob, Source, Unit
from split_merge.pool.bucket import AttemptResult, QueuedBucket
from split_merge.pool.log import RunLog
from split_merge.pool.pool import Pool
from split_merge.pool.stage import Stage
from split_merge.process.secrets import Secrets
from tests.support.agents import DONE, Envelope, append_done, numbered_files
from tests.support.repo import states


def test_one_impossible_file_among_fifty_leaves_forty_nine_done(repo):
    repo.change({**numbered_files(50), "d3/f13.py": "BEHAVE crash\n"})
    agent = Envelope(repo.beside)

    result = repo.run(**agent.keys, workspace="sparse")

    assert Counter(states(result).values()) == {"edited": 49, "driver_failed": 1}
    tries = [call for call in agent.calls if "d3/f13.py" in call["paths"]]
    assert [len(call["paths"]) for call in tries] == [5, 3, 2, 1, 1, 1]
    assert tries[0]["feedback"] is None
    assert all("the agent fell over" in call["feedback"] for call in tries[1:])
    assert result.failed_subagents == (tries[-1]["subagent_id"],)
    repo.git("apply", repo.out / "changes.patch")
    assert repo.read("d3/f03.py").count(DONE) == 1


def test_a_partial_report_keeps_its_finished_files_and_the_rest_start_clean(repo):
    repo.change({"a.py": "a\n", "b.py": "b\n"})
    seen = []

    async def driver(assignment):
        seen.append((assignment.paths, (assignment.workspace / "b.py").read_text(), assignment.feedback))
        if len(seen) > 1:
            return append_done(assignment)
        (assignment.workspace / "b.py").write_text("half way")
        return append_done(assignment, ["a.py"], status="partial", notes="Out of time.")

    result = repo.run(driver, check=["sh", "-c", "! grep half b.py"])

    assert seen == [(("a.py", "b.py"), "b\n", None), (("b.py",), "b\n", "unfinished: Out of time.")]
    assert result.passed
    assert [attempt.status for attempt in result.subagents] == ["partial", "ok"]


async def never(assignment):
    raise RunnerError("driver_failed", "No.")


def test_no_retries_means_no_halving(repo):
    repo.change(numbered_files(4))
    assert len(repo.run(never, retries=0).subagents) == 1


def test_an_atomic_task_is_all_or_nothing(repo):
    repo.change(numbered_files(20))

    async def driver(assignment):
        return append_done(assignment, assignment.paths[1:], status="partial")

    result = repo.run(driver, atomic=True, bucket_files=5)

    assert [len(attempt.paths) for attempt in result.subagents] == [20, 20, 20]
    assert set(states(result).values()) == {"unfinished"}
    assert not result.edited


class Dice(Stage):
    """A stage with no files behind it, so that the pool's own rules can be tried many times over."""

    def __init__(self, failure):
        self.failure, self.done, self.lost = failure, [], {}

    async def attempt(self, job, meter):
        await anyio.lowlevel.checkpoint()
        if kind := self.failure(job):
            raise RunnerError(kind, "No.")
        return AttemptResult(dict.fromkeys(job.paths))

    def accept(self, job, unit, value, history):
        self.done.append(unit.name)

    def give_up(self, job, unit, problem, history):
        self.lost[unit.name] = problem.kind

    def play(self, workers=10, some_succeeded=False):
        units = [Unit((Source(f"f{number:02}", Blob(b"")),)) for number in range(50)]
        jobs = [QueuedBucket(f"worker-{start}", tuple(units[start : start + 5])) for start in range(0, 50, 5)]

        async def run():
            log = RunLog(Secrets({}), anyio.current_time())
            await Pool(log, workers=workers, retries=2, timeout=600, budget=None).run(
                self, jobs, some_succeeded=some_succeeded
            )

        anyio.run(run)
        assert sorted([*self.done, *self.lost]) == [unit.name for unit in units]
        return self


def test_with_a_fifth_of_attempts_failing_at_least_95_of_100_runs_end_green():
    def green(seed):
        return not Dice(lambda job: random.Random(f"{seed} {job.id}").random() < 0.2 and "driver_failed").play().lost

    assert sum(map(green, range(100))) >= 95


def test_it_stops_early_when_nothing_succeeds_and_five_fail_alike():
    dice = Dice(lambda job: "check_failed").play(workers=1)
    assert Counter(dice.lost.values()) == {"check_failed": 5, "unfinished": 45}


@pytest.mark.parametrize(
    ("failure", "some_succeeded"),
    [(lambda job: job.paths != ("f00",) and "timeout", False), (lambda job: "timeout", True)],
    ids=["one success", "a cached success"],
)
def test_it_does_not_stop_early_after_a_success(failure, some_succeeded):
    assert set(Dice(failure).play(workers=1, some_succeeded=some_succeeded).lost.values()) == {"timeout"}


def test_it_does_not_stop_early_when_the_failures_differ():
    kinds = dict(zip(["f00", "f01", "f02", "f03", "f04"], ["timeout"] * 4 + ["check_failed"], strict=True))
    assert len(Dice(lambda job: kinds.get(job.paths[0])).play(workers=1).done) == 45


def test_a_success_among_the_attempts_under_way_lifts_an_early_stop():
    class Slow(Dice):
        async def attempt(self, job, receipt):
            if job.stem == "worker-5":
                await anyio.wait_all_tasks_blocked()
                assert len(self.lost) == 5
            return await super().attempt(job, receipt)

    assert len(Slow(lambda job: job.paths[0] < "f05" and "timeout").play(workers=2).done) == 45


@pytest.mark.parametrize("kind", ["cancelled", "my_own"])
def test_a_driver_cannot_steer_the_pool_with_a_kind_that_is_not_its_to_give(repo, kind):
    repo.change({"a.py": "a\n"})

    async def driver(assignment):
        raise RunnerError(kind, "No.")

    assert states(repo.run(driver)) == {"a.py": "driver_failed"}
