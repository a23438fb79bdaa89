"""The providers' errors, in the shapes that their SDKs and docs give, and what each does to a run."""

import gzip
import itertools
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler

import pytest

from tests.drivers.api.scripts import at_once, edit, in_turn, kinds
from tests.support.model import KEY, refuse, say
from tests.support.providers import MODELS, OPENAI_KEY, Providers
from tests.support.repo import states

ANTHROPIC, OPENAI = [MODELS["messages"]], [MODELS["chat"], MODELS["responses"]]
FILES = {f"{number}.py": "old\n" for number in range(8)}


def coded(status, code, message="No.", kind="invalid_request_error"):
    return {"status": status, "error": {"type": kind, "code": code, "message": message}}


def failing(*replies):
    """Give these replies to the first requests, and do the work from then on."""
    left = list(replies)
    return lambda talk: left.pop(0) if left else at_once(talk)


LIMIT = "You have reached your specified API usage limits. You will regain access on 2027-01-01 at 00:00 UTC."
ACCOUNT_FAULTS = [
    (ANTHROPIC, refuse(401, "authentication_error", "invalid x-api-key"), "auth"),
    (ANTHROPIC, refuse(400, "invalid_request_error", "Your credit balance is too low."), "auth"),
    (ANTHROPIC, refuse(400, "invalid_request_error", LIMIT), "account"),
    (ANTHROPIC, refuse(400, "invalid_request_error", "This organization has been disabled."), "account"),
    (ANTHROPIC, refuse(402, "billing_error"), "account"),
    (ANTHROPIC, refuse(403, "permission_error", "Your plan does not allow this."), "account"),
    (ANTHROPIC, refuse(404, "not_found_error", "model: claude-sonnet-5-6"), "unknown_model"),
    (ANTHROPIC + OPENAI, refuse(429, "rate_limit_error", "Later.", {"retry-after": 7200}), "account"),
    (OPENAI, coded(401, "invalid_api_key", "Incorrect API key provided."), "auth"),
    (OPENAI, coded(429, "insufficient_quota", "You exceeded your current quota.", "insufficient_quota"), "account"),
    (OPENAI, coded(429, "project_spend_limit_exceeded"), "account"),
    (OPENAI, coded(400, "billing_hard_limit_reached"), "account"),
    (OPENAI, coded(403, "unsupported_country_region_territory"), "account"),
    (OPENAI, coded(404, "model_not_found", "The model does not exist."), "unknown_model"),
    (ANTHROPIC, refuse(400, "invalid_request_error", "anthropic-workspace-id is required"), "auth"),
    (["openrouter:a/b"], coded(402, 402, "Insufficient credits."), "account"),
    (["openrouter:a/b"], coded(404, 404, "No endpoints found that support tool use."), "unknown_model"),
    (["openai:smol"], coded(400, None, "smol:latest does not support tools"), "unknown_model"),
    (["openrouter:a/b"], coded(429, 429, "Rate limit exceeded: free-models-per-day."), "account"),
    (["openai:gateway"], coded(200, "insufficient_quota"), "account"),
    (["openai:gateway"], coded(503, "model_not_found"), "unknown_model"),
    (ANTHROPIC + OPENAI, refuse(308, "moved", "Use https."), "system"),
]


@pytest.mark.parametrize(
    ("name", "reply", "kind"), [(name, reply, kind) for names, reply, kind in ACCOUNT_FAULTS for name in names]
)
def test_a_fault_of_the_account_stops_the_run_at_the_first_request(repo, run, name, reply, kind):
    repo.commit(FILES)
    result, heard = run(lambda talk: reply, name, workers=1)
    assert (result.error.kind, result.passed, len(heard)) == (kind, False, 1)
    assert reply["error"]["message"] in result.error.message


@pytest.mark.parametrize(
    ("name", "reply", "kind"),
    [
        (ANTHROPIC[0], refuse(400, "invalid_request_error", "prompt is too long: 300000 tokens > 200000"), "too_large"),
        (ANTHROPIC[0], refuse(413, "request_too_large"), "too_large"),
        (OPENAI[0], coded(400, "context_length_exceeded"), "too_large"),
        (OPENAI[0], coded(429, "rate_limit_exceeded", "Request too large for gpt-4.1 on tokens per min"), "too_large"),
        (OPENAI[0], coded(400, 400, "request exceeds the available context size", "exceed_context_size"), "too_large"),
        ("alibaba:qwen-plus", coded(400, None, "Range of input length should be [1, 129024]"), "too_large"),
        (OPENAI[0], coded(400, None, "Your request exceeded model token limit: 262144"), "too_large"),
        (OPENAI[0], coded(400, 400, "The input token count exceeds the maximum number of tokens allowed"), "too_large"),
        (OPENAI[0], coded(400, "content_filter"), "refused"),
        (OPENAI[1], coded(400, "cyber_policy"), "refused"),
        (OPENAI[0], coded(400, "bio_policy"), "refused"),
        (OPENAI[0], coded(500, None, "Failed to parse: raise authentication_error('usage limit')"), "driver_failed"),
        (OPENAI[0], coded(400, None, "Something about this file."), "driver_failed"),
        (OPENAI[0], {"status": 403, "error": {"message": "Flagged.", "metadata": {"reasons": ["x"]}}}, "refused"),
        (OPENAI[0], coded(500, None, "Failed to parse tool call", "server_error"), "driver_failed"),
    ],
)
def test_a_fault_of_one_file_costs_only_that_file(repo, run, name, reply, kind):
    repo.commit({"a.py": "old\n", "b.py": "old\n"})
    result, _ = run(lambda talk: reply if "b.py" in talk.paths else at_once(talk), name, retries=1)
    assert (states(result), result.error) == ({"a.py": "edited", "b.py": kind}, None)


