"""Through the real Claude Code: an answer counts only as far as the model did and saw what it answers for."""

import json

import pytest

from split_merge.drivers.claude.calls import Calls
from split_merge.drivers.tool_log import ToolLog
from tests.drivers.claude.test_driver import run
from tests.support.model import answer, call, claims, say, together
from tests.support.repo import states

TWO = {"a.py": "one\ntwo\n", "b.py": "one\ntwo\n"}
DEAR = {"usage": {"input_tokens": 900_000}}
REVIEW = {"kind": "review", "concerns": ["anything"]}


def edit(path, old, new=None):
    return call("Edit", file_path=path, old_string=old, new_string=new or old.upper())


def both_lines(talk):
    return [edit(path, line) for path in talk.paths for line in ("one", "two") if line in talk.content(path)]


def applied(repo):
    assert repo.cli("apply", repo.out).status == 0
    return {path: repo.read(path).decode() for path in TWO}


def test_edits_and_the_answer_may_come_in_one_response(repo):
    repo.change(TWO)
    result, heard = run(repo, lambda talk: together(*both_lines(talk), answer(files=claims(talk.paths))))
    assert (result.passed, len(heard)) == (True, 1)
    assert applied(repo) == dict.fromkeys(TWO, "ONE\nTWO\n")


@pytest.mark.parametrize(
    ("slip", "b"),
    [
        (edit("a.py", "three"), "edited"),
        (edit("a.py", "\n", "!\n"), "edited"),
        (call("MultiEdit", file_path="a.py", edits=[]), "edited"),
        (edit("a.pyy", "two"), "unfinished"),
        (call("Bash", command="sed -i s/two/TWO/ a.py"), "unfinished"),
    ],
    ids=["not found", "ambiguous", "no such tool", "mistyped path", "no path"],
)
def test_an_edit_that_fails_beside_the_answer_fails_its_file(repo, slip, b):
    repo.change(TWO)
    reply = together(edit("a.py", "one"), slip, edit("b.py", "one"), answer(files=claims(TWO)))
    result, _ = run(repo, lambda talk: reply)
    assert states(result) == {"a.py": "unfinished", "b.py": b}


def test_the_retry_after_a_failed_edit_gets_that_file_alone_with_its_draft_and_the_error(repo):
    repo.change(TWO)

    def script(talk):
        first = [edit("a.py", "one"), edit("a.py", "tw0"), edit("b.py", "one"), edit("b.py", "two")]
        return together(*(first if len(talk.paths) == 2 else both_lines(talk)), answer(files=claims(talk.paths)))

    result, (_, retry) = run(repo, script, retries=1)

    assert (retry.paths, retry.content("a.py")) == (["a.py"], "ONE\ntwo\n")
    assert "String: tw0" in retry.prompt
    assert result.passed
    assert applied(repo) == dict.fromkeys(TWO, "ONE\nTWO\n")


def test_a_failed_edit_that_the_model_saw_and_mended_costs_nothing(repo):
    repo.change({"a.py": "one\n"})
    turns = [edit("a.py", "0ne"), together(edit("a.py", "one"), answer(files=claims(["a.py"])))]
    assert run(repo, lambda talk: turns[talk.turn])[0].passed


def test_edits_that_the_allowance_cuts_off_are_asked_for_again(repo):
    repo.change(TWO)

    def script(talk):
        edits = both_lines(talk)
        return {**together(*edits, answer(files=claims(talk.paths))), **(DEAR if len(edits) == 4 else {})}

    result, _ = run(repo, script, retries=1)
    assert result.passed
    assert applied(repo) == dict.fromkeys(TWO, "ONE\nTWO\n")


@pytest.mark.parametrize(
    ("keys", "reply", "kind"),
    [
        ({}, together(answer(files=claims(["a.py"])), edit("a.py", "one")), "unfinished"),
        (REVIEW, answer(findings=[]), "invalid_report"),
    ],
)
def test_an_answer_in_a_response_that_met_the_output_limit_is_not_final(repo, keys, reply, kind):
    repo.change({"a.py": "one\ntwo\n"})
    result, _ = run(repo, lambda talk: {**reply, "stop_reason": "max_tokens"}, **keys)
    assert states(result) == {"a.py": kind}


@pytest.mark.parametrize(
    "script",
    [
        lambda talk: {**answer(findings=[]), "stop_reason": "refusal"},
        lambda talk: {**answer(findings=[]), "stop_reason": "refusal", **DEAR},
        lambda talk: answer(findings=[]) if talk.turn else {**say("This can be used to"), "stop_reason": "refusal"},
    ],
    ids=["with the answer", "over the allowance", "before the answer"],
)
def test_an_answer_that_comes_with_a_refusal_is_none(repo, script):
    repo.change({"a.py": "one\n"})
    result, _ = run(repo, script, model="claude-sonnet-5-6", **REVIEW)
    assert states(result) == {"a.py": "refused"}


def test_a_file_that_claude_code_was_writing_when_it_exited_is_not_left_behind(tmp_path):
    for name in ("[id].py", "[id].py.tmp.21186.bb69e8658368", "[id].py.tmp.mine"):
        (tmp_path / name).write_text("one\n")
    tool_log = ToolLog()
    tool_log.root = tmp_path
    calls = Calls(tool_log)
    calls.take_response({"id": "last", **edit("[id].py", "one")})

    calls.remove_half_written_files()

    assert {file.name for file in tmp_path.iterdir()} == {"[id].py", "[id].py.tmp.mine"}


def test_of_two_answers_in_one_response_neither_is_dropped_in_silence(repo):
    repo.change({"a.py": "one\n"})
    found = {"path": "a.py", "line": 1, "quote": "one", "severity": "high", "message": "No."}
    result, _ = run(repo, lambda talk: together(answer(findings=[found]), answer(findings=[])), **REVIEW)
    assert states(result) == {"a.py": "invalid_report"}


@pytest.mark.parametrize(
    ("keys", "reply", "done"),
    [({}, answer(files=claims(TWO, "unchanged")), "unchanged"), (REVIEW, answer(findings=[]), "reviewed")],
)
def test_after_compaction_only_files_that_were_read_again_count(repo, keys, reply, done):
    repo.change(TWO)

    def script(talk):
        if "being continued" in talk.prompt:
            return reply if "one" in json.dumps(talk.tool_results) else call("Read", file_path="b.py")
        if talk.turn or "<summary>" in json.dumps(talk.body["messages"]):
            return say("<summary>Nothing so far.</summary>")
        return {**call("Glob", pattern="*"), "usage": {"input_tokens": 980_000}}

    result, _ = run(repo, script, budget=100, **keys)
    assert states(result) == {"a.py": "not_read", "b.py": done}


def test_a_read_in_the_same_response_as_the_answer_was_never_seen(repo):
    repo.change({"a.py": "one\n", "old.py": b"caf\xe9\n"})
    reply = together(call("Read", file_path="old.py"), answer(files=claims(["a.py", "old.py"], "unchanged")))
    assert states(run(repo, lambda talk: reply)[0]) == {"a.py": "unchanged", "old.py": "not_read"}
