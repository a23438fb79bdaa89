import pytest

from tests.support.model import Model


@pytest.fixture(params=["claude", "api"])
def driver(request):
    return request.param


@pytest.fixture
def ask(repo, driver):
    """Review the branch with a scripted model. Gives the result, and the first request of each subagent."""

    def ask(script, **keys):
        with Model(script) as model:
            keys = {"kind": "review", "driver": driver, "retries": 0, **keys}
            result = repo.run(cached=True, environ=model.env, **keys)
        return result, [talk for talk in model.heard if talk.turn == 0]

    return ask
