"""Hints at what the sandbox may have refused a command. It is a guess from the output, and so decides nothing."""

import re
from collections.abc import Callable
from pathlib import Path

_OFFLINE = re.compile(
    r"(?i)network is unreachable|name resolution|could(n't| not) resolve host|dns error|EAI_AGAIN|ENETUNREACH"
    r"|ENOTCACHED|GOPROXY=off|network (connectivity is|was) disabled|offline mode|--offline"
)
_LOGIN = re.compile(r"(?i)\bE40[134]\b|\b40[13]\W{1,3}(unauthorized|forbidden)|could not read username|\(publickey\)")
_READ_ONLY = re.compile(r"(?i)read-only file system|EROFS")
_MISSING = re.compile(r"(?im)^.{0,500}(no such file|not found|ENOENT|cannot open|bad interpreter|nonexistent).{0,500}")
_ABSOLUTE_PATH = re.compile(r"(?<![\w./:~])(?:/[\w.@+-]+){2,}")


def hint_at_refusal(output: str, *, network: bool, is_shown: Callable[[Path], bool]) -> str | None:
    """Say what may have been refused, in a clause.

    Whether a path exists outside is never looked up, since the answer would reach the pull request's author.
    """
    if not network and _OFFLINE.search(output):
        return "the sandbox gives it no network: fetch what it needs in `setup`, which has one"
    if _READ_ONLY.search(output):
        return "in the sandbox it may write only to its workspace, $HOME and $TMPDIR"
    if _LOGIN.search(output):
        return "the sandbox hides the logins and registries set in your home: pass a token, or a file's path, in `env`"
    paths = (path for line in _MISSING.finditer(output) for path in _ABSOLUTE_PATH.findall(line[0]))
    if hidden := next((path for path in paths if not is_shown(Path(path))), None):
        return f"the sandbox does not show {hidden}: commit it, have `setup` fetch it, or pass its path in `env`"
    return None
