"""Running one subagent: a driver takes a job, has a model or a program do it, and returns the checked result.

Start with `job.py`, which says what a subagent is asked to do, and `base.py`, which is the interface of every driver.
`choose.py` picks the driver. `supervision.py` limits an attempt's time, and `meter.py` records its cost.

There are two families of driver:

- `programs.py` runs the user's own code, and gives it an `Assignment` from `assignment.py`.
- `model_driver.py` is the base of `claude/`, which runs Claude Code, and of `api/`, which calls a provider directly.

A model's attempt goes through these modules, in order:

1. `prompts.py` assembles the prompt, for which jobs format their files with `file_blocks.py`.
2. `cache_warmup.py` holds the request back if another request is about to cache the same prefix.
3. The model calls tools, either Claude Code's or ours in `tools/`. `tool_log.py` logs what it reads and edits.
4. `written_files.py` finds out what really changed, for a program too.
5. `answers.py` checks the model's answer against the log and the changes.

The other modules support those:

- `provider_errors.py` interprets a provider's errors.
- `rejections.py` stops a run whose requests are all rejected.
- `federation.py` obtains a token without a stored key, and `http.py` applies proxy and certificate settings.
- `forecast.py` estimates what an attempt will cost.
- `lookups.py` repeats a recorded tool call, which shows whether cached work is still current.
"""
