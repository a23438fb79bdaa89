"""Through the real Claude Code: a model is sent what it needs, once."""

import json
import time

import pytest

from tests.drivers.claude.test_driver import run
from tests.support.model import Model, answer, call, claims, say, together
from tests.support.repo import states

LARGE = "class Big:\n" + "".join(f"    value_{number} = {number:>30}\n" for number in range(2, 11_000))
CHANGED = LARGE.replace("value_5000 =", "danger =")
REVIEW = {"kind": "review", "concerns": ["anything"], "judge": False}


def finding(path, quote, line=1):
    return {"path": path, "line": line, "quote": quote, "severity": "high", "message": "No."}


def test_a_one_line_change_to_a_large_file_is_reviewed_from_its_hunks(repo):
    repo.change({"big.py": CHANGED, "small.py": "a\nc\n"}, base={"big.py": LARGE, "small.py": "a\nb\n"})

    def script(talk):
        if talk.turn == 0:
            return call("Read", file_path="big.py", offset=9000, limit=1)
        return answer(findings=[finding("big.py", f"+5000\t{talk.lines('big.py')[5000]}", 5000)])

    result, (first, second) = run(repo, script, workers=1, **REVIEW)

    assert len(LARGE) > 500_000 > 20_000 > first.size
    assert list(first.lines("big.py")) == [1, *range(4996, 5041)]
    assert "\n-5000\t    value_5000 =" in first.shown("big.py")["text"]
    assert first.shown("small.py")["text"] == "1\ta\n-2\tb\n+2\tc\n"
    assert "value_9000" in json.dumps(second.tool_results)
    assert [(found.path, found.line) for found in result.blocking] == [("big.py", 5000)]


def test_under_scope_files_the_same_file_is_cut_and_each_line_is_shown(repo):
    repo.change({"big.py": CHANGED}, base={"big.py": LARGE})
    result, heard = run(repo, lambda talk: answer(findings=[]), scope="files", **REVIEW)
    assert states(result) == {"big.py": "reviewed"}
    assert {line for talk in heard for line in talk.lines("big.py")} == set(range(1, 11_000))
    assert max(talk.size for talk in heard) < len(CHANGED)


@pytest.mark.parametrize("scope", ["lines", "files"])
def test_all_of_a_deleted_file_is_sent_in_parts_if_it_would_not_fit(repo, scope):
    base = {"big.py": LARGE + "\nvery_end\n", "mid.py": LARGE[:100_000] + "\nlast\n"}
    repo.change({"big.py": None, "mid.py": None}, base=base)

    def script(talk):
        return answer(findings=[finding("big.py", "very_end")] if "\tvery_end" in talk.prompt else [])

    result, heard = run(repo, script, workers=1, scope=scope, **REVIEW)

    assert states(result) == {"big.py": "reviewed", "mid.py": "reviewed"}
    assert any(talk.shown("mid.py") and talk.shown("mid.py")["text"].endswith("\tlast\n") for talk in heard)
    assert [(found.path, found.removed) for found in result.blocking] == [("big.py", True)]


def test_an_editor_gets_the_hunks_of_a_large_file_and_then_those_of_its_draft(repo):
    repo.change({"big.py": CHANGED}, base={"big.py": LARGE})

    def script(talk):
        old, new = ("typo", "safe") if "typo" in talk.content("big.py") else ("danger", "x = 1\n    typo")
        edit = call("Edit", file_path="big.py", old_string=old, new_string=new)
        return together(edit, answer(files=claims(talk.paths)))

    check = ["sh", "-c", '! grep -Hn typo "$@"', "-", "{files}"]
    result, (first, retry) = run(repo, script, scope="lines", check=check, retries=1)

    assert result.passed
    assert max(first.size, retry.size) < 20_000
    assert "big.py:5001:" in retry.prompt
    assert "typo" in retry.lines("big.py")[5001]


@pytest.mark.parametrize("key", ["ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"])
def test_concerns_on_the_same_files_pay_for_them_once(repo, key):
    repo.change({"a.py": LARGE[:100_000]})

    def script(talk):
        # Long enough for siblings that did not wait to miss the cache.
        time.sleep(1.5)
        return answer(findings=[])

    with Model(script, billed=True) as model:
        environ = {"ANTHROPIC_BASE_URL": model.url, key: "made-up-credential"}
        result = repo.run(kind="review", concerns=["one", "two", "three"], retries=0, environ=environ)

    assert result.passed
    assert [usage["cache_read_input_tokens"] > 25_000 for _, usage in model.charged] == [False, True, True]


@pytest.mark.parametrize("key", ["context", "rules"])
def test_long_instructions_are_paid_for_once(repo, key):
    repo.change({"a.py": "a\n" * 4000, "b.py": "b\n" * 4000}, base={"STYLE.md": LARGE[:30_000]})
    with Model(lambda talk: time.sleep(1.5) or answer(files=claims(talk.paths, "unchanged")), billed=True) as model:
        repo.run(environ=model.env, **{key: ["STYLE.md"]})
    assert [usage["cache_read_input_tokens"] > 7500 for _, usage in model.charged] == [False, True]


@pytest.mark.parametrize(
    ("size", "concerns", "finds"),
    [(20_000, 1, 1), (200_000, 3, 0), (480_000, 1, 0)],
    ids=["judged", "three", "long prompt"],
)
def test_the_forecast_is_within_a_factor_of_two_of_the_charge(repo, size, concerns, finds):
    repo.change({"a.py": LARGE[:size]})
    task = repo.task_file(
        kind="review", concerns=list("abc"[:concerns]), judge=bool(finds), **{"bucket-bytes": 600_000}
    )

    def script(talk):
        if talk.role == "judge":
            return answer(rulings=[{"id": one["id"], "keep": False, "reason": "No."} for one in talk.candidates])
        return answer(findings=[finding("a.py", "class Big:")] * finds)

    assert 0.5 < forecast_over_charge(repo, task, script) < 2


def test_the_forecast_counts_a_long_context_file_once(repo):
    repo.change({f"f{number}.py": LARGE[:4000] for number in range(6)}, base={"STYLE.md": LARGE[:100_000]})
    task = repo.task_file(context=["STYLE.md"])
    assert 0.5 < forecast_over_charge(repo, task, lambda talk: answer(files=claims(talk.paths, "unchanged"))) < 2


def forecast_over_charge(repo, task, script):
    forecast = json.loads(repo.cli("plan", "--json", *task).stdout)["cost_usd"]
    thinking = say("Let me think. " * 100)
    with Model(lambda talk: together(thinking, script(talk)), billed=True) as model:
        return forecast / repo.cli("run", *task, env=model.env).result["cost_usd"]
