"""Deciding, before any subagent starts, which files are worked on, in which groups, and in what order.

Start at `make_plan` in `planning.py`. It turns the selected files into units, which are the files that succeed or fail
together, by way of these modules:

- `units.py` finds each file's companions, and joins files that share a companion.
- `renames.py` finds each file's new path, and `packages.py` the package that it belongs to.
- `choice.py` applies `limit`, or `sample` with the help of `sample.py`.
- `build.py` reads the units' files, and lists the files that no subagent will see.
- `imports.py` builds the import graph, with `python_imports.py`, `script_imports.py` and `script_projects.py`.
  `order.py` turns the graph into an order of work, with the algorithms in `graphs.py`.

Two other jobs are done later. The pool calls `split.py` to put units into buckets, which `packing.py` balances. For
`split-by`, `parts.py` divides the finished edits into parts, named by `part_labels.py` and `codeowners.py`.
"""
