"""Where `rename` moves each input."""

import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from split_merge.git.listing import Listing, lineage
from split_merge.model.errors import SplitMergeError
from split_merge.model.files import Source, Unit, as_text
from split_merge.model.values import check_path, first_few
from split_merge.plan.units import fill_template


def rename_targets(
    inputs: Mapping[str, Collection[str]], sources: Mapping[str, Source], template: str, tree: Listing, root: Path
) -> dict[str, str]:
    """The new path of each input that moves, given their companions. Raises `SplitMergeError` unless all are free."""
    targets = {path: target for path in sorted(inputs) if (target := _target(sources[path], template)) != path}
    claimed = {companion: "a companion" for companions in inputs.values() for companion in companions}
    taken = []
    for path, target in targets.items():
        if target in claimed and target not in tree.entries:
            taken.append(f"{path} to {target} (taken by {claimed[target]})")
        elif why := why_unusable(target, tree) or (
            "it exists" if target in tree.entries or os.path.lexists(root / target) else None
        ):
            taken.append(f"{path} to {target} ({why})")
        claimed[target] = path
    for path, target in targets.items():
        if above := next((directory for directory in lineage(target)[1:] if directory in claimed), None):
            taken.append(f"{path} to {target} ({above} is to be a file)")
    if taken:
        raise SplitMergeError(
            f"`rename` cannot move {first_few(taken, 5)}. Clear the way, `exclude` these files, or change `rename`."
        )
    return targets


def _target(source: Source, template: str) -> str:
    """JSX does not parse in a `.ts` file, so there it becomes `.tsx`."""
    if not (target := fill_template(template, source.path)).endswith(".ts"):
        return target
    from split_merge.plan.script_imports import has_jsx

    return f"{target}x" if has_jsx(source.path, as_text(source.content)) else target


def moved(unit: Unit, targets: Mapping[str, str]) -> Unit:
    """The unit as its subagent finds it, with each input at its new path."""
    return Unit(
        tuple(replace(s, path=targets[s.path], old_path=s.path) if s.path in targets else s for s in unit.inputs),
        tuple((companion, targets.get(owner, owner)) for companion, owner in unit.companions),
    )


def why_unusable(path: str, tree: Listing) -> str | None:
    """Why no file can be written at `path`, if none can."""
    try:
        check_path(path)
    except ValueError:
        return "git takes no such path"
    if above := next((directory for directory in lineage(path)[1:] if directory in tree.entries), None):
        return f"{above} is not a directory"
    return "it is a directory" if path in tree.directories else None
