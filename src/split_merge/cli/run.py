"""`split-merge run`."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import click

from split_merge.cli import options as shared
from split_merge.model.errors import SplitMergeError
from split_merge.model.events import Event, RunFinished
from split_merge.model.markup import printable
from split_merge.model.result import FullResult
from split_merge.results.folder import CHANGELOG, new_folder, write_folder
from split_merge.run.conclusion import not_started
from split_merge.run.destination import Destination
from split_merge.run.execute import execute
from split_merge.run.invocation import Invocation, until_interrupted
from split_merge.run.session import Request, open_session

if TYPE_CHECKING:
    from split_merge.github.publish import Publisher


@click.command()
@shared.selection_options
@click.option("--out", type=shared.FOLDER, metavar="DIR", help="The result folder. [default: a new temporary one]")
@click.option("--apply", is_flag=True, help="Write the edits into the checkout, if nothing failed.")
@shared.json_option
@click.option("--changelog", is_flag=True, help="Print the whole changelog, in Markdown, rather than a summary.")
@shared.cache_options
@shared.shard_option
@shared.publish_option
@shared.task_options
@click.pass_obj
def run(environ: Mapping[str, str], /, **options: Any) -> int:
    """Run the task on the selected files, verify the work, and write a result folder.

    With no selection it takes the pull request of the GitHub event, else what differs from the default branch. The
    checkout stays untouched unless you give --apply.
    """
    if options["shard"] and (options["apply"] or options["publish"]):
        raise click.UsageError("A shard is only part of a result. Join the shards with `split-merge merge` first.")
    if options["changelog"] and options["as_json"]:
        raise click.UsageError("--changelog and --json both want standard output. Give one.")
    invocation = Invocation(environ)
    full, destination = perform_run(invocation, options)
    applying = options["apply"] and not full.result.has_failures
    if options["changelog"]:
        click.echo(printable((destination.folder / CHANGELOG).read_text("utf-8")))
        click.echo(printable(f"Result folder: {destination.folder}"), err=True)
    else:
        destination.show(full, as_json=options["as_json"], applied=applying)
    if applying:
        from split_merge.cli.apply import apply_outcome

        click.echo(until_interrupted(lambda: apply_outcome(full, invocation, partial=False)), err=True)
    elif options["apply"]:
        click.echo("Nothing was applied, since the run has failures.", err=True)
    return full.result.exit_status


def perform_run(invocation: Invocation, options: Mapping[str, Any]) -> tuple[FullResult, Destination]:
    """Run, write the folder and publish if asked to. A run that is interrupted half way does all three too."""
    request = invocation.request(options)
    running = _Running(invocation, replace(request, out=request.out or new_folder()), options.get("publish", False))
    try:
        until_interrupted(running.run)
    except KeyboardInterrupt:
        if not running.full:
            raise
    except SplitMergeError:
        # Or an earlier head's green comment would stay on the pull request.
        if running.publisher and running.refusal:
            running.publisher.publish(running.refusal)
        raise
    assert running.full
    assert running.destination
    write_folder(running.destination.folder, running.full, running.destination.setting)
    if running.publisher:
        running.destination.publish(running.full, running.publisher)
    return running.full, running.destination


@dataclass
class _Running:
    invocation: Invocation
    request: Request
    publish: bool
    destination: Destination | None = None
    publisher: "Publisher | None" = None
    full: FullResult | None = None
    refusal: FullResult | None = None

    async def run(self) -> None:
        assert self.request.out
        async with open_session(self.request) as session:
            self.destination = Destination(self.invocation, session.task.name, self.request.out)
            self.publisher = self.destination.publisher(session.task.deliver) if self.publish else None
            with contextlib.ExitStack() as stack:
                views = [stack.enter_context(self.invocation.progress())]
                views += [stack.enter_context(self.publisher.live())] if self.publisher else []

                def emit(event: Event) -> None:
                    if isinstance(event, RunFinished):
                        self.full = event.full
                    for view in views:
                        view(event)

                try:
                    await execute(session, emit)
                except SplitMergeError as error:
                    self.refusal = not_started(session, str(error))
                    raise
