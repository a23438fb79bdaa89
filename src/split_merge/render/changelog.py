"""The changelog: a run's result as Markdown, for the comment, the job summary and `changelog.md`."""

from split_merge.model.markup import code, prose
from split_merge.model.result import FullResult
from split_merge.render.document import Part, Rank, paragraph, written
from split_merge.render.edits import changes, how_to_apply
from split_merge.render.failures import failures, skipped
from split_merge.render.findings import findings
from split_merge.render.frame import footer, heading
from split_merge.render.funnel import funnel
from split_merge.render.overview import glyph, totals, verdict
from split_merge.render.setting import Setting
from split_merge.render.subagents import subagents

__all__ = ["Setting", "changelog", "verdict"]

_NOWHERE = Setting()


def changelog(full: FullResult, setting: Setting = _NOWHERE, limit: int | None = None) -> str:
    """At most `limit` bytes of UTF-8, for any limit from 2,000 up. The verdict always stays."""
    result = full.result
    parts: list[Part] = [
        heading(glyph(result), result.task, verdict(result, committed=setting.committed)),
        paragraph(prose(result.unchecked) if result.unchecked else " · ".join(totals(result)), Rank.SUMMARY),
        *(paragraph(text, Rank.SUMMARY) for text in setting.delivery),
        *(paragraph(f"> {prose(notice)}", Rank.CAUSE) for notice in result.notices),
        failures(result),
        *findings(result, setting.repository_url),
        *funnel(result, setting.repository_url),
        subagents(result),
        changes(full),
        skipped(result),
        *how_to_apply(result, None if setting.committed else setting.apply_command),
        footer(setting, result.head, f"digest {code(result.digest[:12])}"),
    ]
    return written(parts, limit, rest="All of it is in `changelog.md` in the result folder.")
