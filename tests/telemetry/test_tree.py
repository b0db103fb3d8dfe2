"""A deep agent's trace reads as a tree, however the run ends."""

import asyncio

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from opentelemetry import trace

from gateway_model import GatewayError, stream_lanes
from gateway_model.telemetry import names
from tests.lanes.deployed import Overruling
from tests.support.fake_replies import SSE, Raw, Say, delta, error

GO = {"messages": "go"}
THREAD = {"configurable": {"thread_id": "t"}}
TASK = ("task", {"description": "PRIVATE", "subagent_type": "general-purpose"})
CHAT, MAIN = "chat qwen3:8b", "invoke_agent main"
SUBAGENT = "execute_tool task > invoke_agent general-purpose"
ENDLESS = Raw([delta(content="more "), 0.02] * 3_000, content_type=SSE)


@pytest.fixture(params=["sync", "async"])
def invoke(request):
    if request.param == "sync":
        return lambda agent, *args: agent.invoke(*args)
    return lambda agent, *args: asyncio.run(agent.ainvoke(*args))


def test_subagents_hang_under_their_task_calls(fake, spans, invoke):
    fake.reply(Say(calls=[TASK, ("task", {**TASK[1], "description": "PRIVATE too"})]))
    with spans.tracer.start_as_current_span("caller") as caller:
        invoke(create_deep_agent(model=fake.chat_model()), GO, THREAD)
        assert trace.get_current_span() is caller
    below = [CHAT, "execute_tool task", SUBAGENT, f"{SUBAGENT} > {CHAT}"] * 2
    top = f"caller > {MAIN}"
    assert spans.paths() == sorted(["caller", top, *(f"{top} > {path}" for path in below)])

    by_id = {span.context.span_id: span for span in spans.ended}
    for span in spans.ended[:-1]:
        parent = by_id[span.parent.span_id]
        assert parent.start_time <= span.start_time <= span.end_time <= parent.end_time
        assert span.attributes["gen_ai.conversation.id"] == "t"
        if span.name == CHAT:
            assert span.attributes["gateway.lane.id"] == parent.attributes["gateway.lane.id"]
    assert len({span.parent.span_id for span in spans.named("invoke_agent general")}) == 2
    assert "PRIVATE" not in spans.everything()


def test_what_a_tool_does_goes_under_its_span(fake, spans, invoke):
    model = fake.chat_model()

    @tool
    def helper() -> None:
        """Not the agent's."""

    @tool
    def consult() -> None:
        """Ask a model."""
        helper.invoke({})
        model.invoke("a")
        with spans.tracer.start_as_current_span("own"):
            model.invoke("b")

    fake.reply(Say(calls=[("consult", {})]))
    invoke(create_agent(model, [consult]), GO)
    in_tool = f"{MAIN} > execute_tool consult"
    assert spans.paths() == [
        MAIN,
        *[f"{MAIN} > {CHAT}"] * 2,
        in_tool,
        f"{in_tool} > {CHAT}",
        f"{in_tool} > own",
        f"{in_tool} > own > {CHAT}",
    ]


def test_each_attempt_of_a_retried_tool_is_a_child_of_the_agent(fake, spans, invoke):
    failures = [OSError(), OSError()]

    @tool
    def flaky() -> None:
        """Fail twice."""
        with spans.tracer.start_as_current_span("own"):
            if failures:
                raise failures.pop()

    fake.reply(Say(calls=[("flaky", {})]))
    retry = ToolRetryMiddleware(initial_delay=0, jitter=False)
    invoke(create_agent(fake.chat_model(), [flaky], middleware=[retry]), GO)
    attempt = f"{MAIN} > execute_tool flaky"
    assert spans.paths()[3:] == [*[attempt] * 3, *[f"{attempt} > own"] * 3]


