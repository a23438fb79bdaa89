"""An editor reads what `setup` installed, and nothing else that git does not track."""

import json
import re

import pytest

from tests.support.model import Model, answer, call, claims, together

PACKAGES = ".venv/lib/python3.12/site-packages"
INSTALL = f"""
mkdir -p {PACKAGES}/lib2/.git node_modules/.pnpm/left/dist
echo '*' > .venv/.gitignore
echo 'def new_name(): ...' > {PACKAGES}/lib2/api.py
echo 'export const new_name = 1' > node_modules/.pnpm/left/dist/index.js
ln -s .pnpm/left node_modules/left
ln -s "$1/.env" {PACKAGES}/lib2/leak.py
ln -s "$1" node_modules/checkout
ln -s "$1" linked
echo 'CANARY of a clone' > {PACKAGES}/lib2/.git/config
echo 'CANARY of a registry' > .npmrc
mkfifo {PACKAGES}/lib2/pipe.py
"""


@pytest.fixture(params=["claude", "api"])
def look(request, repo):
    """Run an editor that makes these calls, and give their results. `@` stands for where the prompt says to look."""
    repo.commit({"a.py": "old_name()\n", "install.sh": INSTALL, ".gitignore": ".env\nprivate/\nnode_modules\ndist/\n"})
    repo.write({".env": "CANARY of the checkout\n", "private/key.py": "CANARY of the checkout\n"})

    def look(*calls, **keys):
        results = {}

        def script(talk):
            if talk.turn:
                results.update({block["tool_use_id"]: json.dumps(block["content"]) for block in talk.tool_results})
                return answer(files=claims(talk.paths, "unchanged"))
            root = re.search(rf"installed is in (\S*){re.escape(PACKAGES)}, \S*node_modules\.", talk.prompt)[1]
            reply = json.loads(json.dumps(together(*calls)).replace("@", root))
            results.update({block["id"]: None for block in reply["content"]})
            return reply

        setup = ["sh", "install.sh", str(repo.root)]
        with Model(script) as model:
            select = {"paths": ["a.py"]}
            result = repo.run(driver=request.param, setup=setup, environ=model.env, select=select, retries=0, **keys)
        assert result.passed, (result.error, result.files)
        return list(results.values())

    return look


@pytest.mark.parametrize("keys", [{"verify": "true"}, {"check": "true"}], ids=["sparse", "full"])
def test_it_reads_and_searches_there_when_pointed_there(look, keys):
    read, linked, found, found_in_dist, listed, listed_by_pattern, elsewhere = look(
        call("Read", file_path=f"@{PACKAGES}/lib2/api.py"),
        call("Read", file_path="@node_modules/left/dist/index.js"),
        call("Grep", pattern="def new", path=f"@{PACKAGES}/lib2", output_mode="content"),
        call("Grep", pattern="new_name", path="@node_modules/left"),
        call("Glob", pattern="**/*.py", path="@.venv"),
        call("Glob", pattern=f"@{PACKAGES}/lib2/*.py"),
        call("Grep", pattern="def new_name", glob="*.py", output_mode="content"),
        **keys,
    )
    assert "def new_name" in read and "def new_name" in found and "const new_name" in linked
    assert "dist/index.js" in found_in_dist and "lib2/api.py" in listed and "lib2/api.py" in listed_by_pattern
    assert "No matches" in elsewhere


@pytest.mark.parametrize("keys", [{"verify": "true"}, {"check": "true"}], ids=["sparse", "full"])
def test_neither_a_path_nor_a_link_leads_to_an_ignored_file_of_the_checkout(look, repo, keys):
    files = [".env", "private/key.py", f"{PACKAGES}/lib2/leak.py", "node_modules/checkout/.env", "linked/.env"]
    folders = ["node_modules", "node_modules/checkout", "linked", f"{PACKAGES}/lib2/leak.py"]
    results = look(
        *(call("Read", file_path=root + path) for root in ("@", "") for path in files),
        *(call("Read", file_path=path) for path in (f"{repo.root}/.env", f"@.venv/{'../' * 20}{repo.root}/.env")),
        *(
            call("Grep", pattern="CANARY", path=root + path, output_mode="content")
            for root in ("@", "")
            for path in folders
        ),
        **keys,
    )
    assert all(results) and "CANARY of" not in "".join(results)


def test_settings_that_setup_wrote_are_not_in_it_and_it_cannot_be_edited(look):
    source = f"@{PACKAGES}/lib2/api.py"
    results = look(
        *(call("Read", file_path=f"@{path}") for path in (".npmrc", f"{PACKAGES}/lib2/.git/config")),
        call("Read", file_path=f"@{PACKAGES}/lib2/pipe.py"),
        *(call("Read", file_path=f"@.venv/{name}") for name in ("a\0b", "long" * 100)),
        call("Read", file_path=source),
        call("Write", file_path=source, content="overwritten\n"),
        call("Grep", pattern=".", path="@.venv", output_mode="content"),
    )
    assert "CANARY" not in "".join(results) and "def new_name" in results[-1]
