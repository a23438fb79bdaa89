"""A task that would pass without doing its work is refused or warned of, and one that only looks odd is not."""

import pytest

from split_merge import Task
from split_merge.git.listing import Listing
from split_merge.git.selection import patterns_of
from split_merge.git.store import Entry
from split_merge.model.errors import SplitMergeError
from split_merge.task.lint import lint_task

PATHS = ["README.md", "docs/a.md", "src/pkg/a.py", "web/app/(shop|cart)/page.tsx", "web/$ID.tsx", ".github/ci.yml"]


def lint(deleted=(), **keys):
    entries = dict.fromkeys(PATHS, Entry("100644", "0" * 40))
    return lint_task(Task(prompt="Do it.", **keys), Listing(dict.fromkeys(deleted), {}, None, entries))


@pytest.mark.parametrize("key", ["include", "require"])
@pytest.mark.parametrize(
    ("patterns", "cause"),
    [
        (["!docs/**"], "only takes back"),
        (["!docs/**", "!*.md"], "only takes back"),
        ([r"\.py$"], "regular expression"),
        (["*.md", "^src/"], "regular expression"),
        (["src/.*.py"], "regular expression"),
        (["*.(py|md)"], "regular expression"),
        (["src|docs"], "no alternatives"),
        (["'*.py'"], "quotes"),
        ('["*.py", "src"]', "quotes"),
        ("- src\n- docs", "dash"),
        (["# Python"], "comment"),
        ([":!docs"], "pathspec"),
        (["../src"], "from the repository's root"),
        (["."], "from the repository's root"),
        (["$SOURCES/"], "No variable"),
    ],
)
def test_a_pattern_that_can_match_nothing_is_refused(key, patterns, cause):
    with pytest.raises(SplitMergeError, match=f"{key}: .*{cause}"):
        lint(**{key: patterns})


def test_excluding_everything_is_refused():
    with pytest.raises(SplitMergeError, match="leaves out every file"):
        lint(exclude=["docs", "**"])


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"include": ["*.go"]}, "`*.go` matches no file in the repository."),
        ({"include": ["*.md", ".py"]}, "Did you mean `*.py`?"),
        ({"include": ["src/*.py"]}, "Did you mean `src/**/*.py`?"),
        ({"include": ["pkg/a.py"]}, "Did you mean `**/pkg/a.py`?"),
        ({"include": ["src docs"]}, "several patterns"),
        ({"include": ["!docs", "*.md"]}, "`!docs` has no effect"),
        ({"include": ["*.py"], "exclude": ["src"]}, "leave no file"),
        ({"include": ["*.py", "!*.py"]}, "leave no file"),
        ({"exclude": [r"\.md$"]}, "regular expression"),
        ({"exclude": ["!src"]}, "has no effect"),
        ({"require": ["auth/"]}, "matches no file"),
        ({"include": ["*.py"], "require": ["docs"]}, "select none of its files"),
    ],
)
def test_a_pattern_that_has_no_effect_here_is_warned_of(keys, words):
    (warning,) = lint(**keys)

    assert words in warning


def test_patterns_that_work_pass_in_silence():
    include = ["*.py", "web/app/(shop|cart)/", "$ID.tsx", ".*", "*.gone", "!vendor"]

    assert lint(["a.gone"], include=include, exclude=["node_modules", "*.min.js"], require=["src"]) == []
    assert lint(exclude=["*", "!*.py"]) == []


