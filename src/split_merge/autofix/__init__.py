"""What follows a review: proving each blocking finding with a test, and proposing a checked fix for it.

Start at `Autofix.run` in `pipeline.py`.
"""
