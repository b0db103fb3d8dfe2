"""A run on a real `langgraph dev` gives the events of the same agent run in this process."""

import signal
import threading
from collections import Counter, defaultdict
from uuid import uuid4

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel.remote import RemoteException, RemoteGraph
from langgraph.types import Command
from langgraph_sdk import get_client, get_sync_client

from gateway_model import GatewayError, Lane, stream_lanes
from tests.lanes import deployed
from tests.lanes.langgraph_dev import langgraph_dev
from tests.lanes.reading import GO, Run, script, task, two_tasks
from tests.support.fake_replies import SSE, Raw, Say, delta, error
from tests.support.fake_server import FakeServer

pytestmark = pytest.mark.live

ENDLESS = Raw([delta(content="more "), 0.02] * 3_000, content_type=SSE)
BROKEN = Raw([delta(content="Half an ans"), 0.1], content_type=SSE, ending="close")
REFUSED = Raw([0.5, "No."], status=400)
LS = ("ls", {"path": "/"})
HISTORY = {"messages": [("user", "go"), ("ai", "b"), ("user", "c"), ("ai", "d"), ("user", "e")]}


@pytest.fixture(scope="module")
def fake():
    with FakeServer() as server:
        yield server


@pytest.fixture(scope="module")
def url(fake, tmp_path_factory):
    with langgraph_dev(tmp_path_factory.mktemp("langgraph"), fake.url) as server:
        yield server.url


@pytest.fixture
def client(url):
    with get_sync_client(url=url, api_key=None) as opened:
        yield opened


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def is_async(request):
    return request.param


class RemoteReading(Run):
    """Opens an async client on the loop that reads, since it can't outlive that."""

    def __init__(self, is_async, url, client):
        super().__init__(is_async)
        self.url, self.graph = url, RemoteGraph("agent", sync_client=client)

    async def _aread(self, until):
        async with get_client(url=self.url, api_key=None) as self.graph.client:
            return await super()._aread(until)


@pytest.fixture
def remote(is_async, url, client):
    return RemoteReading(is_async, url, client)


def thread(kind="plain", **settings):
    return {"configurable": {"thread_id": str(uuid4()), "kind": kind, "settings": settings}}


def story(run):
    """Each lane's events as JSON, without what differs between two runs of one script."""
    asked = {e.call["id"]: e.call["args"].get("description") for e in run.of("tool_call")}
    names, steps, results = {}, defaultdict(list), defaultdict(Counter)
    for event in run.events:
        lane = event.lane
        if event.kind == "lane_start":
            attempt = sum(other.task_call_id == lane.task_call_id for other in names)
            names[lane] = (lane.agent, asked.get(lane.task_call_id), attempt)
        told = event.as_json() | {
            "lane": names.get(Lane(lane.parent)),
            "run_id": bool(event.run_id),
        }
        for detail in ("call", "result", "interrupt"):
            told.get(detail, {}).pop("id", None)
        earlier = steps[names[lane]]
        if event.kind == "tool_result":  # parallel calls end in any order
            results[names[lane]][str(told)] += 1
        elif event.kind in ("text", "reasoning") and earlier[-1]["kind"] == event.kind:
            earlier[-1]["text"] += event.text  # tokens that arrive together are one piece
        else:
            earlier.append(told)
    return dict(steps), dict(results)


def asks(*calls):
    return Say("Asking.", calls=calls)


SCRIPTS = {
    "parallel subagents": (
        "plain",
        {
            "go": [Say("Asking. ", "Split it.", [task("a"), task("b")]), Say("All done.")],
            "a": [asks(LS), Say("Answer A.", "About a.")],
            "b": [Say("Answer B.")],
        },
    ),
    "nested subagents": (
        "nested",
        {
            "go": [asks(task("x", "own")), Say("Top.")],
            "x": [asks(task("a"), task("b")), Say("X.")],
            "a": [Say("A.")],
            "b": [Say("B.")],
        },
    ),
    "own checkpoints": ("keeping", {"go": [asks(task("a", "own")), Say("Top.")], "a": [Say("A.")]}),
    "inside a graph": ("wrapped", {"go": [asks(task("a")), Say("Top.")], "a": [Say("A.")]}),
    "side calls": (
        "plain",
        {
            "go": [asks(task("a")), Say("Top.")],
            "a": [asks(("consult", {})), Say("A.")],
            "aside": [Say("Open.", input_tokens=7), Say("Hidden.", input_tokens=5)],
        },
    ),
    "a rejected turn": (
        "plain",
        {"go": [Say("Writing.", "Hm.", [("write_file", '{"con')], finish="length"), Say("Done.")]},
    ),
    "turns that middleware makes": (
        "overruling",
        {"go": [Say("", "Give up.", [LS]), Say("I can't.", "Give up."), Say("Done.")]},
    ),
    "a broken stream": ("retrying", {"go": [BROKEN, Say("Whole.")]}),
    "a subagent that is retried": (
        "retrying tools",
        {"go": [asks(task("a")), Say("Top.")], "a": [error(400, "No."), Say("A.")]},
    ),
}


