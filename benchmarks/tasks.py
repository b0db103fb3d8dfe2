"""How many everyday tasks a real model finishes as a deep agent, through each client.

    python -m benchmarks.tasks --url 127.0.0.1:11434 --model granite --clients gateway ChatOllama

Only `model=` differs between clients. `gateway:{"guards": false}` is ours with other settings.
Scores depend on the server and its build, so compare only the rows of one run.
"""

import argparse
import asyncio
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from langchain_core.language_models import BaseChatModel

from gateway_model import LocalGatewayChatModel
from gateway_model.cli.doctor.tasks import SETS, draw_tasks
from gateway_model.cli.doctor.tasks.runner import OUTCOMES, TaskRun, add_up, run_task
from gateway_model.cli.doctor.tasks.task import Task

HEADINGS = (
    *("Set", "Client", "Runs", "Solved", "Raised", "Wrong endings", "Damaged"),
    *("Prompt tokens", "Seconds for each solved"),
)
OLLAMA_WINDOW = 16_384
"""What we load by default. Left at Ollama's 4,096, ChatOllama's prompts would be cut."""


def build(client: str, options: argparse.Namespace) -> BaseChatModel:
    url = options.url if "://" in options.url else f"http://{options.url}"
    common = {"model": options.model, "temperature": options.temperature, "seed": 1}
    thinks = {"on": True, "off": False}.get(options.thinking)
    if client == "ChatOpenAI":
        from langchain_openai import ChatOpenAI

        # Its own max_tokens is sent as max_completion_tokens, which not every server reads.
        body = {"max_tokens": options.max_tokens}
        if thinks is not None:
            body["chat_template_kwargs"] = {"enable_thinking": thinks}
        return ChatOpenAI(base_url=f"{url}/v1", api_key="none", extra_body=body, **common)
    common |= {"base_url": url, "reasoning": thinks}
    if client == "ChatOllama":
        from langchain_ollama import ChatOllama

        return ChatOllama(num_predict=options.max_tokens, num_ctx=OLLAMA_WINDOW, **common)
    settings = json.loads(client.partition(":")[2] or "{}")
    return LocalGatewayChatModel(**common | {"max_tokens": options.max_tokens} | settings)


def chosen_tasks(set_name: str, options: argparse.Namespace) -> Iterator[tuple[str, Task]]:
    for seed in options.seeds:
        for name, task in draw_tasks(set_name, seed).items():
            if re.search(options.only, name):
                yield f"{name}.{seed}", task


async def score(client: str, set_name: str, options: argparse.Namespace) -> list[TaskRun]:
    model, runs = build(client, options), []
    # Untimed: Ollama loads the model anew when a client's options differ from the last one's.
    await model.ainvoke("Reply with the word OK.")
    for name, task in chosen_tasks(set_name, options):
        runs.append(run := await run_task(model, task))
        print(run.outcome[0], end="", file=sys.stderr, flush=True)
        if options.save and run.outcome != "solved":
            folder = re.sub(r"\W+", "_", client).strip("_")
            run.save_transcript(options.save / set_name / folder / f"{name}.json")
    print(f" {set_name}, {client}", file=sys.stderr)
    return runs


def figures(runs: list[TaskRun]) -> list[str]:
    """The seconds are those of every run, since a user waits for the failures too."""
    total = add_up(runs)
    counts = (len(runs), *(total[outcome] for outcome in OUTCOMES), total["input_tokens"])
    pace = f"{total['seconds'] / total['solved']:.1f}" if total["solved"] else "none solved"
    return [*(f"{count:,}" for count in counts), pace]


async def compare(options: argparse.Namespace) -> None:
    rows = [HEADINGS, ["---"] * len(HEADINGS)]
    try:
        for set_name in options.sets:
            for client in options.clients:
                runs = await score(client, set_name, options)
                rows.append([set_name, f"`{client}`", *figures(runs)])
    finally:  # A run can take an hour, so an interrupted one shows the rows that it finished.
        print("\n".join(f"| {' | '.join(row)} |" for row in rows))


def client_name(text: str) -> str:
    name, _, settings = text.partition(":")
    is_ours = name == "gateway" and isinstance(json.loads(settings or "{}"), dict)
    if not is_ours and text not in ("ChatOllama", "ChatOpenAI"):
        raise ValueError(text)
    return text


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("--url", required=True, help="the server, without /v1")
    add("--model", required=True)
    clients = "gateway, gateway:JSON, ChatOllama or ChatOpenAI"
    add("--clients", nargs="+", type=client_name, default=["gateway"], help=clients)
    add("--sets", nargs="+", choices=SETS, default=["everyday"])
    add("--seeds", nargs="+", type=int, default=[1], help="each draws other names and numbers")
    add("--only", default="", metavar="PATTERN", help="run the tasks whose names match")
    add("--thinking", choices=["on", "off"])
    add("--temperature", type=float, default=0)
    add("--max-tokens", type=int, default=400)
    add("--save", type=Path, metavar="DIR", help="write the transcript of each failure here")
    options = parser.parse_args(arguments)
    for set_name in options.sets:
        if not any(chosen_tasks(set_name, options)):
            parser.error(f"--only matches no task in {set_name}")
    asyncio.run(compare(options))


if __name__ == "__main__":
    main()
