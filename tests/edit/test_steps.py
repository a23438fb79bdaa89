"""`fix`, `no-new-errors`, several commands a step, and commands that no model could satisfy."""

import pytest

from split_merge import Task
from tests.support.agents import APPEND, honest, numbered_files, write_and_report, writing
from tests.support.repo import states

RUFF = "ruff check --isolated --no-cache --select F"


def test_fix_formats_an_edit_before_the_check_and_the_hash(repo):
    repo.change({"a.py": "x = 0\n", "b.py": "y=0\n"}, base={"other.py": "z=0\n"})
    keys = {"fix": "ruff format --no-cache .", "check": "ruff format --no-cache --check {files}"}

    result = repo.run(writing({"a.py": b"x=1\n"}), **keys)

    assert (result.passed, len(result.subagents)) == (True, 1)
    repo.git("apply", repo.out / "changes.patch")
    assert [repo.read(path) for path in ("a.py", "b.py", "other.py")] == [b"x = 1\n", b"y = 0\n", b"z=0\n"]


def test_the_cache_holds_the_work_from_before_fix(repo):
    repo.change({"a.py": "a\n"})

    def run(word):
        result = repo.run(honest, cached=True, fix=["sh", "-c", f"grep -q {word} a.py || echo {word} >> a.py"])
        return len(result.subagents), (repo.out / "blobs" / result.files[0].sha256).read_text()

    assert [run("first"), run("second")] == [(1, "a\n# done\nfirst\n"), (0, "a\n# done\nsecond\n")]


def test_a_fixer_may_exit_with_a_failure_to_say_that_it_changed_something(repo):
    repo.change({"a.py": "a\n"})

    assert repo.run(honest, fix=["sh", "-c", "grep -q fixed a.py || ! echo fixed >> a.py"], retries=0).passed


def test_a_file_that_the_formatter_cannot_parse_goes_back_alone(repo):
    repo.change({"a.py": "x = 0\n", "b.py": "y = 0\n"})

    result = repo.run(writing({"a.py": b"x=1\n", "b.py": b"def (\n"}), fix="ruff format --no-cache {files}", retries=1)

    assert states(result) == {"a.py": "edited", "b.py": "check_failed"}
    assert [attempt.paths for attempt in result.subagents] == [("a.py", "b.py"), ("b.py",)]


def test_what_fix_spoils_is_not_sent_back_to_the_model(repo):
    repo.change({"a.py": "a\n", "b.py": "b\n"})

    result = repo.run(honest, fix=["sh", "-c", "chmod +x a.py"])

    assert (states(result), len(result.subagents)) == ({"a.py": "damaged_file", "b.py": "edited"}, 1)
    assert result.files[0].message.startswith("After `fix`")


def test_fix_is_left_out_for_a_file_in_which_it_would_alter_lines_out_of_scope(repo):
    repo.change({"a.py": "x=0\nnew=1\n", "b.py": "new=1\n"}, base={"a.py": "x=0\n"})

    result = repo.run(honest, fix="ruff format --no-cache {files}", scope="lines")

    assert (result.passed, "`fix` was left out" in result.notices[0]) == (True, True)
    repo.git("apply", repo.out / "changes.patch")
    assert (repo.read("a.py"), repo.read("b.py")) == (b"x=0\nnew=1\n# done\n", b"new = 1\n# done\n")


@pytest.mark.parametrize("keys", [{"fix": "ruff format {files}"}, {"check": "ruff check {files}"}])
def test_a_tool_whose_settings_are_broken_costs_no_retry(repo, keys):
    repo.change(numbered_files(3, 1), base={"ruff.toml": "line-lenght = 100\n"})

    result = repo.run(honest, **keys)

    assert (result.passed, len(result.subagents)) == (False, 1)
    assert "ruff.toml" in (repo.out / "changelog.md").read_text()


def test_a_check_that_cannot_run_before_the_edits_is_not_broken(repo):
    repo.change({"a.py": "a\n", "b.py": "b\n"}, base={"tool.json": "{}"})
    check = ["sh", "-c", "grep -q done *.py || { echo No input in tool.json; exit 2; }; ! grep -Hn done b.py"]

    assert states(repo.run(honest, check=check, retries=0)) == {"a.py": "edited", "b.py": "check_failed"}


