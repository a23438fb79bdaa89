"""What the api driver counts, and how `budget` holds."""

import pytest

from tests.drivers.api.scripts import added_lines, at_once, edit, in_turn, kinds
from tests.support.providers import MODELS, Providers
from tests.support.repo import states

USAGE = {"input_tokens": 1000, "cache_read_input_tokens": 10_000, "output_tokens": 100}
DOLLAR = {"input_tokens": 0, "output_tokens": 100_000}
FILES = {f"{number}.py": "old\n" for number in range(8)}


def using(usage, script=at_once, **more):
    return lambda talk: {**script(talk), "usage": usage, **more}


@pytest.mark.parametrize(("dialect", "dollars"), [("messages", 0.004), ("chat", 0.0078), ("responses", 0.0078)])
def test_cached_tokens_are_counted_once_and_at_their_price(repo, run, dialect, dollars):
    repo.commit({"a.py": "old\n"})
    (attempt,) = run(using(USAGE), MODELS[dialect])[0].subagents
    assert attempt.tokens.model_dump() == {"input": 1000, "output": 100, "cache_read": 10_000, "cache_write": 0}
    assert attempt.cost_usd == pytest.approx(dollars)


def test_the_model_that_answered_is_recorded_and_priced(repo, run):
    repo.commit({"a.py": "old\n"})
    result, _ = run(using(USAGE, model="claude-opus-5-6"), "sonnet")
    assert (result.subagents[0].model, result.cost_usd) == ("claude-opus-5-6", pytest.approx(0.008))
    assert any("claude-opus-5-6" in notice for notice in result.notices)


@pytest.mark.parametrize("name", ["openai:homemade", "anthropic:claude-unheard-of"])
def test_a_model_of_unknown_price_is_held_to_the_budget_at_a_stated_price(repo, run, name):
    repo.commit(FILES)
    result, heard = run(
        using({"input_tokens": 1000, "output_tokens": 10_000}), name, budget=1, bucket_files=1, workers=1
    )
    assert (len(heard), result.cost_usd) == (2, pytest.approx(2 * (0.01 + 0.5)))
    assert set(states(result).values()) == {"edited", "budget"}
    assert any("$10 a million tokens in and $50 out" in notice for notice in result.notices)


@pytest.mark.parametrize("name", ["vllm:homemade", "openai:local"])
def test_a_local_model_costs_nothing(repo, name):
    repo.commit(FILES)
    with Providers(using(DOLLAR)) as server:
        environ = {**server.env, "VLLM_BASE_URL": f"{server.url}/v1"}
        result = repo.run(driver="api", model=name, environ=environ, select={"everything": True}, budget=1)
    assert (result.passed, result.cost_usd) == (True, None)
    assert not any("price" in notice for notice in result.notices)


def test_a_server_that_counts_no_tokens_is_still_held_to_the_budget(repo, run):
    repo.commit(FILES)
    result, heard = run(using(None), budget=0.003, bucket_files=1, workers=1)
    assert 0 < len(heard) < len(FILES)
    assert set(states(result).values()) == {"edited", "budget"}


def test_a_model_that_never_ends_is_stopped_by_the_budget(repo, run):
    repo.commit({"a.py": "old\n"})
    result, heard = run(using(DOLLAR, in_turn(edit("a.py", "absent"))), "sonnet", budget=4)
    assert (states(result), len(heard)) == ({"a.py": "budget"}, 4)


def test_an_answer_that_crosses_the_allowance_is_kept(repo, run):
    repo.commit({"a.py": "old\n"})
    assert run(using(DOLLAR), "sonnet", budget=0.5)[0].passed


@pytest.mark.parametrize(
    ("limit", "kind"), [({"budget": 0.5}, "budget"), ({"max_turns": 1, "budget": 99}, "max_turns")]
)
def test_a_stopped_attempt_leaves_a_draft_that_the_next_run_continues(repo, run, limit, kind):
    repo.commit({"a.py": "old\nstale\n"})
    half = using(DOLLAR, in_turn(edit("a.py", "stale", "fresh")))
    result, _ = run(half, "sonnet", cached=True, retries=0, **limit)
    assert (kinds(result)[0], result.passed) == (kind, False)
    assert added_lines(repo, "rejected.patch") == ["fresh"]

    result, heard = run(at_once, "sonnet", cached=True, retries=0, **limit)
    assert (result.passed, added_lines(repo)) == (True, ["new", "fresh"])
    assert heard[0].content("a.py") == "old\nfresh\n"


def test_a_second_run_is_free_until_the_model_changes(repo, run):
    repo.commit({"a.py": "old\n"})
    assert [len(run(at_once, name, cached=True)[1]) for name in ("sonnet", "sonnet", "haiku")] == [1, 0, 1]
