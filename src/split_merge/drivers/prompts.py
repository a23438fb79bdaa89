"""Putting an assignment into words.

What requests share comes first and never varies, so that a provider's prompt cache serves them all.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from split_merge.drivers.base import Assignment
from split_merge.model.diff import GAP, Touched, numbered, text_lines
from split_merge.model.files import Source, as_text, is_utf8
from split_merge.model.values import fingerprint

# Claude Code derives a header from a prompt's first words, and takes a leading slash for a command.
OPENING = "Here is your assignment, which is one part of a larger run."
_LINES_RULE = (
    "Only what the change touched is in scope: the lines marked +. You may insert lines anywhere, but "
    "alter or remove only those. Code enforces this."
)
_LEGEND = (
    "A numbered line is its number, a tab and its text. + before the number marks a line that the change added, and - "
    f"one that it removed, with its number in the old file. {GAP} stands for unchanged lines: Read them if they matter."
)
# The shortest prefix that every model caches is 4,096 tokens.
WORTH_CACHING = 16_000


@dataclass(frozen=True)
class Prompt:
    system: str
    """The same for every subagent of a role."""
    shared: str
    """The files, which are the same for each concern that is looked for in them."""
    own: str
    reused: bool = False
    """Other requests will start with `system` and `shared`, so it pays to cache them."""

    @property
    def user(self) -> str:
        return f"{self.shared}\n\n{self.own}" if self.own else self.shared


def for_command(assignment: Assignment) -> str:
    """Standard input for a program that reads its files from disk."""
    owned = _listed(*assignment.paths, *assignment.companions)
    parts = [assignment.prompt, f"Change only these files:\n{owned}"]
    if assignment.diff is not None:
        parts += [_LINES_RULE, _block("diff", assignment.diff)]
    return "\n\n".join([*parts, *_feedback(assignment)]) + "\n"


def compose(assignment: Assignment, instructions: str, branches: int) -> Prompt:
    """The prompt for a model. `instructions` are its agent file's, and `branches` the most that a scoper may name."""
    heading = "The task" if assignment.role == "editor" else "The brief"
    concern = [f"Your concern: {assignment.concern}"] if assignment.concern else []
    return Prompt(
        system=f"{instructions}\n\n# {heading}\n\n{assignment.prompt}\n",
        shared="\n\n".join([OPENING, *_material(assignment, branches)]),
        own="\n\n".join([*concern, *_feedback(assignment)]),
    )


def for_model(assignment: Assignment, branches: int) -> str:
    where = f"Read and search the whole repository at {assignment.tree}." if assignment.tree else ""
    return f"{compose(assignment, '', branches).user}\n\n{where}"


def is_inlined(source: Source) -> bool:
    """Whether the prompt shows what matters of a file. Other encodings are left to the Read tool."""
    return source.hunks_only or is_utf8(source.content)


def _material(assignment: Assignment, branches: int) -> Iterator[str]:
    if assignment.role == "scoper":
        sizes = "\n".join(f"{_name(source.path)} {_extent(source)}" for u in assignment.units for source in u.inputs)
        yield f"Name at most {branches} branches. The files are:\n{sizes}"
    elif assignment.role == "judge":
        yield (
            "Rule on these candidates. Where `removed` is true, the quote is text that the change removed, and "
            "`code_before` shows where it stood."
        )
        yield _block("candidates", json.dumps(assignment.candidates, indent=1, ensure_ascii=False))
    else:
        yield from _files(assignment)


def _files(assignment: Assignment) -> Iterator[str]:
    yield f"Your files:\n{_listed(*assignment.paths, *assignment.companions)}"
    inputs = [source for unit in assignment.units for source in unit.inputs]
    if any(source.hunks_only or (source.diff and assignment.role == "searcher") for source in inputs):
        yield _LEGEND
    if assignment.role == "editor" and assignment.diff is not None:
        yield _LINES_RULE
    show = _to_search if assignment.role == "searcher" else _to_edit
    for unit in assignment.units:
        for source in unit.inputs:
            yield show(source, _name(source.path))
        for source, owner in unit.companions:
            yield show(source, f"{_name(source.path)}, a companion of {_name(owner)},")


def _to_search(source: Source, title: str) -> str:
    if source.hunks_only:
        return _excerpt(source, title)
    if not is_inlined(source):
        return _unshown(source, title)
    text = numbered(text_lines(as_text(source.content)), Touched.by(source.diff or ""))
    return f"{title}{_fate(source)} numbered, in full:\n{_block('file', text)}"


def _to_edit(source: Source, title: str) -> str:
    """A whole file goes without line numbers, so that its text can be copied into an edit as it stands."""
    if not source.blob:
        return f"{title} does not exist yet."
    if source.hunks_only:
        return _excerpt(source, title)
    if not is_inlined(source):
        return _unshown(source, title)
    return f"{title} in full:\n{_block('file', as_text(source.content))}{_change(source)}"


def _excerpt(source: Source, title: str) -> str:
    size = len(source.content) or (len(source.base.content) if source.base else 0)
    return f"{title} ({size:,} bytes){_fate(source)} numbered, in part:\n{_block('file', source.excerpt)}"


def _unshown(source: Source, title: str) -> str:
    return f"{title} is not UTF-8, so it is not shown here. Read all of it.{_change(source)}"


def _change(source: Source) -> str:
    if source.diff and not source.base:
        return f"\n\nThe change added {_name(source.path)}, so all its lines are changed lines."
    return f"\n\nThe change to {_name(source.path)}:\n{_block('diff', source.diff)}" if source.diff else ""


def _fate(source: Source) -> str:
    if not source.blob:
        return ", which the change deleted,"
    return ", which the change added," if source.diff is not None and not source.base else ","


def _feedback(assignment: Assignment) -> list[str]:
    if not assignment.feedback:
        return []
    failed = "The last attempt at these files failed, and nothing of it was kept. Do not repeat its mistake:"
    return [f"{failed}\n{_block('failure', assignment.feedback)}"]


def _block(kind: str, text: str) -> str:
    """The tag depends on the text, so the text cannot hold the tag that closes it."""
    tag = f"{kind}-{fingerprint(text)[:12]}"
    return f"<{tag}>\n{text.removesuffix(chr(10))}\n</{tag}>"


def _extent(source: Source) -> str:
    return f"({len(source.content)} bytes)" if source.blob else "(deleted)"


def _listed(*paths: str) -> str:
    return "\n".join(f"- {_name(path)}" for path in paths)


def _name(path: str) -> str:
    return json.dumps(path, ensure_ascii=not path.isprintable())