def test_files_that_a_check_cannot_take_together_cost_no_retry(repo):
    repo.change({"x/main.py": "x\n", "y/main.py": "y\n", "z/main.py": "z\n"})

    result = repo.run(honest, check=["sh", "-c", 'test $# = 1 || ! echo "$2: duplicate module"', "-", "{files}"])

    assert (result.passed, len(result.subagents)) == (True, 1)


@pytest.mark.parametrize("style", ["full", "concise", "grouped", "github", "pylint", "azure"])
def test_old_errors_are_tolerated_even_when_they_move_and_new_ones_are_not(repo, style):
    old = "import os\nprint(missing)\n"
    edits = {
        "moved.py": f"# A\n# B\n{old}",
        "mended.py": "print(missing)\n",
        "second.py": f"{old}print(missing)\n",
        "other.py": "import os\nprint(absent)\n",
    }
    repo.change(dict.fromkeys(edits, old))
    driver = writing({path: text.encode() for path, text in edits.items()})

    result = repo.run(driver, no_new_errors=f"{RUFF} --output-format {style} {{files}}", retries=0, workers=1)

    assert states(result) == {
        "moved.py": "edited",
        "mended.py": "edited",
        "second.py": "check_failed",
        "other.py": "check_failed",
    }
    assert "absent" in result.files[2].message
    assert "unused" not in result.files[2].message


@pytest.mark.parametrize(
    "script",
    [
        "exit 1",
        "echo something went wrong; exit 1",
        "echo a.py:1: old; grep -q done a.py && exit 2; exit 1",
        "echo a.py:1: old; grep -q done a.py && echo 'Traceback (most recent call last):'; exit 1",
        "echo a.py:1: old; grep -q done a.py && echo 'error: out of memory'; exit 1",
        "echo In a.py there is; grep -q done a.py && echo '- a new error' || echo '- an old error'; exit 1",
        "grep -q done a.py || echo a.py:1: old; exit 1",
    ],
)
def test_a_failure_that_cannot_be_read_is_a_failure(repo, script):
    repo.change({"a.py": "a\n"})

    assert not repo.run(honest, no_new_errors=["sh", "-c", script], retries=0).passed


def test_a_new_error_counts_even_if_its_path_could_be_one_of_several(repo):
    repo.change({"back/util.py": "x = 1\n"}, base={"back/old.py": "import os\n", "tools/util.py": ""})
    command = ["sh", "-c", f"cd back && {RUFF} ."]

    assert not repo.run(writing({"back/util.py": b"x = missing\n"}), no_new_errors=command, retries=0).passed


@pytest.mark.parametrize(("edit", "passes"), [(b"# A comment.\nBAD = 1\n", True), (b"BAD = 2\n", False)])
def test_a_test_that_already_failed_is_tolerated_and_another_case_of_it_is_not(repo, edit, passes):
    test = "import a, pytest\n@pytest.mark.parametrize('n', [1, 2])\ndef test_n(n):\n    assert n != a.BAD\n"
    repo.change({"a.py": "BAD = 1\n"}, base={"test_a.py": test})

    assert repo.run(writing({"a.py": edit}), no_new_errors="pytest -q", retries=0).passed == passes


def test_a_new_error_in_another_file_is_traced_to_the_edit_that_causes_it(repo):
    repo.change(numbered_files(4, 1), base={"user.py": ""})
    script = "echo user.py:1: old; grep -q done d0/f02.py && echo user.py:2: broken; exit 1"

    result = repo.run(honest, no_new_errors=["sh", "-c", script], retries=0, workers=1)

    assert [file.path for file in result.in_state("failed")] == ["d0/f02.py"]


@pytest.mark.parametrize("key", ["check", "no-new-errors", "verify", "fix"])
@pytest.mark.parametrize("commands", [("false", "true"), ("true", "false")])
def test_every_command_of_a_repeated_flag_counts(repo, key, commands):
    repo.change({"a.py": "a\n"})
    task = repo.task_file(driver="command", command=APPEND, retries=0)

    assert repo.cli("run", *task, f"--{key}", commands[0], f"--{key}", commands[1]).status == 1


