# Adds type hints to the Python files of a pull request. An edit is kept only if mypy finds no new error in it.
prompt: |
  Annotate the parameters and the return type of every function and method that lacks them.

  Work out each type from the body and from the callers; search for those rather than guess from a name. Take the
  widest type that a parameter needs (`Iterable`, `Mapping`) and return the exact one. Use only syntax that the
  project's oldest supported Python accepts. Annotate a variable only where the checker cannot infer it.

  Behaviour must not change: add annotations and the imports that they need, and nothing else. Put an import that would
  make a cycle under `if TYPE_CHECKING:`, and quote the annotations that use it. Leave existing annotations alone.

  Do not quiet the checker with `# type: ignore` or `cast`, and use `Any` only for a value that really can be anything.
  If true annotations expose a bug, report the file as unfinished and describe the bug.
include: ["*.py"]
# Every function must end up annotated.
check:
  - sh
  - -c
  - |
    ! mypy --disallow-untyped-defs --follow-imports=silent --ignore-missing-imports --cache-dir=/dev/null "$@" |
      grep no-untyped-def
  - check
  - "{files}"
# mypy's new complaints go back to the subagent for another attempt. Those from before the edit are tolerated.
no-new-errors: mypy --follow-imports=silent --ignore-missing-imports --cache-dir=/dev/null {files}
# That does not test the callers in other files. Once the whole project passes mypy, have it do so on the merged tree:
# verify: mypy --cache-dir=/dev/null .
budget: 5
