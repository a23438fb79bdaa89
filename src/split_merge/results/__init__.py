"""A run's result: making it, storing it, and joining or cutting it.

- `record.py` makes the result from a pipeline's work.
- `folder.py` writes the result folder, and reads it back without trusting it.
- `shard_check.py` and `shards.py` join the results of shards.
- `parts.py` and `split.py` cut a result into parts that can land one by one.
"""
