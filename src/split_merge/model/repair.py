"""What a run of `kind: repair` found out, as `result.json` keeps it."""

import re

from split_merge.model.values import Value

_TEST_PATH = re.compile(
    r"(^|/)(tests?|testing|specs?|e2e|testdata|__tests__|__snapshots__|__mocks__)/"
    r"|(^|/)(conftest|tests?|test[_-][^/]*)\.\w+$"
    r"|[._-](tests?|spec|cy)\.\w+$"
    r"|[a-z0-9](Tests?|IT)\.(java|kt|scala|cs|php)$|(^|/)Test[A-Z]\w*\.(java|kt)$"
    r"|(^|/)(pytest\.ini|tox\.ini|\.mocharc\.\w+|(jest|vitest|playwright|ava)\.config\.\w+)$"
)
_SETTINGS_PATH = re.compile(
    r"(^|/)([jt]sconfig[^/]*\.json|package\.json|biome\.jsonc?|pyrightconfig\.json|pom\.xml|\.[\w-]+rc(\.\w+)?)$"
    r"|(^|/)(\.golangci\.\w+|\.flake8|Makefile|Rakefile)$"
    r"|\.(toml|ini|cfg|gradle|gradle\.kts|config\.\w+)$"
)


def is_settings_file(path: str) -> bool:
    """Whether a path is named like the settings of a build or a checker. No verdict depends on this."""
    return bool(_SETTINGS_PATH.search(path))


def is_test_file(path: str) -> bool:
    """Whether a path is named like a test, a test's data or a test runner's settings. No verdict depends on this."""
    return bool(_TEST_PATH.search(path))


class VersionChange(Value):
    """A dependency that the pull request adds, removes or moves to another version."""

    name: str
    before: str | None = None
    after: str | None = None
    direct: bool = True
    """A manifest names the dependency. Otherwise only a lock file does."""


class RepairRecord(Value):
    """What a pull request changed, and what that broke."""

    versions: tuple[VersionChange, ...] = ()
    failure: str | None = None
    """The command that failed on the head, with an excerpt of its output. None if every command passed."""
