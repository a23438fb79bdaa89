"""A plan as plain text."""

from collections import Counter
from collections.abc import Iterator, Sequence

from split_merge.model.markup import one_line, printable
from split_merge.model.preview import Places, PlannedBucket, Preview
from split_merge.model.values import dollars, some_of
from split_merge.render.advice import SKIP_REASONS
from split_merge.render.words import counted

_MOST_ROWS = 40


def plan_text(plan: Preview) -> str:
    lines = _rules(plan)
    if plan.before:
        lines.append(f"`before` changes {counted(len(plan.before), 'file')}.")
    if plan.places is not None:
        lines += _places(plan.places)
    lines += [*_buckets(plan), *_left_out(plan), _cost(plan)]
    if plan.matrix:
        lines.append(f"Shards: {' '.join(plan.matrix['shard'])}")
    lines += [f"warning: {notice}" for notice in plan.notices]
    return printable("\n".join(lines))


def _buckets(plan: Preview) -> Iterator[str]:
    paths = {path for bucket in plan.buckets for path in bucket.paths}
    yield (
        f"{plan.task}: {counted(len(paths), 'file')} to run in {counted(len(plan.buckets), 'bucket')}, "
        f"{len(plan.cached):,} cached, {len(plan.skipped):,} skipped"
    )
    width = max((len(bucket.subagent_id) for bucket in plan.buckets), default=0)
    for bucket in plan.buckets[:_MOST_ROWS]:
        yield _row(bucket, width)
    if len(plan.buckets) > _MOST_ROWS:
        yield f"  and {len(plan.buckets) - _MOST_ROWS:,} more; --json lists them all"


def _left_out(plan: Preview) -> Iterator[str]:
    for reason, number in Counter(str(file.reason) for file in plan.skipped).most_common():
        yield f"Skipped {counted(number, 'file')}: {SKIP_REASONS.get(reason, reason)}"
    for file in plan.failed[:_MOST_ROWS]:
        yield f"Would fail ({file.reason}): {one_line(file.path)}. {file.message}"


def _cost(plan: Preview) -> str:
    if plan.cost_usd is None:
        return f"Cost: no forecast, since {plan.cost_basis}"
    return f"Cost: roughly {dollars(plan.cost_usd)} of a budget of {dollars(plan.budget_usd)} ({plan.cost_basis})"


def _places(files: Sequence[Places]) -> Iterator[str]:
    def totals(group: Sequence[Places]) -> str:
        return f"{counted(sum(file.count for file in group), 'place')} in {counted(len(group), 'file')}"

    yield f"`find` names {totals(files)}."
    for part in sorted({file.part for file in files if file.part}):
        yield f"  {one_line(part)}: {totals([file for file in files if file.part == part])}"


def _rules(plan: Preview) -> list[str]:
    if not plan.rules:
        return []
    rules = sorted(plan.rules, key=lambda rule: (not rule.files, -rule.bytes))[:_MOST_ROWS]
    width = max(len(one_line(rule.path)) for rule in rules)
    lines = ["Rules, each with its size, how many of the selected files it governs, and where it applies:"]
    for rule in rules:
        reach = one_line(rule.applies_to) or "not applied; name it in `rules` to enforce it"
        severity = f" ({rule.severity})" if rule.severity else ""
        size = f"{max(rule.bytes / 1000, 0.1):>5.1f} kB  {counted(len(rule.files), 'file'):>11}"
        lines.append(f"  {one_line(rule.path):<{width}}  {size}  {reach}{severity}")
    if len(plan.rules) > len(rules):
        lines.append(f"  and {len(plan.rules) - len(rules):,} more; --json lists them all")
    for rule in rules:
        if rule.unread_links:
            lines.append(
                f"{one_line(rule.path)} links to {one_line(some_of(rule.unread_links, 10))}, which "
                f"{'was' if len(rule.unread_links) == 1 else 'were'} not read. To enforce a file, name it in `rules`."
            )
    if plan.ungoverned:
        lines.append(f"No rule governs {counted(len(plan.ungoverned), 'file')}: {one_line(some_of(plan.ungoverned))}")
    return lines


def _row(bucket: PlannedBucket, width: int) -> str:
    count = counted(len(bucket.paths), "file")
    concern = f"  ({one_line(bucket.concern)})" if bucket.concern else ""
    return f"  {bucket.subagent_id:<{width}}  {count:>9}  {one_line(some_of(bucket.paths, 2))}{concern}"
