# Looks for the bugs that a pull request brings, and comments on the lines at fault. It commits a fix only if you ask.
kind: review
prompt: |
  Find the bugs that this change brings, by what it adds or by what it removes.

  Compare what the code did before with what it does now, for ordinary input and at the edges: empty, missing, zero,
  repeated, very large, and on the paths that fail. Check the callers of whatever changed its signature, result or
  meaning, and what the changed code assumes of the code that it calls.

  Say which input or state goes wrong and what then happens, and give the smallest fix. Do not report style, naming,
  missing tests or documentation, or behaviour that the change plainly sets out to alter.
# Offer a checked fix for each blocking finding, as a suggestion in its thread.
autofix: true
# To have each finding proved by a failing test, and each fix tested too, uncomment the lines below. They run the pull
# request's code, in a sandbox. The action brings uv. If they need another tool that the runner lacks, install it in
# the workflow.
$proving
deliver: suggest
budget: 2
