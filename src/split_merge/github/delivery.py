"""What every way of delivering shares: which edits may go out, and how to say what became of them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

from split_merge.model.errors import HARMLESS_TO_EDITS
from split_merge.model.files import Change, hash_of
from split_merge.model.markup import code
from split_merge.model.result import FullResult, Result
from split_merge.model.values import first_few
from split_merge.render.changelog import ChangelogSetting
from split_merge.render.words import clipped

NAMES_SHOWN, NAME_LIMIT = 20, 200


@dataclass(frozen=True)
class Published:
    delivery: tuple[str, ...] = ()
    """What became of the edits or findings, as Markdown paragraphs."""
    warnings: tuple[str, ...] = ()
    """Plain text for the log. It may hold file names and GitHub's own words."""
    committed: bool = False
    threads: Mapping[str, str] = field(default_factory=dict)
    """The address of each finding's thread, by the finding's name."""

    def then(self, later: "Published") -> "Published":
        threads = {**self.threads, **later.threads}
        committed = self.committed or later.committed
        return Published(self.delivery + later.delivery, self.warnings + later.warnings, committed, threads)

    def added_to(self, setting: ChangelogSetting) -> ChangelogSetting:
        delivery = setting.delivery + self.delivery
        return replace(setting, delivery=delivery, committed=self.committed, threads=self.threads)


class Refusal(Exception):
    """The work stays in the patch. `reason` is our own words; `names` are the files or branches that it is about."""

    def __init__(self, reason: str, names: Iterable[str] = ()) -> None:
        super().__init__(reason)
        self.reason = reason
        self.names = sorted(names)

    def __str__(self) -> str:
        return self._with(str)

    @property
    def markdown(self) -> str:
        return self._with(code)

    def _with(self, show: Callable[[str], str]) -> str:
        names = first_few(self.names, NAMES_SHOWN, lambda name: show(clipped(name, NAME_LIMIT)))
        return f"{self.reason}: {names}" if names else self.reason


def has_utf8_name(path: str) -> bool:
    """JSON, and so the API, cannot spell any other."""
    return not any("\ud800" <= character <= "\udfff" for character in path)


def check_result(result: Result, head: str) -> None:
    if result.head != head:
        raise Refusal("the result is for another commit than this event's")
    if result.shard:
        raise Refusal("the result is one shard's, and the shards must be merged first")
    if result.error and result.error.kind not in HARMLESS_TO_EDITS:
        raise Refusal(f"the run ended in `{result.error.kind}`, which leaves its work unverified")


def verified_changes(full: FullResult) -> list[Change]:
    """The changes that the changelog lists, and no others, each still the bytes that were verified."""
    changes, altered = [], []
    for file in full.result.edited:
        change = full.changes.get(file.path)
        listed = (file.path, file.before_sha256, file.sha256)
        if change and change.intact and (change.path, hash_of(change.before), change.pinned) == listed:
            changes.append(change)
        else:
            altered.append(file.path)
    if altered:
        raise Refusal("these edits are not the ones that were verified", altered)
    return changes
