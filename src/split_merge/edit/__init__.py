"""An edit run. `run.py` lists its steps, and the other modules hold one step or one value each."""
