import pytest

from tests.review.support import PullRequest
from tests.support.model import Model


@pytest.fixture(params=["claude", "api"])
def driver(request):
    return request.param


@pytest.fixture
def model():
    """One server for the whole test, since another server's answers are never taken from the cache."""
    with Model(None) as model:
        yield model


@pytest.fixture
def ask(repo, driver, model):
    """Review the branch with a scripted model. Gives the result, and the first request of each subagent."""

    def ask(script, **keys):
        model.script, model.heard = script, []
        keys = {"kind": "review", "driver": driver, "retries": 0, "cached": True, **keys}
        result = repo.run(environ=model.env, **keys)
        return result, [talk for talk in model.heard if talk.turn == 0]

    return ask


@pytest.fixture
def pull_request(repo, driver, model):
    return PullRequest(repo, model, driver=driver)