@pytest.mark.parametrize("status", [429, 500, 503, 529])
def test_a_blip_keeps_the_conversation_that_was_paid_for(repo, run, model, status):
    repo.commit({"a.py": "old\nstale\n"})
    blip = refuse(status, "api_error")
    result, heard = run(in_turn(edit("a.py", "stale", "fresh"), failing(blip, blip)), model)
    assert (kinds(result), [talk.turn for talk in heard]) == ([None], [0, 1, 1, 1])


def test_a_gateways_reply_with_no_choices_is_a_blip(repo, run):
    repo.commit({"a.py": "old\n"})
    empty = {**say(""), "reshape": lambda body: body.update(choices=None)}
    assert kinds(run(failing(empty), "openrouter:a/b", retries=0)[0]) == [None]


def test_a_rate_limit_that_lasts_goes_to_the_pool_and_uses_no_retry(repo, run):
    repo.commit({"a.py": "old\n"})
    result, _ = run(failing(*[coded(429, "rate_limit_exceeded")] * 7), retries=0)
    assert (kinds(result), result.passed) == (["rate_limited", None], True)


def test_waiting_out_retry_after_is_not_a_timeout(repo, run):
    repo.commit({"a.py": "old\n"})
    run(at_once)
    result, _ = run(failing(refuse(429, "rate_limit_error", headers={"retry-after": 3})), timeout=3, retries=0)
    assert kinds(result) == [None]
    assert result.subagents[0].elapsed_seconds >= 3


def test_a_server_that_is_not_running_stops_the_run_and_is_named(repo, run):
    repo.commit(FILES)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = f"127.0.0.1:{closed.getsockname()[1]}"
        result, _ = run(at_once, environ={"OPENAI_BASE_URL": f"http://me:hunter2hunter2@{server}/v1"}, workers=1)
    assert (result.error.kind, len(result.subagents)) == ("system", 1)
    assert f"Cannot reach http://{server}" in result.error.message


def test_a_stream_that_breaks_off_is_not_an_answer(repo, run):
    repo.commit({"a.py": "old\n"})
    result, heard = run(lambda talk: {**at_once(talk), "headers": {"content-length": 900}}, "sonnet", retries=0)
    assert (states(result), len(heard) > 1) == ({"a.py": "driver_failed"}, True)


def test_a_timeout_ends_the_request_charges_it_and_leaves_a_draft(repo, run, model):
    repo.commit({"a.py": "old\nstale\n"})
    over = threading.Event()

    def script(talk):
        if "fresh" in talk.content("a.py"):
            return at_once(talk)
        return over.wait() if talk.turn else edit("a.py", "stale", "fresh")

    run(at_once, model)
    try:
        result, _ = run(script, model, timeout=2)
    finally:
        over.set()
    assert (kinds(result), result.passed) == (["timeout", None], True)
    assert result.subagents[0].cost_usd > result.subagents[1].cost_usd


def test_a_key_that_the_provider_repeats_is_in_no_file(repo, run, model):
    repo.commit({"a.py": "old\n"})
    result, _ = run(lambda talk: refuse(401, "authentication_error", f"Bad: {KEY} {OPENAI_KEY}"), model)
    assert "Bad: *** ***" in result.error.message
    assert not any(b"made-up" in file.read_bytes() for file in repo.out.rglob("*") if file.is_file())


