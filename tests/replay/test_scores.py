"""Scoring a replay against labels, or against what the history itself says."""

import json

import pytest

from tests.support.model import Model, answer, call

FILLER = "".join(f"filler_{number}()\n" for number in range(10))


def case(head, *expect):
    return {"base": f"{head}~1", "head": head, "expect": list(expect)}


def test_planted_hits_and_misses_give_exact_counts(project, repo):
    hit = repo.commit({"a.py": "pass\neval(a)\nprint(a)\n"})
    missed = repo.commit({"b.py": "eval(subtle)\n"})
    clean = repo.commit({"c.py": "pass\n"})
    alarm = repo.commit({"d.py": "print(d)\n"})
    cases = [
        case(hit, {"path": "./a.py", "line": 1, "end_line": 2, "rule": "no\xa0EVAL "}, {"path": "a.py", "line": 1}),
        case(hit, {"path": "a.py", "line": 3, "rule": "No eval"}, {"path": "a.py", "line": 2, "rule": "AGENTS.md"}),
        case(missed, {"path": "b.py", "line": 1}),
        case(clean),
        case(alarm),
    ]

    ran = project.replay(*project.cases(*cases))

    counts = {"expected": 5, "found": 2, "blocked": 2, "unexpected": 3, "clean": 2, "clean_blocked": 1}
    assert (ran.status, project.report["score"]) == (1, counts)
    assert (ran.stdout.count("**Missed:**"), ran.stdout.count("**Clean, but blocked**")) == (3, 1)
    assert len({change["folder"] for change in project.report["changes"]}) == 5


def test_a_file_of_cases_fails_for_a_miss_or_a_false_alarm_and_for_nothing_else(project, repo):
    faulty, clean = repo.commit({"a.py": "eval(a)\nprint(a)\n"}), repo.commit({"b.py": "pass\n"})
    found = case(faulty, {"path": "a.py", "line": 1})

    assert project.replay(*project.cases(found, case(clean))).status == 0
    assert project.replay(*project.cases(case(faulty))).status == 1
    assert project.replay(*project.cases(case(clean, {"path": "b.py", "line": 1}))).status == 1
    misspelled = project.replay(*project.cases(case(faulty, {"path": "a.py", "line": 1, "rule": "No evil"})))
    assert (misspelled.status, "`No evil`, which the task does not have" in misspelled.stderr) == (1, True)
    assert project.replay(*project.cases(found), "--fail-on", "failure").status == 0
    assert (project.report["score"]["found"], project.report["score"]["blocked"]) == (1, 0)


def test_a_finding_counts_once_at_any_of_its_places_and_a_models_second_replay_is_free(project, repo):
    repo.commit({"lib.py": "def parse(): ...\n"})
    head = repo.commit({"a.py": "eval(a)\n", "b.py": "eval(b)\n"}, "THE AUTHOR'S WORDS")
    repo.commit({"a.py": "int(a)\n", "lib.py": "LATER\n"}, "LATER")
    said = {"line": 1, "severity": "high", "message": "Unsafe.", "rule": "AGENTS.md:5"}
    places = [{"path": f"{name}.py", "quote": f"eval({name})", **said} for name in "ab"]

    def script(talk):
        if not talk.tool_results:
            return call("Read", file_path="lib.py")
        if talk.role == "searcher":
            return answer(findings=[*places, {**said, "path": "", "quote": "", "message": "No changelog."}])
        ids = {one["path"]: one["id"] for one in talk.candidates}
        same = {"b.py": {"same_as": ids.get("a.py")}}
        return answer(rulings=[{"id": ids[path], "keep": True, "reason": "So.", **same.get(path, {})} for path in ids])

    repo.write(project.files(driver="api", command=None))
    arguments = [
        *project.cases(case(head, {"path": "a.py", "line": 1}, {"path": "b.py", "line": 1})),
        "--out",
        repo.out,
    ]
    with Model(script) as model:
        ran = repo.cli("replay", *arguments, env=model.env)
        heard = repr(model.heard)
        assert repo.cli("replay", *arguments, env=model.env).status == 0
        assert repr(model.heard) == heard

    assert [project.report["score"][key] for key in ("found", "blocked", "unexpected")] == [2, 2, 1], ran.stdout
    assert project.report["rules"][0]["findings"] == 2
    assert "Unexpected: `the whole change`" in ran.stdout
    assert ("WORDS" in heard, "def parse" in heard, "LATER" in heard) == (True, True, False)


def test_a_crash_is_no_clean_case(project, repo):
    ran = project.replay(*project.cases(case(repo.commit({"a.py": "CRASH\n"}))))
    assert (ran.status, project.report["score"]["clean"]) == (1, 0)


