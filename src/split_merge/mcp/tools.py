"""Plan, run and apply, as the MCP server does them."""

import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from split_merge.mcp.arguments import Application, Work
from split_merge.model.errors import SplitMergeError
from split_merge.model.events import Event, RunFinished, Subscriber
from split_merge.render.plan import plan_text
from split_merge.render.progress import log_view
from split_merge.render.summary import summary
from split_merge.results.folder import new_folder, read_folder
from split_merge.run.apply import apply_result
from split_merge.run.engine import execute
from split_merge.run.options import Options
from split_merge.run.preview import preview
from split_merge.run.startup import open_run
from split_merge.task.task_file import build_task
from split_merge.task.yaml_file import Keys, read_keys


@dataclass(frozen=True)
class Tools:
    options: Options
    """The options that the server's flags give. Each call adds its own arguments to them."""
    file: Keys | None
    """The task file that --config names."""
    digests: dict[Path, str] = field(default_factory=dict)
    """The digest of each run of this server, by folder. No other result is applied, since a client could forge one."""

    @classmethod
    def from_options(cls, options: Options) -> Self:
        config = options.source.config
        if config and not config.is_file():
            raise SplitMergeError(f"The task file {config} does not exist. Correct --config.")
        # The file is read only once, since a client that can edit files could otherwise put a command into it.
        file = read_keys(config.read_bytes(), str(config)) if config else None
        # This raises for a mistake in the flags, which the user should see now, and not the model at its first call.
        build_task(file, {"prompt": "Any.", **options.keys})
        return cls(options, file)

    async def plan(self, work: Work) -> str:
        return plan_text(await preview(self._options_for(work)))

    async def run(self, work: Work, watcher: Subscriber) -> str:
        folder, log = new_folder(), log_view(sys.stderr, groups=False)

        def remember(event: Event) -> None:
            # A cancelled run ends with this event too, and then raises.
            if isinstance(event, RunFinished):
                self.digests[folder] = event.full.result.digest
                print(f"Result folder: {folder}", file=sys.stderr)

        options = replace(self._options_for(work), out=folder)
        async with open_run(options) as context:
            context.log.subscribers += [remember, log, watcher]
            full = await execute(context, options)
        reply = f"{summary(full, None)}\nResult folder: {folder}"
        if full.result.exit_status == 2:
            raise SplitMergeError(reply)
        if full.changes:
            partial = ", and with partial, since the run has failures" if full.result.has_failures else ""
            reply += (
                f"\nThe checkout is unchanged. Read changes.patch there, then call apply with this folder{partial}."
            )
        return reply

    async def apply(self, application: Application) -> str:
        folder = Path(application.folder)
        if folder not in self.digests:
            raise SplitMergeError(
                f"{folder} is not from a run of this server. Call run again: what is cached costs nothing."
            )
        full = await read_folder(folder, self.options.git)
        if full.result.digest != self.digests[folder]:
            raise SplitMergeError(f"{folder} was altered: its edits are not those of the run. Call run again.")
        paths = [Path(path) for path in application.paths]
        return await apply_result(
            full, self.options, partial=application.partial, paths=paths, skip_stale=application.skip_stale
        )

    def _options_for(self, work: Work) -> Options:
        if fixed := sorted(work.task_keys.keys() & self.options.keys.keys()):
            raise SplitMergeError(f"The user set {' and '.join(fixed)} when starting the server. Leave that out.")
        task = build_task(self.file, {**work.task_keys, **self.options.keys})
        paths = [Path(path) for path in work.paths]
        return replace(self.options, task=task, paths=paths, base=work.base or None, everything=work.all)
