"""Why people dismissed findings on recently merged pull requests, read from the task's own comments on those."""

from collections.abc import Iterator
from typing import Any

from split_merge.github.client import GitHubClient
from split_merge.github.memo import Memo
from split_merge.github.stamp import Stamp
from split_merge.model.record import Lesson

PULL_REQUESTS = 50
_FIRST_COMMENTS = 15
"""The task's comment is written at a pull request's first run, so it is among the first."""

_MERGED = """
query($owner: String!, $name: String!, $pulls: Int!, $comments: Int!) {
  repository(owner: $owner, name: $name) {
    pullRequests(states: MERGED, first: $pulls, orderBy: {field: UPDATED_AT, direction: DESC}) {
      nodes {
        number
        comments(first: $comments) { nodes { body author { __typename login } editor { __typename login } } }
      }
    }
  }
}""".strip()


def read_lessons(client: GitHubClient, task: str) -> list[Lesson]:
    """Read the lessons in one request, and return the newest first."""
    owner, name = client.job.repository.split("/")
    answer = client.graphql(_MERGED, owner=owner, name=name, pulls=PULL_REQUESTS, comments=_FIRST_COMMENTS)
    # A late comment on a merged pull request changes GitHub's order, which must not make the judge rule again.
    pulls = sorted(answer["repository"]["pullRequests"]["nodes"], key=lambda pull: pull["number"], reverse=True)
    lessons: list[Lesson] = []
    for pull in pulls:
        for comment in pull["comments"]["nodes"]:
            stamp = Stamp.of(comment["body"])
            if stamp and stamp.task == task and _is_only_ours(client, comment):
                lessons += _lessons_in(Memo.of(comment["body"]))
    return lessons


def _is_only_ours(client: GitHubClient, comment: dict[str, Any]) -> bool:
    author = comment["author"]
    if author is None or comment["editor"] not in (None, author):
        return False
    # GraphQL leaves out the suffix that an app's login has everywhere else.
    suffix = "[bot]" if author["__typename"] == "Bot" else ""
    return bool(author["login"] + suffix == client.login)


def _lessons_in(memo: Memo) -> Iterator[Lesson]:
    for record in memo.findings:
        finding, waiver = record.finding, record.finding.waiver
        # A dismissal is recorded with its author and address only after GitHub has confirmed the write access.
        if waiver and waiver.how == "comment" and waiver.by and waiver.url:
            rules = tuple((rule.path, rule.name) for rule in finding.rules)
            yield Lesson(waiver.reason, waiver.url, finding.path, rules, " ".join(finding.messages[:1]))
