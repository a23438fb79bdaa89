"""The task's keys: the one source of the task file, the flags, the action's inputs, the schema and the reference.

`task_values.py` checks the value of each key by itself, and `task_conflicts.py` checks the keys against each other.
"""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.fields import FieldInfo

from split_merge.model import limits, spelling
from split_merge.model.finding import Severity
from split_merge.model.task_conflicts import reject_conflicts
from split_merge.model.task_values import (
    check_command,
    check_commands,
    check_expression,
    check_name,
    check_pattern,
    check_sandbox,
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
    """Declare a key with its documentation. `shown` is the default in words, for the help and the reference."""
    return Field(default, description=meaning, json_schema_extra={"x-default": shown} if shown else None)


def _derived(meaning: str, default: Callable[[dict[str, Any]], Any], *, shown: str) -> Any:
    """Declare a key whose default is computed from the keys above it."""
    return Field(default_factory=default, description=meaning, json_schema_extra={"x-default": shown})


def _default_scope(keys: dict[str, Any]) -> str:
    return "lines" if keys.get("kind") == "review" else "files"


def _default_bucket_files(keys: dict[str, Any]) -> int:
    """Choose small buckets for a model, which is billed for its whole prompt at every turn."""
    driver = keys.get("driver", "claude")
    if keys.get("kind") == "review" and driver in ("claude", "api"):
        return 20
    return {"claude": 8, "api": 4, "envelope": 40, "command": 200}[driver]


def _default_bucket_bytes(keys: dict[str, Any]) -> int:
    return limits.FILE_BYTES if keys.get("driver") == "command" else 400_000


def _default_workspace(keys: dict[str, Any]) -> str:
    """Choose the whole tree if a command runs where the subagents work. A review's commands run elsewhere."""
    if keys.get("command"):
        return "full"
    if keys.get("kind") != "review" and any(keys.get(step) for step in BUCKET_STEPS):
        return "full"
    return "sparse"


def _default_fail_on(keys: dict[str, Any]) -> tuple[FailOn, ...]:
    by_kind: dict[Kind, FailOn] = {"edit": "failure", "review": "findings", "repair": "edits"}
    return (by_kind[keys.get("kind", "edit")],)


EARLY_CHECKS = ("check", "no_new_errors", "find")
"""The fields whose commands can check a part of the edits. They run on each bucket, and again in the final pass."""
FINAL_CHECKS = ("verify",)
"""The fields whose commands need the whole patch."""
CHECKS = (*EARLY_CHECKS, *FINAL_CHECKS)
BUCKET_STEPS = ("fix", *EARLY_CHECKS)
"""The fields whose commands run on each bucket."""
STEPS = ("before", "setup", *BUCKET_STEPS, *FINAL_CHECKS)
"""The fields that may hold several commands, in the order in which they run."""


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
        "`files` or `lines`. With `lines`, subagents get the diff of the pull request or branch. A review then blocks "
        "only on problems that this diff caused. An edit task may add lines anywhere in its files, but may alter or "
        "remove only the lines that this diff wrote.",
        _default_scope,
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
        "Whether a subagent's finished work is cached and used again.",
        shown="`true`, except for a `driver: command` with no model key in `env`, which is cheap to run again",
    )
    agents: Annotated[dict[Role, str], BeforeValidator(spelling.pairs)] = _key(
        "An agent file for each role that is to be replaced: `editor`, `scoper`, `searcher`, `judge` or `prover`.",
        {},
        shown="built in",
    )
    model: Annotated[str | tuple[str, ...] | None, BeforeValidator(spelling.models)] = _key(
        "A full id or an alias. The `api` driver also takes `provider:name`. If you list several, an edit starts with "
        "the first and moves to the next on each retry. A review searches with the first and judges with the last.",
        shown="the agent file's: Haiku for scopers and searchers, and Sonnet for the rest",
    )
    max_turns: Positive | None = _key("The most model turns in one attempt.", shown="the agent file's")
    workers: Annotated[int, Field(ge=1, le=256)] = _key("Subagents at once.", 10)
    timeout: Annotated[float, Field(gt=0), BeforeValidator(spelling.seconds)] = _key(
        "Seconds for one attempt, and for each command.", 600.0
    )
    retries: Annotated[int, Field(ge=0, le=100)] = _key(
        "How many more attempts a file gets after its edit fails. With 0, a subagent that crashed is not tried again "
        "either.",
        2,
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
        "Runs one test file, given as `{files}`. A subagent writes a test for each blocking finding. The finding is "
        "reproduced if that test fails on the change, passes on the base or with a fix, and convinces the judge."
    )
    autofix: bool = _key(
        "Propose a fix for each blocking finding. Each fix is tested with the task's `setup`, `fix` and checks, if it"
        " has any.",
        False,
    )
    budget: Annotated[float, Field(ge=0), BeforeValidator(spelling.dollars)] = _key(
        "US dollars for the whole run, retries included.", 10.0
    )
    workspace: Annotated[Literal["full", "sparse"], Word] = _derived(
        "`full`: the whole tree. `sparse`: the bucket's files, and the configuration files above them.",
        _default_workspace,
        shown="`sparse` for `claude` and `api` without `fix` or checks, else `full`",
    )
    bucket_files: Positive = _derived(
        "The most files that one subagent gets.",
        _default_bucket_files,
        shown="8 for `claude`, 4 for `api`, 20 for either in a review; 40 for `envelope`, 200 for `command`",
    )
    bucket_bytes: Positive = _derived(
        "The most bytes that one subagent gets, so that they fit its context window. A larger file cannot be edited. "
        "A model that reviews such a file reads it in parts.",
        _default_bucket_bytes,
        shown="400000; for `command` 10000000",
    )
    allow_damage: Annotated[tuple[Annotated[Damage, Word], ...], Items] = _key(
        "Which guards to switch off. `encoding`, `line-endings` and `mode` let an edit change those, and `empty` lets"
        " it empty a file. `tests` lets fewer tests pass than before, and lets a repair change the scripts that run "
        "them.",
        (),
    )
    forks: Annotated[Literal["fail", "skip", "run"], Word] = _key(
        "What to do with a fork's pull request if the job lacks the model key, or runs on `pull_request_target`, "
        "`workflow_run` or a comment. `fail` fails it, `skip` passes it unchecked, and `run` runs the task if there "
        "is a key. For a review that has a task file, `run` as an input allows only a plain review. In the file, it "
        "also lets the task's commands run on the fork's code.",
        "fail",
    )
    sandbox: Annotated[bool | Literal["online"], Word, BeforeValidator(check_sandbox)] = _key(
        "`online` runs the task's commands in a sandbox, where all but `reproduce` have the network. `true` also takes "
        "the network from `fix` and the checks. `false` uses no sandbox. A sandbox needs Linux and bubblewrap.",
        "online",
    )
    env: Annotated[tuple[Annotated[str, AfterValidator(check_variable)], ...], Items] = _key(
        "Names of further environment variables that your commands may see.", ()
    )
    fail_on: Annotated[tuple[Annotated[FailOn, Word], ...], Items] = _derived(
        "What makes the run red. `failure`: some work could not be done, which is red under every value. `edits`: the "
        "run had to edit something, even if it commits those edits. `findings`: there is a blocking finding. "
        "`reproduced`: a test has reproduced a blocking finding. You may list several.",
        _default_fail_on,
        shown="`failure`; for a review `findings`; for a repair `edits`",
    )
    deliver: Annotated[Deliver, Word] = _key(
        "`comment`, `suggest`, `commit` or `none`. `suggest` and `commit` also post the comment.", "comment"
    )
    split_by: Annotated[SplitBy, Word] | None = _key(
        "`codeowners`, `package` or `directory`: with `deliver: commit`, open one migration pull request for each."
    )
    override_label: str | None = _key(
        "A label that someone with write access adds to let a failing pull request through."
    )
    waivers: Annotated[WhoMayWaive, Word] = _key(
        "Whether a `split-merge: ignore` comment that a pull request adds counts. `writers`: if the author has write "
        "access. `anyone`: always. `reviewers`: never, and only someone other than the author can dismiss a finding.",
        "writers",
    )
    concerns: Annotated[tuple[str, ...], BeforeValidator(spelling.lines)] = _key(
        "What a review looks for. Every file gets every concern, and no scoper runs.",
        (),
        shown="the scoper decides",
    )
    branches: Annotated[int, Field(ge=1, le=50)] = _key(
        "How many concerns, such as security, the scoper may choose for a large review.", 3
    )
    judge: bool = _key("Whether a judge rules on a review's findings.", True)
    min_severity: Annotated[Severity, Word] = _key(
        "The least severity of a blocking finding: `low`, `medium` or `high`.", "medium"
    )

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        reject_conflicts(self)
        return self

    def given(self, *fields: str) -> list[str]:
        """Return those of `fields` that have a value, spelled as in a task file."""
        return [field.replace("_", "-") for field in fields if getattr(self, field)]

    def commands(self, key: str) -> tuple[tuple[str, ...], ...]:
        """Return the commands under one of `COMMAND_KEYS`, in order."""
        value = getattr(self, key.replace("-", "_")) or ()
        if value and isinstance(value[0], str):
            return (value,)
        return value

    @property
    def models(self) -> tuple[str, ...]:
        """`model` as a list, which is empty if the agent files decide."""
        if not self.model:
            return ()
        return (self.model,) if isinstance(self.model, str) else self.model

    @property
    def runs_program(self) -> bool:
        """Whether the subagents are the task's own `command`, and not a model that split-merge calls."""
        return self.driver in ("command", "envelope")

    @property
    def command_keys(self) -> list[str]:
        """The keys under which the task has commands."""
        return [key for key in COMMAND_KEYS if self.commands(key)]

    @property
    def has_commands(self) -> bool:
        """Whether the task runs any command at all."""
        return bool(self.command_keys)

    @property
    def checks(self) -> list[str]:
        """The keys of the checks that the task sets."""
        return self.given(*CHECKS)

    @property
    def final_checks(self) -> list[str]:
        """The keys of the checks that the task sets and that need the whole patch."""
        return self.given(*FINAL_CHECKS)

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
    """Return a key's default as Markdown, for the help and the reference. It is empty if the key has no default."""
    if isinstance(field.json_schema_extra, dict):
        return str(field.json_schema_extra["x-default"])
    if isinstance(field.default, bool | str) and field.default != "":
        return f"`{str(field.default).lower()}`"
    if isinstance(field.default, int | float):
        return f"{field.default:g}"
    return ""
