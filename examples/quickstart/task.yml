# A real codemod, so no key is needed. From the root of this repository:
#   uv run --no-dev --with ruff split-merge run examples/quickstart --config examples/quickstart/task.yml
name: modernise
include: ["*.py"]
driver: command
command: ruff check --isolated --no-cache --select UP,F401 --target-version py311 --fix-only --unsafe-fixes {files}
workspace: sparse
bucket-files: 2
