"""Rule files as people write them, and which files each one governs."""

import json

import pytest

from split_merge.task.front_matter import split_front_matter
from split_merge.task.globs import patterns_from
from split_merge.task.rules import Reach

PATHS = ["a.sql", "db/b.sql", "src/c.ts", "src/ui/d.tsx", "app/[id]/e.js", "docs/My Notes/f.md"]


def governed(text):
    keys, _ = split_front_matter(text)
    reach = Reach("", patterns_from(keys.get("globs") or keys.get("paths") or keys["applyto"]))
    return "".join(path.rpartition("/")[2][0] for path in PATHS if reach.covers(path))


@pytest.mark.parametrize(
    ("front", "files"),
    [
        ("globs: *.sql", "ab"),
        ("globs: *.sql,src/*.ts", "abc"),
        ("globs: *.sql *.ts", "abc"),
        ('globs: "*.sql, *.ts"', "abc"),
        ("globs: [\"*.sql\", 'src/**']", "abcd"),
        ("globs: [*.sql, *.tsx]", "abd"),
        ('globs: [\n  "*.sql",\n  "*.tsx",\n]', "abd"),
        ("globs: **/*.{ts, tsx}, db/", "bcd"),
        ("globs: {src,app}/**/*.{js,ts{,x}}", "cde"),
        ("globs: **/*.@(ts|js)", "ce"),
        ("globs: *.[jt]s", "ce"),
        ("globs: app/[id]/**", "e"),
        ("globs: docs/My Notes/*.md", "f"),
        ("globs: src\\**\\*.tsx", "d"),
        ("globs: ./*.sql # the schema", "a"),
        ("globs: .sql", "ab"),
        ("applyTo: 'src/**.tsx'", "d"),
        ("applyTo: “**/*.sql”", "ab"),
        ('applyTo: "**"', "abcdef"),
        ('paths:\n  - "src/**"\n  # not these\n  - "!**/*.tsx"', "c"),
        ("paths:\n- '!*.sql'", "cdef"),
        ('description: SQL: the rules, "all" of them\nGlobs: >-\n  *.sql,\n  *.md\nalwaysApply: false', "abf"),
        ("  name: indented\n  paths:\n    - db/**", "b"),
        ("description:\nglobs:\n---\n---\nglobs: *.sql", "ab"),
    ],
)
def test_globs_are_read_in_every_spelling(front, files):
    assert governed(f"---\n{front}\n---\nA rule.\n") == files


def test_text_between_two_horizontal_lines_is_no_front_matter():
    assert split_front_matter("---\nNever log a password.\n---\nMore.") == ({}, 0)


@pytest.fixture
def plan(repo):
    def plan(files, *flags, rules="auto"):
        repo.commit({"top.py": "1\n", "api/a.py": "1\n", "api/q.sql": "1\n", "web/w.ts": "1\n", **files})
        patterns = ["*.py", "*.sql", "*.ts"]
        task = repo.task_file(kind="review", prompt="", rules=rules, include=patterns)
        ran = repo.cli("plan", "--all", "--json", *task, *flags)
        if ran.status:
            return ran.stderr
        found = json.loads(ran.stdout)
        plan.notices, plan.ungoverned = "\n".join(found["notices"]), found["ungoverned"]
        return {rule["path"]: " ".join(rule["files"]) for rule in found["rules"]}

    return plan


ALL = "api/a.py api/q.sql top.py web/w.ts"


def test_auto_finds_each_tools_files(plan):
    found = plan(
        {
            "AGENTS.md": "Root.",
            "REVIEW.md": "Review.",
            ".claude/CLAUDE.md": "---\nglobs: *.ts\n---\nNo tool reads these globs.",
            "api/CLAUDE.md": "Nested.",
            "web/.cursor/BUGBOT.md": "Bugbot.",
            ".claude/rules/deep/sql.md": "---\npaths:\n  - '**/*.{sql,ddl}'\n---\nSQL.",
            ".claude/rules/README.md": "About these rules.",
            ".github/copilot-instructions.md": "Copilot.",
            ".github/instructions/py.instructions.md": "---\napplyTo: 'api/*.py,web/**'\n---\nPython.",
            ".github/instructions/own.instructions.md": "---\napplyTo: '**'\nexcludeAgent: [code-review]\n---\nOwn.",
            ".cursor/rules/always.mdc": "---\nglobs: *.go\nalwaysApply: true\n---\nAlways.",
            ".cursor/rules/manual.mdc": "---\ndescription:\nglobs:\nalwaysApply: false\n---\nOn request.",
            "api/.cursor/rules/near.mdc": "---\nglobs: ./*.py\n---\nFrom its directory.",
            "api/.cursor/rules/far.mdc": "---\nglobs: api/*.sql\n---\nFrom the root.",
            ".continue/checks/one.md": "---\nname: One\n---\nCheck.",
            "web/.agents/checks/two.md": "---\nseverity-default: critical\n---\nCheck two.",
            "CONTRIBUTING.md": "Not a rule file.",
        }
    )
    assert found == {
        **dict.fromkeys(["AGENTS.md", "REVIEW.md", ".claude/CLAUDE.md", ".github/copilot-instructions.md"], ALL),
        **dict.fromkeys([".cursor/rules/always.mdc", ".continue/checks/one.md"], ALL),
        **dict.fromkeys([".github/instructions/own.instructions.md", ".cursor/rules/manual.mdc"], ""),
        **dict.fromkeys([".claude/rules/deep/sql.md", "api/.cursor/rules/far.mdc"], "api/q.sql"),
        **dict.fromkeys(["web/.cursor/BUGBOT.md", "web/.agents/checks/two.md"], "web/w.ts"),
        "api/CLAUDE.md": "api/a.py api/q.sql",
        "api/.cursor/rules/near.mdc": "api/a.py",
        ".github/instructions/py.instructions.md": "api/a.py web/w.ts",
    }


