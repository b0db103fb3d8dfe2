"""Client CPU beside ChatOpenAI or ChatOllama, on the same replayed replies.

    python -m benchmarks.compare [--wire vllm|ollama] [--rounds N] [WORKLOAD ...]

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--wire", choices=PEERS, default="vllm")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    wire, peer = arguments.wire, PEERS[arguments.wire]
    # An installed package has bytecode, as the peers do; a checkout may have none.
    for package in ("gateway_model", "gateway_providers"):
        compileall.compile_dir(find_spec(package).submodule_search_locations[0], quiet=1)
    with serving({workload.script for workload in WORKLOADS.values()}) as url:
        for name in arguments.workloads:
            rounds = [
                (measure(name, "gateway", wire, url), measure(name, peer, wire, url))
                for _ in range(arguments.rounds)
            ]
            ratios = sorted(theirs / ours for ours, theirs in rounds)
            ours, theirs = (1_000 * statistics.median(times) for times in zip(*rounds, strict=True))
            print(
                f"{name:11} gateway {ours:7.1f} ms  {peer} {theirs:7.1f} ms"
                f"  {statistics.median(ratios):5.2f}x ({ratios[0]:.2f} to {ratios[-1]:.2f})",
                flush=True,
            )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        print(measure_here(*sys.argv[2:]))
    else:
        main()