IN_FLIGHT = {"code": 402, "message": "Add credits.", "metadata": {"reason": "in_flight_budget_exhausted"}}
TOKEN_LIMIT = "You exceeded your current quota. See https://help.aliyun.com/zh/model-studio/error-code#token-limit"


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("openrouter:a/b", {"status": 402, "error": IN_FLIGHT}),
        ("openrouter:a/b", {"status": 200, "error": IN_FLIGHT}),
        ("alibaba:qwen-plus", coded(429, "insufficient_quota", TOKEN_LIMIT, "insufficient_quota")),
    ],
)
def test_a_throttle_that_is_worded_like_an_empty_account_is_waited_out(repo, run, name, reply):
    repo.commit({"a.py": "old\n"})
    result, _ = run(failing(*[reply] * 7), name, retries=0)
    assert (kinds(result), result.passed) == (["rate_limited", None], True)


def rejecting(paths=None):
    """Give a 400 of no known kind, each time with an id of its own, to the requests that hold one of `paths`."""
    numbers = itertools.count(10**12)

    def script(talk):
        if paths is None or set(paths) & set(talk.paths):
            return coded(400, None, f"Unknown parameter: frob. (request id: req_{next(numbers)})")
        time.sleep(0.3)
        return at_once(talk)

    return script


@pytest.mark.parametrize(("workers", "most"), [(1, 14), (4, 12)])
def test_the_same_rejection_of_unrelated_files_stops_the_run(repo, run, model, workers, most):
    repo.commit({f"{number}.py": "old\n" for number in range(20)})
    result, heard = run(rejecting(), model, workers=workers)
    assert (result.error.kind, result.exit_status) == ("bad_request", 2)
    assert "Unknown parameter: frob" in result.error.message
    assert len(heard) <= most
    assert result.cost_usd < 0.1


def failed_in_stream(code):
    return {**say(""), "reshape": lambda body: body.update(status="failed", error={"code": code, "message": "No."})}


@pytest.mark.parametrize(
    ("name", "reply", "kind"),
    [
        (OPENAI[0], coded(410, None, "This service has closed."), "bad_request"),
        (OPENAI[1], failed_in_stream("data_residency_mismatch"), "bad_request"),
        (OPENAI[1], failed_in_stream("model_not_found"), "unknown_model"),
    ],
)
def test_a_lasting_failure_stops_the_run_though_it_is_no_400(repo, run, name, reply, kind):
    repo.commit(FILES)
    result, _ = run(lambda talk: reply, name, workers=4)
    assert (result.error and result.error.kind) == kind


def test_a_web_page_at_the_base_url_stops_the_run(repo):
    repo.commit(FILES)

    class Page(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.wfile.write(b"HTTP/1.0 200 OK\r\ncontent-type: text/html\r\n\r\n<h1>Sign in</h1>")

    with Providers(at_once) as server:
        server.RequestHandlerClass = Page
        result = repo.run(driver="api", model=OPENAI[0], environ=server.env, select={"everything": True}, workers=4)
    assert (result.error.kind, "the base URL" in result.error.message) == ("bad_request", True)


def test_a_rejection_of_every_second_turn_stops_it_too(repo, run):
    repo.commit(FILES)
    result, _ = run(in_turn(say("Hm."), rejecting()), workers=4)
    assert result.error.kind == "bad_request"


def test_rejections_that_come_sooner_than_the_others_answers_stop_nothing(repo, run):
    repo.commit(FILES)
    bad = ["0.py", "1.py", "2.py", "3.py"]
    result, _ = run(rejecting(bad), workers=5, bucket_files=1)
    assert states(result) == {path: "driver_failed" if path in bad else "edited" for path in FILES}


def test_an_upstream_providers_words_are_shown_and_tell_rejections_apart(repo, run):
    repo.commit({f"{name}.py": "old\n" for name in "abcd"})

    def script(talk):
        return {"status": 400, "error": {"message": "Provider returned error", "metadata": {"raw": talk.paths[0]}}}

    result, _ = run(script, "openrouter:a/b", bucket_files=1, retries=0)
    assert (result.error, result.files[0].message.split(": ")[-1]) == (None, "Provider returned error a.py")


@pytest.mark.parametrize(("status", "packed"), [(200, False), (200, True), (500, False)])
def test_a_response_without_end_is_given_up_once(repo, model, status, packed):
    repo.commit({"a.py": "old\n"})
    sent = []

    class Flood(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            sent.append(0)
            head = f"HTTP/1.0 {status} \r\ncontent-type: text/event-stream\r\n" + "content-encoding: gzip\r\n" * packed
            self.wfile.write(f"{head}\r\n".encode())
            out = gzip.GzipFile(fileobj=self.wfile, mode="wb") if packed else self.wfile
            while sent[-1] < 100:
                out.write(b"x" * 1_000_000)
                out.flush()
                sent[-1] += 1

    with Providers(at_once) as server:
        server.RequestHandlerClass = Flood
        result = repo.run(driver="api", model=model, environ=server.env, select={"everything": True}, retries=0)
    assert (states(result), len(sent)) == ({"a.py": "driver_failed"}, 1)
    assert "longer than 16,000,000 bytes" in result.files[0].message
