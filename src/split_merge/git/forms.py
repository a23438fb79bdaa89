"""Converting between a file as git stores it and as a checkout has it: line endings and `working-tree-encoding`.

Filters are not run. One may decrypt secrets or download gigabytes, and a pull request could choose the files.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from split_merge.git.attributes import read_attributes
from split_merge.git.settings import Settings
from split_merge.git.store import Entry, Store

_NAMES = ("text", "crlf", "eol", "working-tree-encoding")
_TRUE = ("true", "yes", "on", "1")


@dataclass(frozen=True)
class Form:
    """How a checkout's file differs from the stored one."""

    crlf: bool
    encoding: str | None = None
    """Git's name for it. A final `-BOM` asks for a byte order mark."""

    def checked_out(self, stored: bytes) -> bytes | None:
        """The bytes that a checkout has. None for content that is to stay as it is, since it would not convert back."""
        if self.crlf and (b"\r" in stored or b"\0" in stored):
            return None
        content = stored.replace(b"\n", b"\r\n") if self.crlf else stored
        if self.encoding and content:
            try:
                content = (self._mark + content.decode()).encode(self._codec)
            except (UnicodeError, LookupError):
                return None
        return content if self.stored(content) == stored else None

    def stored(self, content: bytes) -> bytes:
        """The bytes that git would store. What is not in the right encoding stays as it is, for the audit to find."""
        if self.encoding:
            try:
                content = content.decode(self._codec).removeprefix(self._mark).encode()
            except (UnicodeError, LookupError):
                return content
        return content.replace(b"\r\n", b"\n") if self.crlf and b"\0" not in content else content

    @property
    def _codec(self) -> str:
        return str(self.encoding).upper().removesuffix("-BOM")

    @property
    def _mark(self) -> str:
        return "\N{BYTE ORDER MARK}" if str(self.encoding).upper().endswith("-BOM") else ""


async def may_convert(store: Store, files: Mapping[str, Entry], settings: Settings) -> bool:
    """Whether any path could have a form, given the `.gitattributes` in `files`. In most repositories none has."""
    rules = [settings.user_attributes, settings.local_attributes]
    if files:
        rules += [content async for _, _, content in store.contents(entry.oid for entry in files.values())]
    return _text_is_crlf(settings) or bool(re.search(rb"eol=crlf|working-tree-encoding", b"".join(rules)))


async def find_forms(
    store: Store, files: Mapping[str, Entry], paths: Collection[str], settings: Settings
) -> dict[str, Form]:
    """The form of each of `paths` that git converts, by the user's settings and the `.gitattributes` in `files`."""
    attributes = await read_attributes(store, files, paths, _NAMES, settings)
    text_is_crlf, autocrlf = _text_is_crlf(settings), settings.value("core.autocrlf") in _TRUE
    forms = {path: _form(attributes.get(path, {}), text_is_crlf=text_is_crlf, autocrlf=autocrlf) for path in paths}
    return {path: form for path, form in forms.items() if form.crlf or form.encoding}


def _text_is_crlf(settings: Settings) -> bool:
    autocrlf = settings.value("core.autocrlf")
    return autocrlf in _TRUE or (autocrlf != "input" and settings.value("core.eol") == "crlf")


def _form(attributes: Mapping[str, str], *, text_is_crlf: bool, autocrlf: bool) -> Form:
    text, eol = attributes.get("text") or attributes.get("crlf"), attributes.get("eol")
    if text == "unset":
        crlf = False
    elif eol in ("lf", "crlf"):
        crlf = eol == "crlf"
    else:
        crlf = text_is_crlf if text in ("set", "auto") else autocrlf and text != "input"
    encoding = attributes.get("working-tree-encoding", "")
    return Form(crlf, None if encoding.upper() in ("", "SET", "UNSET", "UTF-8", "UTF8") else encoding)