@pytest.mark.parametrize("key", ["command", "fix", "check", "no_new_errors"])
@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("""sh -c 'tool "$@"' {files}""", "first file would be left out"),
        ("""uv run /bin/bash -euo pipefail -c 'tool "$@"' {files}""", "first file would be left out"),
        ("bash -lc tool {files}", "first file would be left out"),
        ("""sh -c 'tool "$1"' - {files}""", r"reads only \$1"),
        ("""sh -c 'tool "$0"' {files}""", r"reads only \$0"),
        ("tool {file}", "{file} is not a word"),
        ("tool {FILES}", "{FILES} is not a word"),
        ("tool {{file}}", "{{file}} is not a word"),
        ("tool --input={file}", "{file} is not a word"),
        ("sed -i s/a/b/ {file}", "{file} is not a word"),
        ("jq . {staged_files}", "{staged_files} is not a word"),
        ("""sh -c 'cd src && tool "{file}"|cat'""", "{file} is not a word"),
        ("tsc -p {package}/tsconfig.json", "needs the key `packages`"),
    ],
)
def test_a_command_that_would_miss_its_files_is_refused(key, command, cause):
    with pytest.raises(SplitMergeError, match=f"{key.replace('_', '-')}: .*{cause}"):
        lint(**{key: command}, driver="command" if key == "command" else "claude")


@pytest.mark.parametrize(
    "command",
    [
        """sh -c 'tool "$@"' - {files}""",
        """sh -c 'tool "$0" "$@"' {files}""",
        """sh -c 'for f; do awk "{print $1}" "$f"; done' sh {files}""",
        """sh -c 'while [ "$1" ]; do tool "$1"; shift; done' - {files}""",
        """sh -c 'tool ${file} "${HOME}/x" {a,b}; { true; }'""",
        "sh lint.sh {files}",
        "awk {print} {files}",
        "awk -F , {print} {files}",
        "jq -e {path} {files}",
        "grep -L {name} {files}",
        r"find . -name *.py -exec tool {} +",
        "sh -c 'ls | xargs -I{file} tool {file}'",
        "git diff HEAD^{tree} @{upstream}",
        "pylint --msg-template={path} {files}",
        "docker inspect --format {{.Id}} {{end}}",
        """python -c 'print(f"{file}")' {files}""",
        "tsc -p {package}/tsconfig.json",
    ],
)
def test_braces_and_scripts_that_work_pass(command):
    assert lint(check=command, packages=["package.json"]) == []


def test_a_script_may_read_one_file_if_buckets_hold_one():
    assert lint(check="""sh -c 'tool "$1"' - {files}""", bucket_files=1) == []


def test_a_script_that_reproduces_a_finding_gets_one_file():
    assert lint(kind="review", reproduce="""sh -c 'tool "$1"' - {files}""") == []


def test_an_agent_file_for_a_role_that_never_runs_is_named():
    assert lint(agents={"prover": "p.md"}) == ["agents: this task runs no prover, so `p.md` is not used."]


def test_a_variable_that_no_command_will_get_is_named():
    (warning,) = lint(verify="pytest", env=["STRIPE_API_KEY", "STRIPE_KEY"])

    assert warning.startswith("env: STRIPE_API_KEY counts as a model key, so your commands do not get it.")
    assert lint(verify="pytest", driver="command", command="agent {files}", env=["CODEX_API_KEY"]) == []
    assert lint(env=["GATEWAY_API_KEY"]) == []


@pytest.mark.parametrize(
    ("pattern", "path"),
    [
        ("app/[id]/page.tsx", "app/[id]/page.tsx"),
        ("app/[user-id]/**", "app/[user-id]/page.tsx"),
        ("app/[[...slug]]/**", "app/[[...slug]]/a/page.tsx"),
        ("app/(shop)/[id]/*.[jt]sx", "app/(shop)/[id]/page.tsx"),
        ("[id].tsx", "pages/[id].tsx"),
        ("docs/what?.md", "docs/what?.md"),
        ("data/a[1].csv", "data/a[1].csv"),
        ("data/a[1].csv", "data/a1.csv"),
        ("data/a[.csv", "data/a[.csv"),
    ],
)
def test_a_pattern_that_spells_a_real_path_matches_that_path(pattern, path):
    def selects(**keys):
        return list(filter(patterns_of(Task(prompt="Do it.", **keys)), [path, "app/other/page.tsx"]))

    assert selects(include=[pattern]) == [path]
    assert selects(exclude=[pattern]) == selects(include=["*", f"!{pattern}"]) == ["app/other/page.tsx"]
    assert lint([path], require=[pattern]) == []