@pytest.mark.parametrize("streaming", [True, False], ids=["streamed", "whole"])
@pytest.mark.parametrize(("kind", "replies"), SCRIPTS.values(), ids=SCRIPTS)
def test_the_events_are_those_of_a_local_run(fake, remote, kind, replies, streaming):
    script(fake, **replies)
    model = fake.chat_model(streaming=streaming)
    local = Run(is_async=True)(deployed.build(kind, model, InMemorySaver()), config=thread())
    script(fake, **replies)
    remote(remote.graph, config=thread(kind, streaming=streaming))
    assert story(remote) == story(local)
    assert remote.stream.total_usage == local.stream.total_usage
    there, here = (run.stream.state["messages"] for run in (remote, local))
    assert [(m.type, m.text) for m in there] == [(m.type, m.text) for m in here]


def test_a_guards_own_turns_are_those_of_a_local_run(fake, remote):
    fake.default = Say("I don't have access to your files.", "Hm.")
    asked = {"messages": "Read notes.txt."}
    local = Run(is_async=True)(deployed.build("plain", fake.chat_model()), asked)
    assert local.of("discard")
    assert story(remote(remote.graph, asked, thread())) == story(local)


def test_a_summary_counts_but_is_not_shown(fake, remote):
    fake.reply(Say("A summary.", input_tokens=7), Say("The answer."))
    remote(remote.graph, HISTORY, thread("summarising"))
    assert remote.texts() == {Lane(): "The answer."}
    assert [event.source for event in remote.of("usage")] == ["summarization", "turn"]
    assert remote.stream.total_usage["input_tokens"] == 17


@pytest.mark.parametrize("built_by", ["from_config", "afrom_config", "string"])
def test_a_factory_may_build_its_model_on_the_servers_loop(fake, client, built_by):
    script(fake, go=[Say("Built.")])
    graph = RemoteGraph("agent", sync_client=client)
    state = graph.invoke(GO, {"configurable": {"built_by": built_by}})
    assert state["messages"][-1]["content"] == "Built."
    assert fake.chat_requests[-1].headers["authorization"] == "Bearer from-the-environment"


def test_a_run_needs_no_thread(fake, remote):
    two_tasks(fake)
    assert len(remote(remote.graph).texts()) == 3
    assert remote.stream.state["messages"][-1].text == "All done."


def test_a_subagent_is_interrupted_and_resumes_in_its_lane(fake, remote):
    stories = []
    local = deployed.build("plain", fake.chat_model(), InMemorySaver())
    for run, agent in [(Run(is_async=True), local), (remote, remote.graph)]:
        script(
            fake,
            go=[asks(task("a"), task("b")), Say("All done.")],
            a=[asks(("ask_user", {})), Say("Chosen.")],
            b=[Raw([0.3, delta("stop", content="Answer B.")], content_type=SSE)],
        )
        config = thread()
        (paused,) = run(agent, config=config).of("interrupt")
        assert (paused.text, paused.lane.agent) == ("Which one?", "general-purpose")
        assert run.stream.state["__interrupt__"] == [paused.interrupt]
        before = story(run)
        run(agent, Command(resume={paused.interrupt.id: "the first"}), config)
        assert run.texts() == {paused.lane: "Chosen.", Lane(): "All done."}
        assert "__interrupt__" not in run.stream.state
        stories.append((before, story(run)))
    assert stories[1] == stories[0]


