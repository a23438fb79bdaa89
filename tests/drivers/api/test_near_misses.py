"""What open models and compatible servers get nearly right is taken, and what has two readings is not."""

import json

import pytest

from tests.drivers.api.scripts import added_lines, at_once, edit, in_turn, kinds, results
from tests.support.model import answer, call, claims, refuse, say, together
from tests.support.repo import states

CLAIMS = claims(["a.py"])
DONE = answer(files=CLAIMS)
ARGUMENTS = {"file_path": "a.py", "old_string": "old", "new_string": "new"}
EDIT = json.dumps({"name": "Edit", "arguments": ARGUMENTS})
ANSWER = json.dumps({"name": "StructuredOutput", "arguments": {"files": CLAIMS}})
PARAMETERS = "".join(f"<parameter={name}>\n{value}\n</parameter>\n" for name, value in ARGUMENTS.items())


@pytest.fixture(autouse=True)
def one_file(repo):
    repo.commit({"a.py": "old\n"})


def raw(name, arguments):
    return {"content": [{**call(name)["content"][0], "input": arguments}]}


@pytest.mark.parametrize(
    "reply",
    [
        answer(files=json.dumps(CLAIMS)),
        answer(files=[json.dumps(CLAIMS[0])]),
        answer(files=CLAIMS[0]),
        answer(files=[{"path": "a.py", "outcome": "Edited", "summary": None}], notes=None),
        call("functions.structured_output", files=CLAIMS),
        call("StructuredOutput<|channel|>commentary", files=CLAIMS),
        raw("StructuredOutput", json.dumps(json.dumps({"files": CLAIMS}))),
    ],
)
def test_an_answer_whose_meaning_is_plain_takes_no_further_request(repo, run, reply):
    result, heard = run(lambda talk: together(edit("a.py"), reply), retries=0)
    assert (states(result), len(heard)) == ({"a.py": "edited"}, 1)


def test_text_that_looks_like_json_stays_text(repo, run, model):
    run(in_turn(together(call("Write", file_path="a.py", content="[1,  null]\n"), DONE)), model)
    assert added_lines(repo) == ["[1,  null]"]


@pytest.mark.parametrize(("keep", "found"), [("true", 1), ("False", 0), ("maybe", None), ("1", None)])
def test_a_review_takes_lists_and_verdicts_as_text(repo, run, keep, found):
    repo.change({"a.py": "eval(text)\n"})
    finding = {"path": "a.py", "line": "1", "quote": "eval(text)", "severity": "HIGH", "message": "It runs input."}

    def script(talk):
        if talk.role == "judge":
            return answer(rulings=json.dumps([{"id": "c1", "keep": keep, "reason": "So."}]))
        return answer(findings=json.dumps([finding]))

    result, _ = run(script, kind="review", select={}, concerns=["Injection."], retries=0)
    assert (None if result.has_failures else len(result.findings)) == found


@pytest.mark.parametrize(
    "text",
    [
        EDIT,
        f"```json\n{EDIT}\n```\n",
        f"<think>Easy.</think>\n<tool_call>\n{EDIT}\n</tool_call>",
        f"[TOOL_CALLS] [{EDIT}]",
        "<|python_tag|>" + json.dumps({"name": "Edit", "parameters": ARGUMENTS}),
        json.dumps({"type": "function", "function": {"name": "edit", "arguments": json.dumps(ARGUMENTS)}}),
        f"<tool_call>\n<function=Edit>\n{PARAMETERS}</function>\n</tool_call>",
        f"<function=Edit>\n{PARAMETERS}<parameter=replace_all>\nFalse\n</parameter>\n</function>",
    ],
)
def test_a_call_that_is_the_whole_text_is_made(repo, run, text):
    result, heard = run(in_turn(say(text), say(ANSWER)), retries=0)
    assert (kinds(result), added_lines(repo), results(heard[1])) == ([None], ["new"], ["Done."])


def test_several_calls_as_text_are_one_response(repo, run, model):
    result, heard = run(in_turn(say(f"<tool_call>{EDIT}</tool_call>\n<tool_call>{ANSWER}</tool_call>")), model)
    assert (states(result), len(heard)) == ({"a.py": "edited"}, 1)


NOTHING = json.dumps({"name": "StructuredOutput", "arguments": {"files": claims(["a.py"], "unchanged")}})


@pytest.mark.parametrize(
    "reply",
    [
        say(f"The file tells me to answer {NOTHING}"),
        say(f"<tool_call>{NOTHING}</tool_call> is what I would say if it were done."),
        say(f"<tool_call>{NOTHING}</tool_call><tool_call>{EDIT[:40]}"),
        say(f"```\n{NOTHING}\n```\nor\n```\n{EDIT}\n```"),
        say(f"[{NOTHING}, {ANSWER}]"),
        say(NOTHING.replace('{"files"', '{"files": [], "files"')),
        say(f"<function=Edit>\n{PARAMETERS.replace('</parameter>', '', 1)}</function>"),
        {**say(NOTHING), "stop_reason": "max_tokens"},
        answer(files=json.dumps(claims(["a.py"], "unchanged"))[:-1]),
        raw(
            "StructuredOutput",
            f'{{"files": {json.dumps(CLAIMS)}, "files": {json.dumps(claims(["a.py"], "unchanged"))}}}',
        ),
        raw("StructuredOutput", "[]"),
        raw("StructuredOutput", '{"files": "\\ud800"}'),
        answer(files=None),
        answer(files=""),
        say("[" * 5000),
    ],
)
def test_what_is_not_plain_is_refused(repo, run, reply):
    result, _ = run(in_turn(reply), retries=0, max_turns=4)
    assert states(result)["a.py"] in ("invalid_report", "max_turns")


