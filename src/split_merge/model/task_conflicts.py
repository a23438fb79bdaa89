"""The keys of a task that contradict each other, or that need another key."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from split_merge.model.task import Task


def reject_conflicts(task: "Task") -> None:
    """Raise `ValueError` for the first conflict, with a message that says which key to change."""
    if not (task.prompt or task.rules or task.driver == "command" or task.kind == "repair"):
        raise ValueError("there is no prompt. Say what is to be done, with the key `prompt` or the flag --prompt")
    _check_commands(task)
    if task.kind == "review":
        _check_review(task)
        _check_proofs_and_fixes(task)
    else:
        _check_edit(task)
    if task.kind == "repair":
        _check_repair(task)


def _check_commands(task: "Task") -> None:
    if task.command and not task.runs_program:
        raise ValueError(f"command is set, but the {task.driver} driver runs none; set driver to command or envelope")
    if task.runs_program and not task.command:
        raise ValueError(f"driver {task.driver} needs a command: the program to run")
    for key in ("before", "setup", *task.final_checks):
        if any("{files}" in command for command in task.commands(key)):
            raise ValueError(f"{key} runs on the whole tree, so it has no {{files}}; check does")
    if task.reproduce and "{files}" not in task.reproduce:
        raise ValueError("reproduce runs one test file, so it needs the word {files}, as in pytest -q {files}")


def _check_edit(task: "Task") -> None:
    misplaced = task.given("concerns", "reproduce", "autofix")
    misplaced += [f"fail-on: {cause}" for cause in task.fail_on if cause in ("findings", "reproduced")]
    if misplaced:
        raise ValueError(f"only a review takes {' and '.join(misplaced)}; set kind to review")
    if task.setup and task.checks_buckets and task.workspace == "sparse":
        raise ValueError("setup runs only in a full workspace, so check would run without it; remove workspace")
    if task.lead and task.runs_program:
        raise ValueError("a lead is a model that chooses its own files, so its driver is claude or api")


def _check_repair(task: "Task") -> None:
    if task.runs_program:
        raise ValueError("a repair is made by a model that chooses its own files, so its driver is claude or api")
    if task.scope == "lines":
        raise ValueError("a repair may have to change any line, so it takes no scope: lines")
    if not task.final_checks:
        raise ValueError("a repair needs verify, the command that shows what is broken, as in verify: npm test")
    if misplaced := task.given("before", "lead", "rename", "sample", "limit", "split_by", "atomic"):
        raise ValueError(f"a repair hands out no files; remove {' and '.join(misplaced)}")


def _check_review(task: "Task") -> None:
    if task.driver == "command":
        raise ValueError("a review needs answers as data, so its driver is claude, api or envelope")
    misplaced = task.given("lead", "companions", "atomic", "rename", "split_by", "before", "find")
    if task.order != "none":
        misplaced.append("order")
    if "edits" in task.fail_on:
        misplaced.append("fail-on: edits")
    if misplaced:
        raise ValueError(f"a review edits nothing but its own fixes; remove {' and '.join(misplaced)}")


def _check_proofs_and_fixes(task: "Task") -> None:
    for_fixes = [*task.given("fix"), *task.checks]
    if task.deliver == "commit":
        for_fixes.append("deliver: commit")
    # `--no-autofix` must be able to switch off the fixes of a task that has these keys.
    if for_fixes and "autofix" not in task.model_fields_set:
        raise ValueError(f"a review edits nothing; remove {' and '.join(for_fixes)}, or set autofix to true")
    if "reproduced" in task.fail_on and not task.reproduce:
        raise ValueError("fail-on: reproduced needs the command that runs a test, as in reproduce: pytest {files}")
    if (task.autofix or task.reproduce) and (task.driver == "envelope" or not task.judge):
        raise ValueError("autofix and reproduce are confirmed by a model, so they need judge, and claude or api")
