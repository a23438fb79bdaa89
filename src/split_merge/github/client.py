"""PyGithub with bounded waits, and with one exception for all that can go wrong on the way to GitHub."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar

from github import Auth, Github, GithubException, RateLimitExceededException
from github.NamedUser import NamedUser
from github.Organization import Organization

from split_merge.github.job import Job
from split_merge.github.payloads import User
from split_merge.model.values import Value

ACTIONS_BOT = "github-actions[bot]"
_PAGE = 100
T = TypeVar("T")
V = TypeVar("V", bound=Value)


@dataclass(frozen=True)
class Pace:
    """How long to wait for GitHub, in seconds."""

    timeout: int = 20
    """For one answer. GitHub gives up on a request after ten, so none is still at work when this has passed."""
    tries: int = 3
    patience: float = 130
    """For all the pauses before retries together: enough to sit out a secondary rate limit twice."""
    live_interval: float = 10
    farewell: float = 3
    """For all that a cancelled run does. The runner kills it after seven and a half."""
    sleep: Callable[[float], None] = time.sleep


class Fault(Exception):
    """GitHub did not do what was asked, or did not say so. Without a `status` there was no answer."""

    def __init__(self, message: str, status: int | None = None, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after
        """The wait that a rate limit asks for."""

    @classmethod
    def of(cls, error: GithubException) -> Self:
        limited = error.status == 429 or isinstance(error, RateLimitExceededException)
        wait = _retry_after(error.headers or {}, limited) if error.status in (403, 429) else None
        return cls(f"GitHub answered {error.status}{_explanation(error.data)}", error.status, wait)

    @property
    def in_doubt(self) -> bool:
        """A write may have been taken all the same."""
        return self.status is None or self.status >= 500

    @property
    def transient(self) -> bool:
        return self.in_doubt or self.retry_after is not None

    @property
    def denied(self) -> bool:
        """GitHub answers 404 for what a token may not see."""
        return self.status in (401, 403, 404) and not self.transient

    def cure(self, permission: str) -> str:
        """What to do about a refusal, as a sentence. `permission` is what the request needs. Empty for other faults."""
        if self.status == 401:
            return (
                "The token is wrong or has expired. An app's token lasts an hour, so for a longer run make it in a "
                "job of its own, with `step: publish`."
            )
        return f"Add `{permission}` to the job's permissions." if self.denied else ""


def _explanation(answer: object) -> str:
    if not isinstance(answer, dict):
        return ""
    errors = answer.get("errors") or []
    details = [error.get("message") if isinstance(error, dict) else error for error in errors]
    said = "; ".join(str(part) for part in (answer.get("message"), *details) if part)
    return f" ({' '.join(said.split())[:300]})" if said else ""


def _retry_after(headers: Mapping[str, str], limited: bool) -> float | None:
    seconds, reset = headers.get("retry-after", ""), headers.get("x-ratelimit-reset", "")
    if seconds.isdecimal():
        return int(seconds)
    if headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(int(reset) - time.time(), 0) + 1
    return 60 if limited else None


class GitHubClient:
    """A connection to the job's repository, for one thread."""

    def __init__(self, job: Job, pace: Pace | None = None) -> None:
        self.job = job
        self.pace = pace or Pace()
        self.last_written = ""
        """The body that this client last gave a task's comment. Nobody need be asked who wrote that."""
        self._patience = self.pace.patience
        # PyGithub's own retries send a POST twice and sleep for as long as they are told. Its pauses between
        # requests are meant for clients that make many.
        self.github = Github(
            auth=Auth.Token(job.token) if job.token else None,
            base_url=job.api_url,
            timeout=self.pace.timeout,
            per_page=_PAGE,
            lazy=True,
            retry=None,
            seconds_between_requests=None,
            seconds_between_writes=None,
        )
        self.repository = self.github.get_repo(job.repository)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.github.close()

    def once(self, step: Callable[[], T]) -> T:
        try:
            return step()
        except GithubException as error:
            raise Fault.of(error) from None
        except (OSError, ValueError, RuntimeError, TypeError, LookupError, AttributeError, AssertionError) as error:
            # Those of requests, and of an answer that is cut short or of another shape. Their text may quote the token.
            raise Fault(f"GitHub gave no usable answer ({type(error).__name__})") from None

    def persist(self, step: Callable[[], T]) -> T:
        """Run `step` again after a passing fault.

        A write that got no answer may have been taken, so a step looks at what is there before it adds anything.
        """
        for failures in range(self.pace.tries - 1):
            try:
                return self.once(step)
            except Fault as fault:
                pause = 2**failures if fault.retry_after is None else fault.retry_after
                if not fault.transient or pause > self._patience:
                    raise
            self._patience -= pause
            self.pace.sleep(pause)
        return self.once(step)

    def list_all(self, path: str, kind: type[V]) -> list[V]:
        """Every page of a list under the repository. PyGithub's objects ask again for each field that is absent."""
        found: list[V] = []
        while True:
            query = {"per_page": _PAGE, "page": len(found) // _PAGE + 1}
            _, page = self.github.requester.requestJsonAndCheck("GET", f"{self.repository.url}/{path}", query)
            found += map(kind.model_validate, page)
            if len(page) < _PAGE:
                return found

    def graphql(self, query: str, /, **variables: object) -> Any:
        return self.github.requester.graphql_query(query, variables)[1]["data"]

    def is_us(self, author: NamedUser | Organization | User | None) -> bool:
        """Anyone can copy a marker. A deleted account's comments have no author."""
        return author is not None and author.login == self.login

    @cached_property
    def login(self) -> str:
        """Whose token this is. REST does not tell an installation."""
        try:
            return self.once(lambda: str(self.graphql("query { viewer { login } }")["viewer"]["login"]))
        except Fault as fault:
            if fault.transient:
                raise
            return ACTIONS_BOT
