import pytest

from split_merge.model.report import Problem
from split_merge.render.annotations import annotations, command
from tests.render.page import ATTACKS, assert_printable
from tests.render.samples import edit_saying, review_saying
from tests.support.outcomes import failed, finding, green, outcome, review, reviewed


def test_a_command_escapes_its_message_and_properties():
    assert command("error", "5%\nx::y", file="a,b:c\n%.py", line=3, col=None) == (
        "::error file=a%2Cb%3Ac%0A%25.py,line=3::5%25%0Ax::y"
    )
    assert command("notice", "Hello.") == "::notice::Hello."


def test_a_green_run_has_none():
    assert annotations(green().result) == []


def test_the_run_s_error_comes_before_the_failed_files():
    sample = outcome(failed("a.py", "timeout", "Too slow."), error=Problem(kind="auth", message="401"))
    run, file = annotations(sample.result)
    assert run.startswith("::error title=type-hints%3A There is no model key that works (auth)::401%0A")
    assert file.startswith("::error file=a.py,")
    assert file.endswith("::Too slow.%0ARun again to go on from its draft, or raise `timeout`.")


def test_a_long_output_does_not_push_out_the_cure():
    [line] = annotations(outcome(failed("a.py", message="x" * 10_000)).result)
    assert len(line) < 4096
    assert line.endswith("so that the edits avoid them.")


def test_only_findings_that_fail_the_gate_are_errors_and_waived_ones_are_silent():
    assert [line.split(",title")[0] for line in annotations(review().result)] == [
        "::error file=shop/search.py,line=17",
        "::error file=shop/views.py,line=41",
        "::error file=shop/orders.py,line=63",
        "::notice file=shop/views.py,line=8",
        "::notice file=shop/views.py,line=77",
    ]
    assert annotations(reviewed(finding(), task={"fail_on": ["failure"]}).result)[0].startswith("::warning ")


@pytest.mark.parametrize(("head_line", "place"), [(7, "file=a.py,line=7"), (None, "file=a.py")])
def test_removed_text_is_marked_where_it_stood(head_line, place):
    [line] = annotations(reviewed(finding("a.py", 40, removed=True, head_line=head_line)).result)
    assert line.startswith(f"::error {place},title=")


def test_what_github_would_drop_is_counted():
    findings = (finding(f"{severity}.py", n + 1, severity=severity) for severity in ("high", "low") for n in range(25))
    lines = annotations(reviewed(*findings).result)
    assert [line.split()[0] for line in lines] == ["::error"] * 10 + ["::notice"] * 10
    assert "31 more annotations" in lines[-1]


@pytest.mark.parametrize("saying", [edit_saying, review_saying])
def test_each_annotation_is_one_command(saying):
    for words in ATTACKS:
        for line in annotations(saying(words).result):
            assert_printable(line, allowed=("::error ", "::notice "))
            assert "\n" not in line
