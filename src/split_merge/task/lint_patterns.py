"""Mistakes in `include`, `exclude` and `require`. A pattern that matches nothing passes every pull request."""

import re
from collections.abc import Collection, Iterator, Sequence

from split_merge.git.selection import matcher, patterns_of
from split_merge.model.task import Task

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


def pattern_errors(task: Task, paths: Collection[str]) -> Iterator[str]:
    for key, patterns in (("include", task.include), ("require", task.require)):
        if patterns and not _positive(patterns):
            cure = "Name what to leave out under `exclude`, without the !" if key == "include" else "Put `*` first"
            yield f"{key}: a pattern with ! only takes back an earlier one, so this can match no file. {cure}."
        for pattern in _positive(patterns):
            if (hint := _misspelling(pattern)) and not _matches_any(pattern, paths):
                yield f"{key}: `{pattern}` can match no file. {hint}"
    if task.exclude and task.exclude[-1] in _EVERYTHING:
        yield f"exclude: `{task.exclude[-1]}` leaves out every file. Remove it, or follow it with patterns with !."


def pattern_warnings(task: Task, paths: Collection[str]) -> Iterator[str]:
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
