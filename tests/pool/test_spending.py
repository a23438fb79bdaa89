"""The budget and the rate limit, which all subagents share."""

import json
from collections import Counter

import anyio
import pytest

from split_merge import RunnerError
from split_merge.pool.pool import Throttle
from tests.support.agents import append_done, numbered_files
from tests.support.repo import states


def test_when_the_budget_is_spent_nothing_new_starts_and_finished_work_is_kept(repo):
    repo.change(numbered_files(20))

    async def driver(assignment):
        return append_done(assignment, cost_usd=0.3, tokens={"input": 7})

    result = repo.run(driver, budget=1, workers=2, bucket_files=1)

    done = len(result.edited)
    assert 1 <= result.cost_usd <= 1 + 2 * 0.3
    assert Counter(states(result).values()) == {"edited": done, "budget": 20 - done}
    assert (result.cost_usd, result.tokens.input) == (pytest.approx(done * 0.3), done * 7)
    assert result.failed_subagents == tuple(f"unstarted:{file.path}" for file in result.in_state("failed"))


def test_failed_attempts_are_paid_from_the_same_budget(repo):
    repo.change({"a.py": "a\n"})

    async def driver(assignment):
        return {"status": "nonsense", "cost_usd": 0.6}

    result = repo.run(driver, budget=1, retries=9)
    assert (len(result.subagents), result.cost_usd, states(result)) == (2, 1.2, {"a.py": "budget"})


def test_allowances_never_add_up_to_more_than_is_left(repo):
    repo.change(numbered_files(30))

    async def driver(assignment):
        await anyio.sleep(0.01)
        return append_done(assignment, cost_usd=assignment.receipt.allowance_usd)

    assert 1.5 < repo.run(driver, budget=2, bucket_files=1).cost_usd <= 2


def test_an_attempt_that_is_killed_without_reporting_is_charged_its_allowance(repo):
    repo.change({"a.py": "a\n"})
    allowances = []

    async def driver(assignment):
        allowances.append(assignment.receipt.allowance_usd)
        await anyio.sleep_forever()

    result = repo.run(driver, timeout=0.05, retries=1)
    assert [attempt.cost_usd for attempt in result.subagents] == allowances == [1, 0.9]


def test_plan_gives_a_rough_cost_with_its_basis_and_run_warns_first_when_that_is_over_budget(repo):
    repo.change({"a.py": "x" * 100_000, "logo.png": b"\0"})

    plan = json.loads(repo.cli("plan", "--prompt", "Do it.", "--json").stdout)
    ran = repo.cli(
        "run",
        "--prompt",
        "Do it.",
        "--budget",
        "0",
        env={"ANTHROPIC_API_KEY": "made-up", "ANTHROPIC_BASE_URL": "http://127.0.0.1:9"},
    )

    assert [(bucket["subagent_id"], bucket["paths"]) for bucket in plan["buckets"]] == [("worker-0", ["a.py"])]
    assert [(file["path"], file["reason"]) for file in plan["skipped"]] == [("logo.png", "binary")]
    assert 0.05 < plan["cost_usd"] < 1
    assert "list prices" in plan["cost_basis"]
    assert f"may cost about ${plan['cost_usd']:.2f}" in ran.stderr
    assert (ran.status, ran.states["a.py"], ran.result["subagents"]) == (1, "budget", [])


def test_a_rate_limit_lowers_the_concurrency_and_costs_no_retry_and_no_halving(repo):
    repo.change(numbered_files(50))
    running = 0

    async def driver(assignment):
        nonlocal running
        if running == 3:
            return {"error": {"kind": "rate_limited", "message": "429"}}
        running += 1
        await anyio.sleep(0.4)
        running -= 1
        return append_done(assignment)

    result = repo.run(driver, retries=0)

    assert result.passed
    assert {len(attempt.paths) for attempt in result.subagents} == {5}
    assert 10 < len(result.subagents) < 25


def test_a_rate_limit_that_never_lifts_is_not_waited_for_without_bound(repo):
    repo.change(numbered_files(10))

    async def driver(assignment):
        raise RunnerError("rate_limited", "429")

    assert set(states(repo.run(driver, timeout=0.3)).values()) == {"rate_limited"}


def test_the_throttle_halves_once_for_one_burst_pauses_and_recovers():
    throttle = Throttle(workers=8, patience=60)
    for _ in range(8):
        throttle.lower(running=8, started=0, now=1)
    assert (throttle.limit, throttle.admits(0, now=1.1), throttle.admits(3, now=2), throttle.admits(4, now=2)) == (
        4,
        False,
        True,
        False,
    )
    assert throttle.is_out_of_patience(now=62)
    for _ in range(20):
        throttle.ease()
    assert (throttle.limit, throttle.is_out_of_patience(now=62)) == (8, False)


def test_a_job_that_fits_the_budget_but_not_its_first_allowance_is_finished(repo):
    repo.change({"a.py": "a\n"})

    async def driver(assignment):
        assignment.receipt.cost_usd = min(6, assignment.receipt.allowance_usd)
        if assignment.receipt.cost_usd < 6:
            raise RunnerError("budget", "It spent its allowance.")
        return append_done(assignment)

    result = repo.run(driver, retries=0)
    assert (result.passed, result.cost_usd) == (True, 7)
