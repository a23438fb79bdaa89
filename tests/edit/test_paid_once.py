"""No model is called for work that is there, or for a fault that it could not mend."""

from collections import Counter

import pytest

from tests.support.agents import honest, numbered_files, write_and_report, writing
from tests.support.runs import ALL, handed, sh

CHAIN = {"app.py": "import model  # old\n", "model.py": "import util  # old\n", "util.py": "x = 1  # old\n"}


async def renewing(assignment):
    """Replaces `old`, but in util.py gets it right only when told."""
    contents = {path: (assignment.workspace / path).read_bytes().replace(b"old", b"new") for path in assignment.paths}
    if "util.py" in contents and not assignment.feedback:
        contents["util.py"] += b"# slow\n"
    return write_and_report(assignment, contents)


def test_the_repair_of_an_import_does_not_void_its_importers(repo):
    repo.commit(CHAIN)
    keys = {"order": "imports", "verify": sh("! grep -Hn slow *.py"), "cached": True, "select": ALL}
    first = repo.run(renewing, **keys)

    second = repo.run(renewing, **keys)

    assert (first.passed, second.digest, second.subagents) == (True, first.digest, ())


def test_when_a_part_has_landed_its_importers_are_not_paid_for_again(repo):
    repo.commit(CHAIN)
    keys = {"order": "imports", "contains": "old", "cached": True, "select": ALL}
    repo.run(renewing, **keys)
    repo.git("apply", "--include=util.py", repo.out / "changes.patch")
    repo.commit()

    second = repo.run(renewing, **keys)

    assert (len(second.edited), second.subagents) == (2, ())


def test_nobody_is_paid_for_a_check_that_fails_on_an_unselected_file(repo):
    repo.change(numbered_files(40), base={"other.txt": "BAD\n"})

    first, second = (repo.run(honest, check=sh("! grep -rn BAD d? other.txt"), cached=True) for _ in range(2))

    assert (len(handed(first)), second.subagents, second.passed) == (40, (), False)
    assert "`check` fails without any edit" in second.error.message
    assert "other.txt:1:BAD" in second.error.message


def test_a_silent_check_that_always_fails_stops_being_paid_for(repo):
    repo.change(numbered_files(2))

    runs = [repo.run(honest, check="false", cached=True) for _ in range(3)]

    assert [len(handed(run)) for run in runs] == [6, 2, 0]
    assert runs[-1].notices == ("`check` fails without any edit too.",)


@pytest.mark.parametrize("key", ["check", "verify"])
def test_each_run_goes_on_from_the_last_repair(repo, key):
    repo.change({"a.py": "0\n"})

    async def driver(assignment):
        return write_and_report(assignment, {"a.py": b"%d\n" % (int(assignment.draft.get("a.py", b"0")) + 1)})

    runs = [repo.run(driver, cached=True, **{key: sh("! grep -Hn '[1-6]' a.py")}) for _ in range(4)]

    assert [(len(run.subagents), run.passed) for run in runs] == [(3, False), (3, False), (1, True), (0, True)]


def test_a_good_repair_is_kept_while_something_else_breaks_verify(repo):
    repo.change({"a.py": "a\n"}, base={"other.txt": "BROKEN\n"})
    calls = Counter()

    async def driver(assignment):
        calls[bool(assignment.feedback)] += 1
        return write_and_report(assignment, {"a.py": b"good\n" if assignment.feedback else b"BAD\n"})

    repo.run(driver, cached=True)
    for _ in range(3):
        assert not repo.run(driver, cached=True, verify=sh("! grep -Hn -e BAD -e BROKEN a.py other.txt")).passed

    assert calls == {False: 1, True: 1}


def test_a_run_without_a_budget_does_not_use_up_a_later_one_s_question(repo):
    repo.change({"a.py": "old\n"})
    repo.run(writing({}), cached=True)
    keys = {"verify": sh("! grep -q old a.py"), "cached": True}

    assert not repo.run(writing({"a.py": b"new\n"}), budget=0, **keys).passed
    assert repo.run(writing({"a.py": b"new\n"}), **keys).passed


def test_a_failing_test_may_state_the_goal_of_a_check_but_is_not_paid_for_at_every_run(repo):
    repo.change({"a.py": "X = 0\n"}, base={"test_a.py": "import a\ndef test_x(): assert a.X > 1, ''\n"})
    keys = {"check": "pytest -q --assert=plain -p no:cacheprovider", "cached": True}

    async def driver(assignment):
        return write_and_report(assignment, {"a.py": b"X = 2\n" if assignment.feedback else b"X = 1\n"})

    assert repo.run(driver, **keys).passed
    repo.commit({"test_a.py": "def test_x(): assert False\n"})
    assert repo.run(driver, include="a.py", **keys).subagents == ()
