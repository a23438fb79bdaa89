"""Speaking to the GitHub Actions runner: outputs, the job summary and annotations."""

import json
import secrets
from collections.abc import Mapping
from pathlib import Path

import click

from split_merge.model.markup import fence, printable
from split_merge.model.result import FullResult, Result
from split_merge.process.secrets import Secrets
from split_merge.render.annotations import annotations, command
from split_merge.render.changelog import ChangelogSetting, changelog

_SUMMARY_BYTES = 1_000_000
# A job's outputs may hold 1 MB in all, counted as UTF-16.
_LIST_CHARACTERS = 150_000


def in_workflow(environ: Mapping[str, str]) -> bool:
    return environ.get("GITHUB_ACTIONS") == "true"


def complain(message: str, environ: Mapping[str, str]) -> None:
    """Say why the work could not be done, where it will be seen."""
    message = Secrets(environ).redact(message)
    click.echo(f"error: {printable(message)}", err=True)
    if in_workflow(environ):
        click.echo(command("error", message, title="split-merge could not run"), err=True)
        _append(environ, "GITHUB_STEP_SUMMARY", f"### split-merge could not run\n\n{fence(message)}\n")


def print_json(text: str) -> None:
    # The runner takes `##[` anywhere in a line for a command. Escaped, it is the same JSON.
    click.echo(text.replace("##[", "##\\u005b").rstrip("\n"))


def warn(message: str, environ: Mapping[str, str]) -> None:
    message = Secrets(environ).redact(message)
    click.echo(command("warning", message) if in_workflow(environ) else f"warning: {printable(message)}", err=True)


def announce(full: FullResult, setting: ChangelogSetting, environ: Mapping[str, str]) -> None:
    _append(environ, "GITHUB_STEP_SUMMARY", changelog(full, setting, _SUMMARY_BYTES))
    for line in annotations(full.result, on_pull_request=setting.on_pull_request):
        click.echo(line, err=True)


def add_summary(markdown: str, environ: Mapping[str, str]) -> None:
    fitting = markdown.encode(errors="replace")[:_SUMMARY_BYTES].decode(errors="ignore")
    _append(environ, "GITHUB_STEP_SUMMARY", fitting)


def set_outputs(outputs: Mapping[str, str], environ: Mapping[str, str]) -> None:
    end = secrets.token_hex(16)
    _append(environ, "GITHUB_OUTPUT", "".join(f"{name}<<{end}\n{value}\n{end}\n" for name, value in outputs.items()))


def result_outputs(result: Result, folder: Path, *, overridden: bool = False) -> dict[str, str]:
    started = not (result.error and result.error.kind == "not_started")
    return {
        "passed": json.dumps(result.passed or overridden),
        "failed-subagents": _as_many_as_fit(list(result.failed_subagents)),
        "edited-files": _as_many_as_fit([file.path for file in result.edited]),
        "cost-usd": "" if result.cost_usd is None else f"{result.cost_usd:.4f}",
        "digest": result.digest,
        "result-dir": str(folder) if started else "",
    }


def _as_many_as_fit(names: list[str]) -> str:
    while len(text := json.dumps(names)) > _LIST_CHARACTERS:
        names = names[: len(names) * 9 // 10]
    return text


def _append(environ: Mapping[str, str], variable: str, text: str) -> None:
    if path := environ.get(variable):
        with Path(path).open("a", encoding="utf-8", errors="replace") as file:
            file.write(text)
