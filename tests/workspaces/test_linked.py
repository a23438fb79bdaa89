"""A model's file tools work in a tree of hard links into the shared tree."""

import anyio

from split_merge.model.files import Blob
from split_merge.run.startup import open_run
from tests.support.runs import ALL, options_for

FILES = {"mine.py": "mine\n", "lib/other.py": "other\n"}


def with_workspaces(repo, work):
    async def run():
        async with open_run(options_for(repo, select=ALL)) as context:
            await work(context.workspaces)

    repo.commit(FILES)
    anyio.run(run)


def test_only_the_files_that_may_not_be_edited_are_shared(repo):
    (repo.root / "link").symlink_to("lib")

    async def work(workspaces):
        shared = await workspaces.tree()
        async with workspaces.lend_linked({}, ["mine.py"], {}) as workspace:
            assert (workspace.root / "lib/other.py").samefile(shared / "lib/other.py")
            assert (workspace.root / "link").readlink().name == "lib"
            assert await workspace.changed() == set()
            (workspace.root / "mine.py").write_text("edited in place\n")
            assert await workspace.changed() == {"mine.py"}
        assert (shared / "mine.py").read_text() == "mine\n"
        assert await workspaces.find_tree_writes() is None

    with_workspaces(repo, work)


def test_drafts_and_the_edits_of_others_do_not_reach_the_shared_tree_or_the_next_borrower(repo):
    draft, under = {"mine.py": Blob(b"draft\n", "100644")}, {"lib/other.py": Blob(b"edited\n", "100644")}

    async def work(workspaces):
        async with workspaces.lend_linked(draft, ["mine.py"], under) as first:
            assert first.read(FILES) == {**draft, **under}
        async with workspaces.lend_linked({}, ["lib/other.py"], {}) as second:
            assert second is first
            assert {path: (second.root / path).read_text() for path in FILES} == FILES
        assert await workspaces.find_tree_writes() is None

    with_workspaces(repo, work)


def test_a_write_through_a_link_is_seen_in_both_trees_and_undone_for_the_next_borrower(repo):
    async def work(workspaces):
        async with workspaces.lend_linked({}, ["mine.py"], {}) as workspace:
            (workspace.root / "lib/other.py").write_text("OTHER\n")
            assert await workspace.changed() == {"lib/other.py"}
        assert "lib/other.py" in (await workspaces.find_tree_writes()).message
        async with workspaces.lend_linked({}, ["mine.py"], {}) as workspace:
            assert (workspace.root / "lib/other.py").read_text() == "other\n"

    with_workspaces(repo, work)
