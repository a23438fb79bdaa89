import codecs

import pytest

from split_merge import SplitMergeError
from split_merge.task.agent import built_in_agent, read_agent

CLEAN = "---\nname: finder\ndescription: Finds.\ntools: Read, Grep\nmodel: haiku\nmaxTurns: 7\n---\n\nLook hard.\n"


def read(front, role="searcher"):
    return read_agent(f"---\nname: mine\n{front}\n---\nLook hard.\n".encode(), "mine.md", role)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode(),
        codecs.BOM_UTF8 + CLEAN.replace("\n", "\r\n").encode(),
        b"\n" + CLEAN.replace("maxTurns", "max_turns").encode(),
        CLEAN.replace("Finds.", 'Use when: x. <example>user: "hi"\n  more: </example>').encode(),
        CLEAN.replace("Read, Grep", '"*"\ndisallowedTools: Glob').encode(),
        CLEAN.replace("Read, Grep", "[grep, read]").encode(),
        CLEAN.replace("Read, Grep", "Read Grep Glob\ndisallowedTools: Glob").encode(),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_agent(saved):
    agent = read_agent(saved, "finder.md", "searcher")
    assert (agent.instructions, agent.tools, agent.model, agent.max_turns) == (
        "Look hard.",
        ("Read", "Grep"),
        "haiku",
        7,
    )
    assert not agent.warnings


def test_bash_is_not_read_only_and_is_replaced():
    agent = read("tools: Bash(git diff:*), Read\ndisallowedTools: Write, Edit")
    assert agent.tools == ("Read", "Glob", "Grep")
    assert "mine.md:3: Bash can write" in agent.warnings[0]


def test_no_role_starts_subagents_and_the_judge_can_only_look():
    assert read("tools: Edit, Task, Agent", "editor").tools == ("Edit",)
    judge = read("tools: Read, Grep, Bash", "judge")
    assert judge.tools == ("Read", "Glob", "Grep")
    assert "the judge gets Grep and Glob in its place" in judge.warnings[0]


def test_what_a_file_leaves_out_is_as_built_in():
    agent, built_in = read("model: inherit", "editor"), built_in_agent("editor")
    assert (agent.tools, agent.model, agent.max_turns) == (built_in.tools, built_in.model, built_in.max_turns)


@pytest.mark.parametrize(
    ("front", "role", "message"),
    [
        ("tools: Raed", "searcher", r"mine.md:3: 'Raed' is not a tool. Did you mean 'Read'\?"),
        ("disallowedTools: Wirte", "editor", "mine.md:3: 'Wirte' is not a tool"),
        ("tools: Read, Edit", "searcher", "mine.md:3: the searcher is read-only"),
        ("tools: Write", "judge", "the judge is read-only"),
        ("tools: Read", "editor", "can change nothing"),
        ("maxTurn: 3", "searcher", "mine.md:3: .*Did you mean 'max-turns'"),
        ("maxTurns: many", "searcher", "mine.md:3: maxTurns should be a whole number"),
    ],
)
def test_a_mistake_is_named_with_its_line(front, role, message):
    with pytest.raises(SplitMergeError, match=message):
        read(front, role)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"Look hard.", "front matter"),
        (b"---\nname: x\n---\n", "no instructions"),
        (b"---\n---\n\xe9", "a.md:3: .*UTF-8"),
    ],
)
def test_a_file_that_is_no_agent_is_refused(content, message):
    with pytest.raises(SplitMergeError, match=message):
        read_agent(content, "a.md", "editor")
