"""The real Claude Code binary, against a scripted server."""

import json
import threading
import time

import pytest

from split_merge.drivers.claude.program import TESTED_VERSION
from tests.support.agents import numbered_files
from tests.support.model import KEY, Model, answer, call, claims, editor, refuse, say, together
from tests.support.repo import states

LEGACY = "caf\xe9 = 1\n".encode("cp1252")


def run(repo, script, **keys):
    with Model(script) as model:
        return repo.run(environ=model.env, **{"retries": 0, **keys}), model.heard


def test_edits_are_verified_costed_and_summarised(repo):
    repo.change(numbered_files(6, directories=2), base={"STYLE.md": "Use tabs.\n"})
    before = repo.fingerprint()

    result, heard = run(repo, editor, workers=2, context=["STYLE.md"], prompt="Mark each file.")

    assert result.passed
    assert set(states(result).values()) == {"edited"}
    assert {file.message for file in result.files} == {"Appended a line."}
    assert result.tokens.input == 100 * len(heard)
    assert result.cost_usd == pytest.approx(len(heard) * (100 * 2 + 10 * 10) / 1e6)
    assert repo.fingerprint() == before
    assert heard[0].headers["x-api-key"] == KEY
    assert TESTED_VERSION in heard[0].headers["user-agent"]
    assert heard[0].tools == {"Read", "Glob", "Grep", "Edit", "Write", "StructuredOutput"}
    assert "Mark each file." in heard[0].system
    assert "Use tabs." in heard[0].system
    assert len({tuple(talk.paths) for talk in heard}) == 2
    assert len({json.dumps([talk.body["tools"], talk.body["system"]]) for talk in heard}) == 1


def test_an_oauth_token_serves_in_place_of_a_key(repo):
    repo.change({"a.py": "a\n"})
    with Model(editor) as model:
        result = repo.run(environ={"ANTHROPIC_BASE_URL": model.url, "CLAUDE_CODE_OAUTH_TOKEN": "made-up-oauth-token"})
    assert result.passed
    assert model.heard[0].headers["authorization"] == "Bearer made-up-oauth-token"


def test_on_a_laptop_the_users_own_login_serves_but_not_their_settings(repo):
    repo.change({"a.py": "a\n"})
    login = {"accessToken": "made-up-login", "refreshToken": "x", "expiresAt": 4 * 10**12, "scopes": ["user:inference"]}
    home = repo.at(repo.env["HOME"])
    home.write({".claude/.credentials.json": json.dumps({"claudeAiOauth": login}), ".claude/CLAUDE.md": "PRIVATE"})
    with Model(editor) as model:
        result = repo.run(environ={"ANTHROPIC_BASE_URL": model.url})
    assert result.passed
    assert model.heard[0].headers["authorization"] == "Bearer made-up-login"
    assert "PRIVATE" not in json.dumps(model.heard[0].body)


def after(*calls, files):
    return lambda talk: together(*calls) if calls and talk.turn == 0 else answer(files=files, notes="")


EDIT_A = call("Edit", file_path="a.py", old_string="a", new_string="b")


@pytest.mark.parametrize(
    ("script", "kind"),
    [
        (lambda talk: say('{"files": []}'), "invalid_report"),
        (lambda talk: answer(files="all of them"), "invalid_report"),
        (after(files=claims(["a.py"])), "phantom_edit"),
        (after(EDIT_A, files=claims(["a.py"], "unchanged")), "unreported_edit"),
        (after(files=[]), "unfinished"),
        (after(files=claims(["a.py", "other.py"], "unchanged")), "out_of_bucket"),
        (lambda talk: refuse(400, "invalid_request_error", "prompt is too long"), "too_large"),
        (lambda talk: call("Glob", pattern="*"), "max_turns"),
    ],
    ids=["prose", "wrong shape", "phantom", "unreported", "left out", "foreign claim", "api error", "max turns"],
)
def test_a_model_that_does_not_do_the_work_is_not_believed(repo, script, kind):
    repo.change({"a.py": "a\n"})
    result, _ = run(repo, script, max_turns=8)
    assert states(result) == {"a.py": kind}
    assert result.failed_subagents == ("worker-0",)


def test_it_reads_the_whole_repository_but_writes_only_its_own_files(repo):
    repo.change({"a.py": "a\n"}, base={"lib/other.py": "NEEDLE\n"})

    def script(talk):
        return after(
            call("Read", file_path=f"{talk.tree}/lib/other.py"),
            call("Write", file_path=f"{talk.tree}/lib/other.py", content="x"),
            call("Write", file_path="new.py", content="x"),
            call("Bash", command="touch new.py"),
            files=claims(["a.py"], "unchanged"),
        )(talk)

    result, heard = run(repo, script)

    read, *refused = sorted(heard[-1].tool_results, key=lambda block: bool(block.get("is_error")))
    assert "NEEDLE" in str(read["content"])
    assert [block["is_error"] for block in refused] == [True] * 3
    assert result.passed


