"""The work that is timed. Each function takes a chat model and returns a self-checking run."""

import asyncio
import functools
import operator
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from benchmarks.replay import words

Run = Callable[[], object]


def check(got: object, expected: object) -> None:
    if got != expected:
        raise SystemExit(f"wrong reply: {str(got)[:80]!r}")


def text(tokens: int) -> str:
    return "".join(words(tokens))


def write_file(content: str, file_path: str = "") -> None:
    """Write a file."""


def conversation(messages: int) -> list[Any]:
    from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

    history: list[Any] = [HumanMessage("go")]
    for n in range(messages // 2):
        call = {"name": "ls", "args": {"path": f"/{n}"}, "id": f"call_{n}"}
        history += [
            AIMessage("", tool_calls=[call]),
            ToolMessage(text(300), tool_call_id=call["id"], name="ls"),
        ]
    return history


def cold(llm: Any) -> Run:
    """Start Python, import, call once."""
    return lambda: check(llm.invoke("hi").text, text(20))


def call(llm: Any) -> Run:
    """200 short calls."""
    return lambda: [check(llm.invoke("hi").text, text(20)) for _ in range(200)]


def history(llm: Any) -> Run:
    """Calls with 300 messages and tools."""
    from deepagents.middleware.filesystem import FilesystemMiddleware

    tools, messages = FilesystemMiddleware().tools, conversation(300)
    return lambda: [check(llm.bind_tools(tools).invoke(messages).text, text(20)) for _ in range(20)]


def stream(llm: Any) -> Run:
    """4,000 tokens from a very fast server."""
    return lambda: check("".join(chunk.text for chunk in llm.stream("hi")), text(4_000))


def paced(llm: Any, streams: int = 8) -> Run:
    """8 async streams, 50 tokens a second."""
    loop = asyncio.new_event_loop()

    async def one() -> None:
        check("".join([chunk.text async for chunk in llm.astream("hi")]), text(100))

    async def together() -> None:
        await asyncio.gather(*(one() for _ in range(streams)))

    return lambda: loop.run_until_complete(together())


def blocking(llm: Any) -> Run:
    """One blocking stream of 100 tokens at 50 a second."""
    return lambda: check("".join(chunk.text for chunk in llm.stream("hi")), text(100))


def crowd(llm: Any) -> Run:
    """200 async streams, 100 tokens a second."""
    return paced(llm, streams=200)


def toolargs(llm: Any) -> Run:
    """An 8 KB call, streamed and summed with `+`."""

    def run() -> None:
        total = functools.reduce(operator.add, llm.bind_tools([write_file]).stream("hi"))
        check(total.tool_calls[0]["args"]["content"], text(2_000))

    return run


def agent(llm: Any) -> Run:
    """A deep agent's 20 streamed turns."""
    from deepagents import create_deep_agent

    graph = create_deep_agent(model=llm)

    def run() -> None:
        events = graph.stream({"messages": "go"}, stream_mode="messages")
        check(sum(message.type == "tool" for message, _ in events), 20)

    return run


def lanes(llm: Any) -> Run:
    """The same agent through `stream_lanes`."""
    from deepagents import create_deep_agent

    from gateway_model import stream_lanes

    graph = create_deep_agent(model=llm)

    def run() -> None:
        check(sum(e.kind == "tool_result" for e in stream_lanes(graph, {"messages": "go"})), 20)

    return run


def inline(llm: Any) -> Run:
    """2,000 tokens of inline thinking and an 8 KB call left as text. Peers pass it all through."""

    def run() -> None:
        first, *rest = llm.bind_tools([write_file]).stream("hi")
        total = first + rest
        written = total.tool_calls[0]["args"]["content"] if total.tool_calls else total.text
        check(text(2_000) in written, True)

    return run


def structured(llm: Any) -> Run:
    """50 structured answers of 60 tokens, and one streamed."""
    from pydantic import BaseModel

    class Numbers(BaseModel):
        items: list[int]

    asking = llm.with_structured_output(Numbers)

    def run() -> None:
        answers = [*(asking.invoke("hi") for _ in range(50)), list(asking.stream("hi"))[-1]]
        check({len(answer.items) for answer in answers}, {50})

    return run


def v3(llm: Any) -> Run:
    """One stream of 4,000 tokens as v3 events."""
    warnings.filterwarnings("ignore", message=".*beta.*")
    return lambda: check("".join(llm.stream_events("hi", version="v3").text), text(4_000))


def batch(llm: Any) -> Run:
    """100 calls through `batch`, and 100 through `abatch`."""
    loop, prompts = asyncio.new_event_loop(), ["hi"] * 100

    def run() -> None:
        replies = llm.batch(prompts) + loop.run_until_complete(llm.abatch(prompts))
        check({reply.text for reply in replies}, {text(20)})

    return run


def traced(llm: Any) -> Run:
    """200 short calls with the OpenTelemetry SDK on. Peers record nothing."""
    from opentelemetry import metrics, trace
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import InMemoryMetricReader
    from opentelemetry.sdk.trace import TracerProvider

    trace.set_tracer_provider(TracerProvider())
    metrics.set_meter_provider(MeterProvider([InMemoryMetricReader()]))
    return call(llm)


class Workload(NamedTuple):
    prepare: Callable[[Any], Run]
    script: str


WORKLOADS = {
    workload.prepare.__name__: workload
    for workload in (
        Workload(cold, "text-20"),
        Workload(call, "text-20"),
        Workload(history, "text-20"),
        Workload(stream, "text-4000"),
        Workload(paced, "text-100-50"),
        Workload(crowd, "text-100-100"),
        Workload(toolargs, "tool-2000"),
        Workload(agent, "agent-20"),
        Workload(blocking, "text-100-50"),
        Workload(lanes, "agent-20"),
        Workload(inline, "inline-2000"),
        Workload(structured, "json-50"),
        Workload(v3, "text-4000"),
        Workload(batch, "text-20"),
        Workload(traced, "text-20"),
    )
}
