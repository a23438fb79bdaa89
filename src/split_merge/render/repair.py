"""A repair in words: what broke, why, which tests were edited, and which commands then passed."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from textwrap import indent

from split_merge.model.markup import code, fence, one_line, prose
from split_merge.model.repair import VersionChange, is_settings_file, is_test_file
from split_merge.model.result import Result
from split_merge.model.task import CHECKS
from split_merge.model.values import first_few
from split_merge.render.document import Node, Rank, folded, paragraph, titled
from split_merge.render.words import clipped, counted

_MOST_VERSIONS = 8
_MOST_NOTES = 3
_MOST_TESTS = 25
_COMMAND_CHARACTERS = 200

Show = Callable[[str], str]
"""Escapes untrusted text, for Markdown or for a terminal."""


def repair_verdict(result: Result, *, committed: bool) -> str:
    """Return the headline of a repair that has no failures."""
    if not result.edited:
        return "Passed: nothing to repair"
    files = counted(len(result.edited), "file")
    if committed:
        return f"Repaired: edits to {files} are committed"
    if result.passed:
        return f"Passed: a repair of {files} is proposed, not enforced"
    return f"Failed: this commit is broken, and a repair of {files} is ready"


def repair_account(result: Result) -> list[Node]:
    """Write the opening of a repair's changelog. If the repair failed, the section on failures shows the output."""
    if not result.repair:
        return []
    if not result.repair.failure:
        return [paragraph(sentence, Rank.SUMMARY) for sentence in _passing_commands(result, code)]
    broke: list[Node] = [paragraph(sentence, Rank.CAUSE) for sentence in _version_changes(result.repair.versions, code)]
    if not result.has_failures:
        broke.append(folded("The failure", [paragraph(fence(result.repair.failure), Rank.CONTEXT)]))
    why = [paragraph(f"> {prose(note)}", Rank.CAUSE) for note in _diagnosis(result)]
    return [
        *(paragraph(f"**{sentence}**", Rank.SUMMARY) for sentence in _to_read_first(result, code)),
        titled("What broke", broke),
        titled("Why, in the model's words", why),
        titled("What passes now", [paragraph(sentence, Rank.SUMMARY) for sentence in _passing_commands(result, code)]),
    ]


def repair_summary(result: Result) -> list[str]:
    """Say what `repair_account` says, as paragraphs of plain text."""
    if not result.repair:
        return []
    paragraphs = [*_to_read_first(result, one_line), *_version_changes(result.repair.versions, one_line)]
    if notes := _diagnosis(result):
        paragraphs.append("\n".join(["Why it broke, in the model's words:", *(indent(note, "  ") for note in notes)]))
    return [*paragraphs, *_passing_commands(result, lambda command: f"`{one_line(command)}`")]


def commit_title(result: Result) -> str | None:
    """Return the subject of a repair's commit. It quotes no untrusted text, since GitHub acts on words in a subject."""
    return f"Repair the build in {counted(len(result.edited), 'file')}" if result.repair else None


def _to_read_first(result: Result, show: Show) -> Iterator[str]:
    """Name the edits that could make the commands easier to pass."""
    paths = [file.path for file in result.edited]
    if tests := [path for path in paths if is_test_file(path)]:
        yield f"The repair edits tests. Read these edits first: {first_few(tests, _MOST_TESTS, show)}."
    if settings := [path for path in paths if is_settings_file(path) and not is_test_file(path)]:
        named = first_few(settings, _MOST_TESTS, show)
        yield f"The repair edits settings. Make sure that no check is switched off in {named}."


def _version_changes(versions: tuple[VersionChange, ...], show: Show) -> Iterator[str]:
    """Name the direct dependencies that moved. If none did, name the indirect ones."""
    named = [version for version in versions if version.direct] or list(versions)
    if not named:
        return
    phrases = [_version_phrase(version, show) for version in named[:_MOST_VERSIONS]]
    if others := len(versions) - len(phrases):
        phrases.append(f"touches {counted(others, 'other package')}")
    listed = f"{', '.join(phrases[:-1])}, and {phrases[-1]}" if len(phrases) > 1 else phrases[0]
    yield f"The change {listed}."


def _version_phrase(version: VersionChange, show: Show) -> str:
    if version.before and version.after:
        return f"moves {show(version.name)} from {show(version.before)} to {show(version.after)}"
    if version.after:
        return f"adds {show(version.name)} {show(version.after)}"
    return f"removes {show(version.name)}"


def _diagnosis(result: Result) -> list[str]:
    if result.diagnosis:
        return [result.diagnosis]
    # A joint repair has seen the whole failure, so its notes come first.
    files = sorted(result.edited, key=lambda file: file.path not in result.joint_paths)
    return list(dict.fromkeys(note for file in files for note in file.notes))[:_MOST_NOTES]


def _passing_commands(result: Result, show: Show) -> Iterator[str]:
    if result.has_failures:
        return
    commands = [command for key in ("setup", *CHECKS) for command in result.config.commands(key)]
    if all(file.state == "skipped" for file in result.files):
        commands = [command for command in commands if "{files}" not in command]
    listed = ", ".join(show(clipped(_as_typed(command), _COMMAND_CHARACTERS)) for command in commands)
    yield f"These commands passed {'with the repair' if result.edited else 'on this commit'}: {listed}."


def _as_typed(command: Sequence[str]) -> str:
    return " ".join(word if word in ("{files}", "{package}") else shlex.quote(word) for word in command)