@pytest.mark.parametrize(
    ("calls", "state"),
    [
        ([], "not_read"),
        ([call("Read", file_path="old.py", limit=1)], "not_read"),
        ([call("Read", file_path="old.py")], "unchanged"),
    ],
)
def test_a_file_that_is_not_in_the_prompt_counts_only_if_it_was_read_in_full(repo, calls, state):
    repo.change({"old.py": LEGACY * 3})
    result, _ = run(repo, after(*calls, files=claims(["old.py"], "unchanged")))
    assert states(result) == {"old.py": state}


def test_files_that_the_cli_refuses_to_edit_are_reported_and_not_retried(repo):
    repo.change({"a.py": "a\n", ".npmrc": "a\n", "old.py": LEGACY})
    edits = [call("Edit", file_path=path, old_string="1", new_string="2") for path in ["old.py"]]
    script = after(
        EDIT_A, call("Write", file_path=".npmrc", content="b\n"), *edits, files=claims(["a.py", ".npmrc", "old.py"])
    )

    result, _ = run(repo, script, retries=2)

    assert states(result) == {"a.py": "edited", ".npmrc": "protected_path", "old.py": "protected_path"}
    assert len(result.subagents) == 1


def test_an_input_is_not_done_while_its_companion_is_not(repo):
    repo.change({"a.py": "a\n"})
    files = claims(["a.py"]) + claims(["test_a.py"], "unfinished", "No test runner.")
    result, _ = run(repo, after(EDIT_A, files=files), companions=["test_{name}"])
    assert [(file.path, file.reason, file.message) for file in result.files] == [
        ("a.py", "unfinished", "No test runner.")
    ]


@pytest.mark.parametrize(
    "refusal",
    [refuse(401, "authentication_error"), refuse(400, "invalid_request_error", "Your credit balance is too low")],
)
def test_a_bad_key_or_an_empty_balance_stops_the_whole_run(repo, refusal):
    repo.change(numbered_files(30))
    with Model(lambda talk: refusal) as model:
        ran = repo.cli("run", "--prompt", "Do it.", "--workers", "2", "--bucket-files", "3", env=model.env)
    assert ran.status == 2
    assert set(ran.states.values()) == {"auth"}
    assert len(ran.result["subagents"]) == 2


def test_all_files_finish_when_the_server_takes_only_three_requests_at_once(repo):
    repo.change(numbered_files(50))
    slots, refusals = threading.Semaphore(3), []

    def script(talk):
        if not slots.acquire(blocking=False):
            refusals.append(talk)
            return refuse(429, "rate_limit_error")
        # The first requests are held until the limit has really been met.
        patience = time.monotonic() + 60
        while len(refusals) < 5 and time.monotonic() < patience:
            time.sleep(0.05)
        time.sleep(0.2)
        slots.release()
        return editor(talk)

    result, _ = run(repo, script)

    assert refusals
    assert list(states(result).values()) == ["edited"] * 50
    assert {len(attempt.paths) for attempt in result.subagents} == {5}


def test_a_hung_model_times_out_and_is_charged_what_it_spent(repo):
    repo.change({"a.py": "a\n"})
    over = threading.Event()
    result, heard = run(repo, lambda talk: editor(talk) if talk.turn == 0 else over.wait(60) and say(""), timeout=8)
    over.set()
    assert states(result) == {"a.py": "timeout"}
    assert len(heard) == 2
    assert result.cost_usd == pytest.approx(0.0003)


def test_the_budget_is_overshot_by_at_most_one_response(repo):
    repo.change(numbered_files(4))

    result, heard = run(
        repo,
        lambda talk: {**call("Glob", pattern="*"), "usage": {"input_tokens": 50_000}},
        budget=0.25,
        workers=1,
        retries=2,
    )

    assert set(states(result).values()) == {"budget"}
    assert len(heard) == 3
    assert 0.25 <= result.cost_usd <= 0.25 + 0.101


def test_an_answer_that_crosses_the_allowance_is_kept(repo):
    repo.change({"a.py": "a\n"})
    result, _ = run(repo, lambda talk: {**editor(talk), "usage": {"input_tokens": 300_000}})
    assert (result.passed, len(result.subagents)) == (True, 1)
    assert result.cost_usd > 1
