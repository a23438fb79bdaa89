"""Writing and reading a result folder. A folder travels between jobs as an artifact, so reading checks all of it."""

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

RESULT = "result.json"
PATCH = "changes.patch"
REJECTED = "rejected.patch"
CHANGELOG = "changelog.md"
SARIF = "findings.sarif"
_RUNS = "runs"
_BLOBS = "blobs"
# `result.json` is written under this name first. Until then, the empty draft marks the folder as a result folder.
_DRAFT = "result.json.new"
NAMES = (RESULT, _DRAFT, PATCH, REJECTED, CHANGELOG, SARIF, _RUNS, _BLOBS)
"""Everything that a run writes into its folder."""

# These keys open `result.json`, where a person and `_is_result` see them first.
_FIRST = ("format", "task", "kind", "passed", "head", "task_sha256", "selection_sha256", "shard", "digest", "error")
_MOST_PATCH_BYTES = 3 * limits.SELECTED_BYTES


class BadFolder(SplitMergeError):
    """A folder is not a result folder, or is not as its run left it."""


def result_json(result: Result) -> str:
    """Return the text of `result.json`, with its checksum."""
    data = result.model_dump(by_alias=True)
    data = {key: data[key] for key in _FIRST} | data
    return json.dumps({**data, "checksum": fingerprint(data)}, indent=1) + "\n"


def new_folder() -> Path:
    """Choose a temporary path for a result folder. The folder is not made until there is something to put in it."""
    return Path(tempfile.gettempdir()) / f"split-merge-result-{secrets.token_hex(4)}"


def clear_folder(folder: Path | None) -> None:
    """Make the folder, and remove any earlier result from it, so that a run which dies leaves no old verdict."""
    if not folder:
        return
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    present = {path.name for path in folder.iterdir()}.intersection(NAMES)
    if present and _DRAFT not in present and not _is_result(folder / RESULT):
        raise SplitMergeError(
            f"{folder} is no result folder, and its {min(present)} would be overwritten. Give --out "
            "a new or empty directory."
        )
    # The draft is removed first, since it could be a link.
    (folder / _DRAFT).unlink(missing_ok=True)
    (folder / _DRAFT).touch()
    for name in NAMES:
        path = folder / name
        if name == _DRAFT:
            continue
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
    """Yield the path and the content of each file of the folder."""
    for change in full.changes.values():
        for blob in filter(None, (change.before, change.after)):
            yield f"{_BLOBS}/{blob.sha256}", blob.content
    yield PATCH, b"".join(full.patches.values())
    for name, answer in full.reports.items():
        extension = "json" if answer.lstrip().startswith("{") else "txt"
        yield f"{_RUNS}/{name}.{extension}", answer
    for name, output in full.outputs.items():
        yield f"{_RUNS}/{name}.log", output
    if full.rejected_patch:
        yield REJECTED, full.rejected_patch
    yield CHANGELOG, changelog(full, setting)
    if full.result.kind == "review":
        yield SARIF, json.dumps(sarif(full.result), indent=1)
    yield _DRAFT, result_json(full.result)


async def read_folder(folder: Path, git: Git) -> FullResult:
    """Read a result folder. Raises `BadFolder` unless `result.json`, the blobs and the patch all agree."""
    result = _read_result(folder)
    changes = _read_changes(folder, result)
    with scratch_space() as scratch:
        patches = await make_patches(changes.values(), git, scratch, result.renames)
        if (folder / PATCH).exists():
            patch = _read(folder / PATCH, _MOST_PATCH_BYTES)
            # Another version of git may spell the same changes differently.
            if patch != b"".join(patches.values()) and not await reproduces(patch, changes.values(), git, scratch):
                raise BadFolder(f"{folder / PATCH} was altered: it does not give the verified files.")
    reports, outputs = _read_runs(folder, result)
    rejected = _read(folder / REJECTED, _MOST_PATCH_BYTES) if (folder / REJECTED).exists() else b""
    return FullResult(result, changes, patches, reports, outputs=outputs, rejected_patch=rejected)


def _read_changes(folder: Path, result: Result) -> dict[str, Change]:
    if sum(path.lstat().st_size for path in (folder / _BLOBS).glob("*")) > _MOST_PATCH_BYTES:
        raise BadFolder(f"{folder} holds more than a run can have written.")
    changes = {}
    for file in result.edited:
        before = _read_blob(folder, file.before_sha256, file.before_mode, file.path)
        after = _read_blob(folder, file.sha256, file.mode, file.path)
        changes[file.path] = Change(file.path, before, after, file.sha256, file.message)
    return changes


def _read_runs(folder: Path, result: Result) -> tuple[dict[str, str], dict[str, str]]:
    """Return what each subagent answered, and what each subagent's program and each check printed."""
    names = {attempt.subagent_id for attempt in result.subagents} | set(result.config.checks)
    reports, outputs = {}, {}
    for path in (folder / _RUNS).glob("*"):
        if path.stem not in names:
            continue
        text = _read(path, 4 * limits.REPORT_BYTES).decode(errors="replace")
        if path.suffix == ".log":
            outputs[path.stem] = text
        else:
            reports[path.stem] = text
    return reports, outputs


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
        intact = checksum == fingerprint(data) and data["passed"] == result.passed and data["digest"] == result.digest
    except ValidationError as error:
        raise BadFolder(f"{path} is not a valid result: {first_problem(error)}.") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise BadFolder(f"{path} is not a result that split-merge wrote.") from None
    if not intact or len({file.path for file in result.files}) != len(result.files):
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
