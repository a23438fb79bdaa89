"""Reading a task's command far enough to see the programs in it, also inside `sh -c`."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "ash")
_OPERATORS = "();<>|&\n"


class Script(NamedTuple):
    text: str
    arguments: Sequence[str]
    """The words after it. The first is `$0`."""


def script_of(command: Sequence[str]) -> Script | None:
    """The script that a command gives to `sh -c` or its like, which may follow a launcher such as `uv run`."""
    start = next((index for index, word in enumerate(command) if posixpath.basename(word) in _SHELLS), len(command))
    words, has_script = iter(command[start + 1 :]), False
    for word in words:
        if not word.startswith(("-", "+")):
            return Script(word, list(words)) if has_script else None
        has_script = has_script or bool(re.fullmatch(r"-[a-zA-Z]*c[a-zA-Z]*", word))
        if re.fullmatch(r"[-+][a-zA-Z]*[oO]", word):
            next(words, None)
    return None


def simple_commands(command: Sequence[str]) -> Iterator[Sequence[str]]:
    """The command without its script, if it has one, and then each command of that script."""
    if not (script := script_of(command)):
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
            yield from simple_commands(words)
            words = []
