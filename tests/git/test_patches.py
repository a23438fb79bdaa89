"""A patch gives exactly the verified bytes."""

import os
import tempfile
from pathlib import Path

import anyio
from hypothesis import example, given, settings
from hypothesis import strategies as st

from split_merge.git.command import Git
from split_merge.git.patches import make_patches, reproduces
from split_merge.model.files import Blob, Change
from split_merge.process.scratch import Scratch
from tests.support.repo import Repo

PIECES = [b"a", b"\n", b"\r\n", b"\r", b"\0", b"\xff", b" ", b"diff --git a/x b/x\n", b"-- ", b"\\ No newline", b"@@ "]
contents = st.lists(st.sampled_from(PIECES), max_size=12).map(b"".join)
blobs = st.none() | st.builds(Blob, contents, st.sampled_from(["100644", "100755"]))
names = st.text("ab é\n\t\r\"'\\-*[,@", min_size=1, max_size=5)
paths = st.builds("{}{}".format, st.sampled_from(["", "d/", "d.d/", "d d/"]), names)
edits = st.dictionaries(paths, st.tuples(blobs, blobs).filter(lambda pair: pair[0] != pair[1]), min_size=1, max_size=8)


def on_disk(root):
    files = (path for path in root.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {
        str(file.relative_to(root)): Blob(file.read_bytes(), "100755" if os.access(file, os.X_OK) else "100644")
        for file in files
    }


@settings(max_examples=40)
@given(edits)
@example({"a ": (None, Blob(b"")), " b": (Blob(b""), None), "a b": (Blob(b"\0"), Blob(b"\0", "100755"))})
def test_git_apply_reproduces_the_hashes(pairs):
    changes = [Change.between(path, before, after) for path, (before, after) in pairs.items()]
    with tempfile.TemporaryDirectory() as directory:
        repo = Repo.create(Path(directory))
        for change in changes:
            if change.before:
                repo.write({change.path: change.before.content})
                (repo.root / change.path).chmod(int(change.before.mode[-3:], 8))
        patches = anyio.run(make_patches, changes, Git(repo.root, repo.env), Scratch(repo.beside / "tmp"))
        (repo.beside / "patch").write_bytes(b"".join(patches.values()))

        repo.git("apply", "../patch")

        assert on_disk(repo.root) == {change.path: change.after for change in changes if change.after}


@settings(max_examples=25)
@given(st.lists(paths, min_size=2, max_size=2, unique=True), blobs.filter(bool), blobs.filter(bool))
@example(["a.js", "d/a.ts"], Blob(b"same\n"), Blob(b"same\n"))
@example(["a", "b"], Blob(b""), Blob(b"", "100755"))
def test_a_rename_is_one_patch_however_much_the_file_changed(names, before, after):
    old, new = names
    changes = [Change.between(old, before, None), Change.between(new, None, after)]
    with tempfile.TemporaryDirectory() as directory:
        repo = Repo.create(Path(directory))
        git, scratch = Git(repo.root, repo.env), Scratch(repo.beside / "tmp")

        patches = anyio.run(make_patches, changes, git, scratch, {new: old})

        assert patches[old] == b"" and b"\nrename from " in patches[new]
        assert anyio.run(reproduces, patches[new], changes, git, scratch)


def test_a_patch_is_judged_by_what_it_does_and_not_by_its_spelling(repo):
    changes = [Change.between("a", Blob(b"1\n"), Blob(b"2\n"))]
    git, scratch = Git(repo.root, repo.env), Scratch(repo.beside / "tmp")
    plain = b"--- a/a\n+++ b/a\n@@ -1 +1 @@\n-1\n+2\n"
    extra = b"--- /dev/null\n+++ b/b\n@@ -0,0 +1 @@\n+3\n"

    verdicts = [anyio.run(reproduces, patch, changes, git, scratch) for patch in (plain, plain + extra, extra, b"")]

    assert verdicts == [True, False, False, False]
