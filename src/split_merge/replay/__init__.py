"""Measuring a review: on past changes with `replay`, and on real pull requests with `stats`.

For `replay`, start reading at `perform_replay` in `runs.py`.

    cases.py        Chooses the changes to replay, from the history or from a file of labelled cases.
    regressions.py  Makes cases of the commits that later commits blame. `blame.py` reads those commits' messages.
    runs.py         Reviews each change.
    score.py        Compares the findings with the bugs that were expected.
    report.py       Holds the outcome, and gives the exit status.
    as_markdown.py  Words the outcome for people.
    as_json.py      Writes the outcome for programs.

For `stats`, start reading at `Stats` in `stats.py`. Both commands count findings by rule with `rule_table.py`.
"""
