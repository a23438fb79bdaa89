"""Writing in our review threads: rewording one, answering in one, and closing one."""

from collections.abc import Collection, Mapping
from contextlib import suppress

from split_merge.github.client import Fault, GitHubClient
from split_merge.github.conversation import OUR_MARKER, Thread

CLOSED = "closed"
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


def answer(client: GitHubClient, number: int, thread: Thread, reply: int, text: str) -> None:
    """Answer the comment `reply`, unless it is not in this thread or already has our answer."""
    marker = f"{OUR_MARKER}answer={reply} -->\n\n"
    is_answered = any(one.body.startswith(marker.rstrip()) and client.is_us(one.user) for one in thread.replies)
    if not is_answered and any(one.id == reply for one in thread.replies):
        url = f"{client.repository.url}/pulls/{number}/comments/{thread.first.id}/replies"
        client.github.requester.requestJsonAndCheck("POST", url, input={"body": marker + text})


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
