"""What Claude Code is handed, seen by a fake program: the real one is never started in a cloud provider's mode."""

import json
import sys

import pytest

from split_merge import SplitMergeError

AMBIENT = {
    "GITHUB_TOKEN": "made-up-github-token",
    "ACTIONS_ID_TOKEN_REQUEST_TOKEN": "made-up-token-to-ask-github",
    "AWS_SECRET_ACCESS_KEY": "made-up-aws-secret",
    "GOOGLE_APPLICATION_CREDENTIALS": "/credentials.json",
    "AZURE_CLIENT_SECRET": "made-up-azure-secret",
    "NODE_OPTIONS": "--inspect",
}


@pytest.fixture
def handed(repo):
    repo.change({"a.py": "a\n"})
    fake, seen = repo.beside / "claude", repo.beside / "seen.json"
    fake.write_text(
        f"#!{sys.executable} -IS\nimport json, os, sys\n"
        "if sys.argv[1] == '--version': sys.exit(print('9.9.9 (Claude Code)'))\n"
        f"json.dump({{'env': dict(os.environ), 'argv': sys.argv}}, open({str(seen)!r}, 'w'))\n"
    )
    fake.chmod(0o755)

    def run(environ):
        result = repo.run(environ={**AMBIENT, **environ, "SPLIT_MERGE_CLAUDE": str(fake), "CI": "true"}, retries=0)
        return json.loads(seen.read_text()), result

    return run


@pytest.mark.parametrize(
    ("environ", "ambient"),
    [
        ({"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "eu-west-1"}, {"AWS_SECRET_ACCESS_KEY"}),
        (
            {"CLAUDE_CODE_USE_VERTEX": "1", "ANTHROPIC_VERTEX_PROJECT_ID": "p", "CLOUD_ML_REGION": "global"},
            {"GOOGLE_APPLICATION_CREDENTIALS"},
        ),
        ({"CLAUDE_CODE_USE_FOUNDRY": "1", "ANTHROPIC_FOUNDRY_RESOURCE": "r"}, {"AZURE_CLIENT_SECRET"}),
        (
            {
                "ANTHROPIC_AUTH_TOKEN": "made-up",
                "ANTHROPIC_BASE_URL": "http://127.0.0.1:9",
                "ANTHROPIC_CUSTOM_HEADERS": "A: b",
            },
            set(),
        ),
        (
            {"ANTHROPIC_API_KEY": "made-up", "HTTPS_PROXY": "http://127.0.0.1:9", "NODE_EXTRA_CA_CERTS": "/ca.pem"},
            set(),
        ),
    ],
    ids=["bedrock", "vertex", "foundry", "gateway", "proxy"],
)
def test_each_way_to_reach_a_model_gets_its_variables_and_no_others(handed, environ, ambient):
    seen, _ = handed(environ)
    assert environ.items() <= seen["env"].items()
    assert AMBIENT.keys() & seen["env"].keys() == ambient


def test_the_key_is_in_no_argument_and_an_untested_version_is_named(handed, repo):
    seen, result = handed({"ANTHROPIC_API_KEY": "made-up-api-key"})
    assert "made-up-api-key" not in " ".join(seen["argv"])
    assert seen["env"]["HOME"] != repo.env["HOME"]
    assert "9.9.9 has not been tested" in result.notices[0]
    assert result.files[0].reason == "driver_failed"


def test_an_empty_key_is_a_missing_key(handed):
    with pytest.raises(SplitMergeError, match="no model key"):
        handed({"ANTHROPIC_API_KEY": ""})
