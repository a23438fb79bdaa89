"""`kind: repair`: makes a failing pull request pass again, such as a bot's upgrade of a dependency.

A repair is an edit run that plans no file for an editor, so it starts at the final pass. Start at `RepairHooks` in
`hooks.py`, which adds the rest.

    pull_request    reads the change that broke the build; `dependencies` reads the versions in its files
    brief           tells the subagents about that change
    keep_change     rejects a repair that undoes the change
    keep_tests      rejects a repair that passes only by changing how the tests are run
"""
