"""`scripts/mutate.py` is too slow for every run, so it is tried here on a tiny project."""

import sys

import pytest

from scripts.mutate import mutants, survivors

GUARDED = """
def admit(age, name):
    if age < 0:
        raise ValueError(age)
    if age:
        if (size := len(name)) > 5:
            problems.append(Problem(size))
    return size
"""
TEST = """
import pytest
from door import admit

def test_age():
    with pytest.raises(ValueError):
        admit(-1, "")
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / ".venv").symlink_to(sys.prefix)
    (tmp_path / "door.py").write_text(GUARDED)
    (tmp_path / "test_door.py").write_text(TEST)
    return tmp_path


def test_a_disabled_guard_lets_through_and_still_binds_its_name():
    (first, second), names = mutants(GUARDED), {}
    exec(second[2], names)
    assert (first[0], second[0], names["admit"](1, "a long name")) == (3, 6, 11)


def test_the_guard_without_a_test_survives(project):
    assert survivors(project, ["door.py"], []) == ["door.py:6"]


def test_tests_that_fail_anyway_prove_nothing(project):
    with pytest.raises(SystemExit, match="every guard in place"):
        survivors(project, ["door.py"], ["no_such_test.py"])
