"""Mistakes in a task's commands: files that never reach the tool, unknown words, and a `setup` that builds."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from split_merge.model.task import BUCKET_STEPS, COMMAND_KEYS, Task
from split_merge.task.lint_shell import script_of, simple_commands

_FILES = "{files}"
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


def command_errors(task: Task) -> Iterator[str]:
    for key in COMMAND_KEYS:
        for command in task.commands(key):
            if lost := _lost_files(command, task):
                yield f"{key}: {lost} Write {_EXAMPLE}"
            for words in simple_commands(command):
                yield from (f"{key}: {_explain(word)}" for word in _unknown_words(words, task))


def command_warnings(task: Task) -> Iterator[str]:
    checks = [words for key in (*BUCKET_STEPS, "verify") for c in task.commands(key) for words in simple_commands(c)]
    lines = [" ".join(words) for words in checks]
    if not checks or any(_COPIES.search(line) or _BUILDS.search(line) for line in lines):
        return
    rebuilders = {posixpath.basename(words[0]) for words in checks}.intersection(_REBUILDS)
    for words in (words for command in task.commands("setup") for words in simple_commands(command)):
        line = " ".join(words)
        if _COPIES.search(line) or (_BUILDS.search(line) and posixpath.basename(words[0]) not in rebuilders):
            yield (
                f"setup: `{line}` builds or copies the code once, before any edit, so a check that uses the result "
                "tests the old code. Install in editable mode (`pip install -e .`), or build in `check` or `verify`."
            )


def _lost_files(command: Sequence[str], task: Task) -> str | None:
    """Why a shell script would not get all of `{files}`, if it would not."""
    script = script_of(command)
    if not script or _FILES not in script.arguments:
        return None
    position = script.arguments.index(_FILES)
    numbers = {int(number) for number in re.findall(r"\$\{?(\d)", script.text)}
    if position == 0 and 0 not in numbers:
        return "the shell takes the word after its script for its own name, $0, so the first file would be left out."
    one_at_a_time = task.bucket_files == 1 and not (task.companions or task.atomic)
    if position in numbers and not _ALL_ARGUMENTS.search(script.text) and not one_at_a_time:
        return f"the script reads only ${position}, but {_FILES} stands for many files."
    return None


def _unknown_words(words: Sequence[str], task: Task) -> Iterator[str]:
    known = {_FILES, *(["{package}"] if task.packages else [])}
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


def _explain(word: str) -> str:
    if word == "{package}":
        return "{package} needs the key `packages`, which names the files that mark a package."
    return (
        f"{word} is not a word that split-merge fills in; it knows {_FILES}, and {{package}} with `packages`. If the "
        "braces are meant for the program, move the command into a script."
    )