@pytest.mark.parametrize(
    ("given", "commands"),
    [
        ("ruff check {files}", [("ruff", "check", "{files}")]),
        (["/opt/my tools/lint", "{files}"], [("/opt/my tools/lint", "{files}")]),
        (["sh", "-c", "a && b"], [("sh", "-c", "a && b")]),
        ("sh -c 'a\nb'", [("sh", "-c", "a\nb")]),
        ("mypy \\\n  src", [("mypy", "src")]),
        ("mypy\n\nruff check\n", [("mypy",), ("ruff", "check")]),
        ([["mypy"], ["ruff", "check"]], [("mypy",), ("ruff", "check")]),
        (["ruff check .", "mypy"], [("ruff", "check", "."), ("mypy",)]),
        (["mypy", "ruff check {files}"], [("mypy",), ("ruff", "check", "{files}")]),
        (["./lint.sh --all", ["mypy", "."]], [("./lint.sh", "--all"), ("mypy", ".")]),
    ],
)
def test_the_ways_to_write_one_command_or_several(given, commands):
    task = Task(prompt="x", check=given)

    assert list(task.commands("check")) == commands
    assert Task.model_validate_json(task.model_dump_json()) == task


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"check": ["sh", "-c", 'for f; do echo x >> "$f"; done; exit 1', "-", "{files}"]}, "to `fix`"),
        ({"check": ["sh", "-c", "no-such-program"]}, "no-such-program"),
        ({"fix": ["sh", "-c", "no-such-program"]}, "no-such-program"),
    ],
)
def test_a_command_that_no_edit_could_satisfy_stops_the_run_and_keeps_the_work(repo, keys, cause):
    repo.change(numbered_files(9, 1))

    result = repo.run(honest, workers=1, cached=True, **keys)

    assert (result.error.kind, result.exit_status, len(result.subagents)) == ("bad_command", 2, 1)
    assert cause in result.error.message
    assert repo.run(honest, cached=True).subagents == ()


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"check": "python -m no_such_module {files}"}, "no_such_module"),
        ({"no_new_errors": "ruff check --no-such-flag {files}"}, "--no-such-flag"),
        ({"verify": "sleep 60", "timeout": 0.5}, "raise `timeout`"),
    ],
)
def test_a_command_that_starts_and_never_passes_is_an_ordinary_failure(repo, keys, cause):
    repo.change({"a.py": "a\n"})

    result = repo.run(honest, retries=0, **keys)

    assert (result.exit_status, cause in (repo.out / "changelog.md").read_text()) == (1, True)


def test_an_edit_that_makes_the_check_hang_goes_back_alone(repo):
    repo.change(numbered_files(2, 1))

    async def driver(assignment):
        looping = "d0/f01.py" if not assignment.feedback else None
        return write_and_report(assignment, {p: b"loop\n" if p == looping else b"ok\n" for p in assignment.paths})

    result = repo.run(driver, check=["sh", "-c", "! grep -rq loop d0 || sleep 60"], timeout=1)

    assert (result.passed, result.subagents[1].paths) == (True, ("d0/f01.py",))


def test_verify_may_not_repair_a_file_that_was_not_edited(repo):
    repo.change({"a.py": "a\n", "b.py": "bad\n"})

    result = repo.run(writing({"a.py": b"good\n"}), verify=["sh", "-c", "echo good > b.py"])

    assert (result.passed, result.error.kind) == (False, "bad_command")


def test_a_check_does_not_see_ignored_files_that_a_subagent_left(repo):
    repo.change({"a.py": "a\n"}, base={".gitignore": "helper\n"})
    command = ["sh", "-c", "echo x >> a.py; touch helper"]

    assert not repo.run(driver="command", command=command, check="test -e helper", retries=0).passed


def test_what_a_codemod_prints_is_kept_and_a_complaint_about_an_unchanged_file_is_shown(repo):
    repo.change({"a.py": "a\n"})

    result = repo.run(driver="command", command=["sh", "-c", "echo 'a.py could not be parsed' >&2"])

    assert (repo.out / "runs/worker-0.log").read_text() == "a.py could not be parsed"
    assert "could not be parsed" in result.notices[0]
    assert "runs/worker-0.log" in (repo.out / "changelog.md").read_text()


