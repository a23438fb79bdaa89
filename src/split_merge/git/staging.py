"""Comparing blobs with a checkout's files, and checking blobs out, with the user's attributes and filters."""

from collections.abc import Mapping
from pathlib import Path

from split_merge.git.checkout import Checkout
from split_merge.git.command import c_quoted, make_repository, nul_separated
from split_merge.model.files import Blob
from split_merge.process.scratch import Scratch


class Staging:
    """git in the checkout, but with an index and objects of its own."""

    def __init__(self, checkout: Checkout, scratch: Scratch) -> None:
        path = scratch.directory("apply")
        make_repository(path, borrowing=checkout.common, object_format=checkout.object_format)
        git = checkout.git.with_env(GIT_INDEX_FILE=path / "index", GIT_OBJECT_DIRECTORY=path / "objects")
        self._git = git.with_config([("core.sparseCheckout", "false"), ("index.sparse", "false")])
        self._root, self._scratch = checkout.root, scratch
        self._oids: dict[str, str] = {}

    async def differing(self, expected: Mapping[str, Blob | None]) -> set[str]:
        """The paths that do not hold what is expected, either byte for byte or once git has converted them."""
        unlike = {path: blob for path, blob in expected.items() if not has_content(self._root / path, blob)}
        convertible = {path: blob for path, blob in unlike.items() if blob and (self._root / path).is_file()}
        if not convertible:
            return set(unlike)
        # `autocrlf` decides by what the index has.
        await self._set_index(convertible)
        await self._git("update-index", "--info-only", "-z", "--stdin", stdin=nul_separated(convertible))
        listed = (record.split("\t", 1) for record in await self._git.records("ls-files", "--stage", "-z"))
        same = {path for details, path in listed if details.split()[1] == self._oids[convertible[path].sha256]}
        return unlike.keys() - same

    async def check_out(self, files: Mapping[str, Blob | None]) -> Path:
        """A directory of the files as this checkout would have them, with its line endings, encodings and filters."""
        directory = self._scratch.directory("files")
        if blobs := {path: blob for path, blob in files.items() if blob}:
            await self._set_index(blobs)
            await self._git("checkout-index", "--all", f"--prefix={directory}/")
        return directory

    async def _set_index(self, files: Mapping[str, Blob]) -> None:
        directory = self._scratch.directory("blobs")
        contents = {blob.sha256: blob.content for blob in files.values() if blob.sha256 not in self._oids}
        for name, content in contents.items():
            (directory / name).write_bytes(content)
        names = b"".join(c_quoted(str(directory / name)) + b"\n" for name in contents)
        answer = await self._git.line("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=names)
        self._oids.update(zip(contents, answer.split(), strict=True))
        await self._git("read-tree", "--empty")
        await self._git.add_to_index({path: (blob.mode, self._oids[blob.sha256]) for path, blob in files.items()})


def has_content(path: Path, blob: Blob | None) -> bool:
    if not blob:
        # A directory may stand where a file was deleted, or is yet to be written.
        return path.is_dir() or not path.exists()
    return path.is_file() and path.stat().st_size == len(blob.content) and path.read_bytes() == blob.content
