"""The `.git` that a workspace's tools see. It answers as the checkout's would, but has no credentials or hooks."""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from split_merge.git.settings import Settings

# Every other setting could name a program to run, or hold a token.
_COPIED = re.compile(
    r"core\.(autocrlf|eol|whitespace|abbrev)|user\.(name|email)|branch\..+\.(remote|merge)"
    r"|remote\..+\.(url|fetch|promisor|partialclonefilter)"
)


def copy_settings(repository: Path, settings: Settings, head: str) -> None:
    """Give a new repository the checkout's refs and harmless settings, with `HEAD` at the commit `head`."""
    packed = "".join(f"{oid} {name}\n" for name, oid in settings.refs.items())
    (repository / "packed-refs").write_bytes(os.fsencode(packed))
    for name, target in settings.symbolic_refs.items():
        (repository / name).parent.mkdir(parents=True, exist_ok=True)
        (repository / name).write_bytes(os.fsencode(f"ref: {target}\n"))
    if settings.refs.get(settings.symbolic_refs.get("HEAD", "")) != head:
        (repository / "HEAD").write_text(f"{head}\n")
    (repository / "info/exclude").write_bytes(settings.excludes)
    (repository / "info/attributes").write_bytes(settings.local_attributes + b"* -filter\n")
    with (repository / "config").open("ab") as config:
        config.writelines(_config_entry(key, value) for key, value in _safe_config(settings))


def restore(repository: Path, saved: Path) -> None:
    """Replace a `.git`, except for its index, with the `saved` `.git` in which `setup` may have fetched tags."""
    index = (repository / "index").rename(saved.with_name("fresh-index"))
    shutil.rmtree(repository)
    shutil.copytree(saved, repository, symlinks=True, copy_function=_link_or_copy)
    index.replace(repository / "index")


def _link_or_copy(source: str, target: str) -> None:
    """Hard-link a git object, since objects are large and never change. Copy any other file."""
    if re.search(r"/objects/(pack|[0-9a-f]{2})/[^/]+$", source):
        os.link(source, target)
    else:
        shutil.copy2(source, target)


def _safe_config(settings: Settings) -> Iterator[tuple[str, str]]:
    """Yield the settings that are safe to copy. A remote's URL loses its credentials, and cannot be pushed to."""
    for key, value in settings.config:
        if not _COPIED.fullmatch(key) or "://" in key:
            continue
        yield key, re.sub(r"^((?!ssh:)[\w+]+://)[^/]*@", r"\1", value)
        if key.endswith(".url"):
            yield f"{key.removesuffix('.url')}.pushurl", os.devnull


def _config_entry(key: str, value: str) -> bytes:
    section, _, rest = key.partition(".")
    subsection, _, name = rest.rpartition(".")
    header = f"{section} {_in_quotes(subsection)}" if subsection else section
    return os.fsencode(f"[{header}]\n{name} = {_in_quotes(value)}\n")


def _in_quotes(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
