"""An edit run. Start at `run.py`, which lists the steps.

- The steps: `before`, `lead`, `fan_out`, `final_pass`, `repair`, `joint` and `outcome`.
- Running checks: `check`, `checks`, `commands`, `tester`, `fix`, `baseline` and `blame`.
- Reading what tools print: `complaints`, `output`, `new_errors` and `find`.
- Earlier work: `recall`, `freshness`, `repair_cache`, `cache_passed` and `resume`.
"""
