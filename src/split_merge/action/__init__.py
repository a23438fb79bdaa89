"""The Python side of `action.yml`, which runs this package twice.

`prepare.py` runs first, and tells the action's other steps what to install, restore and download. `__main__.py` then
does the work that the input `step` chooses. `inputs.py` reads the inputs for both.
"""
