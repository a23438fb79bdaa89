"""The api driver with the features that hand a subagent more than the commit: drafts, overlays and renames."""

from tests.drivers.api.scripts import added_lines, at_once, edit, in_turn, kinds, results
from tests.support.model import answer, call, claims, together
from tests.support.repo import states

NO_TYPO = ["sh", "-c", '! grep -Hn typo "$@"', "check", "{files}"]


def test_a_rejected_draft_is_mended_in_place_and_the_other_file_is_not_sent_again(repo, run, model):
    repo.commit({"a.py": "old\n", "b.py": "old\nkeep\n"})

    def script(talk):
        if "b.py:1:typo" not in talk.prompt:
            return together(edit("a.py"), edit("b.py", new="typo"), answer(files=claims(talk.paths)))
        mend = together(edit("b.py", "typo"), answer(files=claims(talk.paths)))
        return mend if talk.turn else call("Grep", pattern="typo")

    result, heard = run(script, model, check=NO_TYPO)
    assert (kinds(result), added_lines(repo)) == (["check_failed", None], ["new", "new"])
    assert (heard[-1].paths, results(heard[-1])) == (["b.py"], ["b.py"])


def test_an_importer_reads_and_searches_the_edits_that_it_waited_for(repo, run):
    repo.commit({"base.py": "old = 1\n", "user.py": "import base  # old\n"})
    looking = together(call("Read", file_path="base.py"), call("Grep", pattern="new"))
    result, heard = run(in_turn(looking, at_once), order="imports", bucket_files=1)
    assert result.passed
    assert (heard[-1].paths, results(heard[-1])) == (["user.py"], ["1\tnew = 1", "base.py"])


def test_the_owner_of_a_file_that_verify_names_sees_the_merged_tree(repo, run):
    repo.commit({"a.py": "old\n", "b.py": "old\n"})

    def script(talk):
        if "b.py:1:typo" in talk.prompt:
            return in_turn(call("Read", file_path="a.py"), together(edit("b.py", "typo"), done(talk)))(talk)
        return together(edit(talk.paths[0], new="typo" if talk.paths == ["b.py"] else "new"), done(talk))

    def done(talk):
        return answer(files=claims(talk.paths))

    result, heard = run(script, verify=["sh", "-c", "! grep -Hn typo *.py"], bucket_files=1)
    assert (result.passed, results(heard[-1])) == (True, ["1\tnew"])


def test_a_renamed_file_is_seen_only_under_its_new_name(repo, run):
    repo.commit({"a.js": "old\n"})
    result, heard = run(in_turn(call("Glob", pattern="a.*"), at_once), rename="{dir}/{stem}.ts")
    assert (result.passed, results(heard[-1])) == (True, ["a.ts"])


def test_a_large_file_is_edited_from_its_hunks(repo, run):
    lines = [f"value_{number} = {number}\n" for number in range(30_000)]
    repo.change({"a.py": "".join([*lines[:500], "old\n", *lines[500:]])}, base={"a.py": "".join(lines)})
    result, heard = run(at_once, scope="lines", select={})
    assert (states(result), added_lines(repo)) == ({"a.py": "edited"}, ["new"])
    assert heard[0].size < 10_000
