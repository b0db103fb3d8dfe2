"""A loopback server that answers like vLLM (/v1) and Ollama (/api) at no model cost.

The model name is the script, `kind-count[-rate]`:
  text-2000      2,000 answer tokens, written as fast as the socket takes them
  text-300-100   300 answer tokens at 100 a second
  tool-16000     one write_file call whose arguments arrive in 16,000 pieces
  agent-20       20 turns of 150 reasoning tokens and an `ls` call, then an answer
  inline-2000    thinking and a write_file call of 2,000 tokens each, left in the text
  json-500       a JSON object of about 500 tokens
  angles-1000    1,000 tokens of `<`
Every event is its own HTTP chunk, as on the real servers. Use it through `serving`.
"""

import asyncio
import json
import random
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

WORDS = [" the", " model", " reads", " one", " file", ",", " then", " 写", " it", "."]
WINDOW = 262_144
Event = dict[str, Any]


@cache
def words(count: int) -> list[str]:
    # Not in a cycle, which would be stopped as a runaway.
    return [WORDS[0], *random.Random(0).choices(WORDS, k=count - 1)][:count]


def pieces_of(text: str) -> list[str]:
    return [text[start : start + 4] for start in range(0, len(text), 4)]


def script(model: str, turn: int) -> tuple[list[str], list[str], tuple[str, Event] | None]:
    """Return the reasoning pieces, the answer pieces and the tool call of one reply."""
    kind, count = model.split("-")[0], int(model.split("-")[1])
    if kind == "tool":
        return [], [], ("write_file", {"file_path": "/a.md", "content": "".join(words(count))})
    if kind == "inline":
        call = {"name": "write_file", "arguments": {"content": "".join(words(count))}}
        text = f"<tool_call>{json.dumps(call, ensure_ascii=False)}</tool_call>"
        return [], ["<think>", *words(count), "</think>", *pieces_of(text)], None
    if kind == "json":
        return [], pieces_of(json.dumps({"items": list(range(100, 100 + count))})), None
    if kind == "angles":
        return [], ["<"] * count, None
    if kind == "agent" and turn < count:
        return words(150), [], ("ls", {"path": f"/d{turn}"})
    return [], words(40 if kind == "agent" else count), None


