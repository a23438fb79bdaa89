import pytest

from split_merge.model.finding import Branch, CitedRule
from split_merge.render.changelog import ChangelogSetting, changelog
from tests.render.page import fold, page, rows, section, text, texts
from tests.support.outcomes import BASE, HEAD, attempt, finding, funnel, review, reviewed

REPOSITORY = "https://github.test/o/r"


def shown(sample):
    return page(changelog(sample, ChangelogSetting(repository_url=REPOSITORY)))


def test_findings_are_by_severity_and_link_to_their_lines():
    links = section(shown(review()), "Findings").iter("a")
    assert [link.get("href").removeprefix(f"{REPOSITORY}/blob/") for link in links] == [
        f"{HEAD}/shop/search.py#L17",
        f"{BASE}/shop/views.py#L41",
        f"{HEAD}/shop/orders.py#L63",
    ]


def test_a_link_escapes_its_path_and_shows_markdown_as_source():
    link = shown(reviewed(finding("a (b)#\udcff.md", 3))).find(".//a")
    assert link.get("href") == f"{REPOSITORY}/blob/{HEAD}/a%20%28b%29%23%FF.md?plain=1#L3"


def test_without_a_repository_a_place_is_no_link():
    main = page(changelog(reviewed(finding("a.py", 3))))
    assert "a.py:3" in texts(main, "code")
    assert not texts(main, "a")


def test_a_finding_has_its_quote_and_every_message():
    found = section(shown(reviewed(finding("a.py", 1, "One.", "Two.", quote="eval(x)"))), "Findings")
    assert (texts(found, "li"), texts(found, "pre")) == (["One.", "Two."], ["eval(x)"])


def test_a_finding_shows_its_other_places_and_how_sure_the_judge_was():
    doubted = finding(also=(finding("b.py", 2),), unsettled=True, unplaced=True, reason="Cannot see the caller.")
    found = section(shown(reviewed(doubted, finding("c.py", quote="", reason="It is so."))), "Findings")
    assert (texts(found, "a"), texts(found, "pre")) == (["a.py:1", "b.py:2", "c.py:1"], ["x = 1"])
    assert texts(found, "blockquote") == ["The judge could not settle this: Cannot see the caller.", "Judge: It is so."]
    assert text(found).count("quote was not found") == 1


def test_findings_that_do_not_count_are_apart():
    apart = section(shown(review()), "Not counted")
    assert texts(apart[0], "p") == ["At shop/orders.py:90 · medium · MD5 is weak.", "Waived in the code"]
    assert texts(fold(apart, "outside the change"), "a") == ["shop/views.py:8"]
    assert texts(fold(apart, "below min-severity"), "a") == ["shop/views.py:77"]
    assert texts(fold(apart, "rejected"), "blockquote") == ["Judge: Line 28 makes it an int."]


def test_a_failed_judge_is_named_and_its_candidates_are_unjudged():
    judge = attempt("judge", "a.py", role="judge", kind="invalid_report", message="It asked a question.")
    main = shown(reviewed(finding(judged=False), subagents=(judge,), failed_subagents=("judge",)))
    assert texts(section(main, "What failed"), "li") == ["judge: It asked a question."]
    assert texts(section(main, "Unjudged findings"), "a") == ["a.py:1"]


def test_without_a_judge_nothing_is_unjudged():
    assert "Unjudged" not in text(shown(reviewed(finding(judged=False), task={"judge": False})))


def test_the_waiver_for_a_deleted_file_is_told_only_when_needed():
    usual, deleted = (texts(shown(reviewed(f)), "code") for f in (finding(), finding(removed=True, head_line=None)))
    assert "split-merge: ignore[security] REASON" in usual
    assert "split-merge: ignore[security] PATH REASON" in set(deleted) - set(usual)


def test_the_search_shows_funnel_shared_places_and_branches():
    search = fold(shown(review()), "How the run went")
    assert rows(search)[:2] == [["Reported", "Invented", "Duplicates", "Distinct", "Kept"], ["10", "2", "1", "7", "6"]]
    assert texts(fold(search, "several searchers"), "li") == ["At shop/search.py:17: Access control; Injection"]
    assert texts(fold(search, "2 concerns"), "li")[1] == "Injection: shop/orders.py, shop/search.py"
    assert "Reported" in text(shown(reviewed(finding()))) and "Invented" not in text(shown(reviewed(finding())))
    assert "Dropped 2 paths" in text(shown(reviewed(dropped_paths=2)))


@pytest.mark.parametrize(
    ("duplicates", "task", "said"),
    [
        (0, {"branches": 2}, "0%: the searches found different defects. Raising branches is likely to pay."),
        (1, {"branches": 2}, "20%: a healthy overlap. Raising branches may find a little more."),
        (2, {"branches": 2}, "33%: the searches often found the same defects. Raising branches is unlikely to pay."),
        (0, {"branches": 3}, "unlikely to pay, as the scoper used fewer than the 3 allowed."),
        (0, {"concerns": ["Injection"]}, "Adding to concerns is likely to pay."),
    ],
)
def test_the_duplicate_rate_has_its_meaning(duplicates, task, said):
    branches = (Branch(concern="Injection", paths=("a.py",)),) * 2
    assert said in text(shown(reviewed(review=funnel(4, duplicates=duplicates), branches=branches, task=task)))


def test_one_branch_gets_no_advice_on_overlap():
    branches = (Branch(concern="Injection", paths=("a.py",)),)
    assert "Duplicate rate" not in text(shown(reviewed(review=funnel(4), branches=branches)))


def test_a_finding_links_its_rule():
    rule = CitedRule(name="No `eval`", path="docs/rules.md", line=7, commit=BASE)
    _, link = shown(reviewed(finding(rules=(rule,)))).iter("a")
    assert (text(link), link.get("href")) == ("No `eval`", f"{REPOSITORY}/blob/{BASE}/docs/rules.md?plain=1#L7")


def test_on_a_pull_request_the_ways_out_follow_the_verdict_and_fit_the_task():
    anyone, reviewers = (
        page(changelog(reviewed(finding(), task={"waivers": who}), ChangelogSetting(on_pull_request=True)))
        for who in ("anyone", "reviewers")
    )
    assert texts(anyone[1], "code") == ["split-merge: ignore[security] REASON"]
    assert "have a reviewer with write access post" in text(reviewers[1]) and not texts(reviewers[1], "code")
    assert f"/split-merge dismiss {finding().name} REASON" in texts(reviewers, "code")


def test_findings_that_do_not_block_are_called_advisory_and_can_be_dismissed():
    main = page(changelog(reviewed(finding(), task={"fail_on": ["failure"]}), ChangelogSetting(on_pull_request=True)))
    assert text(main[1]).startswith("These findings are advisory, and do not block. If one is wrong")
    assert f"/split-merge dismiss {finding().name} REASON" in texts(section(main, "Advisory findings"), "code")


def test_each_node_has_its_start_duration_and_cost():
    _, _, header, *_, judge, total = rows(fold(shown(review()), "How the run went"))
    assert [row[4:7] for row in (header, judge, total)] == [
        ["Start", "Time", "Cost"],
        ["25.3s", "11.6s", "$0.05"],
        ["", "37.2s", "$0.11"],
    ]
