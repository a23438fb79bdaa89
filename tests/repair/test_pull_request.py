"""What a repair learns of the change, and which repairs take the change back."""

import difflib
import json

import pytest

from split_merge.edit.manifests import is_lock_file
from split_merge.model.files import Blob, Change
from split_merge.repair.brief import write_brief
from split_merge.repair.dependencies import read_versions
from split_merge.repair.keep_change import find_reversals
from split_merge.repair.pull_request import PullRequestChange

POM = """<project xmlns="http://maven.apache.org/POM/4.0.0"><properties><log.version>2.0.9</log.version></properties>
<dependencies><dependency><groupId>org.slf4j</groupId><artifactId>api</artifactId><version>${log.version}</version>
</dependency></dependencies></project>"""


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("web/package.json", '\ufeff{"devDependencies": {"old": "npm:@a/b@^1"}}', {"@a/b": {"^1"}}),
        ("package.json", '{"overrides": {"a": {".": "1", "b": "2"}}}', {"a": {"1"}, "b": {"2"}}),
        (
            "package-lock.json",
            '{"packages": {"": {"version": "9"}, "node_modules/a": {"version": "2"},'
            ' "node_modules/b/node_modules/a": {"version": "1"}, "node_modules/own": {"link": true}}}',
            {"a": {"1", "2"}},
        ),
        ("package.json", '{"overrides": {"a@>=2": "1", "p@1>@s/b": "2"}}', {"a": {"1"}, "@s/b": {"2"}}),
        ("package.json", '{"resolutions": {"**/a": "1", "@p/q/@s/b": "2"}}', {"a": {"1"}, "@s/b": {"2"}}),
        ("api/requirements/base.txt", "Django==5.0\n", {"django": {"5.0"}}),
        ("package-lock.json", '{"dependencies": {"a": {"version": "1"}}}', {"a": {"1"}}),
        ("pnpm-lock.yaml", "packages:\n  '@a/b@1.2.0': {}\n  /c@2.0(d@1): {}\n", {"@a/b": {"1.2.0"}, "c": {"2.0"}}),
        ("yarn.lock", '"@a/b@^1", "@a/b@^1.1":\r\n  version "1.2.0"\r\n', {"@a/b": {"1.2.0"}}),
        ("uv.lock", '[[package]]\nname = "a-b"\nversion = "2.1"\n[[package]]\nname = "own"\n', {"a-b": {"2.1"}}),
        ("pyproject.toml", "[project]\ndependencies = [\"A_b[x]>=2; os_name == 'nt'\"]\n", {"a-b": {">=2"}}),
        ("requirements-dev.txt", "-r x.txt\n# c\nFlask==3.0 \\\n  --hash=sha256:1\n", {"flask": {"3.0"}}),
        ("Cargo.toml", '[dependencies]\nold = { package = "rand", version = "0.8" }\n', {"rand": {"0.8"}}),
        ("go.mod", "go 1.22\nrequire (\n\ta.org/jwt/v5 v5.1.0 // indirect\n)\n", {"a.org/jwt": {"v5.1.0"}}),
        ("pom.xml", POM, {"org.slf4j:api": {"2.0.9"}}),
        ("Gemfile.lock", "GEM\n  specs:\n    rack (3.0.1)\n      base64 (>= 0)\n", {"rack": {"3.0.1"}}),
        ("package.json", "{<<<<<<< HEAD", {}),
        ("package.json", '{"dependencies": []}', {}),
        ("pom.xml", "<project", {}),
    ],
)
def test_versions_are_read_from_each_kind_of_file(path, text, expected):
    assert read_versions(path, text.encode()) == expected


def manifest(overrides=None, **dependencies):
    return json.dumps({"dependencies": dependencies, "overrides": overrides or {}}, indent=2)


def lock(**versions):
    return json.dumps(
        {"packages": {f"node_modules/{name}": {"version": version} for name, version in versions.items()}}
    )


def changes(old, new):
    def blob(text):
        return None if text is None else Blob(text.encode())

    return [Change.between(path, blob(old.get(path)), blob(text)) for path, text in new.items()]


def patches(old, new):
    def diff(path):
        sides = ((files.get(path) or "").splitlines() for files in (old, new))
        return "\n".join(difflib.unified_diff(*sides, path, path, lineterm="")).encode() + b"\n"

    return {path: diff(path) for path in new}


def propose(base, change, description=""):
    head = base | change
    manifests = {"package.json": read_versions("package.json", head.get("package.json", "").encode())}
    shown = {path: text for path, text in change.items() if not is_lock_file(path)}
    return PullRequestChange(changes(base, change), patches(base, shown), manifests, description)


def undoing(base, change, repair):
    head = base | change
    return find_reversals(propose(base, change), changes(head, repair), patches(head, repair))


BASE = {"package.json": manifest(a="^1.0.0", b="^1.0.0"), "package-lock.json": lock(a="1.0.0", b="1.0.0", c="1.0.0")}
MAJOR = {"package.json": manifest(a="^2.0.0", b="^1.0.0"), "package-lock.json": lock(a="2.0.0", b="1.0.0")}
LOCK_ONLY = {"package-lock.json": lock(a="1.5.0", b="1.0.0", c="1.3.0")}


def test_the_brief_has_exact_versions_also_when_only_the_lock_file_changed():
    brief = write_brief(propose(BASE, LOCK_ONLY))
    assert "a: 1.0.0 -> 1.5.0\nc: 1.0.0 -> 1.3.0 (indirect)\n" in brief and "node_modules" not in brief


