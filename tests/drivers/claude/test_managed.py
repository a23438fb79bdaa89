"""An organisation's managed settings outrank ours, and are named when they stand in the way."""

import json
import shlex

import pytest

from split_merge.drivers.claude.program import OVERRIDE, _pinned
from tests.support.model import Model, editor
from tests.support.no_sandbox import why_no_sandbox
from tests.support.repo import states

pytestmark = pytest.mark.skipif(bool(why_no_sandbox()), reason="Giving a program its own /etc takes bubblewrap.")


def run_managed(repo, settings):
    """Run Claude Code with an /etc that holds these settings and nothing else."""
    (repo.beside / "managed-settings.json").write_text(json.dumps(settings))
    mounts = ["--dev-bind", "/", "/", "--tmpfs", "/etc", "--ro-bind", repo.beside, "/etc/claude-code"]
    wrapper = repo.beside / "claude"
    wrapper.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, ["bwrap", *mounts, _pinned().path]))} "$@"\n')
    wrapper.chmod(0o755)
    repo.change({"a.py": "a\n"})
    with Model(editor) as model:
        return repo.run(environ={**model.env, OVERRIDE: str(wrapper)})


@pytest.mark.parametrize(
    "settings", [{"allowManagedPermissionRulesOnly": True}, {"permissions": {"deny": ["Edit(**)"]}}]
)
def test_a_refused_edit_is_put_down_to_the_settings_and_not_tried_again(repo, settings):
    result = run_managed(repo, settings)
    assert (states(result), len(result.subagents)) == ({"a.py": "protected_path"}, 1)
    assert "managed settings" in result.files[0].message


def test_a_run_stops_at_once_if_no_tool_is_left_to_edit_with(repo):
    result = run_managed(repo, {"permissions": {"deny": ["Edit", "Write"]}})
    assert result.exit_status == 2
    assert "disabled Edit and Write. Your organisation's managed settings" in result.error.message
