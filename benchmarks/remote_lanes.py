"""What lanes cost on a LangGraph Server, beside a plain stream of the same run's messages.

GATEWAY_TEST_LANGGRAPH=... python -m benchmarks.remote_lanes
"""

import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from langgraph.pregel.remote import RemoteGraph

from gateway_model import stream_lanes
from tests.lanes.langgraph_dev import langgraph_dev
from tests.support.fake_replies import SSE, Raw, Say, delta
from tests.support.fake_server import FakeServer

GO = {"messages": "go"}


def tokens(count: int) -> list[Raw | Say]:
    """The pauses keep tokens from arriving together."""
    parts = [part for n in range(count) for part in (delta(content=f"{n} "), 0.002)]
    return [Raw([*parts, delta("stop")], content_type=SSE)]


def turns(count: int) -> list[Raw | Say]:
    return [*(Say(calls=[("ls", {"path": f"/{n}"})]) for n in range(count)), Say("Done.")]


CASES = {
    "500 tokens": tokens(500),
    "5,000 tokens": tokens(5_000),
    "5 turns": turns(5),
    "50 turns": turns(50),
}


def cost(stream: Callable[[], Iterable[object]]) -> tuple[float, float]:
    """Seconds in all, and of the reader's CPU."""
    wall, cpu = time.perf_counter(), time.thread_time()
    for _ in stream():
        pass
    return time.perf_counter() - wall, time.thread_time() - cpu


def main() -> None:
    with (
        FakeServer() as fake,
        tempfile.TemporaryDirectory() as folder,
        langgraph_dev(Path(folder), fake.url) as server,
    ):
        graph = RemoteGraph("agent", url=server.url)
        readers = {
            "lanes": lambda: stream_lanes(graph, GO),
            "plain": lambda: graph.stream(GO, stream_mode="messages", subgraphs=True),
        }
        cost(readers["lanes"])
        for case, replies in CASES.items():
            for name, reader in readers.items():
                fake.reply(*replies)
                wall, cpu = cost(reader)
                print(f"{case:>13}  {name}: {wall:6.2f} s, {cpu * 1000:6.0f} ms of CPU")


if __name__ == "__main__":
    main()
