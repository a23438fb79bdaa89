"""The task: the one source of the file's keys, the flags, the action's inputs, the schema and the reference table."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.fields import FieldInfo

from split_merge.model import limits, spelling
from split_merge.model.finding import Severity
from split_merge.model.task_values import (
    check_command,
    check_commands,
    check_expression,
    check_name,
    check_pattern,
    check_template,
    check_variable,
    tidy_prompt,
)
from split_merge.model.values import Value

Kind = Literal["edit", "review", "repair"]
Role = Literal["editor", "scoper", "searcher", "judge", "prover"]
Damage = Literal["encoding", "line-endings", "mode", "empty", "tests"]
FailOn = Literal["failure", "edits", "findings", "reproduced"]
WhoMayWaive = Literal["anyone", "writers", "reviewers"]
SplitBy = Literal["codeowners", "package", "directory"]
Deliver = Literal["comment", "suggest", "commit", "none"]


Word, Items = BeforeValidator(spelling.word), BeforeValidator(spelling.items)
Patterns = Annotated[tuple[Annotated[str, AfterValidator(check_pattern)], ...], Items]
CommandLine = Annotated[tuple[str, ...], BeforeValidator(spelling.argv), AfterValidator(check_command)]
CommandLines = Annotated[
    tuple[str, ...] | tuple[tuple[str, ...], ...], BeforeValidator(spelling.commands), AfterValidator(check_commands)
]
"""One command as its words, or several. `Task.commands` gives both as a list of commands."""
Positive = Annotated[int, Field(ge=1)]


def _key(meaning: str, default: Any = None, *, shown: str | None = None) -> Any:
    """A key with its documentation. `shown` puts a default into words."""
    return Field(default, description=meaning, json_schema_extra={"x-default": shown} if shown else None)


def _derived(meaning: str, default: Callable[[dict[str, Any]], Any], *, shown: str) -> Any:
    """A key whose default follows from the keys above it."""
    return Field(default_factory=default, description=meaning, json_schema_extra={"x-default": shown})


def _check_sandbox(value: object) -> object:
    """Refuse an unknown word with one message, where pydantic would give one for each type of the union."""
    if str(value).strip().lower() not in ("online", "true", "false", "yes", "no", "on", "off", "1", "0"):
        raise ValueError("use online, true or false")
    return value


def _bucket_files(keys: dict[str, Any]) -> int:
    """A model is billed for its whole prompt at every turn, so it does best with few files."""
    reviews = keys.get("kind") == "review"
    sizes = {"claude": 20 if reviews else 8, "api": 20 if reviews else 4, "envelope": 40, "command": 200}
    return sizes[keys.get("driver", "claude")]


def _workspace(keys: dict[str, Any]) -> str:
    """Commands need the whole tree. Those of a review run only on its fixes, and not where the reviewers work."""
    if keys.get("command"):
        return "full"
    if keys.get("kind") != "review" and any(keys.get(step) for step in BUCKET_STEPS):
        return "full"
    return "sparse"


def _fail_on(keys: dict[str, Any]) -> tuple[FailOn, ...]:
    by_kind: dict[Kind, FailOn] = {"edit": "failure", "review": "findings", "repair": "edits"}
    return (by_kind[keys.get("kind", "edit")],)


EARLY_CHECKS = ("check", "no_new_errors", "find")
"""The checks that can judge a part of the edits. They run on each bucket, and again in the final pass."""
FINAL_CHECKS = ("verify",)
"""The checks that need the whole patch."""
CHECKS = (*EARLY_CHECKS, *FINAL_CHECKS)
BUCKET_STEPS = ("fix", *EARLY_CHECKS)
STEPS = ("before", "setup", *BUCKET_STEPS, *FINAL_CHECKS)


class Task(Value):
    """What to do, to which files, and how to know that it was done."""

    model_config = ConfigDict(
        extra="forbid", alias_generator=lambda name: name.replace("_", "-"), validate_by_name=True, title="Task"
    )

    name: Annotated[str, AfterValidator(check_name)] = _key(
        "Tells this task's comment, cache and artifact from another's.",
        "split-merge",
        shown="the file's stem, else `split-merge`",
    )
    kind: Annotated[Kind, Word] = _key(
        "`edit` changes files, `review` looks for defects, and `repair` fixes whatever makes the checks fail.", "edit"
    )
    prompt: Annotated[str, AfterValidator(tidy_prompt)] = _key(
        "The task in words. Optional with `rules`, for a repair, and for the `command` driver.", ""
    )
    lead: Annotated[str, AfterValidator(tidy_prompt)] = _key(
        "Work that one subagent does first and alone, such as adding a shared helper. It may create and delete files, "
        "and every editor is shown its diff and notes.",
        "",
    )
    rules: Annotated[tuple[str, ...], Items] = _key(
        "`auto` for the usual files such as `AGENTS.md`, or Markdown files, directories, globs and `FILE#Heading`. "
        "`!PATTERN` leaves some out.",
        (),
    )
    include: Patterns = _key("Select only files that match these gitignore-style patterns.", (), shown="everything")
    exclude: Patterns = _key("Leave out files that match these gitignore-style patterns.", ())
    contains: Annotated[str, AfterValidator(check_expression)] | None = _key(
        "Select only files whose content matches this regular expression."
    )
    limit: Positive | None = _key("Run only the first N files, in path order, and list the rest as skipped.")
    sample: Positive | None = _key("Run only N files, spread over directories and sizes, and the same ones each time.")
    require: Patterns = _key("Patterns of files that must not be skipped. If one is, the gate fails.", ())
    scope: Annotated[Literal["files", "lines"], Word] = _derived(
        "`files` or `lines`. With `lines` only what the change touched counts: subagents get the diff, and an editor "
        "may insert lines anywhere but alter or remove only changed ones.",
        lambda keys: "lines" if keys.get("kind") == "review" else "files",
        shown="`files`; for a review `lines`",
    )
    context: Annotated[tuple[str, ...], Items] = _key("Files given to every subagent, such as a style guide.", ())
    companions: Annotated[tuple[Annotated[str, AfterValidator(check_template)], ...], Items] = _key(
        "Further files that are edited together with each selected file, existing or new, such as "
        "`tests/test_{stem}.py`. `{dir}`, `{stem}` and `{name}` stand for parts of the selected file's path.",
        (),
    )
    rename: Annotated[str, AfterValidator(check_template)] | None = _key(
        "Where each selected file moves before its subagent starts, such as `{dir}/{stem}.ts`."
    )
    order: Annotated[Literal["none", "imports"], Word] = _key(
        "`imports` makes a file wait for the selected files that it imports, and see their edits.", "none"
    )
    packages: Annotated[tuple[str, ...], Items] = _key(
        "File names that mark a package, such as `package.json`. A bucket stays within one package, and the word "
        "`{package}` in a command is its directory.",
        (),
    )
    atomic: bool = _key("Give all files to one subagent, and accept all of its edits or none.", False)
    driver: Annotated[Literal["claude", "api", "command", "envelope"], Word] = _key(
        "`claude`, `api`, `command` or `envelope`.", "claude"
    )
    command: CommandLine | None = _key(
        "The program of the `command` or `envelope` driver: a list, or a string split as a shell splits words. No "
        "shell runs. The word `{files}` expands to the bucket's paths."
    )
    reuse: bool | None = _key(
        "Whether the driver's work is cached.", shown="`true`; for `command` without a model key `false`"
    )
    agents: Annotated[dict[Role, str], BeforeValidator(spelling.pairs)] = _key(
        "An agent file for each role that is to be replaced: `editor`, `scoper`, `searcher`, `judge` or `prover`.",
        {},
        shown="built in",
    )
    model: Annotated[str | tuple[str, ...] | None, BeforeValidator(spelling.models)] = _key(
        "A full id or an alias, or for `api` `provider:name`. If you list several, an edit starts with the first "
        "and moves to the next on each retry. A review searches with the first and judges with the last.",
        shown="the agent file's: Haiku for scopers and searchers, and Sonnet for the rest",
    )
    max_turns: Positive | None = _key("The most model turns in one attempt.", shown="the agent file's")
    workers: Annotated[int, Field(ge=1, le=256)] = _key("Subagents at once.", 10)
    timeout: Annotated[float, Field(gt=0), BeforeValidator(spelling.seconds)] = _key(
        "Seconds for one attempt, and for each command.", 600.0
    )
    retries: Annotated[int, Field(ge=0, le=100)] = _key(
        "Further attempts for a file that is at fault. With 0, a crashed bucket is not retried either.", 2
    )
    before: CommandLines | None = _key(
        "Run once on the whole tree, ahead of `setup` and the subagents, such as a codemod. What they change is in the "
        "patch."
    )
    setup: CommandLines | None = _key(
        "Installs what the other commands need, before the edits and again on the final tree. Install your own "
        "project in editable mode, or the checks on each bucket test an unedited copy."
    )
    find: CommandLines | None = _key(
        "Prints the places still to do, as `path:line: message`. Only the files that it names go to a subagent, and a "
        "file is done when it is no longer named."
    )
    fix: CommandLines | None = _key("Commands that may rewrite the edited files ahead of `check`, such as a formatter.")
    check: CommandLines | None = _key(
        "Commands that the edits must pass, such as a linter. They run on each bucket, and again on the whole patch. "
        "`{files}` expands to the paths under test and their existing companions."
    )
    no_new_errors: CommandLines | None = _key("Like `check`, but errors that were there before the edit are tolerated.")
    verify: CommandLines | None = _key(
        "Commands that the tree with the whole patch must pass. What fails goes back to the subagents for repair."
    )
    reproduce: CommandLine | None = _key(
        "Runs one test file, given as `{files}`. A subagent writes a test for each blocking finding, and the finding "
        "is reproduced if that test fails on the change."
    )
    autofix: bool = _key(
        "Propose a checked fix for each blocking finding. A review then takes `setup`, `fix` and the checks.", False
    )
    budget: Annotated[float, Field(ge=0), BeforeValidator(spelling.dollars)] = _key(
        "US dollars for the whole run, retries included.", 10.0
    )
    workspace: Annotated[Literal["full", "sparse"], Word] = _derived(
        "`full`: the whole tree. `sparse`: the bucket's files, and the configuration files above them.",
        _workspace,
        shown="`sparse` for `claude` and `api` without `fix` or checks, else `full`",
    )
    bucket_files: Positive = _derived(
        "The most files that one subagent gets.",
        _bucket_files,
        shown="8 for `claude`, 4 for `api`, 20 for either in a review; 40 for `envelope`, 200 for `command`",
    )
    bucket_bytes: Positive = _derived(
        "The most bytes that one subagent gets, so that they fit its context window. A larger file fails.",
        lambda keys: limits.FILE_BYTES if keys.get("driver") == "command" else 400_000,
        shown="400000; for `command` 10000000",
    )
    allow_damage: Annotated[tuple[Annotated[Damage, Word], ...], Items] = _key(
        "Any of `encoding`, `line-endings`, `mode` and `empty` that this task is meant to change, and `tests` if "
        "fewer tests may pass than before, or a repair may change how they are run.",
        (),
    )
    forks: Annotated[Literal["fail", "skip", "run"], Word] = _key(
        "What to do with a fork's pull request that has no key, or that would run next to secrets: `fail`, `skip` or "
        "`run`.",
        "fail",
    )
    sandbox: Annotated[bool | Literal["online"], Word, BeforeValidator(_check_sandbox)] = _key(
        "`online` runs the task's commands in a sandbox that has the network. `true` also takes the network from the "
        "checks, and `false` runs them with no sandbox. A sandbox needs Linux and bubblewrap.",
        "online",
    )
    env: Annotated[tuple[Annotated[str, AfterValidator(check_variable)], ...], Items] = _key(
        "Names of further environment variables that your commands may see.", ()
    )
    fail_on: Annotated[tuple[Annotated[FailOn, Word], ...], Items] = _derived(
        "A list of what fails the gate: `edits` that have not landed, `findings`, or only findings that a test has "
        "`reproduced`. A `failure`, such as a file that could not be finished, always fails it.",
        _fail_on,
        shown="`failure`; for a review `findings`; for a repair `edits`",
    )
    deliver: Annotated[Deliver, Word] = _key(
        "`comment`, `suggest`, `commit` or `none`. The middle two also comment.", "comment"
    )
    split_by: Annotated[SplitBy, Word] | None = _key(
        "`codeowners`, `package` or `directory`: with `deliver: commit`, open one migration pull request for each."
    )
    override_label: str | None = _key("A label with which a person who may write lets a failing pull request through.")
    waivers: Annotated[WhoMayWaive, Word] = _key(
        "Who may waive a finding with a new `split-merge: ignore` comment: `writers`, who have write access, or "
        "`anyone`. With `reviewers`, a pull request's author can neither waive nor dismiss a finding.",
        "writers",
    )
    concerns: Annotated[tuple[str, ...], BeforeValidator(spelling.lines)] = _key(
        "What a review looks for. Every file gets every concern, and no scoper runs.",
        (),
        shown="the scoper decides",
    )
    branches: Annotated[int, Field(ge=1, le=50)] = _key(
        "The most concerns, such as security, that a review may pick.", 3
    )
    judge: bool = _key("Whether a judge rules on a review's findings.", True)
    min_severity: Annotated[Severity, Word] = _key(
        "The least severity of a finding that fails the gate: `low`, `medium` or `high`.", "medium"
    )

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if not (self.prompt or self.rules or self.driver == "command" or self.kind == "repair"):
            raise ValueError("there is no prompt. Say what is to be done, with the key `prompt` or the flag --prompt")
        self._check_commands()
        if self.kind == "review":
            self._check_review()
        else:
            self._check_edit()
        if self.kind == "repair":
            self._check_repair()
        return self

    def _check_commands(self) -> None:
        runs_program = self.driver in ("command", "envelope")
        if self.command and not runs_program:
            raise ValueError(
                f"command is set, but the {self.driver} driver runs none; set driver to command or envelope"
            )
        if runs_program and not self.command:
            raise ValueError(f"driver {self.driver} needs a command: the program to run")
        for key in ("before", "setup", *FINAL_CHECKS):
            if any("{files}" in command for command in self.commands(key)):
                raise ValueError(f"{key} runs on the whole tree, so it has no {{files}}; check does")
        if self.reproduce and "{files}" not in self.reproduce:
            raise ValueError("reproduce runs one test file, so it needs the word {files}, as in pytest -q {files}")

    def _check_edit(self) -> None:
        misplaced = self._given("concerns", "reproduce", "autofix")
        misplaced += [f"fail-on: {what}" for what in self.fail_on if what in ("findings", "reproduced")]
        if misplaced:
            raise ValueError(f"only a review takes {' and '.join(misplaced)}; set kind to review")
        if self.setup and self.checks_buckets and self.workspace == "sparse":
            raise ValueError("setup runs only in a full workspace, so check would run without it; remove workspace")
        if self.lead and self.driver in ("command", "envelope"):
            raise ValueError("a lead is a model that chooses its own files, so its driver is claude or api")

    def _check_repair(self) -> None:
        if self.driver in ("command", "envelope"):
            raise ValueError("a repair is made by a model that chooses its own files, so its driver is claude or api")
        if self.scope == "lines":
            raise ValueError("a repair may have to change any line, so it takes no scope: lines")
        if not self.verify:
            raise ValueError("a repair needs verify, the command that shows what is broken, as in verify: npm test")
        if misplaced := self._given("before", "lead", "rename", "sample", "limit", "split_by", "atomic"):
            raise ValueError(f"a repair hands out no files; remove {' and '.join(misplaced)}")

    def _check_review(self) -> None:
        if self.driver == "command":
            raise ValueError("a review needs answers as data, so its driver is claude, api or envelope")
        misplaced = self._given("lead", "companions", "atomic", "rename", "split_by", "before", "find")
        if self.order != "none":
            misplaced.append("order")
        if "edits" in self.fail_on:
            misplaced.append("fail-on: edits")
        if misplaced:
            raise ValueError(f"a review edits nothing but its own fixes; remove {' and '.join(misplaced)}")

        for_fixes = self._given("fix", *CHECKS)
        if self.deliver == "commit":
            for_fixes.append("deliver: commit")
        # `--no-autofix` must be able to switch off the fixes of a task that has these keys.
        if for_fixes and "autofix" not in self.model_fields_set:
            raise ValueError(f"a review edits nothing; remove {' and '.join(for_fixes)}, or set autofix to true")
        if "reproduced" in self.fail_on and not self.reproduce:
            raise ValueError("fail-on: reproduced needs the command that runs a test, as in reproduce: pytest {files}")
        if (self.autofix or self.reproduce) and (self.driver == "envelope" or not self.judge):
            raise ValueError("autofix and reproduce are confirmed by a model, so they need judge, and claude or api")

    def _given(self, *fields: str) -> list[str]:
        """Return the keys among these fields that have a value, spelled as in a task file."""
        return [field.replace("_", "-") for field in fields if getattr(self, field)]

    def commands(self, key: str) -> tuple[tuple[str, ...], ...]:
        """The commands under one of `COMMAND_KEYS`, in order."""
        value = getattr(self, key.replace("-", "_")) or ()
        return (value,) if value and isinstance(value[0], str) else value

    @property
    def models(self) -> tuple[str, ...]:
        """`model` as a list, which is empty if the agent files decide."""
        return tuple(filter(None, [self.model] if isinstance(self.model, str) else self.model or ()))

    @property
    def checks_buckets(self) -> bool:
        """Whether any command runs on a bucket's edits."""
        return any(getattr(self, step) for step in BUCKET_STEPS)

    @property
    def has_checks(self) -> bool:
        """Whether any command runs on the edits, early or in the final pass."""
        return any(getattr(self, step) for step in ("fix", *CHECKS))

    @property
    def roles(self) -> tuple[Role, ...]:
        """The roles whose agent files a run of this task needs."""
        if self.kind != "review":
            return ("editor",)
        roles: list[Role] = ["scoper", "searcher", "judge"]
        if self.reproduce:
            roles.append("prover")
        if self.autofix:
            roles.append("editor")
        return tuple(roles)

    @property
    def findings_block(self) -> bool:
        """Whether any finding can fail the gate. If not, a review only advises."""
        return "findings" in self.fail_on or "reproduced" in self.fail_on


