"""Runs subagents in parallel, within the budget and the rate limit, and retries those that fail.

The pool only schedules. Each kind of work, such as editing or judging, is a `Stage` (`stage.py`), which makes the
attempts and keeps their results. Start reading at `_Scheduler.run` in `pool.py`. `bucket.py` defines what is queued,
and `retry.py` decides what follows an attempt. `budget.py` and `throttle.py` decide when the next attempt may start,
and `log.py` records them all.
"""
