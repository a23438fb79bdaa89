# yaml-language-server: $schema=https://raw.githubusercontent.com/org/split-merge-action/v1/split-merge.schema.json
# Modernises the syntax of a pull request's files, and suggests the edits. It needs no model and no key.
include: ["*.py"]
# ruff rightly empties an __init__.py that held only a coding line or a __future__ import.
allow-damage: empty
driver: command
# Any program that edits files in place will do. It must exit with 0 when it has done its work.
command: ruff check --fix-only --no-cache --force-exclude --select UP,I {files}
deliver: suggest
# Without this line, suggestions are advice and do not fail the gate.
fail-on: edits
