"""The prompts of a review. Each job gives its `words` to a model, and its `assignment` to a program."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from split_merge.drivers.assignment import Assignment
from split_merge.drivers.file_blocks import LEGEND, block, format_for_reviewer, quoted
from split_merge.drivers.job import ReadingJob, Words
from split_merge.model.files import Source, Unit
from split_merge.model.finding import Findings, Rulings, Scoping
from split_merge.model.task import Role
from split_merge.model.values import Shape

_CITE = "In each finding that breaks one of them, set `rule` to its file and line, such as `AGENTS.md:12`."
_RULES_WIN = "Where the brief and a rule disagree, the rule wins: a breach counts even if the brief leaves it out."
_WHOLE_SEARCH = """\
You search the change as a whole. Other searchers go through each file's lines, so leave to them what one file shows \
by itself. Look only for what the rules require and the change lacks, and for files that no longer fit together. \
Check with Read, Grep and Glob: the repository is as the change leaves it. Do not say that something is missing \
until you have searched for it.

A finding may be in any file of the repository, changed or not. Quote the line that creates the duty or, failing that, \
the line where the missing part belongs. If there is no such line, give the path "", line 0 and an empty quote."""


@dataclass(frozen=True, kw_only=True)
class _ReviewJob(ReadingJob[Shape]):
    brief: str
    rules: str = ""
    feedback: str | None = None
    """Why the last attempt failed."""

    def _words(self, rules: str, shared: Sequence[str], own: str = "", *, reused: bool = False) -> Words:
        """Build a prompt. `shared` is the same for all the concerns of a bucket, and `own` is for this subagent.

        `reused` says that other subagents will send the same `shared` text, so the provider should cache that text.
        """
        precedence = _RULES_WIN if self.brief and self.rules else ""
        if self.feedback:
            failed = "The last attempt failed, and nothing of it was kept. Do not repeat its mistake:"
            own = _joined(own, f"{failed}\n{block('failure', self.feedback)}")
        return Words(_joined("# The brief", self.brief, rules, precedence), _joined(*shared), own, reused)

    def _assignment(self, subagent_id: str, paths: Sequence[str], **fields: Any) -> Assignment:
        return Assignment(
            subagent_id, tuple(paths), prompt=self.brief, role=self.role, feedback=self.feedback, **fields
        )


@dataclass(frozen=True, kw_only=True)
class ScopeJob(_ReviewJob[Scoping]):
    """The choice of concerns, and of the files to search for each concern."""

    role: ClassVar[Role] = "scoper"

    files: Sequence[Source]
    most_branches: int

    @property
    def form(self) -> type[Scoping]:
        return Scoping

    def words(self) -> Words:
        rows = [f"Name at most {self.most_branches} branches. The files are:"]
        for source in self.files:
            extent = f"{len(source.content)} bytes" if source.blob else "deleted"
            rows.append(f"{quoted(source.path)} ({extent})")
        return self._words("", ["\n".join(rows)])

    def assignment(self, subagent_id: str) -> Assignment:
        units = tuple(Unit((source,)) for source in self.files)
        return self._assignment(subagent_id, sorted(source.path for source in self.files), units=units)


@dataclass(frozen=True, kw_only=True)
class SearchJob(_ReviewJob[Findings]):
    """The search of some files for one concern.

    The searcher is told nothing of the change's other files or of its author's words. A model finds fewer defects in a
    longer prompt, and fewer still after a reassuring description. Either would also make the next push miss the cache.
    """

    role: ClassVar[Role] = "searcher"

    files: Sequence[Source]
    concern: str | None
    siblings: int
    """How many other searchers get the same files."""

    @property
    def form(self) -> type[Findings]:
        return Findings

    @property
    def sources(self) -> Sequence[Source]:
        return self.files

    def words(self) -> Words:
        listed = "\n".join(f"- {quoted(path)}" for path in self._paths)
        parts = [f"Your files:\n{listed}"]
        if any(source.hunks_only or source.diff for source in self.files):
            parts.append(LEGEND)
        parts += [format_for_reviewer(source, quoted(source.path)) for source in self.files]
        # A retry shares its prompt with nobody, since the other searchers of these files have already run.
        reused = self.siblings > 0 and not self.feedback
        return self._words(_with_request_to_cite(self.rules), parts, f"Your concern: {self.concern}", reused=reused)

    def assignment(self, subagent_id: str) -> Assignment:
        return self._assignment(
            subagent_id,
            self._paths,
            units=tuple(Unit((source,)) for source in self.files),
            concern=self.concern,
            rules=_with_request_to_cite(self.rules),
            siblings=self.siblings,
        )

    @property
    def _paths(self) -> list[str]:
        return sorted(source.path for source in self.files)


@dataclass(frozen=True, kw_only=True)
class WholeSearchJob(_ReviewJob[Findings]):
    """The search for what the rules require and the change as a whole lacks."""

    role: ClassVar[Role] = "searcher"

    overview: str
    """The list of the changed files, and as much of the diff as fits."""
    author_words: str
    """This searcher gets the description, since a rule may be about it and the judge cannot add findings."""

    @property
    def form(self) -> type[Findings]:
        return Findings

    def words(self) -> Words:
        return self._words(_with_request_to_cite(self.rules), [_WHOLE_SEARCH, self.overview, self.author_words])


@dataclass(frozen=True, kw_only=True)
class JudgeJob(_ReviewJob[Rulings]):
    """A question to the judge about some candidates."""

    role: ClassVar[Role] = "judge"

    question: str
    candidates: Sequence[Mapping[str, Any]]
    files: Sequence[Source]
    """The candidates' files, as they are to be shown."""
    notes: Sequence[str]
    """Further sections of a model's prompt, such as the searchers' look-ups."""

    @property
    def form(self) -> type[Rulings]:
        return Rulings

    def words(self) -> Words:
        parts = [LEGEND] if self.files else []
        parts += [format_for_reviewer(source, quoted(source.path)) for source in self.files]
        candidates = block("candidates", json.dumps(self.candidates, indent=1, ensure_ascii=False))
        return self._words(self.rules, [*parts, *self.notes, self.question, candidates])

    def assignment(self, subagent_id: str) -> Assignment:
        paths = sorted({candidate["path"] for candidate in self.candidates if candidate["path"]})
        return self._assignment(subagent_id, paths, candidates=tuple(self.candidates), rules=self.rules)


def _with_request_to_cite(rules: str) -> str:
    return f"{rules}\n\n{_CITE}" if rules else ""


def _joined(*parts: str) -> str:
    return "\n\n".join(part for part in parts if part)
