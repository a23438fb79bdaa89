"""`contains` reads whole files, and no expression can crash or hang a run."""

import pytest

from split_merge.model import limits
from split_merge.model.errors import SplitMergeError
from tests.support.agents import APPEND, honest
from tests.support.repo import states
from tests.support.runs import ALL

SLOW = "(a|aa)+$"
TRAP = {"fine": "a\n", "trap": "a" * 60 + "b\n"}


def test_a_file_too_large_to_edit_fails_only_if_it_matches(repo):
    padding = b"x\n" * (limits.FILE_BYTES // 2 + 1)
    repo.commit({"small": "needle\n", "other": padding, "matching": padding + b"needle\n"})

    assert states(repo.run(honest, select=ALL, contains="needle")) == {"small": "edited", "matching": "too_large"}


def test_a_slow_expression_is_stopped_and_the_file_named(repo):
    repo.commit(TRAP)

    with pytest.raises(SplitMergeError, match="too slow, and was stopped in trap"):
        repo.run(honest, select=ALL, contains=SLOW, timeout=0.2)


@pytest.mark.parametrize("expression", ["a{99999999999999999999}", "(" * 5000 + ")" * 5000], ids=["repeat", "nesting"])
def test_an_expression_that_python_cannot_compile_is_a_mistake_in_the_task(repo, expression):
    repo.commit(TRAP)

    ran = repo.cli("run", "--all", *repo.task_file(driver="command", command=APPEND, contains=expression))

    assert (ran.status, "not a regular expression" in ran.stderr) == (2, True)
