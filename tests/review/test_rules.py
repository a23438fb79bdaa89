"""A review and an edit that are nothing but their rules."""

import re

import pytest

from tests.review.support import Reviewer, blind, finding, flagging
from tests.support.agents import honest
from tests.support.model import Model, answer
from tests.support.repo import states

RULES = {
    "src/AGENTS.md": "# Guide\n\n## Input\n\n```sh\n# not a heading\n```\nNever evaluate input.\n",
    "src/CLAUDE.md": "@AGENTS.md\n",
    ".cursor/rules/sql.mdc": "---\nname: Safe SQL\nglobs: *.sql\nseverity: critical\n---\nName the columns.\n",
}
FILES = {"src/a.py": "eval(a)\n", "src/b.py": "pass\n", "src/q.sql": "select *\n", "notes.txt": "eval\n"}


@pytest.fixture
def review(repo):
    repo.change(FILES, base=RULES)
    keys = {"kind": "review", "prompt": "", "rules": "auto", "workers": 1, "exclude": ["*.md", "*.mdc"]}
    return lambda using, **more: repo.run(using, cached=True, **{**keys, **more})


def test_each_file_is_searched_once_under_its_own_rules_and_no_scoper_runs(review):
    driver = Reviewer(flagging(rule="src/AGENTS.md:8"))

    result = review(driver)

    shown = {given.paths: given.rules for given in driver.asked("searcher")}
    assert {paths: "Name the columns" in rules for paths, rules in shown.items()} == {
        ("src/a.py", "src/b.py"): False,
        ("src/q.sql",): True,
    }
    assert [rules.count("8\tNever evaluate input.") for rules in shown.values()] == [1, 1]
    assert (driver.asked("scoper"), states(result)["notes.txt"]) == ([], "no_rule")
    assert [(r.name, r.path, r.line) for f in result.blocking for r in f.rules] == [("Input", "src/AGENTS.md", 8)]
    (judge,) = driver.asked("judge")
    assert ("Never evaluate" in judge.rules, "Name the columns" in judge.rules) == (True, False)


def test_with_a_prompt_an_ungoverned_file_is_searched_too_and_require_notices_one_that_is_not(review):
    assert states(review(Reviewer(blind), prompt="Also typos."))["notes.txt"] == "reviewed"
    assert not review(Reviewer(blind), require="*.txt").passed


@pytest.mark.parametrize("citation", [".cursor/rules/sql.mdc:6", "`sql.mdc`, line 6", "Safe SQL", "sql.mdc:999"])
def test_a_rule_sets_its_findings_severity(review, citation):
    (found,) = review(Reviewer(flagging("select", severity="low", rule=citation))).blocking
    assert (found.severity, found.rules[0].name, found.rules[0].line) == ("high", "Safe SQL", 6)


def test_with_no_brief_and_no_model_to_name_its_rule_a_finding_has_the_highest_severity_of_its_files_rules(review):
    assert [f.severity for f in review(Reviewer(flagging("select", severity="low"))).blocking] == ["high"]
    assert review(Reviewer(flagging("select", severity="low")), prompt="Also typos.", name="other").passed


def test_a_rule_that_does_not_govern_the_file_is_not_cited(review):
    (found,) = review(Reviewer(flagging(severity="low", rule="sql.mdc:6"))).findings
    assert (found.severity, found.rules) == ("low", ())


def test_changing_one_rule_pays_again_only_for_its_files(review, repo):
    review(Reviewer())
    repo.commit({".cursor/rules/sql.mdc": RULES[".cursor/rules/sql.mdc"] + "And the tables.\n"})
    driver = Reviewer()
    review(driver)
    assert [(given.role, given.paths) for given in driver.heard] == [("searcher", ("src/q.sql",))]


def test_a_finding_ends_with_its_rule(review, repo):
    assert not review(Reviewer(flagging("select", rule="sql.mdc"))).passed
    repo.commit({".cursor/rules/sql.mdc": None})
    assert review(Reviewer(blind)).passed


def test_two_rules_broken_on_one_line_are_one_finding_that_cites_both(review):
    def searcher(given):
        both = [finding("src/q.sql", "select", rule=rule) for rule in ("sql.mdc:6", "src/AGENTS.md:8")]
        return {"findings": both if "src/q.sql" in given.paths else []}

    (found,) = review(Reviewer(searcher)).findings
    assert [rule.name for rule in found.rules] == ["Safe SQL", "Input"]


def test_an_editor_gets_its_files_rules_and_is_asked_again_when_they_change(review, repo):
    heard = []

    async def editor(given):
        heard.append(given)
        return await honest(given)

    assert states(review(editor, kind="edit", bucket_files=1))["notes.txt"] == "no_rule"
    assert {given.paths[0]: "Name the columns" in given.rules for given in heard} == {
        "src/a.py": False,
        "src/b.py": False,
        "src/q.sql": True,
    }
    repo.commit({".cursor/rules/sql.mdc": RULES[".cursor/rules/sql.mdc"] + "And the tables.\n"})
    assert [attempt.paths for attempt in review(editor, kind="edit").subagents] == [("src/q.sql",)]


def test_plan_says_which_rule_governs_what(review, repo):
    text = repo.cli("plan", "--kind", "review", "--rules", "auto").stdout
    assert ".cursor/rules/sql.mdc    0.1 kB       1 file  *.sql (high)" in text
    assert "src/AGENTS.md            0.1 kB      3 files  src/" in text
    assert "No rule governs 1 file: notes.txt" in text


@pytest.mark.parametrize("driver", ["claude", "api"])
def test_a_model_that_slips_is_shown_its_rules(review, driver):
    def script(talk):
        quote = "`+1\tselect *`"
        if "as a whole" in talk.prompt:
            return answer(findings=[])
        line = re.search(r"(\d+)\tName the columns", talk.text)[1]
        return answer(findings=[finding("b/src/q.sql", quote, severity="low", rule=f".cursor/rules/sql.mdc:{line}")])

    with Model(script) as model:
        result = review(None, driver=driver, judge=False, environ=model.env)

    assert [(f.path, f.severity, f.rules[0].name) for f in result.blocking] == [("src/q.sql", "high", "Safe SQL")]
    assert (result.has_failures, result.review.invented, len(model.heard)) == (False, 0, 2)


def test_an_included_rule_has_the_severity_of_the_includer_that_governs_the_file(review, repo):
    includer = "---\npaths: {}\nseverity: {}\n---\n@docs/shared.md\n"
    rules = {"r/a.md": includer.format("*.txt", "low"), "r/b.md": includer.format("*.py", "high")}
    repo.commit({**rules, "docs/shared.md": "Never evaluate.\n"})

    result = review(Reviewer(flagging(rule="docs/shared.md:1", severity="medium")), rules="r")

    assert {one.path: one.severity for one in result.findings} == {"notes.txt": "low", "src/a.py": "high"}


@pytest.mark.parametrize(
    ("guide", "names"),
    [("# Guide\n\n## Names\n" + "Be brief.\n" * 9, []), ("# Other\n" * 9 + "## Input\nNever.\n", ["Input"])],
    ids=["gone", "moved"],
)
def test_a_finding_follows_its_section_of_a_rule_file(review, repo, guide, names):
    assert review(Reviewer(flagging(rule="src/AGENTS.md:8")), judge=False).blocking
    repo.commit({"src/AGENTS.md": guide})

    assert [rule.name for one in review(Reviewer(blind), judge=False).findings for rule in one.rules] == names
