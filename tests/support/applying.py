"""Taking a run the whole way into the checkout."""

import os

import anyio

from split_merge.results.folder import read_folder
from split_merge.run.apply import apply_result
from split_merge.run.options import Options
from tests.support.agents import honest


def apply(repo, **flags):
    """`split-merge apply` of the last run, in this process."""
    options = Options(repo.env, repo.root)

    async def work():
        return await apply_result(await read_folder(repo.out, options.git), options, **flags)

    return anyio.run(work)


def run_untouched(repo, using=honest, *, watching=None, **keys):
    """Run with one worker, and see that the checkout, or the repository in `watching`, stays as it is."""
    watched = watching or repo
    before = watched.fingerprint()
    result = repo.run(using, **{"workers": 1, **keys})
    assert watched.fingerprint() == before
    return result


def assert_lands(repo, expected):
    """`split-merge apply` and `git apply` each give these bytes, the same modes, and no other change."""
    original = {path: _state(repo.root / path) for path in expected}
    others = _without(repo.fingerprint(), repo, expected)

    apply(repo)
    ours = {path: _state(repo.root / path) for path in expected}
    assert {path: state and state[0] for path, state in ours.items()} == expected
    assert _without(repo.fingerprint(), repo, expected) == others

    for path, state in original.items():
        (repo.root / path).unlink(missing_ok=True)
        if state:
            repo.write({path: state[0]})
            (repo.root / path).chmod(0o755 if state[1] else 0o644)
    repo.git("apply", "--whitespace=nowarn", repo.out / "changes.patch")
    assert {path: _state(repo.root / path) for path in expected} == ours


def _state(file):
    return (file.read_bytes(), os.access(file, os.X_OK)) if file.exists() else None


def _without(fingerprint, repo, paths):
    files = {repo.root / path for path in paths}
    return {path: content for path, content in fingerprint.items() if content is not None and path not in files}
