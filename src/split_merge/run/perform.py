"""A run as the CLI and the action do it: with progress on the screen, signals heeded, and perhaps published."""

import contextlib
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from split_merge.model.errors import SplitMergeError
from split_merge.model.events import Event, RunFinished
from split_merge.model.result import FullResult
from split_merge.results.folder import new_folder
from split_merge.run.destination import Destination
from split_merge.run.execute import execute, not_started
from split_merge.run.invocation import until_interrupted
from split_merge.run.options import Options
from split_merge.run.start import open_run

if TYPE_CHECKING:
    from split_merge.github.publish import Publisher


def perform_run(options: Options, *, publish: bool) -> tuple[FullResult, Destination]:
    """Run, write the folder and publish if asked to. A run that is interrupted half way does all three too."""
    running = _Running(replace(options, out=options.out or new_folder()), publish)
    try:
        until_interrupted(running.run)
    except KeyboardInterrupt:
        if not running.full:
            raise
    except SplitMergeError:
        # Or an earlier head's green comment would stay on the pull request.
        if running.publisher and running.full:
            running.publisher.publish(running.full)
        raise
    assert running.full
    assert running.destination
    if running.publisher:
        running.destination.publish(running.full, running.publisher)
    return running.full, running.destination


@dataclass
class _Running:
    options: Options
    publish: bool
    destination: Destination | None = None
    publisher: "Publisher | None" = None
    full: FullResult | None = None

    async def run(self) -> None:
        assert self.options.folder
        async with open_run(self.options) as context:
            self.destination = Destination(self.options, context.task.name, self.options.folder)
            self.publisher = self.destination.publisher(context.task.deliver) if self.publish else None
            with contextlib.ExitStack() as stack:
                views = [self.options.progress(), *([self.publisher.live()] if self.publisher else [])]
                context.log.subscribers += [self._keep_result, *map(stack.enter_context, views)]
                try:
                    await execute(context, self.options)
                except SplitMergeError as error:
                    self.full = await not_started(context, str(error))
                    raise

    def _keep_result(self, event: Event) -> None:
        if isinstance(event, RunFinished):
            self.full = event.full
