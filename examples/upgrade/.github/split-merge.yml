# yaml-language-server: $schema=https://raw.githubusercontent.com/org/split-merge-action/v1/split-merge.schema.json
# Moves the whole repository to a new version of a dependency, and opens a pull request.
prompt: |
  Move this code to pydantic 2. Keep its behaviour, and do not import from `pydantic.v1`. A codemod has done the easy
  part: settle each `TODO[pydantic]` comment that it left, and remove the comment.
include: ["*.py"]
# Raise the version, and run a codemod if there is one. All that these change is in the patch.
before: ["uv add 'pydantic>=2'", "uvx bump-pydantic --log-file /dev/null ."]
setup: uv sync
# Only files that this names go to a subagent. If tests still fail, a joint repair may edit any selected file.
# find: git grep -n -F TODO[pydantic]
# No comment of the codemod may be left.
check: [[sh, -c, '! grep -HnF "TODO[pydantic]" "$@"', sh, "{files}"]]
verify: pytest -q
# The first tries each file, and the last repairs.
model: [haiku, sonnet]
deliver: commit
budget: 10
