"""What the runner tells a job about itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self


@dataclass(frozen=True)
class Job:
    event_name: str
    event_path: Path
    repository: str
    """`owner/name`."""
    server_url: str
    api_url: str
    sha: str
    ref: str
    actor: str
    run_id: int
    run_attempt: int
    token: str | None = field(repr=False)
    source_run_id: int = 0
    """The workflow run that holds the result: this one, unless `run-id` names another."""

    @classmethod
    def from_environ(cls, environ: Mapping[str, str]) -> Self | None:
        """None outside GitHub Actions."""

        def text(name: str, default: str = "") -> str:
            return environ.get(name, "").strip() or default

        def number(name: str, default: int) -> int:
            return int(text(name)) if text(name).isdecimal() else default

        if not (text("GITHUB_EVENT_NAME") and text("GITHUB_EVENT_PATH")):
            return None
        return cls(
            event_name=text("GITHUB_EVENT_NAME"),
            event_path=Path(text("GITHUB_EVENT_PATH")),
            repository=text("GITHUB_REPOSITORY"),
            server_url=text("GITHUB_SERVER_URL", "https://github.com").rstrip("/"),
            api_url=text("GITHUB_API_URL", "https://api.github.com").rstrip("/"),
            sha=text("GITHUB_SHA"),
            ref=text("GITHUB_REF"),
            actor=text("GITHUB_ACTOR"),
            run_id=number("GITHUB_RUN_ID", 0),
            run_attempt=number("GITHUB_RUN_ATTEMPT", 1),
            token=text("GITHUB_TOKEN") or text("GH_TOKEN") or None,
            source_run_id=number("SPLIT_MERGE_RUN_ID", number("GITHUB_RUN_ID", 0)),
        )

    @property
    def repository_url(self) -> str:
        return f"{self.server_url}/{self.repository}"

    @property
    def run_url(self) -> str:
        return f"{self.repository_url}/actions/runs/{self.run_id}"