def test_turns_that_middleware_makes_or_replaces_keep_the_tree(fake, spans, invoke):
    fake.reply(Say("I can't.", "Give up."), Say("Done."))
    invoke(create_deep_agent(model=fake.chat_model(guards=False), middleware=[Overruling()]), GO)
    below = [CHAT, CHAT, "execute_tool ls", "execute_tool ls"]
    assert spans.paths() == [MAIN, *(f"{MAIN} > {name}" for name in below)]


def test_a_guards_own_calls_are_tools_of_the_agent(fake, spans, invoke):
    fake.default = Say("I don't have access to your files.")
    state = invoke(create_deep_agent(model=fake.chat_model()), {"messages": "Read notes.txt."})
    tools = [f"execute_tool {m.name}" for m in state["messages"] if m.type == "tool"]
    assert tools
    below = sorted([*[CHAT] * len(fake.chats), *tools])
    assert spans.paths() == [MAIN, *(f"{MAIN} > {name}" for name in below)]


def test_an_agent_inside_a_graph(fake, spans, invoke):
    agent = create_deep_agent(model=fake.chat_model(), name="writer")
    invoke(StateGraph(MessagesState).add_node("w", agent).add_edge(START, "w").compile(), GO)
    assert spans.paths() == ["invoke_agent writer", f"invoke_agent writer > {CHAT}"]


class Foreign(GenericFakeChatModel):
    def bind_tools(self, tools, **kwargs):
        return self


def foreign_model(name, args):
    asks = AIMessage("", tool_calls=[{"name": name, "args": args, "id": "c"}])
    return Foreign(messages=iter([asks, "Done."]))


def test_an_agent_on_another_model_is_not_traced(spans, invoke):
    state = invoke(create_deep_agent(model=foreign_model("ls", {"path": "/"})), GO)
    assert state["messages"][-1].text == "Done."
    assert not spans.started


def test_our_subagent_brings_the_agent_above_it(fake, spans, invoke):
    ours = {"name": "general-purpose", "description": "d", "system_prompt": "s"}
    subagents = [{**ours, "model": fake.chat_model()}]
    invoke(create_deep_agent(model=foreign_model(*TASK), subagents=subagents), GO)
    assert spans.paths()[-1] == f"{MAIN} > {SUBAGENT} > {CHAT}"


def test_a_failure_marks_each_span_above_it(fake, spans, invoke):
    fake.reply(Say(calls=[TASK]), error(400, "Cannot read PRIVATE"))
    with pytest.raises(GatewayError):
        invoke(create_deep_agent(model=fake.chat_model()), GO)
    kinds = [span.attributes.get("error.type") for span in spans.ended]
    assert kinds == [None, *["InvalidRequestError"] * 4]
    assert "PRIVATE" not in spans.everything()


@pytest.mark.parametrize("opted_in", [False, True])
def test_a_tools_words_need_the_opt_in(fake, spans, invoke, monkeypatch, opted_in):
    @tool
    def refuse(word: str) -> None:
        """Fail, and tell the model."""
        raise ToolException("REFUSAL")

    @tool
    def crash() -> None:
        """Fail for good."""
        raise OSError("SECRET")

    refuse.handle_tool_error = True
    monkeypatch.setenv(names.CAPTURE_VARIABLE, "SPAN_ONLY" if opted_in else "")
    fake.reply(Say(calls=[("refuse", {"word": "ARGUMENT"})]), Say(calls=[("crash", {})]))
    with pytest.raises(OSError, match="SECRET"):
        invoke(create_agent(fake.chat_model(), [refuse, crash]), GO)
    refused, crashed = spans.named("execute_tool")
    assert [s.attributes["error.type"] for s in (refused, crashed)] == ["tool_error", "OSError"]
    assert [word in refused.to_json() for word in ("ARGUMENT", "REFUSAL")] == [opted_in] * 2
    assert "SECRET" not in spans.everything()