def test_no_label_is_seen_even_if_the_cases_are_committed(project, repo):
    label = json.dumps(case("main", {"path": "a.py", "line": 1, "note": "LABEL"}))
    repo.commit({"cases.jsonl": f"{label}\n\n"})
    repo.commit({"cases.jsonl": f"\ufeff{label}\r\n", "a.py": "eval(a)\n"})

    ran = project.replay("--cases", "cases.jsonl", include="*", workspace="full")

    assert (ran.status, project.report["score"]["found"]) == (0, 1)
    assert "LABEL" not in project.log.read_text()


def test_a_commit_that_only_the_remote_has_is_fetched_and_the_checkout_is_untouched(project, repo):
    base = repo.commit(project.files())
    repo.git("clone", "-q", repo.root.as_uri(), repo.beside / "clone")
    clone, head = repo.at(repo.beside / "clone"), repo.commit({"a.py": "eval(a)\n"})
    cases = [{"base": base, "head": one, "expect": [{"path": "a.py", "line": 1}]} for one in (head, "1" * 40)]
    before = clone.fingerprint()

    ran = clone.cli("replay", *project.cases(*cases), "--out", repo.out)

    assert (ran.status, project.report["score"]["found"], "Not reviewed: 1" in ran.stdout) == (1, 1, True)
    assert clone.fingerprint() == before


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "holds no case"),
        ("[\n", ":1: this is not one JSON object"),
        ('\n{"base": "HEAD~1", "head": "HEAD", "expects": []}', ":2: expect: Field required"),
        ('{"base": "HEAD~1", "head": "HEAD", "expect": [{"path": "a.py", "line": 0}]}', "expect.0.line"),
        ('{"base": "HEAD~1", "head": "HEAD", "expect": [{"path": "b.py", "line": 1}]}', ":1: the head has no b.py"),
        ('{"base": "mian", "head": "HEAD", "expect": []}', "mian is no branch"),
        ('{"base": "HEAD", "head": "HEAD~1", "expect": []}', "there is no change"),
    ],
)
def test_a_bad_case_is_named_by_its_line(project, repo, text, said):
    repo.commit({"a.py": "a\n"})
    (repo.beside / "cases").write_text(text)
    ran = project.replay("--cases", repo.beside / "cases")
    assert (ran.status, said in ran.stderr, project.calls) == (2, True, []), ran.stderr


def test_regressions_are_traced_from_each_fix_back_to_the_change(project, repo):
    repo.commit({"a.py": FILLER, "gap.py": f"guard()\n{FILLER}"})
    moved = repo.commit({"a.py": f"{FILLER}eval(a)\npass\nprint(a)\n"}, "Parse")
    repo.commit({"a.py": None, 'né "w".py': f"one\ntwo\n{FILLER}eval(a)\npass\nprint(a)\n"}, "Move")
    repo.commit({'né "w".py': f"one\ntwo\n{FILLER}int(a)\npass\nprint(a)\n"}, f"MEND parsing\n\nFixes: {moved[:12]}")
    subtle = repo.commit({"é.py": "eval(subtle)\n"})
    repo.commit({"é.py": "int(subtle)\n"}, f"MEND\n\nRegression from\n{subtle[:8]}.")
    removal = repo.commit({"gap.py": FILLER})
    repo.commit({"gap.py": f"guard()\n{FILLER}"}, f"MEND what regressed in {removal}")
    reverted = repo.commit({"c.py": "pickle.load(c)\n"})
    repo.git("revert", "--no-edit", "HEAD")
    repo.git("revert", "--no-edit", "HEAD")
    repo.commit({"gap.py": f"guard()\n{FILLER}more()\n"}, f"MEND elsewhere\n\nFixes: {subtle}")
    repo.commit({"d.py": "d\n"}, "MEND\n\nFixes: 1234567\nFixes: #12")

    ran = project.replay("--regressions", workspace="full")

    places = {c["commit"]: [list(p.values()) for p in c["expected"][0]["places"]] for c in project.report["changes"]}
    assert places == {
        moved: [["a.py", 11, 11]],
        subtle: [["é.py", 1, 1]],
        removal: [["gap.py", 1, 1]],
        reverted: [["c.py", 1, 1]],
    }
    counts = {"expected": 4, "found": 2, "blocked": 2, "unexpected": 1, "clean": 0, "clean_blocked": 0}
    assert (ran.status, project.report["score"]) == (0, counts)
    assert "Left out: 1 pair whose fix touches nothing that the change did." in ran.stdout
    assert "MEND parsing · `a.py:11`\n    - `a.py:11`, high: It has eval.\n  - Unexpected: `a.py:13`" in ran.stdout
    assert not any("MEND parsing" in json.dumps(call) for call in project.calls if "a.py" in call["paths"])
    assert project.replay("--regressions", "--last", 1, "--plan").stdout.count("Fixed by") == 1


def test_a_file_of_cases_that_is_too_large_is_refused_unread(project, repo):
    repo.commit({"a.py": "a\n"})
    with (repo.beside / "cases").open("wb") as file:
        file.truncate(50 * 10**9)
    ran = project.replay("--cases", repo.beside / "cases")
    assert (ran.status, "is larger than 10,000,000 bytes" in ran.stderr) == (2, True)
