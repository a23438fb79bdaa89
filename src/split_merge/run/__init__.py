"""One run, from its options to its result folder. The CLI, the action, the MCP server and the library all call this.

Start reading at `execute` in `engine.py`. Every entry point fills in `Options`, and then does this:

    async with open_run(options) as context:
        full = await execute(context, options)

What `open_run` and `execute` are made of:

- `options.py`: what the user asked for.
- `startup.py`: `open_run` opens the repository and loads the task, and `plan_work` makes the task's pipeline.
- `selecting.py`: selects the files, and reads the result that `--resume` names.
- `preflight.py`: finds a missing program or key before anything is paid for.
- `forks.py`: says why a pull request from a fork or from Dependabot cannot be checked.
- `engine.py`: runs the pipeline, and saves a result however the pipeline ends.
- `accounting.py`: gives every planned file a state in that result.

The commands that the CLI and the action share:

- `commands.py`: `run` and `merge`, with progress, signals and publishing.
- `preview.py`, `apply.py` and `publish.py`: `plan`, `apply` and `publish`.
- `destination.py`: writes, publishes and prints a result.
- `shutdown.py`: signals and exit statuses.

The library:

- `library.py`: `run_task`, which is a whole run as one function.
- `parallel.py` and `merge_reports.py`: a bare fan-out and its merge, with no git, workspaces or retries.
"""
