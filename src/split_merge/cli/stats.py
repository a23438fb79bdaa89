"""`split-merge stats`."""

import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import click

from split_merge.cli import options as shared
from split_merge.github.client import GitHubClient
from split_merge.github.job import Job
from split_merge.github.runner import print_json
from split_merge.render.words import counted
from split_merge.replay.report import print_markdown
from split_merge.replay.stats import Stats, find_repository, read_pulls
from split_merge.run.options import Options
from split_merge.run.shutdown import until_interrupted
from split_merge.task.task_file import DEFAULT_FILES, name_despite_errors


@click.command()
@click.option("--since", default="30d", metavar="AGE", help="Days or weeks, or a date. [default: 30d]")
@click.option("--cases", type=shared.PATH, metavar="FILE", help="Write what was fixed or dismissed as cases.")
@click.option("--name", metavar="TASK", help="The task. [default: that of .github/split-merge.yml]")
@click.option("--author", metavar="LOGIN", help="Who posts its comments. [default: github-actions[bot], or you]")
@shared.json_option
@click.pass_obj
def stats(environ: Mapping[str, str], /, since: str, cases: Path | None, name: str | None, **flags: Any) -> None:
    """Count what each rule raised on GitHub, and what people did about it. It needs GH_TOKEN or GITHUB_TOKEN."""
    start = _parse_since(since)
    job, root = until_interrupted(lambda: _locate(Options(environ)))
    files = ((path, (root / path).read_bytes()) for path in DEFAULT_FILES if (root / path).is_file())
    task = name_despite_errors(name, next(files, None))
    with GitHubClient(job) as client:
        report = Stats(task, start, read_pulls(client, task, start, flags["author"]), root)
    if flags["as_json"]:
        print_json(json.dumps(report.data, indent=1))
    else:
        print_markdown("\n\n".join(report.markdown()) + "\n")
    if cases:
        click.echo(f"Added {counted(report.add_cases(cases), 'case')}, for `split-merge replay --cases`.", err=True)


def _parse_since(since: str) -> datetime:
    if age := re.fullmatch(r"(\d{1,4})([dw])", since):
        days_per_unit = {"d": 1, "w": 7}[age[2]]
        return datetime.now(UTC) - timedelta(days=int(age[1]) * days_per_unit)
    try:
        return datetime.fromisoformat(since).astimezone(UTC)
    except ValueError:
        raise click.UsageError(f"--since: {since!r} is not like 30d, 8w or 2026-01-31.") from None


async def _locate(options: Options) -> tuple[Job, Path]:
    root = Path(await options.git.maybe("rev-parse", "--show-toplevel") or ".")
    return await find_repository(options.git, options.environ), root
