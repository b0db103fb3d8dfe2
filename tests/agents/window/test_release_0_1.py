"""A config file and a checkpointed thread from release 0.1.0 open, and go on.

That release wrote the checkpoint from the config file, on the fake server: "Read four reports.",
four paged results of `fetch`, and summaries. The file holds the tables of an `InMemorySaver`.
"""

import base64
import gzip
import json
from pathlib import Path

import pytest
from deepagents import create_deep_agent
from langgraph.checkpoint.memory import InMemorySaver

from gateway_model import LocalGatewayChatModel
from tests.agents.driving import (
    THREAD,
    call,
    every_run,
    joined,
    last_text,
    next_page,
    offered,
    read_to_the_end,
    results,
)
from tests.agents.window.strict import Strict, fetcher

FILES = Path(__file__).with_name("release_0_1")


def revived(value):
    match value:
        case {"bytes": text}:
            return base64.b64decode(text)
        case {"items": items}:
            return {revived(key): revived(each) for key, each in items}
        case list():
            return tuple(map(revived, value))
    return value


@pytest.fixture
def agent(fake, monkeypatch):
    monkeypatch.setenv("PUMP_SERVER", fake.url)
    model = LocalGatewayChatModel.from_config(path=FILES / "gateway-models.yaml")
    tables = json.loads(gzip.decompress((FILES / "checkpoint.json.gz").read_bytes()))
    saver = InMemorySaver()
    saver.storage["one"].update(revived(tables["storage"])["one"])
    saver.writes.update(revived(tables["writes"]))
    saver.blobs.update(revived(tables["blobs"]))
    return create_deep_agent(model, [fetcher("english")], checkpointer=saver)


def test_the_config_file_and_the_summary_still_apply(fake, agent):
    agent.invoke({"messages": "And now?"}, THREAD)
    (chat,) = fake.chats
    assert (chat["temperature"], chat["top_k"]) == (0.6, 20)
    assert fake.chat_requests[0].headers["x-team"] == "pumps"
    assert "delete" not in offered(chat)
    instructions, summary, *_ = chat["messages"]
    assert instructions["content"].endswith("Be brief.")
    assert "The user asked for four reports." in summary["content"]


@every_run
def test_a_paged_result_from_before_the_summary_can_be_read_whole(fake, agent, run):
    first = results(agent.get_state(THREAD).values)[0]
    second = iter([next_page(first.text)])
    Strict(fake, lambda chat: next(second, None) or read_to_the_end(chat), window=4_096)
    pages = results(run(agent, {"messages": "Read all of the first."}, THREAD))[4:]
    lines = (f"Report 0, line {number}: the pump ran well.\n" for number in range(60))
    assert joined([first, *pages]) == "".join(lines)


def test_the_next_summary_builds_on_the_stored_one(fake, agent):
    (history,) = agent.get_state(THREAD).values["files"]
    server = Strict(fake, (call("fetch", number=number) for number in range(8)), window=4_096)
    files = agent.invoke({"messages": "Eight more."}, THREAD)["files"]
    assert "The user asked for four reports." in last_text(server.summaries[0])
    assert all(text in files[history]["content"] for text in ("Report 0, line 0", "of report 0"))
