"""`action.yml`, the flags, the schema and the reference all say what the task model says."""

import json

import click
import pytest
import yaml

from scripts.generate import generated
from split_merge.action.inputs import INPUTS
from split_merge.cli.main import cli
from split_merge.model.task import KEYS
from tests.support.repo import PROJECT


def test_the_generated_files_are_current():
    for path, content in generated().items():
        assert path.read_text() == content, "Run `uv run python -m scripts.generate`."


def test_the_action_declares_the_inputs_that_it_reads_and_none_overrides_a_task_file_unasked():
    inputs = yaml.safe_load((PROJECT / "action.yml").read_text())["inputs"]

    assert inputs.keys() == INPUTS
    assert not [key for key in KEYS if "default" in inputs[key]]


@pytest.mark.parametrize("name", ["run", "plan", "merge"])
def test_every_key_of_the_schema_is_a_flag(name):
    keys = json.loads((PROJECT / "split-merge.schema.json").read_text())["properties"]
    flags = {flag for option in cli.get_command(click.Context(cli), name).params for flag in option.opts}

    assert flags >= {f"--{key}" for key in keys}
