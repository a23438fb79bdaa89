import pytest

from tests.autofix.shop import Reviewer, job
from tests.support.model import Model


@pytest.fixture
def driver():
    """Tests of what a model may write or see run with both drivers, by overriding this."""
    return "api"


@pytest.fixture
def model():
    with Model(None) as model:
        yield model


@pytest.fixture
def review(repo, driver, model):
    """Review the branch. Afterwards `review.asked` has the first request of each subagent, by job."""

    def review(script=None, **keys):
        model.script, model.heard = script or Reviewer(), []
        keys = {"kind": "review", "prompt": "Find bugs.", "driver": driver, "retries": 1, **keys}
        result = repo.run(environ=model.env, **keys)
        review.asked = {}
        for talk in model.heard:
            if talk.turn == 0:
                review.asked.setdefault(job(talk), []).append(talk)
        return result

    return review
