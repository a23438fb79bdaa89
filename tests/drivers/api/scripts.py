"""Small scripted models, and reading what a run made of them."""

from tests.support.model import answer, call, claims, together


def edit(path, old="old", new="new"):
    return call("Edit", file_path=path, old_string=old, new_string=new)


def at_once(talk):
    """Make `old` `new` in every file, and answer in the same response."""
    return together(*map(edit, talk.paths), answer(files=claims(talk.paths)))


def unchanged(talk):
    return answer(files=claims(talk.paths, "unchanged"))


def in_turn(*replies):
    """A reply for each turn, the last of them for ever. One may be a function of the request."""

    def script(talk):
        reply = replies[min(talk.turn, len(replies) - 1)]
        return reply(talk) if callable(reply) else reply

    return script


def results(talk):
    """The text of each tool result in a request."""
    contents = (result["content"] for result in talk.tool_results)
    return [content if isinstance(content, str) else content[0]["text"] for content in contents]


def kinds(result):
    return [attempt.error and attempt.error.kind for attempt in result.subagents]


def added_lines(repo, patch="changes.patch"):
    lines = (repo.out / patch).read_text().splitlines()
    return [line[1:] for line in lines if line.startswith("+") and not line.startswith("+++")]
