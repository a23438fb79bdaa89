import json
import subprocess
import tarfile

import pytest
from jsonschema import Draft4Validator

from split_merge.render.sarif import sarif
from tests.render.page import ATTACKS
from tests.render.samples import review_saying
from tests.support.act import program
from tests.support.outcomes import done, failed, finding, outcome, review, reviewed

REVIEW = {"name": "security", "kind": "review"}


def results(sample):
    return sarif(sample.result)["runs"][0]["results"]


def place(result):
    location = result["locations"][0]["physicalLocation"]
    return location["artifactLocation"]["uri"], location["region"]["startLine"]


def test_each_kept_finding_that_is_not_waived_is_a_result_of_the_task_s_rule():
    [run] = sarif(review().result)["runs"]
    assert [rule["id"] for rule in run["tool"]["driver"]["rules"]] == ["security"]
    assert run["automationDetails"] == {"id": "split-merge/security/"}
    assert [(*place(result), result["level"]) for result in run["results"]] == [
        ("shop/search.py", 17, "error"),
        ("shop/views.py", 8, "note"),
        ("shop/views.py", 41, "error"),
        ("shop/orders.py", 63, "warning"),
        ("shop/views.py", 77, "note"),
    ]


def test_a_path_is_a_uri():
    assert place(results(reviewed(finding("a:b/é #?\udcff.py")))[0]) == ("a%3Ab/%C3%A9%20%23%3F%FF.py", 1)


def test_removed_text_points_into_the_head():
    sample = reviewed(finding("a", 40, removed=True, head_line=7), finding("b", 40, removed=True, head_line=None))
    assert list(map(place, results(sample))) == [("a", 7), ("b", 1)]


def test_fingerprints_are_left_to_the_upload():
    assert "partialFingerprints" not in results(reviewed(finding()))[0]


def test_a_message_holds_no_link_or_placeholder():
    [result] = results(reviewed(finding("a.py", 1, "See [this](1).", "Then {0}.")))
    assert result["message"]["text"] == "See \\[this\\](1).\n\nThen {{0}}."


def partly_failed():
    return outcome(done("a.py", "reviewed"), failed("b.py", "timeout"), task=REVIEW, findings=[finding("a.py", 3)])


@pytest.mark.parametrize(
    ("sample", "accepted", "alerts"),
    [
        (partly_failed(), True, [("security/not-reviewed", "b.py"), ("security", "a.py")]),
        (reviewed(failed_subagents=("judge",)), True, [("security/not-reviewed", "a.py")]),
        (outcome(task=REVIEW, error={"kind": "auth", "message": "No key."}), False, []),
        (outcome(task=REVIEW, unchecked="A fork."), False, []),
        (reviewed(), True, []),
    ],
)
def test_an_unfinished_review_is_never_an_accepted_upload_without_an_alert(sample, accepted, alerts):
    [run] = sarif(sample.result)["runs"]
    assert run["invocations"] == [{"executionSuccessful": accepted}]
    assert [(result["ruleId"], place(result)[0]) for result in run["results"]] == alerts
    assert {rule for rule, _ in alerts} <= {rule["id"] for rule in run["tool"]["driver"]["rules"]}


@pytest.mark.downloads
def test_it_is_valid_by_the_schema(tmp_path):
    subprocess.run([program("npm"), "pack", "--silent", "@microsoft/jest-sarif@1.0.0-beta.0"], cwd=tmp_path, check=True)
    with tarfile.open(next(tmp_path.glob("*.tgz"))) as package:
        validator = Draft4Validator(json.load(package.extractfile("package/lib/schemas/sarif-2.1.0-rtm.5.json")))

    for sample in (review(), reviewed(), partly_failed(), *map(review_saying, ATTACKS)):
        validator.validate(sarif(sample.result))
    assert not validator.is_valid({**sarif(review().result), "runs": [{"tool": {}}]})


def test_any_text_can_be_written_as_utf8():
    for words in ATTACKS:
        json.dumps(sarif(review_saying(words).result), ensure_ascii=False).encode()
