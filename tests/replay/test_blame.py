"""The ways in which a commit's message blames an earlier change."""

import pytest

from split_merge.replay.blame import find_blamed

SHA = "4f2a9c1d"


@pytest.mark.parametrize(
    "words",
    [
        f"Fixes {SHA}",
        f'Fixes: {SHA} ("Parse dates")',
        f"Fix for commit `{SHA}`.",
        f"fixup! {SHA}",
        f"This regressed with the rewrite\nin {SHA}.",
        f"Broken by {SHA}",
        f"Commit {SHA} broke empty lists.",
        f"The bug was introduced in https://github.com/o/r/commit/{SHA}.",
        f"Caused by [this change](https://example.com/o/r/commit/{SHA})",
        f"Bisected to {SHA}",
        f"Partial revert of {SHA}",
        f"It leaks.\n\nFollow-up to {SHA}\nCloses #9",
    ],
)
def test_a_commit_is_blamed(words):
    assert find_blamed(f"Handle lists\n\n{words}\n").commit_ids == [SHA]


@pytest.mark.parametrize(
    "message",
    [
        'Revert "Parse dates (#12)" (#15)',
        "Undo it (#15)\n\nReverts https://github.com/o/r/pull/12",
        "Handle lists\n\nRegression from PR 12. Fixes #14.",
        "Fix the crash that #12 introduced",
    ],
)
def test_a_pull_request_is_blamed(message):
    assert find_blamed(message).pull_requests == ["12"]


@pytest.mark.parametrize(
    "words",
    [
        f"Ref: {SHA}",
        f"Update the image to {SHA}",
        f"Follow-up to {SHA}",
        f"Unused since {SHA}.",
        f"This was fixed in {SHA}.",
        f"It broke on Windows.\nSee-also: {SHA}",
        f"(cherry picked from commit {SHA})",
        "Fixes #12",
        "Regression from other/project#12",
    ],
)
def test_a_mention_is_no_blame(words):
    blamed = find_blamed(f"Tidy lists\n\n{words}\n")
    assert (blamed.commit_ids, blamed.pull_requests) == ([], [])


def test_a_pull_request_is_found_by_its_number_however_it_was_merged(project, repo):
    squashed = repo.commit({"a.py": "eval(a)\n"}, "Parse (#12)")
    repo.git("switch", "-qc", "side")
    repo.commit({"b.py": "eval(b)\n"})
    repo.git("switch", "-q", "main")
    repo.git("merge", "-q", "--no-ff", "-m", "Merge pull request #13 from o/side", "side")
    merged = repo.git("rev-parse", "HEAD")
    titled = repo.commit({"c.py": "eval(c)\n"}, "Count")
    repo.commit({"a.py": None}, f'Revert "Parse (#12)" (#14)\n\nThis reverts commit {"1" * 40}.')
    repo.commit({"b.py": "int(b)\n"}, "Read numbers (#15)\n\nA regression from #13, reported in #99.")
    repo.commit({"c.py": None}, 'Revert "Count"')

    ran = project.replay("--regressions", f"{titled}..HEAD")

    assert [change["commit"] for change in project.report["changes"]] == [titled, merged, squashed]
    assert "Left out" not in ran.stdout
