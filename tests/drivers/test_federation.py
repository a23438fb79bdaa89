"""Both model drivers with no key: GitHub's OIDC service and Anthropic's exchange are played on loopback."""

import json
import sys
import tempfile
import time
import uuid
from urllib.parse import parse_qs, urlsplit

import pytest

from split_merge import SplitMergeError
from split_merge.drivers import federation
from tests.support.model import KEY, Model, _Handler, answer, call, claims, editor, refuse

REQUEST_TOKEN = "made-up-token-to-ask-github"
IDS = {
    "federation_rule_id": "fdrl_1",
    "organization_id": "org-1",
    "service_account_id": "svac_1",
    "workspace_id": "wrkspc_1",
}
pytestmark = pytest.mark.parametrize("driver", ["api", "claude"])


class Services(Model):
    """An OIDC token works once, and an access token for `seconds`. `failures` are the next exchanges' statuses."""

    def __init__(self, script, seconds=600):
        super().__init__(lambda talk: script(talk) if self.admits(talk) else refuse(401, "authentication_error"))
        self.RequestHandlerClass, self.seconds = _Exchange, seconds
        self.unused, self.tokens, self.failures, self.refused = set(), {}, [], 0
        self.env = {
            "CI": "true",
            "ANTHROPIC_BASE_URL": self.url,
            "ACTIONS_ID_TOKEN_REQUEST_URL": f"{self.url}/oidc?api-version=2.0",
            "ACTIONS_ID_TOKEN_REQUEST_TOKEN": REQUEST_TOKEN,
            **{f"ANTHROPIC_{name.upper()}": value for name, value in IDS.items()},
        }

    def admits(self, talk):
        alive = time.time() < self.tokens.get(talk.headers.get("authorization", "").removeprefix("Bearer "), 0)
        alone = not {"x-api-key", "anthropic-workspace-id"} & talk.headers.keys()
        self.refused += not alive
        return alive and alone and "oauth-2025-04-20" in talk.headers["anthropic-beta"].split(",")


class _Exchange(_Handler):
    def do_GET(self):
        asked = parse_qs(urlsplit(self.path).query), self.headers["authorization"]
        if asked != ({"api-version": ["2.0"], "audience": ["https://api.anthropic.com"]}, f"Bearer {REQUEST_TOKEN}"):
            return self._json(403, message="No.")
        self.server.unused.add(jwt := f"made-up-jwt-{uuid.uuid4()}")
        return self._json(200, value=jwt)

    def do_POST(self):
        if self.path != "/v1/oauth/token":
            return super().do_POST()
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.unused.remove(jwt := body.pop("assertion"))
        assert body == {"grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer", **IDS}
        assert self.headers["anthropic-beta"] == "oauth-2025-04-20,oidc-federation-2026-04-01"
        if self.server.failures:
            return self._json(self.server.failures.pop(0), error=f"No rule for {jwt}.")
        self.server.tokens[token := f"made-up-access-{uuid.uuid4()}"] = time.time() + self.server.seconds
        return self._json(200, access_token=token, token_type="Bearer", expires_in=self.server.seconds)

    def _json(self, status, **body):
        self._send({"status": status}, "application/json", json.dumps(body))


@pytest.fixture
def run(repo, driver, monkeypatch):
    monkeypatch.setattr(federation, "RETRY_PAUSES", (0, 0))
    repo.change({"a.py": "a\n", "b.py": "b\n"})
    return lambda services, environ=(), **keys: repo.run(
        driver=driver, environ={**services.env, **dict(environ)}, **{"retries": 0, "workers": 1, **keys}
    )


def written(repo):
    return "".join(file.read_text(errors="replace") for file in repo.out.rglob("*") if file.is_file())


def test_all_subagents_share_one_exchange(run):
    with Services(editor) as services:
        result = run(services, workers=2, bucket_files=1)
    assert (result.passed, len(result.subagents), len(services.tokens), services.refused) == (True, 2, 1, 0)


