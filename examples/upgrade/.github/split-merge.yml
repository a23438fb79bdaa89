# yaml-language-server: $schema=https://raw.githubusercontent.com/org/split-merge-action/v1/split-merge.schema.json
# Moves the whole repository to a new version of a dependency, and opens a pull request.
prompt: |
  Move this code to pydantic 2, which is now installed. Read its source where you are unsure of its API. Keep what the
  code does, and use the new API rather than a compatibility layer. Replace what the new version deprecates too.
# Raises the version. If the dependency has a codemod, list it next. All that these commands change is in the patch.
before: uv add 'pydantic>=2,<3'
include: ["*.py", "*.pyi", "pyproject.toml"]
# Only files that mention the dependency go to a subagent. If `verify` then fails, a repair may edit the others too.
contains: '(?i)pydantic'
# If every file needs one new helper, have a subagent write it first. The others are then shown its diff:
# lead: Add a helper that ...
setup: uv sync
verify: pytest
# The first tries each file, and the last repairs.
model: [haiku, sonnet]
deliver: commit
budget: 10