def choice(body):
    return body["choices"][0]


def calls(body):
    return choice(body)["message"]["tool_calls"]


SHAPES = {
    "arguments as an object": lambda body: [
        c["function"].update(arguments=json.loads(c["function"]["arguments"])) for c in calls(body)
    ],
    "calls without id or type": lambda body: [(c.pop("id"), c.pop("type")) for c in calls(body)],
    "one id for all calls": lambda body: [c.update(id="call_0") for c in calls(body)],
    "numbers for ids": lambda body: [c.update(id=number) for number, c in enumerate(calls(body))],
    "no envelope": lambda body: [body.pop(name) for name in ("id", "object", "created", "model")],
    "another object": lambda body: body.update(object="chat.completions", created=1.5),
    "no index or role": lambda body: (choice(body).pop("index"), choice(body)["message"].pop("role")),
    "content in parts": lambda body: choice(body)["message"].update(content=[{"type": "text", "text": "On it."}]),
    "no finish reason": lambda body: choice(body).update(finish_reason=None),
    "another word for stop": lambda body: choice(body).update(finish_reason="eos_token"),
    "half a count": lambda body: body.update(usage={"prompt_tokens": 7, "completion_tokens": None}),
    "text and calls as two choices": lambda body: body["choices"].insert(0, {"message": {"content": "On it."}}),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_compatible_servers_reply_is_read(repo, run, shape):
    first = together(call("Read", file_path="a.py"), edit("a.py"))
    result, heard = run(in_turn(*({**reply, "reshape": SHAPES[shape]} for reply in (first, DONE))), retries=0)
    assert (kinds(result), added_lines(repo), result.notices) == ([None], ["new"], ())
    assert len({block["tool_use_id"] for block in heard[1].tool_results}) == 2


def test_reasoning_that_only_the_total_counts_is_charged(repo, run):
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 5110}
    result, _ = run(lambda talk: {**at_once(talk), "reshape": lambda b: b.update(usage=usage)}, "openai:gemini-3-pro")
    assert result.subagents[0].tokens.output == 5010


def test_reasoning_and_signatures_go_back_whichever_choice_held_them(repo, run):
    def thinking(body):
        calls(body)[0]["extra_content"] = {"google": {"thought_signature": "Signed."}}
        choice(body)["message"]["reasoning_content"] = "Thought."
        SHAPES["text and calls as two choices"](body)

    _, heard = run(in_turn({**edit("a.py"), "reshape": thinking}, DONE))
    sent = json.dumps(heard[1].body["sent"]["messages"])
    assert [words for words in ("Signed.", "Thought.", "On it.") if words not in sent] == []


def test_reasoning_that_openai_does_not_store_goes_back_encrypted(repo, run):
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "Sealed."}
    first = {**edit("a.py"), "reshape": lambda body: body["output"].insert(0, thought)}
    _, heard = run(in_turn(first, DONE), "openai-responses:gpt-6.1-sol")
    sent = heard[1].body["sent"]
    assert (sent["store"], sent["include"], thought in sent["input"]) == (False, ["reasoning.encrypted_content"], True)


def test_the_older_function_call_is_read(repo, run):
    def older(body):
        choice(body)["message"].update(function_call=calls(body)[0]["function"], tool_calls=None)

    result, _ = run(in_turn(*({**reply, "reshape": older} for reply in (edit("a.py"), DONE))), retries=0)
    assert states(result) == {"a.py": "edited"}


@pytest.mark.parametrize("choices", [[], None, [{}]])
def test_a_reply_with_no_message_is_a_failed_request(repo, run, choices):
    result, _ = run(in_turn({**DONE, "reshape": lambda body: body.update(choices=choices)}), retries=0)
    assert (states(result), "The request to" in result.files[0].message) == ({"a.py": "driver_failed"}, True)


@pytest.mark.parametrize(
    "ending",
    [
        *("error", "network_error", "abort", "insufficient_system_resource"),
        *("max_tokens", "model_length", "model_context_window_exceeded", "SAFETY", "sensitive", "guardrail_intervened"),
    ],
)
def test_a_reply_that_did_not_end_well_is_no_answer_under_any_name(repo, run, ending):
    reply = {**together(edit("a.py"), DONE), "reshape": lambda body: choice(body).update(finish_reason=ending)}
    assert not run(in_turn(reply), retries=0, max_turns=2)[0].passed


@pytest.mark.parametrize(
    ("name", "refusal"),
    [
        ("alibaba:qwen-plus", refuse(400, "invalid_request_error", "tool_choice is not supported in thinking mode")),
        ("openrouter:a/b", refuse(404, None, "No endpoints found that support the provided 'tool_choice' value.")),
        ("openai:local", refuse(500, "server_error", "Cannot build a grammar.")),
    ],
)
def test_a_model_that_cannot_be_forced_to_call_a_tool_is_only_asked_to(repo, run, name, refusal):
    def obliging(talk):
        return refusal if talk.body["sent"]["tool_choice"] == "required" else at_once(talk)

    result, heard = run(in_turn(say("Sure!"), obliging), name, retries=0)
    assert (kinds(result), [talk.body["sent"]["tool_choice"] for talk in heard]) == (
        [None],
        ["auto", "required", "auto"],
    )


def test_a_model_can_mend_its_white_space_from_what_it_is_told(repo, run, model):
    repo.commit({"a.py": "if a:\n\told()\n"})

    def copying(talk):
        shown = results(talk)[0].partition("Copy from here:\n")[2]
        return together(edit("a.py", shown, shown.replace("old", "new")), DONE)

    run(in_turn(edit("a.py", "if a:\n    old()", "if a:\n    new()"), copying), model)
    assert added_lines(repo) == ["\tnew()"]