COMMAND_KEYS = ("command", *(step.replace("_", "-") for step in STEPS), "reproduce")
KEYS = tuple(field.alias or name for name, field in Task.model_fields.items())
# By topic, in the order in which `--help` and the reference show them. The model itself cannot be put in this order,
# since a default may depend on the keys above it.
KEY_GROUPS = {
    "Start here": ("prompt", "include", "check", "verify", "kind", "rules", "deliver", "fail-on", "budget"),
    "Files": ("exclude", "contains", "find", "require", "scope", "companions", "atomic", "allow-damage"),
    "Checks": ("before", "setup", "fix", "no-new-errors", "sandbox", "env"),
    "Subagents": ("driver", "model", "context", "command", "reuse", "agents"),
    "Reviews": ("autofix", "reproduce", "min-severity", "waivers", "concerns", "branches", "judge"),
    "Migrations": ("lead", "sample", "limit", "rename", "order", "packages", "split-by"),
    "GitHub": ("name", "override-label", "forks"),
    "Tuning": ("workers", "retries", "timeout", "max-turns", "bucket-files", "bucket-bytes", "workspace"),
}


def default_in_words(field: FieldInfo) -> str:
    """A key's default for the help and the docs, in Markdown; empty if it has none."""
    if isinstance(field.json_schema_extra, dict):
        return str(field.json_schema_extra["x-default"])
    if isinstance(field.default, bool | str) and field.default != "":
        return f"`{str(field.default).lower()}`"
    return f"{field.default:g}" if isinstance(field.default, int | float) else ""
