"""What a checkout's git knows beyond its commits: configuration, refs, and the rules that are not tracked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from split_merge.git.checkout import Checkout

_REFS = ("refs/heads", "refs/tags", "refs/remotes", "refs/notes")


@dataclass(frozen=True)
class Settings:
    config: Sequence[tuple[str, str]] = field(repr=False)
    """In git's order, so a later value outranks an earlier one."""
    refs: Mapping[str, str]
    symbolic_refs: Mapping[str, str]
    """`HEAD` is among them unless it is detached."""
    excludes: bytes
    """The user's own ignore rules, followed by those of `.git/info/exclude`."""
    user_attributes: bytes
    """These rank below any `.gitattributes`."""
    local_attributes: bytes
    """Those of `.git/info/attributes`, which rank above."""

    @classmethod
    async def read(cls, checkout: Checkout) -> Self:
        listed = (record.partition("\n") for record in await checkout.git.records("config", "-z", "--list"))
        config = [(key, value if has_value else "true") for key, has_value, value in listed]
        refs, symbolic_refs = {}, {}
        lines = await checkout.git.line("for-each-ref", "--format=%(HEAD):%(objectname):%(refname):%(symref)", *_REFS)
        for current, oid, name, target in (line.split(":") for line in lines.split("\n") if line):
            if target:
                symbolic_refs[name] = target
            else:
                refs[name] = oid
                if current == "*":
                    symbolic_refs["HEAD"] = name
        values, info = dict(config), checkout.common / "info"
        excludes = _user_file(values.get("core.excludesfile"), "ignore", checkout) + _lines_in(info / "exclude")
        attributes = _user_file(values.get("core.attributesfile"), "attributes", checkout)
        return cls(config, refs, symbolic_refs, excludes, attributes, _lines_in(info / "attributes"))

    def value(self, key: str) -> str:
        """A setting in lower case; empty if it is not set."""
        return dict(self.config).get(key, "").lower()


def _user_file(configured: str | None, default_name: str, checkout: Checkout) -> bytes:
    env = checkout.git.env
    name = f"{env.get('XDG_CONFIG_HOME', '~/.config')}/git/{default_name}" if configured is None else configured
    return _lines_in(checkout.root / (env.get("HOME", "") + name[1:] if name.startswith("~/") else name))


def _lines_in(path: Path) -> bytes:
    try:
        return path.read_bytes() + b"\n"
    except OSError:
        # git does without such a file too.
        return b""
