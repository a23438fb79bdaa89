"""The few keys of a task that publishing needs, read from the base branch with no checkout.

They are read even from a file that does not load, since that is when the override label is most needed.
"""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from github import UnknownObjectException

from split_merge.github.client import Fault, GitHubClient
from split_merge.github.job import Job
from split_merge.github.terms import Terms
from split_merge.model.errors import SplitMergeError
from split_merge.model.trigger import Trigger
from split_merge.task.task_file import DEFAULT_FILES, named_task_file
from split_merge.task.yaml_file import Keys, read_keys

_KEYS = ("name", "deliver", "override-label", "waivers")


def read_terms(
    job: Job | None, trigger: Trigger | None, config: Path | None, inputs: Mapping[str, Any], name: str | None
) -> tuple[Terms, str | None]:
    """Return the task's terms, and perhaps a warning. The job's `inputs` count before the base's file."""
    given = {key: inputs[key] for key in _KEYS if key in inputs}
    if name:
        given["name"] = name
    empty_file = Keys(str(config), {}, {}) if config else None
    if not (job and job.token and trigger and trigger.conversation and trigger.base):
        return _terms(empty_file, given), None
    if config and config.is_absolute():  # Such as in an action that wraps this one. Git does not have it.
        with suppress(OSError):
            return _terms(_keys(config.read_bytes(), str(config)), given), None
    name = given.get("name")
    try:
        with GitHubClient(job) as client:
            for file in _files(client, trigger.base, _task_paths(config, inputs, name)):
                if config or name in (None, _terms(file, {}).name):
                    return _terms(file, given), None
    except Fault as fault:
        if "waivers" not in given:
            cure = fault.cure("contents: read") or "Run the job again."
            warning = f"The base's task cannot be read, so the author may not dismiss findings: {fault}. {cure}"
            return _terms(empty_file, {**given, "waivers": "reviewers"}), warning
    return _terms(empty_file, given), None


def _task_paths(config: Path | None, inputs: Mapping[str, Any], name: str | None) -> list[str]:
    """Return the files that may hold the task, the likeliest first."""
    if config:
        return [posixpath.normpath(config)]
    if "prompt" in inputs:
        return []
    if name:
        return [named_task_file(name), *DEFAULT_FILES]
    return list(DEFAULT_FILES)


def _terms(file: Keys | None, given: Mapping[str, str]) -> Terms:
    keys = {**(file.values if file else {}), **given}
    # A bad `deliver` or `waivers` may be why the task does not load, so an unknown value gets the safer meaning.
    deliver = "none" if keys.get("deliver", "").lower() == "none" else "comment"
    waivers = keys.get("waivers", "writers").lower()
    if waivers not in ("anyone", "writers"):
        waivers = "reviewers"
    return Terms.from_keys(file, {**given, "deliver": deliver, "waivers": waivers})


def _files(client: GitHubClient, base: str, paths: Sequence[str]) -> Iterator[Keys]:
    for path in paths:
        content = client.persist(partial(_content, client, base, path))
        if content is not None:
            yield _keys(content, path)


def _keys(content: bytes, path: str) -> Keys:
    values = _values(content, path)
    return Keys(path, {key: values[key] for key in _KEYS if isinstance(values.get(key), str)}, {})


def _content(client: GitHubClient, base: str, path: str) -> bytes | None:
    try:
        file = client.repository.get_contents(path, base)
        return None if isinstance(file, list) else file.decoded_content
    except UnknownObjectException:
        return None


def _values(content: bytes, path: str) -> dict[str, object]:
    """Read a file's keys. If the file as a whole does not parse, read each top-level line by itself."""
    with suppress(SplitMergeError):
        return read_keys(content, path).values
    values: dict[str, object] = {}
    for line in re.findall(rb"(?m)^\w.*", content):
        with suppress(SplitMergeError):
            values |= read_keys(line, path).values
    return values
