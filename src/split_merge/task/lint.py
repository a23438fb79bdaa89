"""Finding the mistakes in a valid task that would make a run pass without doing its work.

These mistakes are not rules of the `Task` model, which also has to read the tasks of stored results.
"""

import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from split_merge.git.listing import Listing
from split_merge.git.selection import matcher, patterns_of
from split_merge.model.errors import SplitMergeError
from split_merge.model.task import COMMAND_KEYS, Task
from split_merge.process.command import FILES
from split_merge.process.environment import is_model_key

_EXAMPLE = """sh -c 'tool "$@"' - {files}"""
_ALL_ARGUMENTS = re.compile(r"\$\{?[@*]|\bshift\b|\bfor\s+\w+\s*(;|\n|do\b)")
_MISSPELLED_FILES = re.compile(r"(?i)(-[\w-]+=)?(?P<word>\{\{? ?\w*(files?|filenames?) ?\}\}?)")
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "ash")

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
    return list(dict.fromkeys([*_unused_agents(task), *_withheld_variables(task), *_pattern_warnings(task, paths)]))


def reject_mistakes(task: Task, paths: Collection[str]) -> None:
    """Raise `SplitMergeError` for what cannot be meant in a repository with these paths."""
    if errors := [*_command_errors(task), *_pattern_errors(task, paths)]:
        raise SplitMergeError("\n".join(dict.fromkeys(errors)))


def _command_errors(task: Task) -> Iterator[str]:
    """Find the commands whose files would never reach the tool."""
    gets_one_file = task.bucket_files == 1 and not (task.companions or task.atomic)
    for key in COMMAND_KEYS:
        for command in task.commands(key):
            if lost := _lost_files(command, gets_one_file=gets_one_file or key == "reproduce"):
                yield f"{key}: {lost} Write {_EXAMPLE}"
            if not task.packages and any(re.search(r"(?<!\$)\{package\}", word) for word in command):
                yield f"{key}: {{package}} needs the key `packages`, which names the files that mark a package."
            for word in _misspelled_files(command):
                yield f"{key}: {word} is not a word that split-merge fills in. Write {FILES}."


def _misspelled_files(command: Sequence[str]) -> list[str]:
    """Find the words such as `{file}`, in a command or in its shell script. `xargs -I` gives them a meaning."""
    script = _script_of(command)
    words = [*command, *re.split(r"""[\s"'|;&]+""", script.text if script else "")]
    if "xargs" in words:
        return []
    found = (_MISSPELLED_FILES.fullmatch(word) for word in words if word != FILES)
    return [match["word"] for match in found if match]


def _unused_agents(task: Task) -> Iterator[str]:
    for role in task.agents:
        if role not in task.roles:
            yield f"agents: this task runs no {role}, so `{task.agents[role]}` is not used."


def _withheld_variables(task: Task) -> Iterator[str]:
    """Find the names in `env` that no command will see. A driver program does get them, so it needs no warning."""
    if task.command or not task.has_commands:
        return
    for name in filter(is_model_key, task.env):
        yield (
            f"env: {name} counts as a model key, so your commands do not get it. If it is a key for something else, "
            "pass it under a name that does not end in _API_KEY."
        )


def _lost_files(command: Sequence[str], *, gets_one_file: bool) -> str | None:
    """Say why a shell script would not get all of `{files}`, if it would not."""
    script = _script_of(command)
    if not script or FILES not in script.arguments:
        return None
    position = script.arguments.index(FILES)
    numbers = {int(number) for number in re.findall(r"\$\{?(\d)", script.text)}
    if position == 0 and 0 not in numbers:
        return "the shell takes the word after its script for its own name, $0, so the first file would be left out."
    if position in numbers and not _ALL_ARGUMENTS.search(script.text) and not gets_one_file:
        return f"the script reads only ${position}, but {FILES} stands for many files."
    return None


class _Script(NamedTuple):
    text: str
    arguments: Sequence[str]
    """The words after the script. The first is `$0`."""


def _script_of(command: Sequence[str]) -> _Script | None:
    """Find the script that a command gives to `sh -c` or its like, which may follow a launcher such as `uv run`."""
    start = next((index for index, word in enumerate(command) if posixpath.basename(word) in _SHELLS), len(command))
    words, has_script = iter(command[start + 1 :]), False
    for word in words:
        if not word.startswith(("-", "+")):
            return _Script(word, list(words)) if has_script else None
        has_script = has_script or bool(re.fullmatch(r"-[a-zA-Z]*c[a-zA-Z]*", word))
        if re.fullmatch(r"[-+][a-zA-Z]*[oO]", word):
            next(words, None)
    return None


def _pattern_errors(task: Task, paths: Collection[str]) -> Iterator[str]:
    """Find mistakes in `include`, `exclude` and `require`. A pattern that matches nothing passes every change."""
    for key, patterns in (("include", task.include), ("require", task.require)):
        if patterns and not _positive(patterns):
            cure = "Name what to leave out under `exclude`, without the !" if key == "include" else "Put `*` first"
            yield f"{key}: a pattern with ! only takes back an earlier one, so this can match no file. {cure}."
        for pattern in _positive(patterns):
            hint = _misspelling(pattern)
            if hint and not _matches_any(pattern, paths):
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
            # People often leave out files that are not there yet.
            selects = key != "exclude" and bare == pattern
            if (hint or selects) and not _matches_any(bare, paths):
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
    for guess in guesses:
        if guess != pattern and _matches_any(guess, paths):
            return f"Did you mean `{guess}`?"
    return ""
