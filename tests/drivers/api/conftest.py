import pytest

from split_merge.drivers.api import client
from tests.support.providers import MODELS, Providers


@pytest.fixture(params=MODELS)
def model(request):
    """A model for each protocol."""
    return MODELS[request.param]


@pytest.fixture
def run(repo, monkeypatch):
    """Run every file through a scripted model. Gives the result and the requests."""
    monkeypatch.setattr(client, "RETRY_PAUSES", (0.001,) * len(client.RETRY_PAUSES))

    def run(script, model=MODELS["chat"], *, environ=None, select=None, **keys):
        with Providers(script) as server:
            environ, select = {**server.env, **(environ or {})}, {"everything": True} if select is None else select
            return repo.run(driver="api", model=model, environ=environ, select=select, **keys), server.heard

    return run
