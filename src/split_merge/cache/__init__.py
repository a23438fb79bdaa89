"""Keeps paid work between runs. `store.py` reads and writes the entries, and `keys.py` builds an edit task's keys."""
