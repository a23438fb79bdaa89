"""Joining inputs and their companions into units."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from split_merge.model.files import Source, Unit
from split_merge.plan.order import linked_groups


def companions_of(paths: Sequence[str], templates: Sequence[str]) -> dict[str, list[str]]:
    """The companions of each input. A selected file that is another's companion is no input of its own.

    Otherwise a generated `test_a.py`, once applied, would ask for a `test_test_a.py`.
    """
    named = {path: [other for other in _expand(path, templates) if other != path] for path in paths}
    someones = {companion for companions in named.values() for companion in companions}
    inputs: dict[str, list[str]] = {}
    owned: set[str] = set()
    for path in sorted(paths, key=lambda path: (path in someones, path)):
        if path not in owned:
            inputs[path] = [companion for companion in named[path] if companion not in inputs]
            owned.update(inputs[path])
    return dict(sorted(inputs.items()))


def join_units(inputs: Mapping[str, Sequence[str]], sources: Mapping[str, Source], *, atomic: bool) -> list[Unit]:
    """One unit for each set of inputs that are linked by shared companions, in path order."""
    # A companion belongs to the first input that names it.
    owner = {companion: path for path in sorted(inputs, reverse=True) for companion in inputs[path]}
    links = {path: [owner[companion] for companion in companions] for path, companions in inputs.items()}
    groups = [tuple(sorted(inputs))] if atomic and inputs else linked_groups(links)
    return [
        Unit(
            tuple(sources[path] for path in group),
            tuple(
                (sources[companion], owner[companion])
                for companion in sorted({companion for path in group for companion in inputs[path]})
            ),
        )
        for group in groups
    ]


def fill_template(template: str, path: str) -> str:
    """The path that a template of `companions` or `rename` gives for an input."""
    file = PurePosixPath(path)
    parts = {"dir": str(file.parent), "stem": file.stem, "name": file.name}
    return posixpath.normpath(re.sub(r"\{(dir|stem|name)\}", lambda field: parts[field[1]], template))


def _expand(path: str, templates: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(fill_template(template, path) for template in templates))
