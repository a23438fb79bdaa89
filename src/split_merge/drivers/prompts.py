"""Assembling a model's prompt from an agent file and a job.

The text that requests share comes first and never varies, so that a provider's prompt cache serves them all.
"""

from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Self

from split_merge.drivers.job import Job

# Every user message starts with this fixed sentence. Claude Code derives a header from a message's first words, and
# would take a message that starts with a slash for a command.
_OPENING = "Here is your assignment, which is one part of a larger run."
# About 4,096 tokens, which is the shortest prefix that every model caches.
CACHEABLE_CHARACTERS = 16_000


@dataclass(frozen=True)
class Prompt:
    system: str
    """The system prompt. It is the same for all subagents of a role whose files have the same rules."""
    shared: str
    """The start of the user message. It holds the files, and is the same for all searchers of those files."""
    own: str
    """The end of the user message, which only this attempt gets."""
    reused: bool = False
    """Other requests will start with `system` and `shared`, so it pays to cache them."""

    @classmethod
    def of(cls, job: Job, instructions: str) -> Self:
        """Build a job's prompt. `instructions` come from the agent file of the job's role."""
        words = job.words()
        system = paragraphs(instructions, words.system).removesuffix("\n") + "\n"
        return cls(system, paragraphs(_OPENING, words.shared), words.own, words.reused)

    def with_surroundings(self, *sentences: str) -> Self:
        """Add today's date, and sentences on where the files are. Neither is part of a cache key."""
        surroundings = " ".join(filter(None, [f"Today is {date.today()}.", *sentences]))
        return replace(self, own=paragraphs(surroundings, self.own))

    @property
    def user(self) -> str:
        return paragraphs(self.shared, self.own)

    @property
    def long_prefixes(self) -> list[str]:
        """The prefixes that other requests share and that are long enough for a provider to cache, shortest first."""
        prefixes = []
        if len(self.system) >= CACHEABLE_CHARACTERS:
            prefixes.append(self.system)
        if self.reused and len(self.shared) >= CACHEABLE_CHARACTERS:
            prefixes.append(self.system + self.shared)
        return prefixes


def point_to_old_versions(directory: Path | str) -> str:
    return f"To see a changed or deleted file as it was before the change, Read {directory}/PATH."


def paragraphs(*parts: str) -> str:
    """Join the parts that are not empty, with a blank line between them."""
    return "\n\n".join(filter(None, parts))