def test_one_attempt_outlasts_its_first_token(run):
    def slow(talk):
        if time.time() > min(services.tokens.values()) + 1:
            return answer(files=claims(talk.paths, "unchanged"))
        time.sleep(0.5)
        return call("Read", file_path="a.py")

    with Services(slow, seconds=5) as services:
        result = run(services)
    assert (result.passed, len(result.subagents), len(services.tokens) > 1) == (True, 1, True)


def test_a_token_that_is_revoked_early_is_replaced_by_api_and_stops_claude(run, driver):
    def script(talk):
        if len(services.tokens) == 1:
            services.tokens = dict.fromkeys(services.tokens, 0)
        return editor(talk)

    with Services(script) as services:
        result = run(services)
    expected = (None, 2) if driver == "api" else ("auth", 1)
    assert (result.error and result.error.kind, len(services.tokens)) == expected


def test_a_token_that_the_provider_repeats_is_in_no_file(repo, run):
    with Services(lambda talk: refuse(403, "permission_error", f"Not {talk.headers['authorization']}")) as services:
        result = run(services)
    assert ("Not Bearer ***" in result.error.message, "made-up" in written(repo)) == (True, False)


def test_an_edit_that_holds_a_token_fails(run):
    def script(talk):
        leak = call("Write", file_path=talk.paths[0], content=talk.headers["authorization"])
        return answer(files=claims(talk.paths)) if talk.turn else leak

    with Services(script) as services:
        assert run(services, include="a.py").files[0].reason == "secret_in_edit"


def test_a_rule_that_does_not_match_stops_the_run_with_its_cure(repo, run):
    with Services(editor) as services:
        services.failures = [401] * 9
        result = run(services)
    assert (result.error.kind, len(services.failures), services.heard) == ("auth", 8, [])
    assert "No rule for ***" in result.error.message
    assert "federation rule matches" in result.error.message


def test_a_blip_of_the_exchange_is_waited_out_with_a_new_oidc_token(run):
    with Services(editor) as services:
        services.failures = [503, 429]
        assert run(services).passed


def test_a_token_that_cannot_be_renewed_serves_to_its_end_and_then_says_why(run):
    def script(talk):
        services.failures = [401] * 9
        time.sleep(0.4)
        return call("Read", file_path="a.py")

    with Services(script, seconds=4) as services:
        result = run(services)
    assert (result.error.kind, "federation rule matches" in result.error.message) == ("auth", True)


@pytest.mark.parametrize(
    ("environ", "cause"),
    [
        ({"ACTIONS_ID_TOKEN_REQUEST_URL": ""}, "id-token: write"),
        ({"ANTHROPIC_ORGANIZATION_ID": ""}, "set ANTHROPIC_ORGANIZATION_ID"),
        ({"ANTHROPIC_BASE_URL": "http://gateway.invalid"}, "must use https"),
    ],
)
def test_what_is_missing_is_named_before_anything_starts(run, environ, cause):
    with Services(editor) as services, pytest.raises(SplitMergeError, match=cause):
        run(services, environ)


def test_a_key_comes_first(run):
    with Services(editor) as services:
        services.script = editor
        result = run(services, {"ANTHROPIC_API_KEY": KEY})
    assert (result.passed, services.tokens, services.heard[0].headers["x-api-key"]) == (True, {}, KEY)


def test_no_child_can_ask_github_and_no_model_can_read_the_token(repo, run, driver, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(repo.beside / "tmp"))

    def script(talk):
        tokens = [str(file) for file in (repo.beside / "tmp").rglob("credentials/*.json")]
        assert bool(tokens) == (driver == "claude")
        seen.extend(json.dumps(block) for block in talk.tool_results)
        return (
            answer(files=claims(talk.paths, "unchanged")) if talk.turn else call("Read", file_path=[*tokens, "/x"][0])
        )

    seen, dump = [], repo.beside / "environment"
    check = [sys.executable, "-c", f"import os; open({str(dump)!r}, 'w').write(str(os.environ))"]
    with Services(script) as services:
        assert run(services, verify=[check], check=[check]).passed
        with pytest.raises(SplitMergeError, match="no child may see"):
            run(services, {"COPY": REQUEST_TOKEN}, env=["COPY"])
    assert (len(seen), "made-up" in seen[0] + dump.read_text()) == (1, False)
