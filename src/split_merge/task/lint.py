"""Finding the mistakes in a valid task that would make a run pass without doing its work.

They are not rules of the `Task` model, which also has to read the tasks of stored results.
"""

import posixpath
import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from split_merge.git.listing import Listing
from split_merge.git.selection import matcher, patterns_of
from split_merge.model.errors import SplitMergeError
from split_merge.model.task import BUCKET_STEPS, COMMAND_KEYS, Task
from split_merge.process.command import FILES

_EXAMPLE = """sh -c 'tool "$@"' - {files}"""
_ALL_ARGUMENTS = re.compile(r"\$\{?[@*]|\bshift\b|\bfor\s+\w+\s*(;|\n|do\b)")
# A whole argument or a part of a path, perhaps as an option's value. That leaves out ${VAR}, HEAD^{tree} and @{u}.
_PLACEHOLDER = re.compile(
    r"(?:(?P<option>-[\w-]+)=)?[\w./-]*(?P<word>\{\{? ?(?P<name>[A-Za-z][\w-]*) ?\}\}?)[\w./{}-]*"
)
_FILE_WORD = re.compile(r"(?i)\w*(files?|paths?|filenames?|inputs?)")
# The first operand of each is a program or a pattern, in which braces have a meaning of their own.
_TAKES_PROGRAM = re.compile(r"[gmn]?awk|(go)?jq|jaq|yq|sed|perl|[ef]?grep|rg|sd|printf|echo")
_TEMPLATE_OPTION = re.compile(r"-[\w-]*(format|template|pattern|query|regexp?)[\w-]*|-[Ice]")
_PROJECT = r"\.\.?(/\S*)?(\[\S*\])?"
_COPIES = re.compile(
    rf"\bpip[\d.x]* install( \S+)* (?<!-e )(?<!--editable )(?<!-r )(?<!-c )(?!\S+\.txt( |$)){_PROJECT}( |$)"
    r"|\bsetup\.py (install|build|bdist\w*)( |$)|\buv sync .*--no-editable|\b(uv|poetry|hatch|-m) build\b"
    r"|\bcargo install .*--path|\bgo install \.|\bdocker (compose )?build\b|^cp (\S+ )*-[a-zA-Z]*[rRa]|^rsync "
)
_BUILDS = re.compile(
    r"\b(npm|pnpm|yarn|bun|turbo|nx)( \S+)* (build|compile)\b|\btsc\b|^make( -\S+| all| build)*$|\bcmake --build"
    r"|\b(cargo|go|dotnet|swift) build\b|\b(mvnw?|gradlew?)( \S+)* (install|package|compile|build|assemble)\b"
)
# Their tests build again what has changed.
_REBUILDS = ("make", "cargo", "go", "dotnet", "swift", "mvn", "mvnw", "gradle", "gradlew", "turbo", "nx")

_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "ash")
_OPERATORS = "();<>|&\n"

# These apply only to a pattern that matches no file, since a name may really hold such characters.
_MISSPELLINGS = {
    r"^#": "A pattern that starts with # is a comment; write \\# for the character.",
    r"^\^|\$$|\\\.|\(.*\|.*\)|(^|/)\.[*+]\.\w+$|\w\.\+": (
        "It looks like a regular expression; write a gitignore-style pattern, such as `*.py` or `src/`."
    ),
    r"\||[@+!]\(": "Gitignore-style patterns have no alternatives; list each on its own.",
    r"""^(['"`]).*\1$|^\[['"]|^['"]|['"]\]?$|^- """: "Its quotes, brackets or dash count as part of the name.",
    r"^:[(!^/]": "It looks like a git pathspec; write a gitignore-style pattern, and use `exclude` to leave out.",
    r"(^|/)\.\.(/|$)|/\.(/|$)|//|^~/|^[./]$": "Write paths from the repository's root, without `.`, `..` or `~`.",
    r"\$\{?[A-Z_{]": "No variable is expanded in a pattern.",
}
_EVERYTHING = {"*", "**", "/*", "/**", "**/*"}


def lint_task(task: Task, listing: Listing) -> list[str]:
    """Raise `SplitMergeError` for what cannot be meant, and return warnings about what probably is not."""
    paths = {*listing.entries, *listing.paths, *listing.old_names.values()}
    reject_mistakes(task, paths)
    return list(dict.fromkeys([*_command_warnings(task), *_pattern_warnings(task, paths)]))