@cache
def openai_reply(model: str, turn: int, stream: bool) -> list[bytes]:
    thought, text, call = script(model, turn)
    head = {"id": f"chatcmpl-{turn}", "created": 1_790_000_000, "model": model}
    finish = "tool_calls" if call else "stop"
    arguments = json.dumps(call[1], ensure_ascii=False) if call else ""
    pieces = pieces_of(arguments)
    used = len(thought) + len(text) + len(pieces)
    usage = {"prompt_tokens": 50, "completion_tokens": used, "total_tokens": 50 + used}

    def tool_call(**function: str) -> Event:
        return {"id": f"call_{turn}", "type": "function", "function": function}

    if not stream:
        message: Event = {
            "role": "assistant",
            "content": "".join(text),
            "reasoning": "".join(thought) or None,
        }
        if call:
            message["tool_calls"] = [tool_call(name=call[0], arguments=arguments)]
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return [
            json.dumps(
                {**head, "object": "chat.completion", "choices": [choice], "usage": usage}
            ).encode()
        ]
    deltas: list[Event] = [{"role": "assistant", "content": ""}]
    deltas += [{"reasoning": piece} for piece in thought] + [{"content": piece} for piece in text]
    if call:
        deltas.append({"tool_calls": [{"index": 0, **tool_call(name=call[0])}]})
        deltas += [
            {"tool_calls": [{"index": 0, "function": {"arguments": piece}}]} for piece in pieces
        ]
    head["object"] = "chat.completion.chunk"
    events = [
        {**head, "choices": [{"index": 0, "delta": d, "logprobs": None, "finish_reason": None}]}
        for d in deltas
    ]
    events.append({**head, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    events.append({**head, "choices": [], "usage": usage})
    return [f"data: {json.dumps(e, ensure_ascii=False)}\n\n".encode() for e in events] + [
        b"data: [DONE]\n\n"
    ]


@cache
def ollama_reply(model: str, turn: int, stream: bool) -> list[bytes]:
    thought, text, call = script(model, turn)
    calls = (
        {
            "tool_calls": [
                {"id": f"call_{turn}", "function": {"name": call[0], "arguments": call[1]}}
            ]
        }
        if call
        else {}
    )
    done = {
        "done": True,
        "done_reason": "stop",
        "prompt_eval_count": 50,
        "eval_count": len(thought) + len(text) + 1,
    }

    def line(message: Event, **rest: Any) -> bytes:
        body = {"model": model, "created_at": "2027-01-01T00:00:00Z", "done": False, **rest}
        body["message"] = {"role": "assistant", "content": "", **message}
        return json.dumps(body, ensure_ascii=False).encode() + b"\n"

    if not stream:
        return [line({"content": "".join(text), "thinking": "".join(thought), **calls}, **done)]
    messages = (
        [{"thinking": p} for p in thought]
        + [{"content": p} for p in text]
        + ([calls] if call else [])
    )
    return [line(message) for message in messages] + [line({}, **done)]


def discovery(path: str, models: list[str]) -> Event | None:
    return {
        "/version": {"version": "0.32.0"},
        "/v1/models": {
            "object": "list",
            "data": [
                {"id": m, "object": "model", "owned_by": "vllm", "max_model_len": WINDOW}
                for m in models
            ],
        },
        "/api/version": {"version": "0.24.0"},
        "/api/tags": {"models": [{"name": m, "model": m} for m in models]},
        "/api/ps": {"models": [{"name": m, "model": m, "context_length": WINDOW} for m in models]},
        "/api/show": {
            "capabilities": ["completion", "tools", "thinking"],
            "details": {"family": "qwen3"},
            "model_info": {"general.architecture": "qwen3", "qwen3.context_length": WINDOW},
        },
    }.get(path)


async def send(
    writer: asyncio.StreamWriter, status: str, kind: str, parts: list[bytes], model: str = ""
) -> None:
    writer.write(
        f"HTTP/1.1 {status}\r\ncontent-type: {kind}\r\ntransfer-encoding: chunked\r\n\r\n".encode()
    )
    frames = [b"%x\r\n%s\r\n" % (len(part), part) for part in parts] + [b"0\r\n\r\n"]
    if model.count("-") == 2:
        writes, gap = frames, 1 / int(model.split("-")[2])
    else:
        writes, gap = [b"".join(frames)], 0
    for index, data in enumerate(writes):
        await asyncio.sleep(gap if index else 0)
        writer.write(data)
    await writer.drain()


async def serve(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, models: list[str]
) -> None:
    try:
        while True:
            first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            headers = dict(line.lower().split(": ", 1) for line in lines)
            body = await reader.readexactly(int(headers.get("content-length", 0)))
            path = first.split()[1]
            if path not in ("/v1/chat/completions", "/api/chat"):
                found = discovery(path, models)
                status = "200 OK" if found else "404 Not Found"
                await send(
                    writer,
                    status,
                    "application/json",
                    [json.dumps(found or {"detail": "Not Found"}).encode()],
                )
                continue
            request, native = json.loads(body), path == "/api/chat"
            model, stream = request["model"], request.get("stream", native)
            turn = (
                sum(m["role"] == "tool" for m in request["messages"])
                if model.startswith("agent")
                else 0
            )
            parts = (ollama_reply if native else openai_reply)(model, turn, stream)
            kind = (
                ("application/x-ndjson" if native else "text/event-stream")
                if stream
                else "application/json"
            )
            await send(writer, "200 OK", kind, parts, model)
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def main(models: list[str]) -> None:
    server = await asyncio.start_server(
        lambda r, w: serve(r, w, models), "127.0.0.1", 0, backlog=2048
    )
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


@contextmanager
def serving(models: Iterable[str]) -> Iterator[str]:
    """Yield the URL of a server in a process of its own, whose CPU is not the client's."""
    command = [sys.executable, __file__, *models]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.terminate()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:]))