@pytest.mark.parametrize(("decision", "status"), [("approve", "success"), ("reject", "error")])
def test_approval_shows_the_call_once_and_its_result_once(fake, remote, decision, status):
    script(fake, go=[asks(("write_file", {"file_path": "/a", "content": "x"})), Say("Done.")])
    config = thread("approving")
    remote(remote.graph, config=config)
    assert [event.kind for event in remote.events[-3:]] == ["tool_call", "interrupt", "lane_end"]
    remote(remote.graph, Command(resume={"decisions": [{"type": decision}]}), config)
    assert not remote.of("tool_call")
    assert [event.result.status for event in remote.of("tool_result")] == [status]


def test_a_breakpoint_is_an_interrupt(fake, remote):
    script(fake, go=[Say("Late.")])
    config = thread()
    remote(remote.graph, config=config, interrupt_before=["model"])
    assert [event.interrupt for event in remote.of("interrupt")] == [None]
    assert remote(remote.graph, None, config).texts() == {Lane(): "Late."}


def test_a_failure_ends_the_same_lanes_and_then_raises(fake, remote):
    replies = {
        "go": [asks(task("a"), task("b"))],
        "a": [REFUSED],
        "b": [Raw([delta(content="B"), 60], content_type=SSE)],
    }
    script(fake, **replies)
    local = Run(is_async=True)
    with pytest.raises(GatewayError):
        local(deployed.build("plain", fake.chat_model()))
    script(fake, **replies)
    with pytest.raises(RemoteException, match="InvalidRequestError"):
        remote(remote.graph, config=thread())
    remote.check_order()
    assert story(remote) == story(local)
    assert sorted(outcome for _, outcome in remote.outcomes()) == ["failed", "failed", "stopped"]


def test_leaving_the_loop_stops_the_model(fake, remote):
    script(fake, go=[Say(calls=[task("a")])], a=[ENDLESS])
    fake.client_left.clear()
    left = []
    remote.after_leaving = lambda: left.append(fake.client_left.wait(20))
    remote(remote.graph, config=thread(), until=lambda event: event.kind == "text")
    assert left == [True]


def test_a_run_that_someone_else_cancels_is_not_called_finished(fake, client):
    script(fake, go=[Raw([delta(content="Hal"), 60], content_type=SSE)])
    config, events = thread(), []
    thread_id = config["configurable"]["thread_id"]
    for event in stream_lanes(RemoteGraph("agent", sync_client=client), GO, config):
        events.append(event)
        if event.kind == "text":
            client.runs.cancel(thread_id, client.runs.list(thread_id)[0]["run_id"])
    assert [event.kind for event in events] == ["lane_start", "text", "discard", "lane_end"]
    assert events[-1].outcome == "stopped"


def test_a_later_run_of_the_thread_is_sent_nothing_of_ours(fake, client):
    fake.default = Say("Hello.")
    graph, config = RemoteGraph("agent", sync_client=client), thread("summarising")
    list(stream_lanes(graph, HISTORY, config))
    asked = len(fake.chats)
    assert not list(graph.stream(HISTORY, config, stream_mode="custom"))
    assert len(fake.chats) == asked + 2  # a summary, and the turn


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_stops_a_silent_run(fake, client):
    script(fake, go=[Raw([delta(content="B"), 60], content_type=SSE)])
    fake.client_left.clear()
    stream = stream_lanes(RemoteGraph("agent", sync_client=client), GO, thread())
    texts = (event for event in stream if event.kind == "text")
    next(texts)
    threading.Timer(0.1, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        list(texts)
    assert fake.client_left.wait(20)


def test_every_chunk_of_the_plain_sdk_has_its_lane(fake, client):
    two_tasks(fake)
    texts = defaultdict(str)
    parts = client.runs.stream(
        None, "agent", input=GO, stream_mode=["messages-tuple", "custom"], stream_subgraphs=True
    )
    for part in parts:
        mode, _, namespace = part.event.partition("|")
        assert mode != "custom"
        if mode == "messages":
            chunk, metadata = part.data
            lane = Lane.from_metadata(metadata)
            assert lane.id == (namespace or "main")
            assert chunk["response_metadata"].get("lane") in (None, lane.as_metadata())
            texts[lane] += chunk["content"] if chunk["type"] != "tool" else ""
    assert sorted((lane.agent, text) for lane, text in texts.items()) == [
        ("general-purpose", "Answer A."),
        ("general-purpose", "Answer B."),
        ("main", "Asking. All done."),
    ]