def reject_mistakes(task: Task, paths: Collection[str]) -> None:
    """Raise `SplitMergeError` for what cannot be meant in a repository with these paths."""
    if errors := [*_command_errors(task), *_pattern_errors(task, paths)]:
        raise SplitMergeError("\n".join(dict.fromkeys(errors)))


def _command_errors(task: Task) -> Iterator[str]:
    """Files that never reach the tool, and words in braces that nothing fills in."""
    for key in COMMAND_KEYS:
        for command in task.commands(key):
            if lost := _lost_files(command, task):
                yield f"{key}: {lost} Write {_EXAMPLE}"
            for words in _simple_commands(command):
                yield from (f"{key}: {_explain_word(word)}" for word in _unknown_words(words, task))


def _command_warnings(task: Task) -> Iterator[str]:
    """Warn of a `setup` that builds or copies the code."""
    checks = [words for key in (*BUCKET_STEPS, "verify") for c in task.commands(key) for words in _simple_commands(c)]
    lines = [" ".join(words) for words in checks]
    if not checks or any(_COPIES.search(line) or _BUILDS.search(line) for line in lines):
        return
    rebuilders = {posixpath.basename(words[0]) for words in checks}.intersection(_REBUILDS)
    for words in (words for command in task.commands("setup") for words in _simple_commands(command)):
        line = " ".join(words)
        if _COPIES.search(line) or (_BUILDS.search(line) and posixpath.basename(words[0]) not in rebuilders):
            yield (
                f"setup: `{line}` builds or copies the code once, before any edit, so a check that uses the result "
                "tests the old code. Install in editable mode (`pip install -e .`), or build in `check` or `verify`."
            )


def _lost_files(command: Sequence[str], task: Task) -> str | None:
    """Why a shell script would not get all of `{files}`, if it would not."""
    script = _script_of(command)
    if not script or FILES not in script.arguments:
        return None
    position = script.arguments.index(FILES)
    numbers = {int(number) for number in re.findall(r"\$\{?(\d)", script.text)}
    if position == 0 and 0 not in numbers:
        return "the shell takes the word after its script for its own name, $0, so the first file would be left out."
    one_at_a_time = task.bucket_files == 1 and not (task.companions or task.atomic)
    if position in numbers and not _ALL_ARGUMENTS.search(script.text) and not one_at_a_time:
        return f"the script reads only ${position}, but {FILES} stands for many files."
    return None


def _unknown_words(words: Sequence[str], task: Task) -> Iterator[str]:
    known = {FILES, *(["{package}"] if task.packages else [])}
    # As in `xargs -I {name}`.
    known |= set(re.findall(r"(?:^| )(?:-I ?|--replace[= ])(\{\w+\})", " ".join(words)))
    has_program = awaits_program = False
    for previous, word in zip(("", *words), words, strict=False):
        is_program = awaits_program and not word.startswith("-")
        awaits_program = awaits_program and not is_program
        if _TAKES_PROGRAM.fullmatch(posixpath.basename(word)):
            has_program = awaits_program = True
        if not (found := _PLACEHOLDER.fullmatch(word)) or found["word"] in known or is_program:
            continue
        if _TEMPLATE_OPTION.fullmatch(found["option"] or previous) and found["name"] != "package":
            continue
        if _FILE_WORD.fullmatch(found["name"]) or not (has_program or found["word"].startswith("{{")):
            yield found["word"]


def _explain_word(word: str) -> str:
    if word == "{package}":
        return "{package} needs the key `packages`, which names the files that mark a package."
    return (
        f"{word} is not a word that split-merge fills in; it knows {FILES}, and {{package}} with `packages`. If the "
        "braces are meant for the program, move the command into a script."
    )


class _Script(NamedTuple):
    text: str
    arguments: Sequence[str]
    """The words after it. The first is `$0`."""


