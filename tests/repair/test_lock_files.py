"""The task that `init repair` writes, with the real npm."""

import json

from tests.repair.test_bots_under_act import SHOP, TEST, install, pack
from tests.support.model import Model, answer, call, claims, together


def test_a_repair_may_add_a_package_and_the_lock_file_follows(repo):
    pack(repo, "1.0.0", "rate")
    pack(repo, "2.0.0", "standardRate")
    pack(repo, "1.0.0", "rate", name="old-rates")
    manifest = {"name": "shop", "scripts": {"test": "node --test"}}
    repo.write({"package.json": json.dumps(manifest), "shop.js": SHOP, "shop.test.js": TEST})
    repo.write({".gitignore": "node_modules\n", ".npmrc": "offline=true\n"})
    install(repo, "1.0.0")
    repo.cli("init", "repair", "--driver", "api")
    repo.commit()
    repo.git("switch", "-qc", "feature")
    install(repo, "2.0.0")
    repo.commit()
    manifest["dependencies"] = {"old-rates": "file:old-rates-1.0.0.tgz", "rates": "file:rates-2.0.0.tgz"}
    files = {"package.json": json.dumps(manifest), "shop.js": SHOP.replace("'rates'", "'old-rates'")}

    def script(talk):
        assert "integrity" not in talk.text, "No model is shown a lock file."
        reads = (call("Read", file_path=path) for path in files)
        writes = (call("Write", file_path=path, content=text) for path, text in files.items())
        return [together(*reads), together(*writes), answer(files=claims(files), notes="It moved.")][talk.turn]

    with Model(script) as model:
        ran = repo.cli("run", "--apply", env=model.env)

    assert repo.git("diff", "--name-only").split() == ["package-lock.json", "package.json", "shop.js"], ran.stdout
    repo.call("sh", "-c", "npm ci && npm test")
