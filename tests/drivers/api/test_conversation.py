"""What a conversation costs in requests, and which answers are believed, in each protocol."""

import pytest

from tests.drivers.api.scripts import added_lines, at_once, edit, in_turn, kinds, results, unchanged
from tests.support.model import answer, call, claims, editor, say, together
from tests.support.repo import states

DONE = answer(files=claims(["a.py"]))


def test_edits_and_the_answer_in_one_response_take_one_request(repo, run, model):
    repo.commit({"a.py": "old\n", "b.py": "old\n"})
    result, heard = run(at_once, model)
    assert (states(result), result.passed) == ({"a.py": "edited", "b.py": "edited"}, True)
    assert (len(heard), added_lines(repo)) == (1, ["new", "new"])
    assert heard[0].tools == {"Read", "Glob", "Grep", "Edit", "Write", "StructuredOutput"}


def test_the_script_for_claude_code_serves_too(repo, run, model):
    repo.commit({"a.py": "old\n"})
    result, heard = run(editor, model)
    assert (result.passed, len(heard), added_lines(repo)) == (True, 2, ["# done"])


@pytest.mark.parametrize("answer_first", [False, True])
def test_an_edit_that_failed_beside_the_answer_goes_back_to_the_model(repo, run, model, answer_first):
    repo.commit({"a.py": "old\nstale\n"})
    calls = [edit("a.py"), edit("a.py", "stail", "fresh")]
    slipping = together(DONE, *calls) if answer_first else together(*calls, DONE)
    result, heard = run(in_turn(slipping, together(edit("a.py", "stale", "fresh"), DONE)), model)
    assert (kinds(result), added_lines(repo)) == ([None], ["new", "fresh"])
    assert any("old_string is not in the file" in text for text in results(heard[1]))


@pytest.mark.parametrize(
    "slip",
    [
        edit("a.py", "stail"),
        edit("b.py"),
        call("Edit", path="a.py", old="stale", new="fresh"),
        call("MultiEdit", file_path="a.py"),
        {"content": [{**edit("a.py")["content"][0], "input": '{"file_path": "a.py", "old_'}]},
    ],
)
def test_half_a_change_is_not_green_when_no_turn_is_left_to_mend_it(repo, run, slip):
    repo.commit({"a.py": "old\nstale\n"})
    result, _ = run(in_turn(together(edit("a.py"), slip, DONE)), max_turns=1, retries=0)
    assert (states(result), result.passed, added_lines(repo)) == ({"a.py": "unfinished"}, False, [])


def test_the_other_files_of_that_answer_are_kept(repo, run):
    repo.commit({"a.py": "old\n", "b.py": "other\n"})
    result, _ = run(at_once, max_turns=1, retries=0)
    assert states(result) == {"a.py": "edited", "b.py": "unfinished"}


def test_an_answer_with_a_refusal_is_not_taken(repo, run, model):
    repo.commit({"a.py": "old\n"})
    result, _ = run(lambda talk: {**at_once(talk), "stop_reason": "refusal"}, model, retries=0)
    assert (states(result), result.passed) == ({"a.py": "refused"}, False)


def test_an_answer_in_a_response_that_was_cut_off_is_asked_for_again(repo, run, model):
    repo.commit({"a.py": "old\nstale\n"})
    cut = {**together(edit("a.py"), DONE, edit("a.py", "stale", "fr")), "stop_reason": "max_tokens"}
    result, heard = run(in_turn(cut, together(edit("a.py", "stale", "fresh"), DONE)), model)
    assert (kinds(result), added_lines(repo)) == ([None], ["new", "fresh"])
    assert "cut off" in results(heard[1])[-1]


def test_prose_gets_a_reminder_and_is_never_parsed(repo, run, model):
    repo.commit({"a.py": "old\n"})
    prose = say('{"files": [{"path": "a.py", "outcome": "unchanged"}]}')
    assert run(in_turn(prose, at_once), model)[0].passed
    result, heard = run(in_turn(prose), model, retries=0)
    assert (states(result), len(heard)) == ({"a.py": "invalid_report"}, 3)


