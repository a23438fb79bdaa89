# Repairs a pull request that broke the build, and commits the repair. If `verify` passes, no model is called.
kind: repair
# The files that a repair may change.
$include
$locked_setup
$verify
deliver: commit
budget: 5
