"""Ollama cuts a prompt that is too long without an error. The counts here are as Ollama 0.24 gives them."""

import json

import pytest

from tests.drivers.api.scripts import at_once, in_turn
from tests.support.model import call
from tests.support.providers import Providers
from tests.support.repo import states


def run_ollama(repo, script, running):
    with Providers(script) as server:

        class Handler(server.RequestHandlerClass):
            def do_GET(self):
                self._send({}, "application/json", json.dumps(running if self.path == "/api/ps" else {}))

        server.RequestHandlerClass = Handler
        environ = {"OLLAMA_BASE_URL": server.url}
        return repo.run(driver="api", model="ollama:coder", environ=environ, select={"everything": True}, retries=0)


def counting(tokens, script=at_once):
    return lambda talk: {**script(talk), "usage": {"input_tokens": tokens}}


RUNNING = {"models": [{"name": "other:8b", "context_length": 512}, {"name": "coder:latest", "context_length": 4096}]}


@pytest.mark.parametrize(("tokens", "state"), [(3000, "edited"), (4096, "too_large")])
def test_a_prompt_that_filled_the_context_is_not_believed(repo, tokens, state):
    repo.commit({"a.py": "old\n"})
    result = run_ollama(repo, counting(tokens), RUNNING)
    assert (states(result), result.cost_usd) == ({"a.py": state}, None)


def test_nor_is_a_conversation_that_lost_its_first_message(repo):
    repo.commit({"a.py": "old\n" + "word\n" * 1000})
    result = run_ollama(repo, counting(3000, in_turn(call("Read", file_path="a.py"), at_once)), RUNNING)
    assert states(result) == {"a.py": "too_large"}


def test_a_context_that_cannot_be_learned_is_a_notice(repo):
    repo.commit({"a.py": "old\n"})
    assert any("could not check" in notice for notice in run_ollama(repo, counting(3000), {}).notices)
