"""Notices that a tool's list of errors is incomplete, because the tool crashed, capped the list or stopped early."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from split_merge.edit.output.complaints import ComplaintReader
from split_merge.edit.output.revision import Revision
from split_merge.edit.output.totals import count_tests


@dataclass(frozen=True)
class EarlyStop:
    """A tool left errors out of its output."""

    cure: str
    needs_flag: bool = False
    """True if a person has to change the command. Otherwise an edit can fix the error that stopped the tool."""

    @property
    def message(self) -> str:
        return f"The tool did not report everything. {self.cure}."


def _needs_flag(flag: str) -> EarlyStop:
    return EarlyStop(f"Pass `{flag}`", needs_flag=True)


_CRASH = re.compile(
    r"(?m)^(Traceback \(most recent call last\)|thread '.*panicked at|panic: |INTERNALERROR>|\S+ error: INTERNAL ERROR"
    r"|Oops! Something went wrong|ruff failed$|FATAL ERROR: |Node\.js v\d|Exception in thread |\S+ F0002: "
    r"|An exception has occurred in the compiler|\S+ internalError/)"
)
_FIX_SYNTAX = EarlyStop("Fix the syntax error first")
_GOLANGCI_ISSUE = re.compile(r"(?m)^\S+\.go:\d+(?::\d+)?: (.*) \(([a-z][a-z0-9]+)\)$")
JAVAC_REPORTS_ALL = "-XDshould-stop.ifError=FLOW"
_MAVEN_CAP = EarlyStop(
    f"Run javac itself, with `-Xmaxerrs 100000 -Xmaxwarns 100000 {JAVAC_REPORTS_ALL}`", needs_flag=True
)
# The start of a line with which a tool shows that it stopped. The first match decides.
_SIGNS_OF_STOPPING = {
    r"Diagnostics not shown: \d": _needs_flag("--max-diagnostics=none"),
    r"only showing the first \d+ errors": _needs_flag("-Xmaxerrs 100000"),
    r"only showing the first \d+ warnings": _needs_flag("-Xmaxwarns 100000"),
    r"\[INFO\] 100 (errors|warnings) *$": _MAVEN_CAP,
    r"\S+\.go:\d+:\d+: too many errors$": _needs_flag("-gcflags=-e"),
    r"fatal error: too many errors emitted": _needs_flag("-ferror-limit=0"),
    r"compilation terminated due to -fmax-errors": _needs_flag("-fmax-errors=0"),
    r"compilation terminated due to -Wfatal-errors": _needs_flag("-Wno-fatal-errors"),
    r"ninja: build stopped: subcommand failed": _needs_flag("-k 0"),
    r"\S+ note: \(Skipping most remaining errors": _needs_flag("--soft-error-limit=-1"),
    r"!+ (xdist.*)?stopping after \d+ failures": _needs_flag("--maxfail=0"),
    r"!+ Interrupted: \d+ errors? during collection": _needs_flag("--continue-on-collection-errors"),
    r"warning: \d+/\d+ tests? (were|was) not run due to": _needs_flag("--no-fail-fast"),
    r"Found \d+ .*\(errors prevented further checking\)": EarlyStop("Fix the error that stopped it first"),
    r"\S+:\d+:\d+: fatal error: ": EarlyStop("Fix the fatal error first"),
    r"vet: \S+\.go:\d|\* typecheck: \d": EarlyStop("Make the package compile first"),
    r"\S+(\(\d+,\d+\):|:\d+:\d+ -) error TS1(00[235]|109|12[678]|13[146]|16[01]|434):": _FIX_SYNTAX,
    r"(\[ERROR\] )?\S+\.java:(\d+: error:|\[\d+,\d+\]) "
    r"(.* expected$|illegal start of|reached end of file|unclosed |not a statement)": _FIX_SYNTAX,
    r"\S+\.go:\d+:\d+: syntax error: ": _FIX_SYNTAX,
    r"\S+:\d+:\d+: error: (expected|unterminated|missing terminating) ": _FIX_SYNTAX,
    r"(\S+\.rs:\d+:\d+: )?error: (expected |.*(unclosed|closing) delimiter|unterminated )": _FIX_SYNTAX,
}
_SYNTAX_ERROR = re.compile(
    r"(?i)syntax[ -]?error|invalid[ -]syntax|pars(e|ing) error|(Indentation|Tab)Error|\b(E999|SC1072)\b|\d parse ━"
)
_TYPESCRIPT_ERROR = re.compile(r"(?m)^(?:\S+(?:\(\d+,\d+\):|:\d+:\d+ -) )?error TS\d")
# tsc reports these only once the syntax and the options are sound. Four codes from 2000 on are the parser's own.
_TYPE_CHECKED = re.compile(
    r"(?m)^\S+(?<!\.json)(?:\(\d+,\d+\):|:\d+:\d+ -) error TS(?!2657|2754|2809|2819)"
    r"([247]\d{3}|180[4-9]\d|613[38]|619[268]|5097|1192|1205|1259|1343|137[158]|1479|1484):"
)
_JAVA_ERROR = re.compile(r"(?m)^\S+\.java:\d+: error: ")
# Code that does not compile keeps a build from checking the code that depends on it, tests included.
_FAILED_BUILD = re.compile(
    r"(?m)^(\[ERROR\] COMPILATION ERROR|Execution failed for task '\S*:compile\w+'|(\S+ )?error\[E0\d{3}\]"
    r"|FAIL\t\S+ \[(build|setup) failed\])"
)
# Go prints the errors of its compiler and the findings of `go vet` under the same heading.
_GO_PACKAGE_ERROR = re.compile(r"(?m)^# [\w./-]+(?: \[\S+\])?\n\S+\.go:\d+:\d+: (.*)")
_GO_COMPILER_WORDS = re.compile(
    r"undefined|^cannot |^invalid |and not used|^missing return|^(too many|not enough) |^assignment mismatch|redeclared"
)


def crashed(output: str) -> bool:
    """Whether the tool itself broke. The traceback of a failed test does not count."""
    if not _CRASH.search(output):
        return False
    return "INTERNALERROR>" in output or count_tests(output) is None


def stopped_early(output: str, command: Sequence[str] = ()) -> EarlyStop | None:
    """Find a sign in the output that the tool capped its errors or stopped early."""
    for sign, stop in _SIGNS_OF_STOPPING.items():
        if re.search(f"(?m)^(?:{sign})", output):
            return stop
    if output and "py_compile" in command and sum(word.endswith(".py") for word in command) > 1:
        return EarlyStop("Give it `{files}`, or use `compileall`")
    if _golangci_reached_a_cap(output, " ".join(command)):
        return _needs_flag("--max-same-issues=0 --max-issues-per-linter=0")
    return None


def hidden_errors(output: str, command: Sequence[str], revisions: Mapping[str, Revision]) -> EarlyStop | None:
    """Find any reason why a new error could be missing from the output of a failed command."""
    return (
        stopped_early(output, command)
        or _stopped_between_phases(output, " ".join(command))
        or _hidden_in_edited_files(output, " ".join(command), revisions)
    )


def _golangci_reached_a_cap(output: str, command: str) -> bool:
    """Whether a count stands right at one of golangci-lint's limits, past which it drops issues silently."""
    issues = _GOLANGCI_ISSUE.findall(output)
    if not issues:
        return False
    by_message = Counter(message for message, _ in issues)
    if max(by_message.values()) == 3 and "--max-same-issues" not in command:
        return True
    by_linter = Counter(linter for _, linter in issues)
    return max(by_linter.values()) == 50 and "--max-issues-per-linter" not in command


