"""`split-merge doctor`."""

from collections import Counter
from collections.abc import Mapping
from textwrap import indent
from typing import Any

import click

from split_merge.cli import options as shared
from split_merge.doctor.examine import Examination
from split_merge.model.markup import printable
from split_merge.render.words import counted
from split_merge.run.shutdown import until_interrupted


@click.command(cls=shared.TaskCommand)
@shared.task_options
@click.pass_obj
def doctor(environ: Mapping[str, str], /, **flags: Any) -> int:
    """Check git, the task, its programs, the credentials and the workflows, and say how to fix each problem.

    It calls no model and runs none of the task's commands. The exit status is 1 if it finds a problem, and 0 if it has
    only warnings.
    """
    examination = Examination(shared.read_options(environ, {**flags, "no_cache": True}))
    until_interrupted(examination.run)
    for diagnosis in examination.diagnoses:
        text = printable(examination.secrets.redact(f"{diagnosis.subject}: {diagnosis.message}"))
        click.echo(f"{diagnosis.status:9}{indent(text, ' ' * 9).lstrip()}")
    counts = Counter(diagnosis.status for diagnosis in examination.diagnoses)
    click.echo(f"\n{counted(counts['problem'], 'problem')}, {counted(counts['warning'], 'warning')}.")
    return 1 if counts["problem"] else 0