def test_among_several_locked_versions_the_manifest_says_which_one_moved():
    def nested(top, inner):
        return json.dumps({"packages": {"node_modules/a": {"version": top}, "b/node_modules/a": {"version": inner}}})

    base, change = {"package-lock.json": nested("1.0.0", "2.3.0")}, {"package-lock.json": nested("2.0.0", "1.0.0")}
    assert "a: ^1.0.0 -> ^2.0.0\n" in write_brief(propose(BASE | base, MAJOR | change))


def test_the_brief_marks_the_description_and_drops_the_bots_footer():
    notes = 'Bump a\r\n\r\n<a href="https://example.com">v2</a> renames `go`.\r\n\r\nDependabot will resolve conflicts'
    brief = write_brief(propose(BASE, MAJOR, notes))
    assert '+    "a": "^2.0.0"' in brief and "conflicts" not in brief
    assert "Bump a\n\nv2 renames `go`.\n</description-" in brief.partition("someone else's words")[2]


def test_release_notes_may_have_a_heading_that_renovates_footer_has_too():
    notes = "### Configuration\n\n`go` is renamed.\n\n### Configuration\n\n\N{CALENDAR} **Schedule**: At any time."
    brief = write_brief(propose(BASE, MAJOR, notes))
    assert "`go` is renamed." in brief and "Schedule" not in brief


def test_a_huge_file_does_not_push_the_manifest_out_of_the_brief():
    brief = write_brief(propose(BASE, {"data.txt": "line\n" * 20_000, **MAJOR}, "word " * 20_000))
    assert '"a": "^2.0.0"' in brief and 'It also changes "data.txt"' in brief and len(brief) < 25_000


@pytest.mark.parametrize(
    ("change", "repair"),
    [
        (MAJOR, {"package.json": BASE["package.json"]}),
        (MAJOR, {"package.json": manifest(a="^1.9.0", b="^1.0.0")}),
        (MAJOR, {"package.json": manifest(b="^1.0.0")}),
        (MAJOR, {"package.json": manifest(a="^2.0.0", b="^1.0.0", old="npm:a@1")}),
        (MAJOR, {"sub/package.json": manifest(a="1.0.0")}),
        (LOCK_ONLY, {"package.json": manifest(a="1.4.0", b="^1.0.0")}),
        (LOCK_ONLY, {"package.json": manifest({"c": "1.0.0"}, a="^1.0.0", b="^1.0.0")}),
        (LOCK_ONLY, {"package.json": manifest({"c": "<1.3.0"}, a="^1.0.0", b="^1.0.0")}),
        (LOCK_ONLY, {"package-lock.json": lock(a="1.5.0", b="1.0.0", c="1.2.0")}),
    ],
)
def test_going_back_to_an_older_version_is_found(change, repair):
    assert "the change brings" in undoing(BASE, change, repair)[0]


@pytest.mark.parametrize(
    ("change", "repair"),
    [
        (MAJOR, {"package.json": manifest(a="^2.0.0", b="^3.0.0"), "package-lock.json": lock(a="2.0.1", b="3.0.0")}),
        (MAJOR, {"package.json": manifest(a="^2.0.0", b="^1.0.0", c="^1.0.0")}),
        (LOCK_ONLY, {"package.json": manifest(a="^1.0.0", b="^1.0.0", c="^1.3.0")}),
        (LOCK_ONLY, {"package-lock.json": lock(a="1.5.0", b="1.0.0", c="1.10.0")}),
    ],
)
def test_raising_or_adding_other_packages_is_allowed(change, repair):
    assert undoing(BASE, change, repair) == []


def test_a_package_that_the_change_removes_may_not_come_back_in_any_version():
    removal = {"package.json": manifest(b="^1.0.0")}
    assert "removes a" in undoing(BASE, removal, {"package.json": manifest(b="^1.0.0", a="^1.2.0")})[0]


@pytest.mark.parametrize(
    ("path", "old", "new", "repaired", "is_undone"),
    [
        ("build.gradle", "api 'a:b:1.0.0'", "api 'a:b:2.0.0'", "api 'a:b:1.9.0'", True),
        ("build.gradle", "api 'a:b:1.0.0'", "api 'a:b:2.0.0'", "api 'a:b-core:2.0.0'", False),
        ("setup.py", "needs = ['a<2']", "needs = ['a<3']", "needs = ['a<2.0']", True),
        ("setup.py", "needs = ['a<2']", "needs = ['a<3']", "needs = ['a<3', 'b>=1']", False),
        ("gradle.properties", "kotlin=1.9.0", "kotlin=2.0.0", "kotlin=1.9.25", True),
        ("a.py", "size = 10", "size = 12", "size = 11", False),
    ],
)
def test_an_older_version_is_found_in_a_file_of_any_format(path, old, new, repaired, is_undone):
    assert bool(undoing({path: old}, {path: new}, {path: repaired})) == is_undone


OLD = "def rate():\n    return 20\n\ndef legacy():\n    pass\n"
RENAMED = OLD.replace("rate", "tax_rate")
GUARDED = OLD.replace("    return", "    check(limt)\n    return")


@pytest.mark.parametrize(
    ("head", "repaired", "is_undone"),
    [
        (RENAMED, OLD, True),
        (RENAMED, OLD.replace("def rate", "# Keep the name.\ndef rate"), True),
        (RENAMED, RENAMED.replace("tax_rate()", "tax_rate(country=None)"), False),
        (GUARDED, OLD, True),
        (GUARDED, GUARDED.replace("limt", "limit"), False),
        (OLD.partition("\ndef legacy")[0], OLD, True),
        (None, OLD, True),
        (OLD + "import os\n", "import os\n" + OLD, False),
    ],
)
def test_reversing_a_persons_edit_is_found_and_correcting_it_is_allowed(head, repaired, is_undone):
    assert bool(undoing({"a.py": OLD}, {"a.py": head}, {"a.py": repaired})) == is_undone
