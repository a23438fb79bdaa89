"""What `run` and `plan` both do first: select the files, and make the pipeline for the task's kind."""

from split_merge.context import Pipeline, RunContext
from split_merge.edit.pipeline import EditPipeline
from split_merge.model.errors import SplitMergeError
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
        return plan, EditPipeline(context, plan, resumed)
    if options.resume:
        raise SplitMergeError("--resume keeps the edits of an earlier result, and a review makes none. Remove it.")
    from split_merge.review.pipeline import ReviewPipeline

    return plan, await ReviewPipeline.open(context, plan, may_leave_out=options.everything, memory=options.memory)


def warn_first(context: RunContext, plan: Plan) -> None:
    task = context.task
    for warning in (*context.loaded.notices, *plan.notices, *context.driver.warnings, *context.shell.warnings()):
        context.log.warn(warning)
    if exposed := exposure_warning(task, context.repo.trigger, context.shell.environment):
        context.log.warn(exposed)
    if task.kind == "edit" and task.scope == "lines" and not plan.listing.merge_base:
        context.log.warn("`scope: lines` needs a change to measure by. Without one, every line is in scope.")