def _script_of(command: Sequence[str]) -> _Script | None:
    """The script that a command gives to `sh -c` or its like, which may follow a launcher such as `uv run`."""
    start = next((index for index, word in enumerate(command) if posixpath.basename(word) in _SHELLS), len(command))
    words, has_script = iter(command[start + 1 :]), False
    for word in words:
        if not word.startswith(("-", "+")):
            return _Script(word, list(words)) if has_script else None
        has_script = has_script or bool(re.fullmatch(r"-[a-zA-Z]*c[a-zA-Z]*", word))
        if re.fullmatch(r"[-+][a-zA-Z]*[oO]", word):
            next(words, None)
    return None


def _simple_commands(command: Sequence[str]) -> Iterator[Sequence[str]]:
    """The command without its script, if it has one, and then each command of that script."""
    if not (script := _script_of(command)):
        yield command
        return
    yield [word for word in command if word != script.text]
    lexer = shlex.shlex(script.text.replace("\\\n", " "), posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace, lexer.whitespace_split = " \t\r", True
    try:
        tokens = list(lexer)
    except ValueError:
        # A here-document may hold a lone quote. If it is a mistake, the shell will say so.
        return
    words: list[str] = []
    for token in (*tokens, ";"):
        if token.strip(_OPERATORS):
            words.append(token)
        elif token and words:
            yield from _simple_commands(words)
            words = []


def _pattern_errors(task: Task, paths: Collection[str]) -> Iterator[str]:
    """Mistakes in `include`, `exclude` and `require`. A pattern that matches nothing passes every pull request."""
    for key, patterns in (("include", task.include), ("require", task.require)):
        if patterns and not _positive(patterns):
            cure = "Name what to leave out under `exclude`, without the !" if key == "include" else "Put `*` first"
            yield f"{key}: a pattern with ! only takes back an earlier one, so this can match no file. {cure}."
        for pattern in _positive(patterns):
            if (hint := _misspelling(pattern)) and not _matches_any(pattern, paths):
                yield f"{key}: `{pattern}` can match no file. {hint}"
    if task.exclude and task.exclude[-1] in _EVERYTHING:
        yield f"exclude: `{task.exclude[-1]}` leaves out every file. Remove it, or follow it with patterns with !."


def _pattern_warnings(task: Task, paths: Collection[str]) -> Iterator[str]:
    for key, patterns in (("include", task.include), ("exclude", task.exclude), ("require", task.require)):
        if patterns and patterns[0].startswith("!"):
            yield f"{key}: `{patterns[0]}` has no effect, since a pattern with ! only takes back an earlier one."
        for pattern in patterns:
            bare = pattern.removeprefix("!")
            hint = _misspelling(bare)
            # It is usual to leave out what is not there yet.
            if (hint or (key != "exclude" and bare == pattern)) and not _matches_any(bare, paths):
                yield f"{key}: `{pattern}` matches no file in the repository. {hint or _near_miss(bare, paths)}".strip()
    if task.exclude or len(_positive(task.include)) < len(task.include):
        included = matcher(_positive(task.include) or ["*"])
        if not any(map(patterns_of(task), paths)) and any(map(included, paths)):
            yield "`include` and `exclude` together leave no file of the repository."
    for pattern in _positive(task.require):
        required = list(filter(matcher([pattern]), paths))
        if required and not any(map(patterns_of(task), required)):
            yield f"require: `{pattern}` has no effect, since `include` and `exclude` select none of its files."


def _positive(patterns: Sequence[str]) -> list[str]:
    return [pattern for pattern in patterns if not pattern.startswith("!")]


def _matches_any(pattern: str, paths: Collection[str]) -> bool:
    return any(map(matcher([pattern]), paths))


def _misspelling(pattern: str) -> str | None:
    return next((hint for sign, hint in _MISSPELLINGS.items() if re.search(sign, pattern)), None)


def _near_miss(pattern: str, paths: Collection[str]) -> str:
    if re.search(r"\s", pattern):
        return "If it is several patterns, put each on a line of its own."
    deeper = re.sub(r"/\*{1,2}(?=[^/*]+$)", "/**/*", pattern)
    guesses = (f"*.{pattern.lstrip('.')}", deeper, f"**/{pattern.lstrip('/')}", pattern.rstrip("/"), pattern.lower())
    found = (guess for guess in guesses if guess != pattern and _matches_any(guess, paths))
    return next((f"Did you mean `{guess}`?" for guess in found), "")
