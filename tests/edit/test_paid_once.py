"""No model is called for work that is there, or for a fault that it could not fix."""

import shutil
from collections import Counter

import pytest

from tests.support.agents import honest, numbered_files, write_and_report, writing
from tests.support.repo import states
from tests.support.runs import ALL, handed, landed, sh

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


def naming_the_helper(name):
    """Adds a helper of this name to util.py, and has each importer call whatever helper it finds there."""

    async def driver(assignment):
        contents = {path: (assignment.workspace / path).read_bytes() for path in assignment.paths}
        helper = (assignment.workspace / "util.py").read_bytes().split()[-1]
        added = {path: b"def " + name if path == "util.py" else b"call " + helper for path in contents}
        return write_and_report(assignment, {path: text + added[path] + b"\n" for path, text in contents.items()})

    return driver


@pytest.mark.parametrize("earlier", ["cache", "resume"])
def test_the_callers_of_a_helper_that_is_done_afresh_are_done_again(repo, earlier):
    repo.commit(CHAIN | {"alone.py": "x = 1\n"})
    keys = {"order": "imports", "cached": earlier == "cache", "select": ALL, "bucket_files": 1}
    repo.run(naming_the_helper(b"clamp"), **keys)
    if earlier == "resume":
        keys["select"] = ALL | {"resume": shutil.copytree(repo.out, repo.beside / "first")}
    repo.commit({"util.py": "x = 2\n"})

    result = repo.run(naming_the_helper(b"limit"), **keys)

    assert handed(result) == ["app.py", "model.py", "util.py"]
    assert landed(repo, "model.py").endswith("call limit\n")


def test_nobody_is_paid_for_a_check_that_fails_on_an_unselected_file(repo):
    repo.change(numbered_files(40), base={"other.txt": "BAD\n"})

    first, second = (repo.run(honest, check=sh("! grep -rn BAD d? other.txt"), cached=True) for _ in range(2))

    assert (len(handed(first)), second.subagents, second.passed) == (40, (), False)
    assert "`check` fails without any edit" in second.error.message
    assert "other.txt:1:BAD" in second.error.message


def test_a_silent_check_that_always_fails_stops_being_paid_for(repo):
    repo.change(numbered_files(2))

    runs = [repo.run(honest, check="false", cached=True) for _ in range(3)]

    assert [len(handed(run)) for run in runs] == [6, 0, 0]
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


def test_resume_does_not_pay_again_for_a_file_that_has_landed(repo):
    repo.commit({"one.py": "1\n", "two.py": "2\n"})
    keys = {"include": ["one.py", "two.py"]}
    repo.run(honest, select=ALL, **keys)
    earlier = shutil.copytree(repo.out, repo.beside / "earlier")
    repo.cli("apply", earlier, "one.py")
    repo.commit()

    result = repo.run(honest, select=ALL | {"resume": earlier}, **keys)

    assert (states(result), result.subagents) == ({"one.py": "unchanged", "two.py": "edited"}, ())


def test_without_an_order_cached_callers_are_checked_against_a_helper_that_is_done_afresh(repo):
    repo.commit({"app.py": "import util\n", "util.py": "x = 1\n"})
    keys = {"verify": sh('test "$(grep -h call app.py | cut -c6-)" = "$(grep -h def util.py | cut -c5-)"')}
    keys |= {"cached": True, "select": ALL, "workers": 1, "retries": 0}

    def naming(helper):
        return writing({"app.py": b"call " + helper + b"\n", "util.py": b"def " + helper + b"\n"})

    assert repo.run(naming(b"first"), **keys).passed
    repo.commit({"util.py": "x = 2\n"})

    second = repo.run(naming(b"second"), **keys)

    assert [attempt.paths for attempt in second.subagents] == [("util.py",), ("app.py",)]
    assert (second.passed, landed(repo, "app.py")) == (True, "call second\n")
