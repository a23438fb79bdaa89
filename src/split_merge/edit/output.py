"""Reading what a command prints: whether it reported everything, and how many tests passed."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
GOLANGCI = re.compile(r"(?m)^\S+\.go:\d+(?::\d+)?: (.*) \(([a-z][a-z0-9]+)\)$")
_SYNTAX = "Mend the syntax error first"
_CUT_SHORT = {
    r"Diagnostics not shown: \d": "Pass `--max-diagnostics=none`",
    r"only showing the first \d+ errors": "Pass `-Xmaxerrs 100000`",
    r"only showing the first \d+ warnings": "Pass `-Xmaxwarns 100000`",
    r"\S+\.go:\d+:\d+: too many errors$": "Pass `-gcflags=-e`",
    r"fatal error: too many errors emitted": "Pass `-ferror-limit=0`",
    r"compilation terminated due to -fmax-errors": "Pass `-fmax-errors=0`",
    r"\S+ note: \(Skipping most remaining errors": "Pass `--soft-error-limit=-1`",
    r"!+ (xdist.*)?stopping after \d+ failures": "Pass `--maxfail=0`",
    r"!+ Interrupted: \d+ errors? during collection": "Pass `--continue-on-collection-errors`",
    r"Found \d+ .*\(errors prevented further checking\)": "Mend the error that stopped it first",
    r"vet: \S+\.go:\d|\* typecheck: \d": "Make the package compile first",
    r"\S+(\(\d+,\d+\):|:\d+:\d+ -) error TS1(00[235]|109|12[678]|13[146]|16[01]|434):": _SYNTAX,
    r"\S+\.java:\d+: error: (.* expected$|illegal start of|reached end of file|unclosed |not a statement)": _SYNTAX,
}
_CRASH = re.compile(
    r"(?m)^(Traceback \(most recent call last\)|thread '.*panicked at|panic: |INTERNALERROR>|\S+ error: INTERNAL ERROR"
    r"|Oops! Something went wrong|ruff failed$|FATAL ERROR: |Node\.js v\d|Exception in thread |\S+ F0002: "
    r"|An exception has occurred in the compiler|\S+ internalError/)"
)
_TEST_TOTALS = re.compile(
    r"(?m)^(?:=* ?((?:\d+ [a-z ]+, )*\d+ [a-z ]+|no tests ran) in [\d.]+s\b"  # pytest
    r"|Tests: +(.*\d+ total)$| +(?:Tests|Errors)  (\d+ .*|no tests)$"  # jest, vitest
    r"|test result: \w+\. (.*))"  # cargo test
)


@dataclass(frozen=True)
class Tally:
    passed: int
    failed: int
    """Errors count too, such as a test file that could not be loaded."""
    unit: str = ""
    """What `passed` counts, if not tests. Without `-v`, `go test` names only the packages that pass."""

    @property
    def summary(self) -> str:
        return f"{self.failed} failed, " * bool(self.failed) + f"{self.passed} {self.unit}".strip() + " passed"


def plain(output: bytes, root: str) -> str:
    """Decode output, drop its colours, and make the paths under `root` relative."""
    text = _COLOUR.sub("", output.decode(errors="replace")).replace("\r\n", "\n")
    return text.replace(f"file://{root}/", "").replace(f"{root}/", "").strip("\n")


def cut_short(output: str, command: Sequence[str] = ()) -> str | None:
    """If a tool capped its diagnostics or stopped early, say so, and how to see them all."""
    cures = [cure for sign, cure in _CUT_SHORT.items() if re.search(f"(?m)^(?:{sign})", output)]
    if "py_compile" in command and sum(word.endswith(".py") for word in command) > 1 and output:
        cures.append("Give it `{files}`, or use `compileall`")
    # golangci-lint drops the rest in silence, so a count that stands right at its limit is the only sign.
    issues = GOLANGCI.findall(output)
    for part, limit, flag in (0, 3, "--max-same-issues"), (1, 50, "--max-issues-per-linter"):
        if max(Counter(issue[part] for issue in issues).values(), default=0) == limit and flag not in " ".join(command):
            cures.append("Pass `--max-same-issues=0 --max-issues-per-linter=0`")
    return f"The tool did not report everything. {cures[0]}." if cures else None


def crashed(output: str) -> bool:
    """Whether the tool itself broke. The traceback of a test that failed is not that."""
    return bool(_CRASH.search(output)) and ("INTERNALERROR>" in output or count_tests(output) is None)


def count_tests(output: str) -> Tally | None:
    """Add up the totals that pytest, unittest, jest, vitest, go test and cargo test print."""

    def total(pattern: str, text: str) -> int:
        return sum(map(int, re.findall(pattern, text)))

    def lines(pattern: str, text: str = output) -> int:
        return len(re.findall(f"(?m)^(?:{pattern})", text))

    tallies = [
        Tally(total(r"(\d+) passed", totals), total(r"(\d+) (?:failed|error)", totals))
        for totals in map("".join, _TEST_TOTALS.findall(output))
        if re.search("passed|failed|error|skipped|deselected|total|no tests", totals)
    ]
    for ran, ending in re.findall(r"(?m)^Ran (\d+) tests? in .*\n\n(.*)", output):
        failed = total(r"(?:(?<!expected )failures|errors|successes)=(\d+)", ending)
        tallies.append(Tally(max(0, int(ran) - total(r"=(\d+)", ending)), failed))
    # A file that cannot be loaded is in no total of jest's or vitest's. With many files, jest says it all twice.
    once = re.sub(r"(?ms)^Summary of all failing tests$.*?^Test Suites:", "", output)
    if unloaded := lines("  ● Test suite failed to run", once) + total(r"⎯ Failed Suites (\d+) ⎯", output):
        tallies.append(Tally(0, unloaded))
    if lines(r"(ok  |FAIL)\t\S+[\t ]"):
        failed = max(lines(r"--- FAIL: |FAIL\t\S+ \["), lines(r"FAIL\t"))
        verbose = lines("=== RUN ")
        tallies.append(Tally(lines("--- PASS: "), failed) if verbose else Tally(lines(r"ok  \t"), failed, "packages"))
    if not tallies:
        return None
    return Tally(sum(one.passed for one in tallies), sum(one.failed for one in tallies), tallies[0].unit)
