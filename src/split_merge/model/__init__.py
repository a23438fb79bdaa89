"""The values that the other packages share, and small pure functions on them. Nothing here does any input or output.

Start with `Task` in `task.py`, which a run is given, and `Result` in `result.py`, which a run returns.

- An edit: `files.py`, `patch.py`, `report.py`, `stored.py` and `repair.py`.
- A review: `finding.py`, `record.py`, `old_records.py` and `diff.py`.
- A run: `trigger.py`, `shard.py`, `preview.py`, `events.py`, `errors.py` and `limits.py`.
- Reading a task's keys: `spelling.py`, `task_values.py` and `task_conflicts.py`.
- Helpers: `values.py`, `batches.py`, `printed.py`, and `markup.py`, which escapes untrusted text.
"""
