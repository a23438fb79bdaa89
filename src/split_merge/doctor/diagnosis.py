"""One line of `doctor`'s report."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Diagnosis:
    status: Literal["ok", "warning", "problem"]
    subject: str
    message: str
    """For a warning or a problem, the message also says what to do."""
