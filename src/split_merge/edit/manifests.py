"""Recognizes manifests, which list a project's dependencies, and the lock files that are generated from them."""

import posixpath
import re
from collections.abc import Iterable

from split_merge.git.listing import lineage
from split_merge.git.skips import by_name_and_mode

_MANIFEST = re.compile(
    r"package\.json|pnpm-workspace\.yaml|deno\.jsonc?|pyproject\.toml|setup\.(py|cfg)|Pipfile|requirements.*\.(txt|in)"
    r"|environment\.ya?ml|pixi\.toml|Cargo\.toml|go\.(mod|work)|pom\.xml|.*\.gradle(\.kts)?|libs\.versions\.toml"
    r"|Gemfile|.*\.gemspec|composer\.json|mix\.exs|pubspec\.yaml|Package\.swift|Podfile|.*\.(cs|fs|vb)proj"
    r"|Directory\.Packages\.props|flake\.nix|Chart\.yaml"
)


def is_manifest(path: str) -> bool:
    return bool(_MANIFEST.fullmatch(posixpath.basename(path)))


def is_lock_file(path: str) -> bool:
    return by_name_and_mode(path, "") == "lock_file"


def manifests_of(lock_file: str, paths: Iterable[str]) -> list[str]:
    """Return the manifests among `paths` that lie beside a lock file or below it, as a workspace's members do."""
    directory = posixpath.dirname(lock_file) or "."
    return sorted(path for path in paths if is_manifest(path) and directory in lineage(path))
