"""Rule files as people write them, and which files each one governs."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from split_merge.task.front_matter import split_front_matter
from split_merge.task.globs import patterns_from
from split_merge.task.reach import Reach
from split_merge.task.rule_places import Convention
from split_merge.task.rule_text import parse_rule
from split_merge.task.rules import Rule, Rulebook
from split_merge.task.tree import TreeFile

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
        ("globs: **/*.@(tsx)", "d"),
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
        plan.sizes = {rule["path"]: rule["bytes"] for rule in found["rules"]}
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
            ".claude/rules/UPPER.MD": "---\npaths: top.py\n---\nSaved by Windows.",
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
        ".claude/rules/UPPER.MD": "top.py",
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
        ("---\nglobs: '!(a).py'\n---", "does not read !(...)"),
        ("+++\nglobs = '*.sql'\n+++", "no front matter between two lines"),
        ("<!-- Licence -->\n---\npaths: '*.sql'\n---", "around `paths`"),
        ("# Title\n\n---\napplyTo: '*.sql'\n---", "around `applyTo`"),
        ("---\nseverity: high", "around `severity`"),
        ("---\nglob: '*.sql'\nseverty: high\n---", "sets `glob`, `severty`, which split-merge ignores"),
        ("---\nglobs: '*.sql'\nalwaysApply: true\n---", "are ignored, since it is set to apply always"),
        ("---\nalwaysApply: maybe\n---", "neither true nor false"),
        ("# Title\nWords.\n\nSeverity: high", "The severity on line 4 of `r.md` is ignored"),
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
        ("doc/*.md", {"docs/a.md": "A."}, "rules: doc/*.md does not exist"),
        ("/*.md", {"a.md": "A."}, "Paths start at the repository's root"),
        ("r.md#SQL", {"r.md": "# Style\n## Safe SQL"}, "r.md has no heading `SQL`. It has `Style`, `Safe SQL`."),
        (["auto", "!*.md"], {"AGENTS.md": "A."}, "there is no rule for `auto`, `!*.md`"),
        (["!vendor/"], {"AGENTS.md": "A."}, "Add `auto`"),
        ("auto", {"agents.md": "A."}, "were not read: `agents.md`"),
        ("r.md", {"r.md": b"\x00\x01"}, "r.md is not text"),
        ("r.md", {"r.md": "x" * 300_000}, "r.md is over 256,000 bytes"),
    ],
    ids=[
        "none",
        "empty",
        "missing",
        "pattern",
        "disk",
        "heading",
        "all out",
        "only out",
        "near miss",
        "binary",
        "large",
    ],
)
def test_rules_that_would_check_nothing_are_an_error(plan, rules, files, said):
    assert said in plan(files, rules=rules)


def test_rules_can_be_left_out_wherever_they_come_from(plan, repo):
    files = {
        "AGENTS.md": "Root.\n@docs/big.md\n@docs/gone.md",
        "docs/big.md": "Included.",
        ".cursor/rules/vendor/huge.md": "x" * 300_000,
        ".cursor/rules/vendor/kept.md": "Named.",
        "GEMINI.md": "Another tool's.",
    }
    rules = ["!vendor/", "auto", "!./docs/{big,gone}.md", "!GEMINI.md", ".cursor/rules/vendor/kept.md"]
    assert plan(files, rules=rules) == {"AGENTS.md": ALL, ".cursor/rules/vendor/kept.md": ALL}
    assert not plan.notices
    doctor = repo.cli("doctor", *repo.task_file(kind="review", prompt="", rules=rules)).stdout
    assert "No task uses" not in doctor
    assert "256,000" not in doctor


def test_a_glob_starts_at_the_root_and_takes_markdown(plan):
    files = dict.fromkeys(
        ["A.md", "docs/b.md", "docs/b.png", "docs/deep/c.md", "docs/README.md", "x/y/RULES.md"], "Rule."
    )
    assert plan(files, rules="*.md, docs/*.{md,png}, **/RULES.md").keys() == {"A.md", "docs/b.md", "x/y/RULES.md"}


@pytest.mark.parametrize("name", [".github/instructions", ".github/instructions/*.md"])
def test_naming_a_directory_turns_its_manual_rules_on(plan, name):
    manual, not_for_reviews = (f".github/instructions/{stem}.instructions.md" for stem in "ab")
    files = {manual: "On request.", not_for_reviews: "---\nexcludeAgent: code-review\n---\nOwn."}
    assert plan(files, rules=["auto", name]) == {manual: ALL, not_for_reviews: ""}


GUIDE = (
    "# Guide\nHello.\n## Safe SQL\nBind.\n```\n# no heading\n```\n### Joins\nFew.\n## Releases\nTag.\n## C#\n@more.md\n"
)


@pytest.mark.parametrize(
    ("rules", "lines"),
    [
        (["AGENTS.md#Safe SQL"], [3, 4, 5, 6, 7, 8, 9]),
        (["AGENTS.md#joins", "./AGENTS.md#C#"], [8, 9, 12, 13, 1]),
        (["auto", "!AGENTS.md", "AGENTS.md#releases"], [10, 11]),
        (["auto", "!AGENTS.md#safe-sql", "!*.md#C#"], [1, 2, 10, 11]),
    ],
)
def test_a_section_is_shown_with_the_line_numbers_of_its_file(repo, rules, lines):
    repo.change({"a.py": "1\n"}, {"AGENTS.md": GUIDE, "more.md": "More."})
    shown = []

    async def driver(assignment):
        shown.extend(int(line.split("\t")[0]) for line in assignment.rules.split("\n") if "\t" in line)
        return {"files": [{"path": "a.py", "status": "unchanged"}]}

    repo.run(driver, rules=rules, retries=0)
    assert shown == lines


SOURCES = {
    ".ruler/style.md": "Style.\n",
    ".ruler/skills/deploy/SKILL.md": "No rule.",
    "web/.ruler/AGENTS.md": "Web.\n",
    ".rulesync/rules/overview.md": "---\nroot: true\nglobs: ['*.go']\n---\nOverview.",
    ".rulesync/rules/sql.md": "---\nroot: false\nglobs: ['**/*.sql']\ncursor:\n  globs: ['*']\n---\nSQL.",
    ".rulesync/commands/review.md": "No rule.",
}
FROM_SOURCES = {
    "web/.ruler/AGENTS.md": "web/w.ts",
    ".rulesync/rules/overview.md": ALL,
    ".rulesync/rules/sql.md": "api/q.sql",
}


def test_the_sources_of_generated_rules_are_read_unless_their_copy_is_committed(plan):
    generated = {"AGENTS.md": "<!-- Source: .ruler/style.md -->\n\nStyle.\n"}
    assert plan({**SOURCES, **generated, ".gitignore": "/AGENTS.md"}) == {**FROM_SOURCES, ".ruler/style.md": ALL}
    assert [notice.split("`")[1] for notice in plan.notices.split("\n")] == [
        ".rulesync/rules/overview.md",
        ".rulesync/rules/sql.md",
    ]
    assert plan({".gitignore": ""}) == {**FROM_SOURCES, "AGENTS.md": ALL}
    assert ".ruler/style.md" in plan({".ruler/style.md": "Style.\nNewer than its copy.\n"})


def test_what_looks_like_rules_and_was_not_read_gets_a_notice(plan, repo):
    missed = [
        *("Claude.md", "api/AGENT.md", ".windsurf/rules/a.md", ".clinerules/a.md", ".github/instructions/py.md"),
        *(".cursor/rule/a.mdc", "docs/linked.md", "CLAUDE.md"),
    ]
    quiet = {
        "GEMINI.md": "@AGENTS.md",
        ".windsurfrules": "Root.\r\n",
        "docs/agents.md": "About.",
        "docs/see.md": "See.",
    }
    files = {path: f"The text of {path}" for path in missed} | quiet | {".gitignore": "/CLAUDE.md"}
    files["AGENTS.md"] = (
        "Root.\nFollow @docs/gone.md, [this](mdc:docs/linked.md) and [that](docs/see.md).\n@~/mine\n@api/"
    )
    repo.commit(files)
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{repo.git('rev-parse', 'HEAD')},.claude/rules")
    (repo.root / ".claude/rules").mkdir(parents=True)
    assert plan({}).keys() == {"AGENTS.md"}
    *includes, unread = plan.notices.split("\n")
    assert [notice.split("`")[3] for notice in includes] == ["docs/gone.md", "~/mine", "api/"]
    assert unread.split("`")[1:-4:2] == sorted([*missed, ".claude/rules"])


def test_globs_reach_as_far_as_in_their_own_tool(plan):
    found = plan(
        {
            "web/api/nested.py": "1\n",
            ".claude/rules/a.md": "---\npaths: API/**\n---\nA.",
            ".claude/rules/b.md": "---\npaths: api/*.py\n---\nB.",
            ".github/instructions/c.instructions.md": "---\napplyTo: api/*.PY\n---\nC.",
            ".cursor/rules/d.mdc": "---\nglobs: api/**,*.TS\n---\nD.",
        }
    )
    assert [found[path] for path in sorted(found)] == [
        "api/a.py api/q.sql web/api/nested.py",
        "api/a.py",
        "api/a.py api/q.sql",
        "api/a.py web/api/nested.py",
    ]


NAMES = st.lists(st.sampled_from(["src", "Src", "a", "app.ts", "[id]", "b c", "x.py"]), min_size=1, max_size=3)
PIECES = ["src", "SRC", "a", "app", ".ts", ".py", "[id]", "[ab]", "b c", "*", "?", "/", "/", "**/", "/**", "!", ","]


@given(
    st.lists(
        st.tuples(st.sampled_from(["", "", "src", "a/src"]), st.lists(st.sampled_from(PIECES), max_size=4)), max_size=12
    ),
    st.sampled_from(["", "claude", "copilot"]),
    st.lists(NAMES.map("/".join), min_size=10, max_size=20),
)
def test_the_index_finds_what_trying_every_rule_would(globs, tool, paths):
    reaches = [Reach(directory, patterns_from("".join(pieces)), tool) for directory, pieces in globs]
    rules = [Rule(f"{number}.md", (str(number),), reaches=(reach,)) for number, reach in enumerate(reaches)]
    rulebook = Rulebook(tuple(rules))
    for path in paths:
        assert list(rulebook.governing(path)) == [rule for rule in rules if rule.reaches[0].covers(path)]


def test_shared_rules_work_like_the_repositorys_own(plan, repo):
    shared = repo.at(repo.beside / "v1")
    shared.write(
        {
            "rules/sql.md": "---\nglobs: *.sql\n---\nSQL.\n@parts/more.txt\n@../secret.md",
            "rules/old.md": "Old.",
            "rules/parts/more.txt": "Not Markdown.",
            "secret.md": "Outside the named directory.",
            "STYLE.md": "# Names\n@names.md\n# Other\nNo.",
            "names.md": "Short.",
        }
    )
    rules = [
        f"{shared.root}/rules/*.md",
        f"{shared.root}/STYLE.md#Names",
        "auto",
        f"!{shared.root}/rules/old.md",
        "!sql.md",
    ]
    found = {path.removeprefix(f"{shared.root}/"): files for path, files in plan({}, rules=rules).items()}
    assert found == {"rules/sql.md": "api/q.sql", "STYLE.md": ALL, "names.md": ALL}
    *includes, idle = plan.notices.split("\n")
    assert [notice.split("`")[3] for notice in includes] == ["parts/more.txt", "../secret.md"]
    assert "`!sql.md` matches no file" in idle


def test_a_review_is_not_paid_for_again_when_shared_rules_move(repo):
    repo.change({"a.py": "1\n"}, {"AGENTS.md": "Shared."})
    shown = []

    async def searcher(assignment):
        shown.append(assignment.rules)
        return {"files": [{"path": "a.py", "status": "reviewed"}], "findings": []}

    for version in ("v1", "deeper/v2"):
        repo.at(repo.beside / version).write({"style.md": "Shared."})
        rules = ["auto", str(repo.beside / version)]
        assert not repo.run(searcher, kind="review", rules=rules, cached=True).has_failures
    assert len(shown) == 1
    assert "<rules file='../outside/style.md'>" in shown[0]


def test_plan_warns_when_rules_are_most_of_the_bill(plan, repo):
    plan({"AGENTS.md": "Short."})
    assert not plan.notices
    plan({".cursor/rules/vendored.md": "A line of some library's manual.\n" * 6000})
    assert plan.sizes[".cursor/rules/vendored.md"] > 200_000
    assert "of the bill: `.cursor/rules/vendored.md` (227 kB). In" in plan.notices
    assert "% of the bill: `.cursor/rules/vendored.md`" in repo.cli("doctor", "--kind=review", "--rules=auto").stdout
    assert "of the bill" not in repo.cli("doctor", "--kind=review", "--rules=auto, !vendored.md").stdout


def test_an_exclusion_that_matches_nothing_is_named(repo):
    repo.change({"a.py": "1\n"}, {"AGENTS.md": "# Style\nShort.\n# Setup\nRun it.\n", "sub/AGENTS.md": "Long."})
    rules = "auto, !sub/AGENTS.md, !AGENTS.md#Setup, !bus/AGENTS.md, !AGENTS.md#Steup"
    assert json.loads(repo.cli("plan", "--json", "--kind=review", f"--rules={rules}").stdout)["notices"] == [
        "rules: `!bus/AGENTS.md` matches no file. Correct it, or remove it.",
        "rules: `!AGENTS.md#Steup` matches no section of a rule. Correct it, or remove it.",
    ]


def test_an_edits_forecast_counts_its_rules(repo):
    repo.change({"a.py": "1\n"}, {"AGENTS.md": "A line of some library's manual.\n" * 6000})
    bare, ruled = (
        json.loads(repo.cli("plan", "--json", "--prompt=Do it.", *flags).stdout)["cost_usd"]
        for flags in ([], ["--rules=auto"])
    )
    assert ruled > 5 * bare


def test_globs_in_a_file_that_takes_none_get_a_notice(plan):
    narrowed = "---\ntitle: SQL\npaths: '*.sql'\n---\n"
    assert plan({"CLAUDE.md": f"{narrowed}@docs/a.md", "docs/a.md": f"{narrowed}A."}) == {
        "CLAUDE.md": ALL,
        "docs/a.md": ALL,
    }
    assert [notice.split(",")[0] for notice in plan.notices.split("\n")] == [
        "The globs of `CLAUDE.md` are ignored",
        "The globs of `docs/a.md` are ignored",
    ]


def test_every_include_that_is_not_read_gets_a_notice_and_no_other_word_does(plan):
    includes = {
        "See @config/settings.json for more.": "config/settings.json",
        "Follow @api/style closely.": "api/style",
        "@Makefile": "Makefile",
        'Read "@docs/Gone.MD".': "docs/Gone.MD",
        "Style:@docs/colon.md": "docs/colon.md",
        "Or _@docs/italic.md_.": "docs/italic.md",
        "Or @api\\windows.md.": "api\\windows.md",
    }
    quiet = "Ask @octocat, @org/team or me@example.md. Use @types/node and @pytest.fixture.\n\n    @dataclass"

    plan({"AGENTS.md": "\n".join([*includes, quiet])})

    assert [notice.split("`")[3] for notice in plan.notices.split("\n")] == list(includes.values())


def test_plan_names_the_files_that_a_rule_links_to_and_that_were_not_read(plan, repo):
    links = (
        "[a](../docs/a.md#top), [b][b], `docs/c.md`, [read](../docs/read.md), [gone](gone.md), [out](../docs/out.md),\n"
        "[web](https://example.com/x.md), [here](#top), ![picture](a.py), `absent.md`.\n\n[b]: /docs/b%20b.md\n"
    )
    pages = {f"docs/{name}.md": name for name in ("a", "b b", "c", "read", "out")}
    plan({"api/AGENTS.md": links, **pages})
    task = repo.task_file(kind="review", rules=["auto", "docs/read.md", "!docs/out.md"])

    said = repo.cli("plan", "--all", *task).stdout

    assert "api/AGENTS.md links to api/gone.md, docs/a.md, docs/b b.md, docs/c.md, which were not read." in said


SECTIONS = """---
severity: medium
---
# Rules
Be kind.
## SQL

{}
Never build SQL from strings.
### Names
Severity: low
Use capitals.
### Joins
Join on keys.
## Logs
```
Severity: high
```
"""


@pytest.mark.parametrize(
    "line", ["Severity: high", "**Severity:** High", "<!-- severity: high -->", "- severity: `error`"]
)
def test_a_section_can_have_its_own_severity(line):
    content = SECTIONS.format(line).encode()
    rule, notices = parse_rule(TreeFile("r.md", len(content), content), Convention(), "review", named=True)
    severities = {n: Rulebook((rule,)).cited(f"r.md:{n}", "a.py")[0].severity for n in (5, 6, 9, 12, 14, 17)}

    assert severities == {5: "medium", 6: "high", 9: "high", 12: "low", 14: "high", 17: "medium"}
    assert (rule.every_severity, notices) == ({"low", "medium", "high"}, [])
