"""Selecting a run's files as its options say, and opening an edit run on them."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial

from split_merge.context import RunContext
from split_merge.edit.check import find_of
from split_merge.edit.check_runner import CheckRunner
from split_merge.edit.commands import require_commands_allowed
from split_merge.edit.hooks import Hooks
from split_merge.edit.run import EditRun, open_edit
from split_merge.git.listing import Listing
from split_merge.model.errors import RunnerError, SplitMergeError
from split_merge.model.files import Source
from split_merge.model.result import FullResult
from split_merge.plan.choice import FinishedFiles
from split_merge.plan.planning import Plan, make_plan
from split_merge.results.folder import read_folder
from split_merge.run.options import Options


async def plan_files(context: RunContext, options: Options, only: Collection[str] | None = None) -> Plan:
    """Select the files and group them into units. With `only`, no other path is selected."""
    task = context.task
    return await make_plan(
        context.repo,
        task,
        options.selector,
        context.shard,
        context.scratch,
        finished=FinishedFiles(context.cache, context.loaded).recall(),
        applies_to=context.loaded.applies_to,
        find=partial(_run_find, context),
        cut_large=task.kind == "review" and context.driver.is_model,
        only=only,
        begun=context.lead,
    )


async def open_edit_run(context: RunContext, plan: Plan, options: Options, hooks: Hooks | None = None) -> EditRun:
    """Make the pipeline of an edit or a repair."""

    async def replan(after_lead: RunContext, earlier: Plan) -> Plan:
        # A file must not be selected only because the lead created it, or made `contains` match it.
        return await plan_files(after_lead, options, only={*earlier.selected, *earlier.text_files})

    return await open_edit(context, plan, replan, hooks, await _read_resumed(context, options))


async def _read_resumed(context: RunContext, options: Options) -> FullResult | None:
    """Read the result that `--resume` names, if it names one."""
    if not options.resume:
        return None
    task, folder = context.task, options.directory / options.resume
    if options.folder and options.folder.resolve() == folder.resolve():
        raise SplitMergeError("--out would replace the result that --resume keeps work from. Give it another place.")
    resumed = await read_folder(folder, options.git)
    if resumed.result.task != task.name:
        raise SplitMergeError(
            f"--resume: that result is of the task {resumed.result.task}, and this is {task.name}. If they are one "
            f"task, give --name {resumed.result.task}."
        )
    if resumed.result.config.prompt != task.prompt:
        context.log.warn(f"The files that {options.resume} finished are kept, though it had another prompt.")
    return resumed


async def _run_find(
    context: RunContext, sources: Mapping[str, Source], listing: Listing
) -> Mapping[str, Sequence[str]]:
    """Run the task's `find`, and return the lines that it prints about each file."""
    await require_commands_allowed(context)
    check = find_of(context.task)
    if not check:
        return {}
    try:
        return await CheckRunner(context, listing.entries, sources).find(check, sources)
    except RunnerError as error:
        raise SplitMergeError(context.log.clean(error.message)) from None
