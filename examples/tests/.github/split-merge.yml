# yaml-language-server: $schema=https://raw.githubusercontent.com/org/split-merge-action/v1/split-merge.schema.json
# Writes tests for the Python modules of a pull request. Only tests that pass on the untouched module are kept.
prompt: |
  Write pytest tests for each module, in its companion test file. Do not edit the module itself.

  Read the module, its callers, any conftest.py and a neighbouring test file first, and follow their style. If the test
  file exists, keep every test in it and add only what is missing. If nothing is missing, or the module
  defines no function, change nothing.

  Test through the public interface: the ordinary case, the boundaries, and each error that the module raises. Take the
  expected values from the names, the documentation and the callers, not from tracing the code. Each test should fail
  if the behaviour in its name broke. Use real objects and `tmp_path`, and mock only the network, the clock and the
  like. No test may sleep, reach the network or depend on another.

  If the module seems wrong, do not write a test that enshrines the bug, and do not skip or weaken one to make it
  pass. Report the module as unfinished and describe the bug.
include: ["*.py"]
exclude: [tests/, docs/, "test_*.py", conftest.py, setup.py, __init__.py, __main__.py]
companions: ["tests/test_{stem}.py"]
# Installs the project, in a private copy of the repository.
setup: uv sync
# The module and the old tests must stay as they are. Each new test must assert something, and pass.
check:
  - python
  - -c
  - |
    import ast, pathlib, re, subprocess, sys

    def run(*command):
        return subprocess.run(command, capture_output=True, text=True, errors="replace")

    def functions(source):
        return [node for node in ast.walk(ast.parse(source)) if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef))]

    def tests(source):
        return [(node.name, ast.dump(node)) for node in functions(source) if node.name.startswith("test")]

    def problems(module):
        file = "tests/test_" + pathlib.Path(module).stem + ".py"
        if run("git", "diff", "--quiet", "--", module).returncode:
            yield "Edit only the test files."
        old = tests(run("git", "show", "HEAD:" + file).stdout)
        if not pathlib.Path(file).exists():
            if old or functions(pathlib.Path(module).read_bytes()):
                yield "It has functions, but no tests."
            return
        pytest = run("pytest", "-q", "-rA", "--tb=short", "--color=no", file)
        if pytest.returncode:
            yield pytest.stdout + pytest.stderr
            return
        new = tests(pathlib.Path(file).read_bytes())
        passed = re.findall(r"(?m)^PASSED [^[\n]*::(\w+)", pytest.stdout)
        yield from (name + " was removed or changed." for name, code in old if (name, code) not in new)
        for name, code in set(new) - set(old):
            if name not in passed or not re.search("(?i)assert|raises|warns", code):
                yield name + " is skipped, or asserts nothing."
        if not passed:
            yield "None of its tests passes."

    modules = [path for path in sys.argv[1:] if not path.startswith("tests/")]
    sys.exit("\n".join(module + ":1: " + problem for module in modules for problem in problems(module)) or 0)
  - "{files}"
# Tests take longer to write than edits.
bucket-files: 5
budget: 5
