"""Joining inputs and their companions into units.

An input is a selected file. Its companions are further files that its subagent owns, such as its test.
"""

import posixpath
import re
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from split_merge.model.files import Source, Unit
from split_merge.plan.graphs import connected_components

Companions = Mapping[str, Sequence[str]]
"""The paths of each input's companions, by the input's path."""


def companions_of(paths: Sequence[str], templates: Sequence[str]) -> dict[str, list[str]]:
    """Return the companions of each input. A selected file that is another file's companion is not an input itself.

    Otherwise a generated `test_a.py`, once applied, would ask for a `test_test_a.py`.
    """
    candidates = {path: _fill_templates(templates, path) for path in paths}
    all_candidates = {companion for companions in candidates.values() for companion in companions}
    inputs: dict[str, list[str]] = {}
    owned: set[str] = set()
    # Files that cannot be a companion go first, so that they claim their companions before those become inputs.
    for path in sorted(paths, key=lambda path: (path in all_candidates, path)):
        if path not in owned:
            inputs[path] = [companion for companion in candidates[path] if companion not in inputs]
            owned.update(inputs[path])
    return dict(sorted(inputs.items()))


def join_units(inputs: Companions, sources: Mapping[str, Source], *, atomic: bool) -> list[Unit]:
    """Make one unit of each group of inputs that share companions, in path order. If `atomic`, all make one unit."""
    # A companion belongs to the first input that names it.
    owner: dict[str, str] = {}
    for path in sorted(inputs):
        for companion in inputs[path]:
            owner.setdefault(companion, path)

    if atomic and inputs:
        groups = [tuple(sorted(inputs))]
    else:
        links = {path: [owner[companion] for companion in companions] for path, companions in inputs.items()}
        groups = connected_components(links)

    units = []
    for group in groups:
        companions = sorted({companion for path in group for companion in inputs[path]})
        companions_with_owners = tuple((sources[companion], owner[companion]) for companion in companions)
        units.append(Unit(tuple(sources[path] for path in group), companions_with_owners))
    return units


def fill_template(template: str, path: str) -> str:
    """Fill in `{dir}`, `{stem}` and `{name}` in a template of `companions` or `rename`, from an input's path."""
    file = PurePosixPath(path)
    values = {"dir": str(file.parent), "stem": file.stem, "name": file.name}
    return posixpath.normpath(re.sub(r"\{(dir|stem|name)\}", lambda field: values[field[1]], template))


def _fill_templates(templates: Sequence[str], path: str) -> list[str]:
    """Fill in each template, and drop repeats and the input's own path."""
    filled = dict.fromkeys(fill_template(template, path) for template in templates)
    return [companion for companion in filled if companion != path]
