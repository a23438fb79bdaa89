"""A workspace that is only a directory of a bucket's files, for a driver that reads the rest from git."""

from collections.abc import Mapping
from pathlib import Path

from split_merge.model.files import Blob
from split_merge.workspaces.files import Files


class PlainWorkspace(Files):
    """Making one starts no process."""

    def __init__(self, home: Path, files: Mapping[str, Blob | None]) -> None:
        super().__init__(home)
        self.root.mkdir()
        self.temporary.mkdir()
        self.lay(files)

    async def touched(self) -> set[str]:
        there = {path.relative_to(self.root).as_posix() for path in self.root.rglob("*") if not path.is_dir()}
        return there - self._laid.keys()