def test_an_interrupt_is_no_error_and_the_resumed_run_is_whole(fake, spans, invoke):
    @tool
    def ask() -> str:
        """Ask the user."""
        return interrupt("Well?")

    fake.reply(Say(calls=[TASK]), Say(calls=[("ask", {})]))
    agent = create_deep_agent(model=fake.chat_model(), tools=[ask], checkpointer=InMemorySaver())
    invoke(agent, GO, THREAD)
    assert len(spans.started) == len(spans.ended) == 6
    assert all(span.status.is_ok for span in spans.ended)
    assert spans.named("execute_tool ask")[0].attributes["gateway.stopped"] == "interrupted"

    spans.started.clear()
    spans.ended.clear()
    invoke(agent, Command(resume="Yes."), THREAD)
    assert spans.paths()[-2:] == [
        f"{MAIN} > {SUBAGENT} > {CHAT}",
        f"{MAIN} > {SUBAGENT} > execute_tool ask",
    ]


def test_leaving_a_stream_ends_every_span_and_leaks_none(fake, spans):
    fake.reply(Say(calls=[TASK]), ENDLESS)
    for event in stream_lanes(create_deep_agent(model=fake.chat_model()), GO):
        assert trace.get_current_span() is trace.INVALID_SPAN
        if event.kind == "text":
            break
    stopped = [span.attributes.get("gateway.stopped") for span in spans.ended]
    assert stopped == [None, *["cancelled"] * 4]


def test_leaving_a_busy_subagent_leaves_nothing_open(fake, spans):
    fake.reply(Say(calls=[TASK]), *[Say(calls=[("ls", {"path": f"/{n}"})]) for n in range(50)])
    for event in stream_lanes(create_deep_agent(model=fake.chat_model()), GO):
        if event.kind == "tool_result":
            break
    assert len(spans.started) == len(spans.ended) > 4


def test_a_tool_that_a_callback_refuses_still_ends(fake, spans, invoke, caplog):
    class Veto(BaseCallbackHandler):
        raise_error = True

        def on_tool_start(self, *args, **kwargs):
            raise PermissionError

    @tool
    def launch() -> None:
        """Never runs."""

    launch.callbacks = [Veto()]
    fake.reply(Say(calls=[("launch", {})]))
    with pytest.raises(PermissionError):
        invoke(create_agent(fake.chat_model(), [launch]), GO)
    assert spans.named("execute_tool")[0].attributes["error.type"] == "PermissionError"
    caplog.clear()


async def test_cancelling_ends_every_span(fake, spans):
    fake.reply(Say(calls=[TASK]), ENDLESS)
    running = asyncio.create_task(create_deep_agent(model=fake.chat_model()).ainvoke(GO))
    while len(fake.chats) < 2:  # noqa: ASYNC110 - the server is on another thread
        await asyncio.sleep(0.01)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    await asyncio.sleep(0.1)
    assert [span.attributes.get("gateway.stopped") for span in spans.ended[1:]] == ["cancelled"] * 4


async def test_runs_at_the_same_time_keep_their_own_traces(fake, spans):
    agent = create_deep_agent(model=fake.chat_model())

    async def ask(name):
        with spans.tracer.start_as_current_span(name):
            await agent.ainvoke(GO)

    await asyncio.gather(*map(ask, "abc"))
    chats = [path for path in spans.paths() if path.endswith(CHAT)]
    assert chats == [f"{name} > {MAIN} > {CHAT}" for name in "abc"]


@pytest.mark.parametrize(
    ("call", "headline"),
    [(("PRIVATE", '{"PRIVATE": ]'), "no usable reply"), (("PRIVATE", {}), "is stuck")],
)
def test_a_guard_says_why_it_stopped_without_quoting_the_model(fake, spans, call, headline):
    fake.default = Say(calls=[call])
    with pytest.raises(GatewayError, match="PRIVATE"):
        create_deep_agent(model=fake.chat_model()).invoke(GO)
    (agent,) = spans.named(MAIN)
    assert headline in agent.status.description
    assert "temperature" in agent.status.description
    assert "PRIVATE" not in spans.everything()
