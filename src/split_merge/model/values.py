"""The base class of the validated models, the field types that they share, and small helpers for hashes and lists."""

import hashlib
import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, ClassVar, Self, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError


class Value(BaseModel):
    # Building a validator costs start-up time, and most commands need few of them.
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


class Packable(Value):
    """A value that is kept, hidden, in a pull request's comment."""

    most_unpacked_bytes: ClassVar[int]

    def _packed(self) -> str:
        """Compress the value and encode it as base64, which is safe in an HTML comment."""
        return b64encode(zlib.compress(json.dumps(self.model_dump(exclude_defaults=True)).encode(), 9)).decode()

    @classmethod
    def unpack(cls, text: str) -> Self | None:
        """Read a packed value. Return None if the text is empty or damaged."""
        try:
            data = zlib.decompressobj().decompress(b64decode(text), cls.most_unpacked_bytes)
            return cls.model_validate(json.loads(data))
        except (ValueError, RecursionError, zlib.error):
            return None


Shape = TypeVar("Shape", bound=BaseModel)


def check_path(path: str) -> str:
    """Accept only a relative, normalised path that stays inside a work tree."""
    parts = path.split("/")
    if path.startswith("/"):
        raise ValueError(f"{path!r} is not relative to the repository")
    if "\0" in path or any(part in ("", ".", "..") for part in parts):
        raise ValueError(f"{path!r} is not a normalised path")
    if any(part.lower() == ".git" for part in parts):
        raise ValueError(f"{path!r} is under .git")
    return path


def _check_owned_path(path: str) -> str:
    if path.startswith("~"):
        raise ValueError(f"{path!r} starts with ~")
    return check_path(path)


RepoPath = Annotated[str, AfterValidator(check_path)]
"""Any path that a repository may hold. Bytes that are not UTF-8 are lone surrogates, as `os.fsdecode` gives them."""

OwnedPath = Annotated[str, AfterValidator(_check_owned_path)]
"""A path that a subagent may own, and so one that no program could take for a home directory."""

Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
CommitId = Annotated[str, Field(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})$")]
Count = Annotated[int, Field(ge=0)]
Amount = Annotated[float, Field(ge=0)]


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def fingerprint(value: object) -> str:
    """Return the SHA-256 of a JSON value in one canonical spelling."""
    return sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode())


def first_problem(error: ValidationError) -> str:
    problem = error.errors(include_url=False)[0]
    where = ".".join(map(str, problem["loc"]))
    message = problem["msg"].removeprefix("Value error, ")
    return f"{where}: {message}" if where else message


def first_few(names: Sequence[str], most: int, show: Callable[[str], str] = str) -> str:
    """Name a few things in a sentence, and count the rest."""
    shown = ", ".join(map(show, names[:most]))
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def some_of(names: Iterable[str], most: int = 5) -> str:
    """Name the first few things in sorted order, and count the rest."""
    return first_few(sorted(names), most)


def dollars(amount: float) -> str:
    """Write an amount in cents, or with more digits if it is less than a cent."""
    return f"${amount:.4f}" if 0 < amount < 0.01 else f"${amount:,.2f}"
