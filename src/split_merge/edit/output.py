"""Reading what a command prints: whether it reported everything, and how many tests passed.

These are patterns, and so guesses. They may turn a pass into a doubt, and never a failure into a pass.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from split_merge.model.printed import without_help

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_CRASH = re.compile(
    r"(?m)^(Traceback \(most recent call last\)|thread '.*panicked at|panic: |INTERNALERROR>|\S+ error: INTERNAL ERROR"
    r"|Oops! Something went wrong|ruff failed$|FATAL ERROR: |Node\.js v\d|Exception in thread |\S+ F0002: "
    r"|An exception has occurred in the compiler|\S+ internalError/)"
)


def plain(output: bytes, root: str) -> str:
    """Decode output, drop its colours and help text, and make the paths under `root` relative."""
    text = without_help(_COLOUR.sub("", output.decode(errors="replace")).replace("\r\n", "\n"))
    return text.replace(f"file://{root}/", "").replace(f"{root}/", "").strip("\n")


def crashed(output: str) -> bool:
    """Whether the tool itself broke. The traceback of a failed test does not count."""
    return bool(_CRASH.search(output)) and ("INTERNALERROR>" in output or count_tests(output) is None)


@dataclass(frozen=True)
class Stop:
    """A tool left errors out of its output."""

    cure: str
    needs_flag: bool = False
    """True if a person has to change the command. Otherwise an edit can fix the error that stopped the tool."""

    @property
    def message(self) -> str:
        return f"The tool did not report everything. {self.cure}."


def needs_flag(flag: str) -> Stop:
    return Stop(f"Pass `{flag}`", needs_flag=True)


SYNTAX_ERROR = Stop("Fix the syntax error first")
GOLANGCI = re.compile(r"(?m)^\S+\.go:\d+(?::\d+)?: (.*) \(([a-z][a-z0-9]+)\)$")
JAVAC_REPORTS_ALL = "-XDshould-stop.ifError=FLOW"
_MAVEN_CAP = Stop(f"Run javac itself, with `-Xmaxerrs 100000 -Xmaxwarns 100000 {JAVAC_REPORTS_ALL}`", needs_flag=True)
# The start of a line with which a tool shows that it stopped. The first match decides.
_STOPS = {
    r"Diagnostics not shown: \d": needs_flag("--max-diagnostics=none"),
    r"only showing the first \d+ errors": needs_flag("-Xmaxerrs 100000"),
    r"only showing the first \d+ warnings": needs_flag("-Xmaxwarns 100000"),
    r"\[INFO\] 100 (errors|warnings) *$": _MAVEN_CAP,
    r"\S+\.go:\d+:\d+: too many errors$": needs_flag("-gcflags=-e"),
    r"fatal error: too many errors emitted": needs_flag("-ferror-limit=0"),
    r"compilation terminated due to -fmax-errors": needs_flag("-fmax-errors=0"),
    r"compilation terminated due to -Wfatal-errors": needs_flag("-Wno-fatal-errors"),
    r"ninja: build stopped: subcommand failed": needs_flag("-k 0"),
    r"\S+ note: \(Skipping most remaining errors": needs_flag("--soft-error-limit=-1"),
    r"!+ (xdist.*)?stopping after \d+ failures": needs_flag("--maxfail=0"),
    r"!+ Interrupted: \d+ errors? during collection": needs_flag("--continue-on-collection-errors"),
    r"warning: \d+/\d+ tests? (were|was) not run due to": needs_flag("--no-fail-fast"),
    r"Found \d+ .*\(errors prevented further checking\)": Stop("Fix the error that stopped it first"),
    r"\S+:\d+:\d+: fatal error: ": Stop("Fix the fatal error first"),
    r"vet: \S+\.go:\d|\* typecheck: \d": Stop("Make the package compile first"),
    r"\S+(\(\d+,\d+\):|:\d+:\d+ -) error TS1(00[235]|109|12[678]|13[146]|16[01]|434):": SYNTAX_ERROR,
    r"(\[ERROR\] )?\S+\.java:(\d+: error:|\[\d+,\d+\]) "
    r"(.* expected$|illegal start of|reached end of file|unclosed |not a statement)": SYNTAX_ERROR,
    r"\S+\.go:\d+:\d+: syntax error: ": SYNTAX_ERROR,
    r"\S+:\d+:\d+: error: (expected|unterminated|missing terminating) ": SYNTAX_ERROR,
    r"(\S+\.rs:\d+:\d+: )?error: (expected |.*(unclosed|closing) delimiter|unterminated )": SYNTAX_ERROR,
}


def stopped_early(output: str, command: Sequence[str] = ()) -> Stop | None:
    """Say whether a tool capped its diagnostics or stopped early, and how to see them all."""
    for sign, stop in _STOPS.items():
        if re.search(f"(?m)^(?:{sign})", output):
            return stop
    if output and "py_compile" in command and sum(word.endswith(".py") for word in command) > 1:
        return Stop("Give it `{files}`, or use `compileall`")
    # golangci-lint drops the rest in silence, so a count that stands right at its limit is the only sign.
    issues = GOLANGCI.findall(output)
    for counts, limit, flag in (
        (Counter(message for message, _ in issues), 3, "--max-same-issues"),
        (Counter(linter for _, linter in issues), 50, "--max-issues-per-linter"),
    ):
        if max(counts.values(), default=0) == limit and flag not in " ".join(command):
            return needs_flag("--max-same-issues=0 --max-issues-per-linter=0")
    return None


@dataclass(frozen=True)
class Tally:
    passed: int
    failed: int
    """Errors count too, such as a test file that could not be loaded."""
    ran: int
    """The tests that passed or failed. An error that may be no test of its own does not count."""
    unit: str = ""
    """What is counted, if not tests. Without `-v`, `go test` names only the packages that pass."""

    @property
    def summary(self) -> str:
        passed = " ".join(filter(None, [str(self.passed), self.unit, "passed"]))
        return f"{self.failed} failed, {passed}" if self.failed else passed


@dataclass(frozen=True)
class TestComparison:
    """The test totals without a patch and with it. None where the output had no totals."""

    __test__ = False
    before: Tally | None
    after: Tally | None

    @property
    def loss(self) -> str | None:
        """Say how the patch lost tests, if it did."""
        before, after = self.before, self.after
        cure = "Restore the tests that were removed, skipped or are no longer found."
        # Gradle prints totals only when a test fails, so the totals of a failed run may rightly be gone.
        if before and not after and before.passed and not before.failed:
            return f"The tests' totals are no longer printed. Without the patch, {before.summary}. {cure}"
        if not before or not after or before.unit != after.unit:
            return None
        counted = before.unit or "tests"
        if after.passed < before.passed:
            return f"Fewer {counted} pass than before: {after.passed:,}, where {before.passed:,} did. {cure}"
        if after.ran < before.ran:
            return f"Fewer {counted} run than before: {after.ran:,}, where {before.ran:,} did. {cure}"
        return None

    @property
    def caveat(self) -> str | None:
        """Say why lost tests could go unnoticed, if they could."""
        if self.loss:
            return None
        if not self.before or not self.after:
            when = " without the patch" if self.after else ""
            return (
                f"`verify` printed no test totals{when}, so nothing could be compared, and a lost test would go "
                "unnoticed. If it runs tests, make it print their totals. `-q` hides Maven's, a second `-q` hides "
                "pytest's, and Gradle prints none unless a test fails."
            )
        if self.before.unit or self.after.unit:
            return (
                "`go test` named only packages, so nothing could be compared within them, and a lost test would go "
                "unnoticed. Pass `-v`."
            )
        return None


def compare_tests(before: str, after: str) -> TestComparison:
    """Compare what `verify` printed without a patch and with it."""
    return TestComparison(count_tests(before), count_tests(after))


# The start of a line of totals, by runner. Only the group holds counts.
_TOTALS = {
    "pytest": r"=* ?((?:\d+ [a-z ]+, )*\d+ [a-z ]+|no tests ran) in [\d.]+s\b",
    "jest": r"Tests: +(.*\d+ total)$",
    "vitest": r" +(?:Tests|Errors)  (\d+ .*|no tests)$",
    "mocha": r"  (\d+ (?:passing|failing))(?: \(\w+\))?$",
    "node:test": r"[#\N{INFORMATION SOURCE}] ((?:pass|fail) \d+)$",
    "ava": r"  (\d+ tests? (?:passed|failed))$",
    "playwright": r"  (\d+ (?:passed|failed))(?: \([\d.]+\w+\))?$",
    "bun": r" (\d+ (?:pass|fail))$",
    "deno": r"(?:ok|FAILED) \| (\d+ passed .*)",
    "gotestsum": r"DONE (\d+ tests?.*) in \d",
    "cargo test": r"test result: \w+\. (.*)",
    "nextest": r" +Summary \[.*\] [\d/]+ tests? run: (.*)",
    "maven": r"(?:\[\w+\] )?(Tests run: \d+, Failures: \d+, Errors: \d+, Skipped: \d+)(?:, Flakes: \d+)?$",
    "gradle": r"(\d+ tests? completed, .*)",
    "rspec, jasmine, minitest": r"(\d+ (?:example|spec|run)s?, (?:\d+ assertions?, )?\d+ failures?.*)",
    "phpunit, passed": r"OK \((\d+ tests?), \d+ assertions?\)",
    "phpunit, otherwise": r"(Tests: \d+, Assertions: .*)",
    "pest": r"  Tests: +(\d+ .*) \(\d+ assertions?\)$",
    "dotnet": r"\w+! +- (Failed: +\d+, Passed: +\d+)",
    "dotnet, from version 9": r"Test (?:run )?summary:.*\s+total: \d+,?\s+(failed: \d+,?\s+succeeded: \d+)",
}
_ANY_TOTALS = re.compile(rf"(?m)^(?:{'|'.join(_TOTALS.values())})")
_COUNT_THEN_WORD = re.compile(r"(?P<count>\d+) (?:tests? (?=passed|failed))?(?P<word>[a-z]+)")
_WORD_THEN_COUNT = re.compile(r"(?P<word>[A-Za-z]+):? +(?P<count>\d+)")
_MEANINGS = {
    **dict.fromkeys(("pass", "passed", "passing", "succeeded"), "passed"),
    **dict.fromkeys(("fail", "failed", "failing", "failure", "failures"), "failed"),
    **dict.fromkeys(("error", "errors"), "errors"),
    **dict.fromkeys(("skipped", "skips", "pending", "incomplete", "todo", "deselected", "xfailed"), "skipped"),
    **dict.fromkeys(("total", "test", "tests", "example", "examples", "spec", "specs", "run", "runs"), "all"),
}
# Turborepo and pnpm put the package and the script before each line.
_WORKSPACE_PREFIX = re.compile(r"(?m)^[@\w./-]+[: ]test[\w:-]*: ")


def count_tests(output: str) -> Tally | None:
    """Add up the totals of every test runner in the output. None if there are no totals."""
    output = _WORKSPACE_PREFIX.sub("", output)
    tallies = [
        *_read_totals(output),
        *_read_unittest(output),
        *_read_ctest(output),
        *_read_go(output),
        *_read_unloaded_suites(output),
    ]
    if not tallies:
        return None
    return Tally(
        passed=sum(tally.passed for tally in tallies),
        failed=sum(tally.failed for tally in tallies),
        ran=sum(tally.ran for tally in tallies),
        unit=max(tally.unit for tally in tallies),
    )


def _read_totals(output: str) -> Iterator[Tally]:
    for groups in _ANY_TOTALS.findall(output):
        totals = "".join(groups)
        counts: Counter[str] = Counter()
        for found in (_COUNT_THEN_WORD if totals[0].isdigit() else _WORD_THEN_COUNT).finditer(totals):
            if meaning := _MEANINGS.get(found["word"].lower()):
                counts[meaning] += int(found["count"])
        if not counts and not totals.startswith("no tests"):
            continue
        failed = counts["failed"] + counts["errors"]
        if "passed" in counts or "all" not in counts:
            yield Tally(counts["passed"], failed, counts["passed"] + counts["failed"])
        else:
            ran = counts["all"] - counts["skipped"]
            yield Tally(max(0, ran - failed), failed, ran)


def _read_unittest(output: str) -> Iterator[Tally]:
    for total, ending in re.findall(r"(?m)^Ran (\d+) tests? in .*\n\n(.*)", output):
        ran = int(total) - _add_up(r"(?:skipped|expected failures)=(\d+)", ending)
        failed = _add_up(r"(?:(?<!expected )failures|errors|successes)=(\d+)", ending)
        yield Tally(max(0, ran - failed), failed, ran)


def _read_ctest(output: str) -> Iterator[Tally]:
    """The last lines of ctest count a skipped test as passed, so count the line of each test."""
    outcomes = re.findall(r"(?m)^ *\d+/\d+ Test +#\d+: .*?(   Passed|\*\*\*Skipped|\*\*\*Not Run \(Dis|\*\*\*)", output)
    if outcomes:
        passed, failed = outcomes.count("   Passed"), outcomes.count("***")
        yield Tally(passed, failed, passed + failed)


def _read_go(output: str) -> Iterator[Tally]:
    if not _count_lines(r"(ok  |FAIL|\?   )\t\S+[\t ]", output):
        return
    failed = max(_count_lines(r"--- FAIL: |FAIL\t\S+ \[", output), _count_lines(r"FAIL\t", output))
    if _count_lines("=== RUN ", output):
        yield Tally(_count_lines(" *--- PASS: ", output), failed, _count_lines(" *--- (PASS|FAIL): ", output))
    else:
        passed = _count_lines(r"ok  \t(?!.*\[no tests to run\])", output)
        yield Tally(passed, failed, passed, "packages")


def _read_unloaded_suites(output: str) -> Iterator[Tally]:
    """A file that cannot be loaded is in no total of jest's or vitest's."""
    # With many files, jest prints every failure twice.
    once = re.sub(r"(?ms)^Summary of all failing tests$.*?^Test Suites:", "", output)
    unloaded = _count_lines("  ● Test suite failed to run", once) + _add_up(r"⎯ Failed Suites (\d+) ⎯", output)
    if unloaded:
        yield Tally(0, unloaded, 0)


def _add_up(pattern: str, text: str) -> int:
    return sum(map(int, re.findall(pattern, text)))


def _count_lines(start: str, text: str) -> int:
    return len(re.findall(f"(?m)^(?:{start})", text))
