"""Where a file on disk is not what git stores, no byte of it is lost, and none is vouched for unseen."""

import pytest

from split_merge.model.errors import SplitMergeError
from tests.support.agents import DONE, honest, write_and_report, writing
from tests.support.applying import apply, run_untouched
from tests.support.repo import states
from tests.support.runs import ALL

CODE, RUN = b"cell 1\ncell 2\n", b"cell 1\noutput 42\ncell 2\n"


def strip_outputs(repo, attributes=".gitattributes"):
    """A clean filter like nbstripout's."""
    repo.git("config", "filter.strip.clean", "sed /^output/d")
    repo.git("config", "filter.strip.smudge", "cat")
    repo.write({attributes: "*.nb filter=strip\n"})


@pytest.mark.parametrize("attributes", [".gitattributes", ".git/info/attributes", "../home/.config/git/attributes"])
def test_a_file_that_a_filter_alters_is_skipped_and_one_that_it_leaves_is_edited(repo, attributes):
    strip_outputs(repo, attributes)
    repo.commit({"run.nb": RUN, "bare.nb": CODE})
    repo.write({"new.nb": RUN})

    result = run_untouched(repo, select=ALL, include=["*.nb"])
    apply(repo)

    assert states(result) == {"run.nb": "filtered", "new.nb": "filtered", "bare.nb": "edited"}
    assert [repo.read(name) for name in ("run.nb", "new.nb", "bare.nb")] == [RUN, RUN, CODE + DONE]
    assert not repo.run(honest, select=ALL, include=["*.nb"], require=["run.nb"]).passed


def test_a_filtered_companion_is_not_written(repo):
    strip_outputs(repo)
    repo.commit({"a.py": "1\n", "a.nb": RUN})

    result = repo.run(writing({"a.nb": DONE}), select={"paths": ["a.py"]}, companions=["{stem}.nb"])

    assert states(result) == {"a.py": "protected_path"}


@pytest.mark.parametrize("edit", ["content", "deletion", "mode"])
def test_outputs_that_appear_after_the_run_are_not_overwritten(repo, edit):
    strip_outputs(repo)
    repo.commit({"a.nb": CODE, "b.nb": CODE})

    async def driver(assignment):
        for path in assignment.paths if edit == "mode" else ():
            (assignment.workspace / path).chmod(0o755)
        content = {"content": CODE + DONE, "deletion": None, "mode": CODE}[edit]
        return write_and_report(assignment, dict.fromkeys(assignment.paths, content))

    assert repo.run(driver, select=ALL, include=["*.nb"], allow_damage=["mode"]).passed
    repo.write({"a.nb": RUN})
    before = repo.fingerprint()

    with pytest.raises(SplitMergeError, match=r"Nothing was written: .* git does not store.*: a\.nb\."):
        apply(repo)
    assert repo.fingerprint() == before


def test_text_that_ident_drops_is_not_overwritten_but_its_own_expansion_is(repo):
    repo.commit({".gitattributes": "*.c ident\n", "a.c": "$Id: written by hand $\n"})
    assert repo.run(honest, select=ALL, include=["*.c"]).passed
    with pytest.raises(SplitMergeError, match="git does not store"):
        apply(repo)

    repo.write({"a.c": None})
    repo.git("restore", "a.c")
    apply(repo)

    assert repo.read("a.c").startswith(b"$Id: ")
    assert repo.read("a.c").endswith(b" $\n" + DONE)


@pytest.mark.parametrize(
    ("on_disk", "expected"),
    [
        (b"a\r\nb\r\nc\r\n", b"a\r\nnew\r\nb\r\nc\r\n"),
        (b"a\r\nb\nc\r\n", b"a\r\nnew\r\nb\nc\r\n"),
        (b"a\nb\r\nc\n", b"a\nnew\nb\r\nc\n"),
    ],
)
def test_line_endings_that_git_normalises_away_stay_on_disk(repo, on_disk, expected):
    repo.commit({".gitattributes": "* text=auto\n", "a": on_disk})

    assert repo.run(writing({"a": b"a\nnew\nb\nc\n"}), select={"paths": ["a"]}).passed
    apply(repo)

    assert repo.read("a") == expected
    assert apply(repo) == "The edits were already applied."


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
def test_changes_that_the_index_hides_are_not_vouched_for(repo, flag):
    repo.commit({"a": "1\n"})
    repo.git("update-index", flag, "a")
    repo.write({"a": "mine\n"})

    result = run_untouched(repo, select=ALL)

    assert states(result) == {"a": "filtered"}
