"""What `run` and `plan` both do first: select the files, and make the pipeline for the task's kind."""

from collections.abc import Mapping, Sequence
from functools import partial

from split_merge.context import Pipeline, RunContext
from split_merge.edit.before import may_run_commands
from split_merge.edit.checks import Checks
from split_merge.edit.pipeline import EditPipeline
from split_merge.git.listing import Listing
from split_merge.model.errors import RunnerError, SplitMergeError
from split_merge.model.files import Source
from split_merge.plan.choice import Progress
from split_merge.plan.planning import Plan, make_plan
from split_merge.process.exposure import exposure_warning
from split_merge.results.folder import read_folder
from split_merge.run.options import Options


async def prepare(context: RunContext, options: Options) -> tuple[Plan, Pipeline]:
    task = context.task
    finished = Progress(context.cache, context.loaded).recall()
    plan = await make_plan(
        context.repo,
        task,
        options.selector,
        context.shard,
        context.scratch,
        finished=finished,
        applies_to=context.loaded.applies_to,
        find=partial(_find, context),
        cut_large=task.kind == "review" and context.driver.is_model,
    )
    await context.driver.locate()
    if task.kind == "edit":
        if (
            options.resume
            and options.folder
            and options.folder.resolve() == (options.directory / options.resume).resolve()
        ):
            raise SplitMergeError(
                "--out would replace the result that --resume keeps work from. Give it another place."
            )
        resumed = await read_folder(options.directory / options.resume, options.git) if options.resume else None
        if resumed and resumed.result.task != task.name:
            raise SplitMergeError(
                f"--resume: that result is of the task {resumed.result.task}, and this is {task.name}. If they are one "
                f"task, give --name {resumed.result.task}."
            )
        if resumed and resumed.result.config.prompt != task.prompt:
            context.log.warn(f"The files that {options.resume} finished are kept, though it had another prompt.")
        pipeline = EditPipeline(context, plan)
        await pipeline.recall(resumed)
        return plan, pipeline
    if options.resume:
        raise SplitMergeError("--resume keeps the edits of an earlier result, and a review makes none. Remove it.")
    from split_merge.review.pipeline import ReviewPipeline

    return plan, await ReviewPipeline.open(context, plan, may_leave_out=options.everything, memory=options.memory)


async def _find(context: RunContext, sources: Mapping[str, Source], listing: Listing) -> Mapping[str, Sequence[str]]:
    await may_run_commands(context)
    try:
        return await Checks(context, listing.entries, sources).find(sources)
    except RunnerError as error:
        raise SplitMergeError(context.log.clean(error.message)) from None


def warn_first(context: RunContext, plan: Plan) -> None:
    task = context.task
    for warning in (*context.loaded.notices, *plan.notices, *context.driver.warnings, *context.shell.warnings()):
        context.log.warn(warning)
    if exposed := exposure_warning(task, context.repo.trigger, context.shell.environment):
        context.log.warn(exposed)
    if task.kind == "edit" and task.scope == "lines" and not plan.listing.merge_base:
        context.log.warn("`scope: lines` needs a change to measure by. Without one, every line is in scope.")
