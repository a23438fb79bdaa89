"""Keeping the values of secrets out of everything that a run writes."""

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import unquote

from split_merge.model.files import Blob, Change, as_text
from split_merge.model.task import Task
from split_merge.process.environment import is_model_key

_SECRET_NAME = re.compile(r"(^|_)(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|AUTH|PAT)(_|$)", re.I)
_URL_LOGIN = re.compile(r"://([^/:@\s]*):?([^/@\s]*)@")
_SHORT, _LONG = 8, 16


class Secrets:
    def __init__(self, variables: Mapping[str, str], passed_on: Collection[str] = ()) -> None:
        """`passed_on` names the variables that the task hands to its children."""
        found = {
            spelling
            for name, value in variables.items()
            for secret in _secrets_in(name, value.strip(), name in passed_on)
            for spelling in (secret, json.dumps(secret)[1:-1])
        }
        self._values = sorted(found, key=len, reverse=True)

    def add(self, secret: str) -> None:
        """Take in a token that was obtained during the run."""
        self._values = sorted(filter(None, {*self._values, secret}), key=len, reverse=True)

    def redact(self, text: str, mask: str = "***") -> str:
        for value in self._values:
            text = text.replace(value, mask)
        return text

    def redact_json(self, value: Any, mask: str = "***") -> Any:
        if isinstance(value, dict):
            return {key: self.redact_json(item, mask) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.redact_json(item, mask) for item in value]
        return self.redact(value, mask) if isinstance(value, str) else value

    def redact_task(self, task: Task) -> Task:
        """The task as a result may show it: a workflow can put a secret into an input."""
        # A word, unlike stars, is still valid as a pattern, a name or a path.
        return Task.model_validate(self.redact_json(task.model_dump(), "REDACTED"))

    def leaked_by(self, changes: Iterable[Change]) -> str | None:
        """The first path that holds a secret. The old content counts too, since the patch and the blobs hold it."""
        return next((c.path for c in changes if self.found_in(c.after) or self.found_in(c.before)), None)

    def found_in(self, blob: Blob | None) -> bool:
        if not blob or not self._values:
            return False
        texts = (as_text(blob.content), blob.content.decode(errors="replace"))
        return any(value in text for value in self._values for text in texts)


def _secrets_in(name: str, value: str, passed_on: bool) -> Iterator[str]:
    for user, password in _URL_LOGIN.findall(value):
        # Without a password, a long user name is a token.
        if _is_distinctive(password) or (not password and len(user) >= _LONG):
            yield from {password or user, unquote(password or user)}
    # A key in base64 may start with a slash too, but not with the name of a real directory.
    if (top := re.match(r"/[^/]+", value)) and os.path.lexists(top[0]):
        return
    if is_model_key(name) or name in ("GITHUB_TOKEN", "GH_TOKEN") or (passed_on and _SECRET_NAME.search(name)):
        secret = _is_distinctive(value)
    else:
        suspect = _SECRET_NAME.search(name) or (passed_on and not re.search(r"\s", value))
        secret = bool(suspect) and len(value) >= _LONG
    if secret:
        yield value
        # The parts of a key file or a list of headers may turn up alone.
        yield from re.findall(r"[\w+/=.-]{24,}", value) if re.search(r"\s", value) else ()


def _is_distinctive(value: str) -> bool:
    """A test database's password of `postgres` must not fail every edit that has that word in it."""
    return len(value) >= (_LONG if value.isalpha() and value.islower() else _SHORT)
