import gc

import pytest
from hypothesis import settings

from tests.support import no_sandbox
from tests.support.repo import Repo

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# With the providers' libraries loaded, a full collection takes half a second.
gc.set_threshold(100_000)


@pytest.fixture
def repo(tmp_path):
    """An empty repository on `main`, with a home, a cache and a temporary directory of its own beside it."""
    return Repo.create(tmp_path, forked=True)


QUICK = (
    *("model/", "render/", "stored/test_format_1.py", "cache/", "pool/", "test_surface.py", "test_generated.py"),
    *(f"edit/test_{name}.py" for name in ("damage", "decisions", "gate", "output")),
    *(f"plan/test_{name}.py" for name in ("import_graph", "joining", "packages", "sample", "split", "units")),
    *("task/test_agent_file.py", "task/test_task_file.py", "run/test_library.py"),
    *("review/test_merge.py", "review/test_placing.py", "git/test_generated.py", "github/test_threads.py"),
)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    no_sandbox.marks.clear()
    with no_sandbox.skip_if_a_sandbox_is_missed():
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    with no_sandbox.skip_if_a_sandbox_is_missed():
        return (yield)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.removeprefix("tests/").startswith(QUICK):
            item.add_marker(pytest.mark.quick)
