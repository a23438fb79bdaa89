"""A pull request as a job finds it."""

import shutil


def check_out_test_merge(repo):
    """Host `repo`, and give the bare repository and a depth-1 checkout of the merge of `feature` into `main`.

    Called again after more commits, it replaces both.
    """
    bare, checkout = repo.beside / "origin.git", repo.at(repo.beside / "checkout")
    for earlier in (bare, checkout.root):
        shutil.rmtree(earlier, ignore_errors=True)
    repo.git("switch", "-q", "--detach", "main")
    repo.git("merge", "-q", "--no-ff", "-m", "Test merge", "feature")
    repo.git("update-ref", "refs/pull/1/merge", "HEAD")
    repo.git("clone", "-q", "--mirror", "--template=", ".", str(bare))

    checkout.root.mkdir()
    checkout.git("init", "-q", "--template=")
    checkout.git("remote", "add", "origin", bare.as_uri())
    checkout.git("fetch", "-q", "--depth=1", "origin", "refs/pull/1/merge:refs/remotes/pull/1/merge")
    checkout.git("switch", "-q", "--detach", "refs/remotes/pull/1/merge")
    return bare, checkout
