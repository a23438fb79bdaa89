"""A review: `search` finds claims and remembers nothing, and `settle` makes records of them with one judge.

Start reading at `pipeline.py`.
"""