def test_a_compatible_server_is_told_to_force_a_call_only_after_a_slip(repo, run):
    repo.commit({"a.py": "old\n"})
    _, heard = run(in_turn(say("Sure!"), edit("a.py"), DONE), "openai:local")
    assert [talk.body["sent"]["tool_choice"] for talk in heard] == ["auto", "required", "auto"]


@pytest.mark.parametrize(
    ("slip", "told"), [(answer(files="a.py"), "not valid"), (together(DONE, answer(files=[])), "once")]
)
def test_an_answer_that_is_not_one_valid_answer_goes_back(repo, run, model, slip, told):
    repo.commit({"a.py": "old\n"})
    result, heard = run(in_turn(slip, at_once), model)
    assert kinds(result) == [None]
    assert told in results(heard[1])[0]


def test_a_claim_without_an_edit_is_caught_by_the_audit(repo, run):
    repo.commit({"a.py": "old\n"})
    assert states(run(in_turn(DONE), retries=0)[0]) == {"a.py": "phantom_edit"}


def test_a_file_that_the_prompt_cannot_show_must_be_read_before_the_answer(repo, run):
    repo.commit({"a.py": b"caf\xe9 = 1\n"})
    read = call("Read", file_path="a.py")
    assert states(run(lambda talk: together(read, unchanged(talk)), retries=0)[0]) == {"a.py": "not_read"}
    assert states(run(in_turn(read, unchanged))[0]) == {"a.py": "unchanged"}
    assert states(run(in_turn(read, edit("a.py", "1", "2"), DONE))[0]) == {"a.py": "protected_path"}


def test_an_agent_file_sets_the_model_the_tools_and_the_instructions(repo, run):
    agent = "---\nname: e\ntools: Edit\nmodel: haiku\n---\nBe brief.\n"
    repo.commit({"a.py": "old\n", "editor.md": agent})
    script = in_turn(call("Write", file_path="a.py", content="x\n"), at_once)
    result, heard = run(script, None, include="*.py", agents={"editor": "editor.md"})
    assert (result.passed, added_lines(repo)) == (True, ["new"])
    assert (heard[0].body["model"], heard[0].tools) == ("claude-haiku-5-5", {"Edit", "StructuredOutput"})
    assert heard[0].system.startswith("Be brief.")
    assert "There is no tool Write" in results(heard[1])[0]


def test_every_role_of_a_review_answers_and_none_can_write(repo, run, model):
    repo.change({"a.py": "eval(text)\n" + "# Too large a change to do without a scoper.\n" * 1000})
    finding = {"path": "a.py", "line": 1, "quote": "eval(text)", "severity": "high", "message": "It runs input."}

    def script(talk):
        if talk.role == "scoper":
            return answer(branches=[{"concern": "Injection.", "paths": talk.paths}])
        if talk.role == "judge":
            return answer(rulings=[{"id": one["id"], "keep": True, "reason": "Real."} for one in talk.candidates])
        return answer(findings=[finding]) if talk.turn else edit("a.py", "eval", "print")

    result, heard = run(script, model, kind="review", select={})
    assert [talk.role for talk in heard] == ["scoper", "searcher", "searcher", "judge"]
    assert "There is no tool Edit" in results(heard[2])[0]
    assert ([found.quote for found in result.findings], result.has_failures) == (["eval(text)"], False)


def test_the_first_request_is_cached_only_once_conversations_have_gone_on(repo, run):
    repo.commit({"a.py": "old\n", "b.py": "old\n"})

    def marked(script):
        _, heard = run(script, "sonnet", workers=1, bucket_files=1)
        return ["cache_control" in talk.body["messages"][-1]["content"][-1] for talk in heard]

    assert marked(at_once) == [False, False]
    assert marked(editor) == [False, True, True, True]
