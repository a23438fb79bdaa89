"""A run in words. Everything here turns a result, a plan or a stream of events into text, and starts nothing.

- `changelog.py` is the Markdown of the comment and the job's summary. It builds a `document.py` tree from the sections
  in `edits.py`, `failures.py`, `findings.py`, `proofs.py`, `fixes.py`, `repair.py`, `funnel.py` and `subagents.py`.
- `summary.py` and `plan.py` are the plain text that `run` and `plan` print.
- `progress.py` and `terminal.py` show a run while it is going.
- `annotations.py` and `sarif.py` are the formats that GitHub reads.
- `overview.py`, `advice.py`, `problems.py`, `standing.py`, `places.py` and `words.py` hold what those views share.

Text from a model, a tool or a file name is not trusted, and goes through a function of `model/markup.py`.
"""
