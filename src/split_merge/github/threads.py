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
    is_in_thread = any(comment.id == reply for comment in thread.replies)
    marked = [comment for comment in thread.replies if comment.body.startswith(marker.rstrip())]
    if is_in_thread and not any(client.is_us(comment.user) for comment in marked):
        url = f"{client.repository.url}/pulls/{number}/comments/{thread.first.id}/replies"
        client.github.requester.requestJsonAndCheck("POST", url, input={"body": marker + text})


def rewrite(client: GitHubClient, thread: Thread, body: str) -> None:
    url = f"{client.repository.url}/pulls/comments/{thread.first.id}"
    client.github.requester.requestJsonAndCheck("PATCH", url, input={"body": body})


def close(client: GitHubClient, number: int, bodies: Mapping[Thread, str]) -> None:
    """Give each thread its final text, and resolve the thread if the token has `contents: write`."""
    if not bodies:
        return
    first_comment_ids = {thread.first.node_id for thread in bodies}
    with suppress(Fault):
        client.persist(lambda: _resolve(client, number, first_comment_ids))
    for thread, body in bodies.items():
        rewrite(client, thread, body)


def _resolve(client: GitHubClient, number: int, first_comment_ids: Collection[str]) -> None:
    owner, name = client.job.repository.split("/")
    after = None
    while True:
        answer = client.graphql(_THREADS, owner=owner, name=name, number=number, after=after)
        page = answer["repository"]["pullRequest"]["reviewThreads"]
        for thread in page["nodes"]:
            is_ours = any(first["id"] in first_comment_ids for first in thread["comments"]["nodes"])
            if is_ours and not thread["isResolved"]:
                client.graphql(_RESOLVE, thread=thread["id"])
        if not page["pageInfo"]["hasNextPage"]:
            return
        after = page["pageInfo"]["endCursor"]
