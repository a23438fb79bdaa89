"""The checks of the `tests` and `type-hints` recipes, against editors that cut corners."""

import pytest

from split_merge import run_task
from split_merge.recipes import RECIPES
from split_merge.task.task_file import build_task
from split_merge.task.yaml_file import read_keys
from tests.support.agents import writing
from tests.support.repo import states

OLD = "from tax import rate\n\ndef test_old():\n    assert rate() == 20\n"
NEW = "\ndef test_new():\n    assert rate() > 0\n"


def run(repo, recipe, contents):
    keys = read_keys(RECIPES[recipe].task, "task.yml")
    task = build_task(keys, {"retries": 0}).model_copy(update={"setup": None, "sandbox": False})
    driver = writing({path: text if text is None else text.encode() for path, text in contents.items()})
    return run_task(task, repo.root, driver=driver, environ=repo.env)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        (OLD, OLD + NEW, None),
        (OLD, "from tax import rate\n" + NEW, "test_old was removed"),
        (OLD, OLD.replace("== 20", "is not None"), "test_old was removed or changed"),
        (OLD, None, "no tests"),
        (OLD, "import pytest\n" + OLD + "\n@pytest.mark.skip" + NEW, "test_new is skipped"),
        (None, "import pytest\n\n@pytest.mark.xfail" + NEW, "test_new is skipped"),
        (None, "def test_new():\n    pass\n", "asserts nothing"),
    ],
    ids=["adds", "wipes", "weakens", "deletes", "skips", "xfails", "empty test"],
)
def test_the_tests_recipe_keeps_old_tests_and_wants_new_ones_that_pass(repo, old, new, complaint):
    base = {"conftest.py": "", **({"tests/test_tax.py": old} if old else {})}
    repo.change({"tax.py": "def rate():\n    return 20\n"}, base=base)

    result = run(repo, "tests", {"tests/test_tax.py": new})

    assert result.passed == (complaint is None)
    assert complaint is None or complaint in result.files[0].message


def test_only_a_module_with_no_behaviour_may_go_without_tests(repo):
    repo.change({"tax.py": "def rate():\n    return 20\n", "names.py": "SHOP = 'a'\n"})

    assert states(run(repo, "tests", {})) == {"names.py": "unchanged", "tax.py": "check_failed"}


def test_type_hints_work_beside_old_errors_but_not_for_a_lazy_or_wrong_editor(repo):
    source = "OLD: int = 'no'\n\ndef double{}:\n    return n * 2\n"
    repo.change({f"{name}.py": source.format("(n)") for name in ("good", "lazy", "wrong")})
    contents = {
        "good.py": "# Moved.\n" + source.format("(n: int) -> int"),
        "wrong.py": source.format("(n: int) -> str"),
    }

    result = run(repo, "type-hints", contents)

    assert states(result) == {"good.py": "edited", "lazy.py": "check_failed", "wrong.py": "check_failed"}
