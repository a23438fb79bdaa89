"""The released surface: names, signatures, keys, flags, inputs, outputs and error kinds."""

import inspect
from operator import attrgetter
from pathlib import Path
from typing import get_args

import click
import pytest
import yaml

import split_merge
from split_merge.cli.main import cli
from split_merge.model.errors import ErrorKind
from split_merge.model.task import KEYS
from tests.support.repo import PROJECT

RELEASED = yaml.safe_load(Path(__file__).with_name("released_surface.yml").read_text())
ACTION = yaml.safe_load((PROJECT / "action.yml").read_text())


@pytest.mark.parametrize(
    ("kind", "today"),
    [
        ("names", split_merge.__all__),
        ("keys", KEYS),
        ("inputs", ACTION["inputs"]),
        ("outputs", ACTION["outputs"]),
        ("error kinds", get_args(ErrorKind)),
    ],
)
def test_no_released_name_is_gone(kind, today):
    assert set(RELEASED[kind]) - set(today) == set()


@pytest.mark.parametrize(("name", "released"), RELEASED["signatures"].items())
def test_a_released_call_still_binds_the_same_way(name, released):
    parameters = [p for p in inspect.signature(attrgetter(name)(split_merge)).parameters.values() if p.name != "self"]
    today = [f"{p.name} {p.kind.name.lower()}" + ("" if p.default is p.empty else " optional") for p in parameters]

    assert today[: len(released)] == released
    assert all(added.endswith("optional") for added in today[len(released) :])


@pytest.mark.parametrize(("name", "released"), RELEASED["attributes"].items())
def test_a_released_class_keeps_its_attributes(name, released):
    cls = getattr(split_merge, name)
    today = {*dir(cls), *getattr(cls, "model_fields", ()), *getattr(cls, "__dataclass_fields__", ())}

    assert set(released) - today == set()


@pytest.mark.parametrize(("command", "released"), RELEASED["flags"].items())
def test_a_released_command_keeps_its_flags(command, released):
    parameters = cli.get_command(click.Context(cli), command).params

    assert set(released) - {flag for option in parameters for flag in option.opts + option.secondary_opts} == set()
