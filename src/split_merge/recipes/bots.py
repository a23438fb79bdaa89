"""What Renovate must be told, so that it goes on updating a branch that has our commit."""

from pathlib import Path

JOB_AUTHOR = "41898282+github-actions[bot]@users.noreply.github.com"
RENOVATE_CURE = f'add "gitIgnoredAuthors": ["{JOB_AUTHOR}"] to its settings, or it stops updating a repaired branch.'

_RENOVATE_FILES = (
    *("renovate.json", "renovate.json5", ".github/renovate.json", ".github/renovate.json5"),
    *(".renovaterc", ".renovaterc.json", ".renovaterc.json5"),
)


def renovate_file_without_cure(root: Path) -> str | None:
    """Name Renovate's settings file, if there is one and it ignores no author."""
    for name in _RENOVATE_FILES:
        if (root / name).is_file():
            return None if b"gitIgnoredAuthors" in (root / name).read_bytes() else name
    return None
