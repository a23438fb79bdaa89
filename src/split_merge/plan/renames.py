"""Working out where `rename` moves each input, and checking that the new paths are free."""

import os
from collections.abc import Container, Mapping
from dataclasses import replace
from pathlib import Path

from split_merge.git.listing import Listing, lineage
from split_merge.model.errors import SplitMergeError
from split_merge.model.files import Source, Unit, as_text
from split_merge.model.values import check_path, first_few
from split_merge.plan.units import Companions, fill_template


def rename_targets(
    inputs: Companions, sources: Mapping[str, Source], template: str, tree: Listing, root: Path
) -> dict[str, str]:
    """Return the new path of each input that moves. Raises `SplitMergeError` unless all the new paths are free."""
    targets = {}
    for path in sorted(inputs):
        target = _target(sources[path], template)
        if target != path:
            targets[path] = target
    conflicts = _find_conflicts(targets, inputs, tree, root)
    if conflicts:
        raise SplitMergeError(
            f"`rename` cannot move {first_few(conflicts, 5)}. Clear the way, `exclude` these files, or change `rename`."
        )
    return targets


def _find_conflicts(targets: Mapping[str, str], inputs: Companions, tree: Listing, root: Path) -> list[str]:
    """Describe each move that clashes with an existing file, with a companion, or with another move."""
    claimed_by = {companion: "a companion" for companions in inputs.values() for companion in companions}
    conflicts = []
    for path, target in targets.items():
        if target in claimed_by and target not in tree.entries:
            conflicts.append(f"{path} to {target} (taken by {claimed_by[target]})")
        elif reason := why_unusable(target, tree):
            conflicts.append(f"{path} to {target} ({reason})")
        elif target in tree.entries or os.path.lexists(root / target):
            conflicts.append(f"{path} to {target} (it exists)")
        claimed_by[target] = path
    for path, target in targets.items():
        if parent := _first_parent_among(claimed_by, target):
            conflicts.append(f"{path} to {target} ({parent} is to be a file)")
    return conflicts


def _target(source: Source, template: str) -> str:
    """Return an input's new path. A file with JSX gets `.tsx` in place of `.ts`, where JSX would not parse."""
    target = fill_template(template, source.path)
    if not target.endswith(".ts"):
        return target
    from split_merge.plan.script_imports import has_jsx

    return f"{target}x" if has_jsx(source.path, as_text(source.content)) else target


def moved(unit: Unit, targets: Mapping[str, str]) -> Unit:
    """Return the unit as its subagent finds it, with each input at its new path."""
    inputs = []
    for source in unit.inputs:
        if source.path in targets:
            inputs.append(replace(source, path=targets[source.path], old_path=source.path))
        else:
            inputs.append(source)
    companions = [(companion, targets.get(owner, owner)) for companion, owner in unit.companions]
    return Unit(tuple(inputs), tuple(companions))


def why_unusable(path: str, tree: Listing) -> str | None:
    """Return the reason why no file can be written at `path`, or None if a file can be."""
    try:
        check_path(path)
    except ValueError:
        return "git takes no such path"
    if parent := _first_parent_among(tree.entries, path):
        return f"{parent} is not a directory"
    return "it is a directory" if path in tree.directories else None


def _first_parent_among(files: Container[str], path: str) -> str | None:
    """Return the nearest directory above `path` that has the same name as one of `files`."""
    return next((parent for parent in lineage(path)[1:] if parent in files), None)
