"""Counts the tests that passed and failed in a test runner's output, and compares two such counts."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Totals:
    passed: int
    failed: int
    """Errors count too, such as a test file that could not be loaded."""
    ran: int
    """The tests that passed or failed. An error does not count if it may not stand for a test."""
    unit: str = ""
    """What is counted, if not tests. Without `-v`, `go test` names only the packages that pass."""

    @property
    def summary(self) -> str:
        passed = f"{self.passed} {self.unit} passed" if self.unit else f"{self.passed} passed"
        return f"{self.failed} failed, {passed}" if self.failed else passed


@dataclass(frozen=True)
class Comparison:
    """The totals without a patch and with the patch. Either is None if its output had no totals."""

    before: Totals | None
    after: Totals | None

    @property
    def loss(self) -> str | None:
        """A message about the tests that the patch lost, or None if it lost none."""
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

    def caveat(self, check_name: str) -> str | None:
        """Return a warning if the totals are too vague to show a lost test."""
        if self.loss:
            return None
        if not self.before or not self.after:
            when = " without the patch" if self.after else ""
            return (
                f"`{check_name}` printed no test totals{when}, so nothing could be compared, and a lost test would "
                "go unnoticed. If it runs tests, make it print their totals. `-q` hides Maven's, a second `-q` hides "
                "pytest's, and Gradle prints none unless a test fails."
            )
        if self.before.unit or self.after.unit:
            return (
                "`go test` named only packages, so nothing could be compared within them, and a lost test would go "
                "unnoticed. Pass `-v`."
            )
        return None


def compare_tests(before: str, after: str) -> Comparison:
    """Compare the totals in a check's output without a patch and with the patch."""
    return Comparison(count_tests(before), count_tests(after))


def count_tests(output: str) -> Totals | None:
    """Add up the totals of every test runner in the output. Return None if there are no totals."""
    output = _WORKSPACE_PREFIX.sub("", output)
    runs = [
        *_read_summary_lines(output),
        *_read_unittest(output),
        *_read_ctest(output),
        *_read_go(output),
        *_read_unloaded_suites(output),
    ]
    if not runs:
        return None
    return Totals(
        passed=sum(run.passed for run in runs),
        failed=sum(run.failed for run in runs),
        ran=sum(run.ran for run in runs),
        unit=max(run.unit for run in runs),
    )


def _read_summary_lines(output: str) -> Iterator[Totals]:
    """Read the runners that print their totals in one line, such as `1 failed, 2 passed`."""
    for groups in _ANY_TOTALS.findall(output):
        summary = "".join(groups)
        counts = _counts_by_meaning(summary)
        if not counts and not summary.startswith("no tests"):
            continue
        failed = counts["failed"] + counts["errors"]
        if "passed" in counts or "all" not in counts:
            yield Totals(counts["passed"], failed, counts["passed"] + counts["failed"])
        else:
            ran = counts["all"] - counts["skipped"]
            yield Totals(max(0, ran - failed), failed, ran)


def _counts_by_meaning(summary: str) -> Counter[str]:
    pattern = _COUNT_THEN_WORD if summary[0].isdigit() else _WORD_THEN_COUNT
    counts: Counter[str] = Counter()
    for match in pattern.finditer(summary):
        if meaning := _MEANINGS.get(match["word"].lower()):
            counts[meaning] += int(match["count"])
    return counts


def _read_unittest(output: str) -> Iterator[Totals]:
    for total, ending in re.findall(r"(?m)^Ran (\d+) tests? in .*\n\n(.*)", output):
        ran = int(total) - _add_up(r"(?:skipped|expected failures)=(\d+)", ending)
        failed = _add_up(r"(?:(?<!expected )failures|errors|successes)=(\d+)", ending)
        yield Totals(max(0, ran - failed), failed, ran)


def _read_ctest(output: str) -> Iterator[Totals]:
    """Count the line of each test, since ctest's own summary counts a skipped test as passed."""
    outcomes = re.findall(r"(?m)^ *\d+/\d+ Test +#\d+: .*?(   Passed|\*\*\*Skipped|\*\*\*Not Run \(Dis|\*\*\*)", output)
    if outcomes:
        passed, failed = outcomes.count("   Passed"), outcomes.count("***")
        yield Totals(passed, failed, passed + failed)


def _read_go(output: str) -> Iterator[Totals]:
    if not _count_lines(r"(ok  |FAIL|\?   )\t\S+[\t ]", output):
        return
    failed = max(_count_lines(r"--- FAIL: |FAIL\t\S+ \[", output), _count_lines(r"FAIL\t", output))
    if _count_lines("=== RUN ", output):
        yield Totals(_count_lines(" *--- PASS: ", output), failed, _count_lines(" *--- (PASS|FAIL): ", output))
    else:
        passed = _count_lines(r"ok  \t(?!.*\[no tests to run\])", output)
        yield Totals(passed, failed, passed, "packages")


def _read_unloaded_suites(output: str) -> Iterator[Totals]:
    """Count the test files that could not be loaded, which jest and vitest leave out of their totals."""
    # With many files, jest prints every failure twice.
    once = re.sub(r"(?ms)^Summary of all failing tests$.*?^Test Suites:", "", output)
    unloaded = _count_lines("  ● Test suite failed to run", once) + _add_up(r"⎯ Failed Suites (\d+) ⎯", output)
    if unloaded:
        yield Totals(0, unloaded, 0)


def _add_up(pattern: str, text: str) -> int:
    return sum(map(int, re.findall(pattern, text)))


def _count_lines(start: str, text: str) -> int:
    return len(re.findall(f"(?m)^(?:{start})", text))
