"""What `doctor` has to say about one thing."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Diagnosis:
    status: Literal["ok", "warning", "problem"]
    subject: str
    message: str
    """Unless all is well, it says how to mend the thing."""
