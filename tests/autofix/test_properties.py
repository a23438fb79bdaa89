"""Whatever the provers and the fixers do, no proof is false, and the patch holds exactly the fixes that are right."""

import os
import random
import subprocess

from tests.autofix import shop
from tests.autofix.shop import RUN_ALL, RUN_ONE, Reviewer
from tests.support.repo import Repo

SEEDS = range(int(os.environ.get("AUTOFIX_SEEDS", "12")))
NUMBERS = (1, 2, 3, 4)
BAD_TESTS = [shop.passing_test, shop.failing_test, shop.source_test, shop.unloadable_test, shop.declines, shop.crash]
BAD_FIXES = [shop.useless_fix, shop.special_case, shop.breaking_fix, shop.declines, shop.crash]


def draw(seed):
    chance = random.Random(seed)

    def attempts(good, bad):
        return {n: chance.choice([[good], [good], [chance.choice(bad), good], [chance.choice(bad)]]) for n in NUMBERS}

    project = {
        "numbers": NUMBERS,
        "broken": chance.sample(NUMBERS, chance.choice([0, 1, 2, 2, 3])),
        "new": chance.choice([(), (), (4,)]),
        "gap": chance.choice(["", "\n\n"]),
    }
    script = {"provers": attempts(shop.sound_test, BAD_TESTS), "fixers": attempts(shop.sound_fix, BAD_FIXES)}
    keys = {"autofix": chance.random() < 0.8, "verify": RUN_ALL, "retries": 1}
    if chance.random() < 0.8:
        keys |= {"reproduce": RUN_ONE, "fail_on": chance.choice(["findings", "reproduced"])}
    return project, script, keys


def passes(repo, command):
    return subprocess.run(command, cwd=repo.root, env=repo.env, capture_output=True).returncode == 0


def check(repo, model, seed):
    """Run one seed, and return its findings."""
    project, script, keys = draw(seed)
    shop.start(repo, **project)
    model.script = Reviewer(**script)
    result = repo.run(environ=model.env, kind="review", driver="api", **keys)
    findings = {int(finding.quote[8]): finding for finding in result.findings}
    assert sorted(findings) == sorted(project["broken"])

    for number, finding in findings.items():
        provers, fixers = script["provers"][number], script["fixers"][number]
        if finding.reproduced:
            assert shop.sound_test in provers
            assert f"{10 - number} != {10 + number}" in finding.proof.output
        if keys.get("reproduce") and provers == [shop.sound_test] and number not in project["new"]:
            assert finding.reproduced
        if keys["autofix"] and fixers == [shop.sound_fix]:
            assert finding.fixed
        if provers == [shop.crash]:
            assert not result.passed
    if keys.get("fail_on") == "reproduced":
        assert result.passed == all(finding.reproduced is False for finding in findings.values())
    else:
        assert (result.passed, result.has_failures) == (not findings, False)

    assert repo.cli("apply", "--partial", repo.out).status == 0
    unfixed = [number for number, finding in findings.items() if not finding.fixed]
    assert repo.read("shop.py").decode() == shop.module(NUMBERS, unfixed, project["gap"]) + "# changed\n"
    tests = {finding.proof.path for finding in findings.values() if finding.fixed and finding.reproduced}
    assert {file.path for file in result.edited} - {"shop.py"} == tests
    assert passes(repo, RUN_ALL)
    return list(findings.values())


def test_any_provers_and_fixers(tmp_path, model):
    findings = []
    for seed in SEEDS:
        (tmp_path / str(seed)).mkdir()
        try:
            findings += check(Repo.create(tmp_path / str(seed), forked=True), model, seed)
        except AssertionError as error:
            error.add_note(f"Seed {seed}: {draw(seed)}")
            raise
    # A product that proves and fixes nothing must not pass.
    assert sum(bool(finding.reproduced) for finding in findings) >= len(findings) / 4 > 0
    assert sum(bool(finding.fixed) for finding in findings) >= len(findings) / 4
