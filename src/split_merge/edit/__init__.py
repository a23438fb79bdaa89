"""An edit run: subagents change the files in parallel, and only a patch that passes the task's checks is kept.

Start at `EditRun.run` in `run.py`, which lists the steps. Then read `unit_state`, `check` and `tree`, the values that
the steps pass around.

Two commits matter. The *head* is the user's commit. The *start commit* is the head with the work of `before` and of
the lead, and is what the editors start from.

The steps, in order:

    before          runs the task's codemods
    lead            has one subagent add what all the editors need
    fan_out         runs the editors in parallel; `order` queues them under `order: imports`
    final_pass      tests the whole patch, including the files in `always_tested`
    blame           decides what to do about a failure, by bisection if need be
    repairs         repairs a failure by file, or hands it to `joint_repair`, which repeats a `joint_round`
    outcome         lists the files and the patch for the result

What the steps share:

    shared_state    the plan, the state of every unit, the check runner and the cache
    unit_state      how far the work on one unit has come
    commits         makes the start commit
    manifests       recognizes manifests and lock files
    hooks           lets `repair/` add to a run

Subagents:

    jobs            what each subagent is told
    editors         runs an editor on a bucket of units
    lone_subagent   runs a subagent that chooses its own files; `rights` says which it may write
    audit           compares a report with the bytes, and looks for secrets and for `damage`

Checks, from the top layer down:

    check_pass      runs `fix` (through `fixer`), the audit and every check on some units
    check_runner    runs one check, and decides whether a failure counts; `baseline` runs it without the edits
    commands        runs a check's commands in a workspace
    output/         reads what the commands print; `find_output` and `find_scope` do that for `find`
    check, tree     what a check is, and what it runs on
    keep_before     a check that the edits do not undo `before`

Earlier work, which is always tested again:

    unit_cache      each unit's work; `cache_passed` marks the work that passed as done
    repair_cache    a run's repair, and the failures that could not be repaired
    freshness       whether the files that a subagent read have changed since
    resume          the result that `--resume` names
"""
