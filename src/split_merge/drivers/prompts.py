"""A job's words as a request to a model.

What requests share comes first and never varies, so that a provider's prompt cache serves them all.
"""

from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Self

from split_merge.drivers.job import Job

# Claude Code derives a header from a prompt's first words, and takes a leading slash for a command.
OPENING = "Here is your assignment, which is one part of a larger run."
# The shortest prefix that every model caches is 4,096 tokens.
WORTH_WAITING = 16_000


@dataclass(frozen=True)
class Prompt:
    system: str
    """The same for all subagents of a role whose files have the same rules."""
    shared: str
    """The files, which are the same for each concern that is looked for in them."""
    own: str
    reused: bool = False
    """Other requests will start with `system` and `shared`, so it pays to cache them."""

    @classmethod
    def of(cls, job: Job, instructions: str) -> Self:
        """`instructions` are those of the role's agent file."""
        words = job.words()
        system = paragraphs(instructions, words.system).removesuffix("\n") + "\n"
        return cls(system, paragraphs(OPENING, words.shared), words.own, words.reused)

    def with_surroundings(self, *sentences: str) -> Self:
        """Tell the model the date, and where things are. Neither is part of a cache key."""
        surroundings = " ".join(filter(None, [f"Today is {date.today()}.", *sentences]))
        return replace(self, own=paragraphs(surroundings, self.own))

    @property
    def user(self) -> str:
        return paragraphs(self.shared, self.own)

    @property
    def long_prefixes(self) -> list[str]:
        """The prefixes that other requests share, and that are worth waiting for a cache entry, shortest first."""
        prefixes = []
        if len(self.system) >= WORTH_WAITING:
            prefixes.append(self.system)
        if self.reused and len(self.shared) >= WORTH_WAITING:
            prefixes.append(self.system + self.shared)
        return prefixes


def point_to_old_versions(directory: Path | str) -> str:
    return f"To see a changed or deleted file as it was before the change, Read {directory}/PATH."


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
