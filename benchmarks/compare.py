"""Client CPU beside ChatOpenAI or ChatOllama, on the same replayed replies.

    python -m benchmarks.compare [--wire vllm|ollama] [--rounds N] [--table] [WORKLOAD ...]

A figure is the median process CPU time of a workload in a fresh process, after a warm-up, with each
client on its defaults. The clients take turns for several rounds, and the median round is shown.
"""

import argparse
import compileall
import statistics
import subprocess
import sys
import time
from importlib.util import find_spec
from typing import Any

from benchmarks.replay import serving
from benchmarks.workloads import WORKLOADS

PEERS = {"vllm": "ChatOpenAI", "ollama": "ChatOllama"}
IN_THE_TABLE = ("cold", "call", "history", "stream", "paced", "crowd", "toolargs", "agent")


def build(client: str, wire: str, url: str, model: str) -> Any:
    if client == "ChatOpenAI":
        from langchain_openai import ChatOpenAI

        return ChatOpenAI(model=model, base_url=f"{url}/v1", api_key="none", stream_usage=True)
    if client == "ChatOllama":
        from langchain_ollama import ChatOllama

        return ChatOllama(model=model, base_url=url, reasoning=True)
    from gateway_model import LocalGatewayChatModel

    return LocalGatewayChatModel(model=model, provider=wire, base_url=url)


def measure_here(name: str, client: str, wire: str, url: str) -> float:
    workload = WORKLOADS[name]
    run = workload.prepare(build(client, wire, url, workload.script))
    run()
    if name == "cold":
        return time.process_time()
    times: list[float] = []
    while len(times) < 5 and sum(times) < 2:
        start = time.process_time()
        run()
        times.append(time.process_time() - start)
    return statistics.median(times)


def measure(*arguments: str) -> float:
    command = [sys.executable, "-m", "benchmarks.compare", "--child", *arguments]
    return float(subprocess.check_output(command))


def compare(name: str, wire: str, url: str, rounds: int) -> tuple[float, float, str]:
    """Return our milliseconds, the peer's, and their ratio with its range."""
    times = [
        (measure(name, "gateway", wire, url), measure(name, PEERS[wire], wire, url))
        for _ in range(rounds)
    ]
    ratios = sorted(theirs / ours for ours, theirs in times)
    ours, theirs = (1_000 * statistics.median(column) for column in zip(*times, strict=True))
    spread = f" ({ratios[0]:.1f}–{ratios[-1]:.1f})" if rounds > 1 else ""
    return ours, theirs, f"{statistics.median(ratios):.1f}{spread}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*")
    parser.add_argument("--wire", choices=PEERS, default="vllm")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--table", action="store_true", help="both wires, as docs/speed.md has it")
    arguments = parser.parse_args()
    # An installed package has bytecode, as the peers do; a checkout may have none.
    for package in ("gateway_model", "gateway_providers"):
        compileall.compile_dir(find_spec(package).submodule_search_locations[0], quiet=1)
    wire, rounds = arguments.wire, arguments.rounds
    with serving({workload.script for workload in WORKLOADS.values()}) as url:
        if arguments.table:
            print(f"Rounds: {rounds}.\n")
            print(
                "| Workload | | Than `ChatOpenAI` | Than `ChatOllama` |\n| --- | --- | --- | --- |"
            )
        for name in arguments.workloads or (IN_THE_TABLE if arguments.table else WORKLOADS):
            if arguments.table:
                ratios = " | ".join(compare(name, each, url, rounds)[2] for each in PEERS)
                row = f"| `{name}` | {WORKLOADS[name].prepare.__doc__.rstrip('.')} | {ratios} |"
            else:
                ours, theirs, ratio = compare(name, wire, url, rounds)
                row = f"{name:11} gateway {ours:7.1f} ms  {PEERS[wire]} {theirs:7.1f} ms  {ratio}"
            print(row, flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        print(measure_here(*sys.argv[2:]))
    else:
        main()