def test_a_key_that_equals_a_secret_is_recorded_without_it(repo):
    value = "a-long-value-that-is-also-the-pattern"
    repo.change({"a.py": "a\n"})

    result = repo.run(honest, contains=f"{value}|a", name=value, env="MODE", environ={"MODE": value})

    assert result.passed
    assert value not in (repo.out / "result.json").read_text()


def test_an_error_that_is_fixed_in_one_function_does_not_excuse_its_like_in_another(repo):
    source = "def first():\n    return {}\n\n\ndef second():\n    return {}\n"
    repo.change({"a.py": source.format("missing", 1)})

    result = repo.run(writing({"a.py": source.format(1, "missing").encode()}), no_new_errors=f"{RUFF} .", retries=0)

    assert states(result) == {"a.py": "check_failed"}


@pytest.mark.parametrize(("edit", "state"), [(b"y = (\n", "check_failed"), (b"y = 2\n", "edited")])
def test_a_tool_that_stops_at_an_old_error_is_run_on_the_files_after_it(repo, edit, state):
    repo.change({"a.py": "def f(:\n", "b.py": "y = 1\n"})
    driver = writing({"a.py": b"# A comment.\ndef f(:\n", "b.py": edit})

    result = repo.run(driver, no_new_errors="python -B -m py_compile {files}", retries=0, workers=1)

    # The old syntax error could hide a new one in its own file.
    assert states(result) == {"a.py": "check_failed", "b.py": state}


# Like Biome, it prints only so many errors, and counts the rest.
CAPPED = 'grep -Hn bad "$@" | awk \'NR <= 3; END { if (NR > 3) print "Diagnostics not shown: " NR - 3 }\'; exit 1'


@pytest.mark.parametrize(("added", "state"), [(b"bad\n", "check_failed"), (b"good\n", "edited")])
def test_a_tool_that_caps_its_output_is_run_on_fewer_files(repo, added, state):
    repo.change({"a.txt": "bad\nbad\n", "b.txt": "bad\nbad\n"})
    driver = writing({"a.txt": b"good\nbad\nbad\n", "b.txt": b"bad\nbad\n" + added})

    result = repo.run(driver, no_new_errors=["sh", "-c", CAPPED, "-", "{files}"], retries=0, workers=1)

    assert states(result) == {"a.txt": "edited", "b.txt": state}


@pytest.mark.parametrize("files", ["{files}", "a.txt"])
def test_a_cap_that_fewer_files_cannot_avoid_costs_no_retry_and_its_flag_is_named(repo, files):
    repo.change({"a.txt": "bad\n" * 4})

    result = repo.run(honest, no_new_errors=["sh", "-c", CAPPED, "-", files], workers=1)

    assert (result.passed, len(result.subagents)) == (False, 1)
    assert "--max-diagnostics=none" in result.files[0].message


def test_an_exit_status_that_falls_as_errors_are_fixed_is_no_failure(repo):
    repo.change({"a.py": "a\n"})
    script = "echo a.py:1: old; grep -q done a.py && exit 4; echo a.py:1: older; exit 6"

    assert repo.run(honest, no_new_errors=["sh", "-c", script], retries=0).passed


def test_each_package_is_compared_with_itself(repo):
    repo.change({"p/a.txt": "a\n", "q/a.txt": "a\n"}, base={"p/package.json": "{}", "q/package.json": "{}"})
    script = 'cd "$1"; test "$1" = q && grep -q done a.txt && exit 3; echo a.txt:1: old; exit 1'
    keys = {"no_new_errors": ["sh", "-c", script, "-", "{package}"], "packages": "package.json"}

    result = repo.run(honest, **keys, retries=0, workers=1)

    assert states(result) == {"p/a.txt": "edited", "q/a.txt": "check_failed"}


def test_old_errors_are_followed_through_what_before_changed(repo):
    repo.change({"a.py": "a = 1\n"}, base={"old.py": "import os\nprint(missing)\n"})

    result = repo.run(honest, before="sed -i '1i # Moved.' old.py", no_new_errors=f"{RUFF} .", retries=0)

    assert result.passed
