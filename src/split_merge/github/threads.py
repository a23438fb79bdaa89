"""Keeping our review threads true: each says when its finding has ended, and is then resolved."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

from split_merge.github.client import Fault, GitHubClient
from split_merge.github.conversation import Thread
from split_merge.model.markup import prose
from split_merge.model.result import Result
from split_merge.render.findings import who_and_why
from split_merge.render.standing import unreviewed
from split_merge.render.words import clipped

CLOSED = "closed"
_REASON_LENGTH = 500
_THREADS = """
query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      reviewThreads(first: 100, after: $after) {
        pageInfo { hasNextPage endCursor }
        nodes { id isResolved comments(first: 1) { nodes { id } } }
      }
    }
  }
}""".strip()
_RESOLVE = "mutation($thread: ID!) { resolveReviewThread(input: {threadId: $thread}) { clientMutationId } }"


def ended_threads(threads: Collection[Thread], result: Result, commit: str) -> Iterator[tuple[Thread, str]]:
    """Each thread whose finding has ended, with Markdown that says how. `commit` is Markdown for the run's head."""
    kept = {finding.name: finding for finding in result.findings}
    rejected = {finding.name: finding for finding in result.rejected}
    unseen = unreviewed(result)
    for thread in threads:
        if finding := kept.get(thread.key):
            if finding.waived:
                yield thread, who_and_why(finding.waiver)
        elif finding := rejected.get(thread.key):
            yield thread, f"**Ended** by the judge at {commit}: {prose(clipped(finding.reason or '', _REASON_LENGTH))}"
        elif result.error or thread.first.path in unseen:
            continue
        elif thread.first.line is None:
            yield thread, f"✅ **Fixed** in {commit}."
        else:
            yield thread, f"**No longer reported** at {commit}, although this line has not changed."


def rewrite(client: GitHubClient, thread: Thread, body: str) -> None:
    url = f"{client.repository.url}/pulls/comments/{thread.first.id}"
    client.github.requester.requestJsonAndCheck("PATCH", url, input={"body": body})


def close(client: GitHubClient, number: int, bodies: Mapping[Thread, str]) -> None:
    """Give each thread its last words, and resolve it if the token may: that takes `contents: write`."""
    if not bodies:
        return
    firsts = {thread.first.node_id for thread in bodies}
    with suppress(Fault):
        client.persist(lambda: _resolve(client, number, firsts))
    for thread, body in bodies.items():
        rewrite(client, thread, body)


def _resolve(client: GitHubClient, number: int, firsts: Collection[str]) -> None:
    owner, name = client.job.repository.split("/")
    after = None
    while True:
        answer = client.graphql(_THREADS, owner=owner, name=name, number=number, after=after)
        page = answer["repository"]["pullRequest"]["reviewThreads"]
        for thread in page["nodes"]:
            if not thread["isResolved"] and any(first["id"] in firsts for first in thread["comments"]["nodes"]):
                client.graphql(_RESOLVE, thread=thread["id"])
        if not page["pageInfo"]["hasNextPage"]:
            return
        after = page["pageInfo"]["endCursor"]
