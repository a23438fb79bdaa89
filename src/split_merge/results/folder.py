"""The result folder. It travels between jobs as an artifact, so on reading nothing in it is taken on trust."""

import json
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from split_merge.git.command import Git
from split_merge.git.patches import make_patches, reproduces
from split_merge.model import limits
from split_merge.model.errors import SplitMergeError
from split_merge.model.files import Blob, Change
from split_merge.model.report import Mode
from split_merge.model.result import FullResult, Result
from split_merge.model.values import fingerprint, first_problem
from split_merge.process.scratch import scratch_space
from split_merge.render.changelog import ChangelogSetting, changelog
from split_merge.render.sarif import sarif

RESULT, PATCH, CHANGELOG, SARIF = "result.json", "changes.patch", "changelog.md", "findings.sarif"
_RUNS, _BLOBS, _DRAFT = "runs", "blobs", "result.json.new"
REJECTED = "rejected.patch"
NAMES = (RESULT, _DRAFT, PATCH, REJECTED, CHANGELOG, SARIF, _RUNS, _BLOBS)
_FIRST = ("format", "task", "kind", "passed", "head", "task_sha256", "selection_sha256", "shard", "digest", "error")


class BadFolder(SplitMergeError):
    pass


def result_json(result: Result) -> str:
    data = result.model_dump(by_alias=True)
    data = {**{key: data[key] for key in _FIRST}, **data}
    return json.dumps({**data, "checksum": fingerprint(data)}, indent=1) + "\n"


def new_folder() -> Path:
    """A place for a result that the user gave none for. It is not made until there is something to put in it."""
    return Path(tempfile.gettempdir()) / f"split-merge-result-{secrets.token_hex(4)}"


def clear_folder(folder: Path | None) -> None:
    """Make sure that the folder can be written, and that a run which dies leaves no earlier verdict in it."""
    if not folder:
        return
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    names = {path.name for path in folder.iterdir()}
    if names.intersection(NAMES) and _DRAFT not in names and not _is_result(folder / RESULT):
        raise SplitMergeError(
            f"{folder} is no result folder, and its {min(names.intersection(NAMES))} would be overwritten. Give --out "
            "a new or empty directory."
        )
    # The draft marks the folder as ours while it has no result.
    (folder / _DRAFT).unlink(missing_ok=True)
    (folder / _DRAFT).touch()
    for path in (folder / name for name in NAMES if name != _DRAFT):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def discard_folder(folder: Path) -> None:
    """Remove an earlier result, and its folder if that holds nothing else."""
    if not folder.is_symlink() and ((folder / _DRAFT).exists() or _is_result(folder / RESULT)):
        clear_folder(folder)
        (folder / _DRAFT).unlink()
        if not any(folder.iterdir()):
            folder.rmdir()


def _is_result(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b'"task_sha256"' in file.read(1000)


def write_folder(folder: Path, full: FullResult, setting: ChangelogSetting) -> None:
    """Fill a cleared folder. `result.json` comes last and whole, so a folder that has one is complete."""
    for name in (_RUNS, _BLOBS):
        (folder / name).mkdir(exist_ok=True)
    for name, content in _contents(full, setting):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode(errors="replace"))
    (folder / _DRAFT).replace(folder / RESULT)


def _contents(full: FullResult, setting: ChangelogSetting) -> Iterator[tuple[str, bytes | str]]:
    blobs = (blob for change in full.changes.values() for blob in (change.before, change.after) if blob)
    yield from ((f"{_BLOBS}/{blob.sha256}", blob.content) for blob in blobs)
    yield PATCH, b"".join(full.patches.values())
    for name, answer in full.reports.items():
        yield f"{_RUNS}/{name}.{'json' if answer.lstrip().startswith('{') else 'txt'}", answer
    yield from ((f"{_RUNS}/{name}.log", output) for name, output in full.outputs.items())
    if full.rejected_patch:
        yield REJECTED, full.rejected_patch
    yield CHANGELOG, changelog(full, setting)
    if full.result.kind == "review":
        yield SARIF, json.dumps(sarif(full.result), indent=1)
    yield _DRAFT, result_json(full.result)


async def read_folder(folder: Path, git: Git) -> FullResult:
    """Raises `BadFolder` unless the record, the blobs and the patch all agree."""
    result = _read_result(folder)
    if sum(path.lstat().st_size for path in (folder / _BLOBS).glob("*")) > 3 * limits.SELECTED_BYTES:
        raise BadFolder(f"{folder} holds more than a run can have written.")
    changes = {
        file.path: Change(
            file.path,
            _read_blob(folder, file.before_sha256, file.before_mode, file.path),
            _read_blob(folder, file.sha256, file.mode, file.path),
            file.sha256,
            file.message,
        )
        for file in result.edited
    }
    with scratch_space() as scratch:
        patches = await make_patches(changes.values(), git, scratch, result.renames)
        patch = _read(folder / PATCH, 3 * limits.SELECTED_BYTES) if (folder / PATCH).exists() else None
        if patch not in (None, b"".join(patches.values())) and not await reproduces(
            patch or b"", changes.values(), git, scratch
        ):
            raise BadFolder(f"{folder / PATCH} was altered: it does not give the verified files.")
    ids = {attempt.subagent_id for attempt in result.subagents} | set(result.config.checks)
    reports: dict[str, str] = {}
    outputs: dict[str, str] = {}
    for path in (path for path in (folder / _RUNS).glob("*") if path.stem in ids):
        text = _read(path, 4 * limits.REPORT_BYTES).decode(errors="replace")
        (outputs if path.suffix == ".log" else reports)[path.stem] = text
    rejected = _read(folder / REJECTED, 3 * limits.SELECTED_BYTES) if (folder / REJECTED).exists() else b""
    return FullResult(result, changes, patches, reports, outputs=outputs, rejected_patch=rejected)


def _read_result(folder: Path) -> Result:
    path = folder / RESULT
    if not path.exists():
        raise BadFolder(f"{folder} has no {RESULT}: it is no result folder, or its run never finished.")
    try:
        data = json.loads(_read(path, limits.RESULT_BYTES))
        if data["format"] != 1:
            raise BadFolder(f"{path} is of a format that this release does not know. Upgrade split-merge.")
        checksum = data.pop("checksum")
        result = Result.model_validate(data)
        sound = checksum == fingerprint(data) and (data["passed"], data["digest"]) == (result.passed, result.digest)
    except ValidationError as error:
        raise BadFolder(f"{path} is not a valid result: {first_problem(error)}.") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise BadFolder(f"{path} is not a result that split-merge wrote.") from None
    if not sound or len({file.path for file in result.files}) != len(result.files):
        raise BadFolder(f"{path} was altered: it does not agree with its own checksum, verdict or digest.")
    return result


def _read_blob(folder: Path, sha256: str | None, mode: Mode | None, path: str) -> Blob | None:
    if sha256 is None and mode is None:
        return None
    blob = Blob(_read(folder / _BLOBS / sha256, limits.FILE_BYTES), mode) if sha256 and mode else None
    if not blob or blob.sha256 != sha256:
        raise BadFolder(f"{folder} was altered: the content of {path} does not have the verified SHA-256.")
    return blob


def _read(path: Path, most: int) -> bytes:
    try:
        status = path.lstat()
        if not stat.S_ISREG(status.st_mode) or status.st_size > most:
            raise BadFolder(f"{path} is not a regular file of at most {most:,} bytes.")
        return path.read_bytes()
    except OSError as error:
        raise BadFolder(f"{path} cannot be read: {error.strerror}.") from None
