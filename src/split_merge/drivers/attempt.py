"""One attempt at a job, with any driver. Whatever goes wrong with the subagent raises a `RunnerError` with a kind."""

from split_merge.drivers.base import BaseDriver, Meter
from split_merge.drivers.job import Answered, ReadingJob, WritingJob, Written
from split_merge.model.values import Shape


async def ask(driver: BaseDriver, job: ReadingJob[Shape], subagent_id: str, meter: Meter) -> Answered[Shape]:
    """Have a subagent answer, and change nothing."""
    return await driver.ask(job, subagent_id, meter)


async def write(driver: BaseDriver, job: WritingJob, subagent_id: str, meter: Meter) -> Written:
    """Have a subagent change files. If it is stopped half way, `meter.written` has what it had done."""
    return await driver.write(job, subagent_id, meter)