def _stopped_between_phases(output: str, command: str) -> EarlyStop | None:
    """Recognize the tools that silently skip their later work after an error."""
    go_errors = _GO_PACKAGE_ERROR.findall(output)
    if re.search(r"\bvet\b", command):
        go_errors = list(filter(_GO_COMPILER_WORDS.search, go_errors))
    if go_errors or _FAILED_BUILD.search(output):
        return EarlyStop("Make the code compile first")
    if _TYPESCRIPT_ERROR.search(output) and not _TYPE_CHECKED.search(output):
        return EarlyStop("Fix the errors in syntax and options first")
    # After an unknown name, javac no longer looks for a missing `return` or an uncaught exception.
    if _JAVA_ERROR.search(output) and JAVAC_REPORTS_ALL not in command:
        return _needs_flag(JAVAC_REPORTS_ALL)
    if re.search(r"(?m)^g?make\S*: \*\*\* \[.*\.o\] Error", output) and "not remade because of errors" not in output:
        return _needs_flag("-k")
    if re.search(r"(?m)^error: test failed, to rerun pass", output) and "--no-fail-fast" not in command:
        return _needs_flag("--no-fail-fast")
    if re.search(r"(?m)^panic: ", output):
        return EarlyStop("Fix the test that panics first")
    return None


def _hidden_in_edited_files(output: str, command: str, revisions: Mapping[str, Revision]) -> EarlyStop | None:
    """Find an old error that keeps a tool from checking an edited file, or an edited line."""
    edited = {path: revision for path, revision in revisions.items() if revision.is_edited}
    for complaint in ComplaintReader(edited).complaints(output):
        statements = [complaint.message, *(line for line in complaint.lines if re.match(r"\w+Error: ", line))]
        if not complaint.is_test_failure and _SYNTAX_ERROR.search("\n".join(statements)):
            return _FIX_SYNTAX
        is_rewritten = complaint.line and not edited[complaint.path].old_line_number(complaint.line)
        if is_rewritten and _GOLANGCI_ISSUE.search(complaint.text) and "--uniq-by-line" not in command:
            return _needs_flag("--uniq-by-line=false")
    # A denied lint fails a library, and cargo then leaves out the programs, tests and crates that use the library.
    if re.search(r"(?m)^error: could not compile `.*` \(lib\)", output):
        checked = set(map(_rust_library, re.findall(r"(?m)^(?: *--> )?(\S+\.rs):\d", output)))
        if any(path.endswith(".rs") and _rust_library(path) not in checked for path in edited):
            return EarlyStop("Fix the errors in the library first")
    return None


def _rust_library(path: str) -> str:
    """Return the directory of a file's library. A program or a test is in no library, and gets its own path."""
    return re.sub(r"\bsrc/(?!main\.rs|bin/).*", "src/", path)