def test_an_included_file_counts_once_and_reaches_as_far_as_those_that_include_it(plan, repo):
    (repo.beside / "outside.md").write_text("Not the repository's.")
    found = plan(
        {
            "api/AGENTS.md": "See @../docs/style.md, and ask @octocat.\n`@docs/quoted.md`\n```\n@docs/quoted.md\n```",
            "web/AGENTS.md": "- @docs/style.md\n@docs/missing.md\n@../../outside.md",
            "docs/style.md": "Style.\n@more.md",
            "docs/more.md": "More.\n@style.md",
            "docs/quoted.md": "Only mentioned.",
        }
    )
    assert found.keys() == {"api/AGENTS.md", "web/AGENTS.md", "docs/style.md", "docs/more.md"}
    assert found["docs/style.md"] == found["docs/more.md"] == "api/a.py api/q.sql web/w.ts"
    assert plan.ungoverned == ["top.py"]
    assert "`docs/missing.md`, which is not in the repository" in plan.notices
    assert "octocat" not in plan.notices


def test_a_link_is_its_target_and_may_not_leave_the_repository(plan, repo):
    repo.write({"AGENTS.md": "Root.", "shared/sql.md": "---\npaths: '*.sql'\n---\nSQL.", ".claude/x": "", "api/x": ""})
    (repo.root / "CLAUDE.md").symlink_to("AGENTS.md")
    (repo.root / ".claude/rules").symlink_to("../shared")
    (repo.root / "api/AGENTS.md").symlink_to(repo.beside / "task.yml")
    assert plan({}) == {"AGENTS.md": ALL, "shared/sql.md": "api/q.sql"}
    assert "`api/AGENTS.md` is a link to nothing" in plan.notices


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_from_windows_means_the_same(plan, encoding):
    text = "---\r\nglobs: *.sql\r\n---\r\nNo café.\r\n"
    assert plan({"rules/sql.md": text.encode(encoding)}, rules="./rules/") == {"rules/sql.md": "api/q.sql"}


def test_a_named_file_applies_even_where_its_tool_would_wait_to_be_asked(plan, repo):
    (repo.beside / "org.md").write_text("The organisation's.")
    rules = [".cursor/rules/manual.mdc", str(repo.beside / "org.md")]
    assert plan({rules[0]: "On request."}, rules=rules) == dict.fromkeys(rules, ALL)


@pytest.mark.parametrize(
    ("front", "said"),
    [
        ("---\nglobs: " + "{a,b}" * 40 + "\n---", "more than 1,000 patterns"),
        ("---\nglobs: *.sql", "no front matter between two lines"),
        ("---\nseverity: spicy\n---", "'spicy', which is not low, medium or high"),
    ],
)
def test_front_matter_that_cannot_be_read_is_named_and_the_rule_still_holds(plan, front, said):
    assert plan({"r.md": f"{front}\nA rule."}, rules="r.md") == {"r.md": ALL}
    assert said in plan.notices


@pytest.mark.parametrize(
    ("rules", "files", "said"),
    [
        ("auto", {}, "there is no rule for `auto`"),
        ("auto", {"AGENTS.md": " \n"}, "there is no rule for `auto`"),
        ("STYLE.md", {}, "rules: STYLE.md does not exist"),
        ("docs/*.md", {"docs/a.md": "A."}, "no patterns"),
        ("r.md", {"r.md": b"\x00\x01"}, "r.md is not text"),
        ("r.md", {"r.md": "x" * 300_000}, "r.md is over 256,000 bytes"),
    ],
    ids=["none", "empty", "missing", "pattern", "binary", "large"],
)
def test_rules_that_would_check_nothing_are_an_error(plan, rules, files, said):
    assert said in plan(files, rules=rules)
