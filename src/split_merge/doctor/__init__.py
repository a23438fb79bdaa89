"""`split-merge doctor`: checking that everything a run needs is in place, without calling a model.

Start at `Examination` in `examine.py`, which checks git, the task, its programs and its credentials. `workflows.py`
checks the workflows as a whole, and `job.py` each job that uses the action. `workflow_file.py` parses a workflow,
`permissions.py` says which rights a job needs, and `diagnosis.py` defines one line of the report.
"""
