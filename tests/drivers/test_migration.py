"""A monorepo's migration through the drivers that call a model, against a scripted server."""

import json

import pytest

from tests.support.model import Model, answer, call, claims, together

MONOREPO = {
    "core/package.json": '{"name": "@acme/core", "main": "dist/index.js"}',
    "core/src/index.js": "export const one = 1\n",
    "web/package.json": '{"name": "@acme/web"}',
    "web/page.js": "import { one } from '@acme/core'\nconst two = 2\n",
}
KEYS = {"include": ["*.js"], "rename": "{dir}/{stem}.ts", "order": "imports", "packages": ["package.json"]}


def typist(talk):
    if talk.turn:
        return answer(files=claims(talk.paths), notes="")
    (path,) = talk.paths
    edit = call("Edit", file_path=path, old_string=" =", new_string=": number =")
    return together(call("Read", file_path="core/src/index.ts"), edit)


@pytest.mark.parametrize("driver", [{"driver": "claude"}, {"driver": "api", "model": "anthropic:claude-sonnet-5-6"}])
def test_a_model_reads_its_import_renamed_and_edited(repo, driver):
    repo.commit(MONOREPO)
    with Model(typist) as model:
        result = repo.run(environ=model.env, select={"everything": True}, retries=0, **KEYS, **driver)

    assert result.passed and result.renames == {"core/src/index.ts": "core/src/index.js", "web/page.ts": "web/page.js"}
    last = model.heard[-1]
    assert last.paths == ["web/page.ts"] and "one: number = 1" in json.dumps(last.body["messages"])
