"""What follows a review: proving each blocking finding with a test, and offering a checked fix for it.

Start at `Autofix.run` in `pipeline.py`.

    prove        has a subagent write a test, and the judge say what the test's runs mean
    reproduce    runs one test file
    fix          has subagents draft fixes, and offers those that pass
    checks       the limits on what a fix may write, and the final pass that it must survive
    outcome      what the tests and fixes mean for the findings, the records and the files
    taken        whether a fix that was offered earlier has been committed
    jobs         what each subagent is told
    subagents    runs a job, or finds its answer in the cache
"""
