"""The doctor's checks. Each asks the real model, with a cap on tokens and time."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from typing import Any

from langchain_core.exceptions import ContextOverflowError, ModelError, OutputParserException
from langchain_core.messages import AIMessage
from langchain_core.messages.ai import add_ai_message_chunks
from pydantic import BaseModel

from gateway_model.agents.profiles.explain import explain_profile
from gateway_model.chat_model import LocalGatewayChatModel
from gateway_model.cli.doctor.findings import Finding, Status, fix_for
from gateway_model.cli.doctor.tasks.runner import MAX_SECONDS, TaskRun, UnfinishedError, run_task
from gateway_model.cli.doctor.tasks.task import Task
from gateway_model.cli.servers import KEY_VARIABLE
from gateway_model.errors import (
    AuthenticationError,
    InvalidRequestError,
    NoAnswerError,
    UnparsedOutputError,
)

MAX_TOKENS = 1_024

_SHORT = 96
_SUM = "A shelf holds 17 books. Three shelves are full, and 5 books are lent out. How many remain?"
_CODE_WORD = "tamarind"
_NOTES = {"notes.md": f"The code word is {_CODE_WORD}.\n"}
_READ = Task("Read the file /notes.md and tell me the code word in it.", _NOTES, (_CODE_WORD,))
_STEPS = 4
_CROWDED, _FULL = 0.25, 0.7
"""Shares of the window. deepagents summarises at 0.85, and keeps a tenth."""
_WORDY = 20
_SLOW = 5.0
_INSTANT = 0.05
_BETTER_MODEL = "Use a model that is trained to call tools, such as qwen3:8b."


class _Count(BaseModel):
    """A number."""

    answer: int


class Examination:
    """The checks in order. Later ones build on what earlier ones saw."""

    def __init__(self, model: LocalGatewayChatModel) -> None:
        self._given = model
        self._tool_loop: TaskRun | None = None
        self._greeting = AIMessage("")
        self.checks: dict[str, Callable[[], Awaitable[Finding]]] = {
            "server": self._server,
            "location": self._location,
            "window": self._window,
            "tool format": self._tool_format,
            "tool call": self._tool_call,
            "reasoning": self._reasoning,
            "structured output": self._structured,
            "streamed usage": self._usage,
            "prefix cache": self._cache,
            "speed": self._speed,
            "profile": self._profile,
        }

    @property
    def model(self) -> LocalGatewayChatModel:
        """The user's model, with a cap on its replies that leaves the prompt its room."""
        cap = min(self._given.max_tokens or MAX_TOKENS, MAX_TOKENS, self._size // 8 + 1)
        return self._given.model_copy(update={"max_tokens": cap})

    async def run(self, check: str) -> Finding:
        """Run one check. An error that it does not expect is its finding."""
        status: Status = "fail" if check == "server" else "warn"
        try:
            return await self.checks[check]()
        except AuthenticationError as error:
            fix = f"Set {KEY_VARIABLE} and pass --base-url, or set api_key in the config file."
            return Finding("fail", str(error), fix)
        except ModelError as error:
            return Finding(status, str(error))
        except TimeoutError:
            return Finding(status, f"No whole reply in {MAX_SECONDS} seconds.", self._fix("speed"))

    @property
    def _size(self) -> int:
        return self._given.server.window

    def _fix(self, topic: str, **values: object) -> str:
        return fix_for(topic, self._given.server.adapter.name, **values)

    async def _ask(self, prompt: str, tokens: int, reasoning: object = False) -> AIMessage:
        model = self.model
        options: dict[str, Any] = {"reasoning": reasoning, "reasoning_budget": None}
        options["max_tokens"] = min(tokens, model.max_tokens or tokens)
        async with asyncio.timeout(MAX_SECONDS):
            chunks = [chunk async for chunk in model.astream(prompt, **options)]
        return add_ai_message_chunks(*chunks)

    async def _server(self) -> Finding:
        self._greeting = await self._ask("Say hello.", 16)
        server, seconds = self._given.server, self._greeting.response_metadata["latency"]
        return Finding(
            "ok",
            f"{server.adapter.name} at {server.address} accepts requests; the first reply took "
            f"{seconds:.1f} s.",
            data={"provider": server.adapter.name, "url": str(server.address)},
        )

    async def _location(self) -> Finding:
        server = self._given.server
        fix = "If prompts and files must stay here, "
        if server.info.remote:
            summary = "Ollama passes this model's requests on to another machine."
            fix += "use a downloaded model, and start Ollama with OLLAMA_NO_CLOUD=1."
        elif not server.address.is_loopback:
            unencrypted = ", unencrypted" if server.address.scheme == "http" else ""
            summary = f"Prompts go over the network to {server.address.host}{unencrypted}."
            fix += "pass a base_url on localhost."
        elif not server.adapter.ports:
            summary = "The gateway is on this machine, and does not say where the model runs."
            return Finding("ok", summary, data={"off_machine": None})
        else:
            return Finding("ok", "The model runs on this machine.", data={"off_machine": False})
        return Finding("warn", summary, fix, {"off_machine": True})

    async def _agent(self) -> TaskRun:
        """A deep agent's try at reading a file, made once for the three checks that need it."""
        if self._tool_loop is None:
            self._tool_loop = await run_task(self.model, _READ, max_calls=_STEPS)
        return self._tool_loop

    async def _window(self) -> Finding:
        loop = await self._agent()
        size, info = self._size, self._given.server.info
        wanted = max(32_768, 2 * size)
        fix = self._fix("window", size=min(wanted, info.max_window or wanted))
        if info.max_window and size >= info.max_window:
            fix = "This is the model's own limit. Use a model with a larger window."
        elif self._given.context_window == size and not info.requested_window:
            fix = f"Raise context_window, or leave it out. If the server's is no larger: {fix}"
        if self._given.lean_tools is False:
            fix += " lean_tools=True shortens the first turn."
        data: dict[str, Any] = {"window": size, "max_window": info.max_window, "first_turn": None}
        if not loop.replies:
            if isinstance(loop.error, ContextOverflowError):
                return Finding(
                    "fail", f"An agent's first turn does not fit in {size:,}.", fix, data
                )
            return Finding("warn", f"{size:,} tokens; no first turn to measure.", data=data)
        first = loop.replies[0]
        # Usage adds up the requests of a reply that had to be asked for again.
        requests = 1 + sum(name.startswith("asked_again") for name in _repairs(first))
        taken = data["first_turn"] = _usage(first)["input_tokens"] // requests
        about = "about " if requests > 1 or "input_tokens" in _estimated(first) else ""
        summary = f"{size:,} tokens; an agent's first turn takes {about}{taken:,}"
        summary += f" ({taken / size:.0%})."
        reserved = self._given.max_tokens or 0
        if taken > _FULL * size:
            return Finding("fail", f"{summary} That leaves no room to work.", fix, data)
        if reserved > size / 3:
            fits = taken + reserved < 0.95 * size
            summary += f" max_tokens holds back {reserved:,} more."
            fix = f"Pass max_tokens={size // 4} (--max-tokens {size // 4}), or leave it out."
            return Finding("warn" if fits else "fail", summary, fix, data)
        if info.window is None:
            fix = "Pass the real size as context_window (--context-window)."
            return Finding("warn", f"The server does not say. Assumed: {summary}", fix, data)
        if taken > _CROWDED * size:
            return Finding("warn", f"{summary} It will summarise often.", fix, data)
        return Finding("ok", summary, data=data)

    async def _tool_format(self) -> Finding:
        replies = (await self._agent()).replies
        if not replies:
            return Finding("warn", "Unknown: no request with tools was answered.")
        if "tools_emulated" not in _repairs(replies[0]):
            return Finding("ok", "Native: the server takes the tools.", data={"native": True})
        declared = self._given.capabilities and self._given.capabilities.tools is False
        fix = "Remove tools: false from capabilities." if declared else self._fix("native_tools")
        summary = "Emulated: the tools are described in the prompt, which is less reliable."
        return Finding("warn", summary, fix, {"native": False})

    async def _tool_call(self) -> Finding:
        loop = first = await self._agent()
        if not _read_the_notes(first) and isinstance(first.error, UnfinishedError | None):
            # One unlucky sample should not condemn a model.
            loop = await run_task(self.model, _READ, max_calls=_STEPS)
        calls = [call for reply in loop.replies for call in reply.tool_calls]
        right = _read_the_notes(loop)
        repairs = sorted({name for reply in loop.replies for name in _repairs(reply)})
        data = {"right_call": right, "repairs": repairs}
        if isinstance(loop.error, ContextOverflowError):
            return Finding("fail", str(loop.error), "Enlarge the window, as above.", data)
        if loop.error and not isinstance(loop.error, UnfinishedError):
            fix = _BETTER_MODEL if isinstance(loop.error, NoAnswerError) else ""
            return Finding("fail", str(loop.error), fix, data)
        if not right:
            made = ", ".join(dict.fromkeys(call["name"] for call in calls))
            did = f"called {made}, but never read it" if calls else "called no tool"
            return Finding("fail", f"Asked to read a file, the model {did}.", _BETTER_MODEL, data)
        if loop is not first:
            summary = "The model read the right file only at the second try."
            return Finding("warn", summary, "Lower temperature, or use a larger model.", data)
        if loop.outcome != "solved":
            summary = "The model read the right file, but did not answer with what it holds."
            return Finding("warn", summary, "Use a larger model; compare with --tasks.", data)
        return Finding("ok", "The model read the right file, and answered from it.", data=data)

    async def _reasoning(self) -> Finding:
        setting = self._given.reasoning
        reply = await self._ask(_SUM, MAX_TOKENS, None if setting is False else setting)
        if not _thought(reply) and setting is None and self._given.server.info.thinking:
            reply = await self._ask(_SUM, MAX_TOKENS, True)
        if not _thought(reply):
            return Finding("ok", "The model answers without thinking.", data={"thinks": False})
        usage = _usage(reply)
        thought = usage.get("output_token_details", {}).get("reasoning", 0)
        ratio = thought / max(usage["output_tokens"] - thought, 1)
        switch = not _thought(await self._ask(_SUM, _SHORT))
        data = {"thinks": True, "off_switch": switch, "per_answer_token": round(ratio, 2)}
        summary = (
            f"The model thinks, {ratio:.1f} tokens for each token of answer; reasoning=False "
            f"{'turns it off' if switch else 'does not turn it off'}."
        )
        if not switch:
            return Finding("warn", summary, self._fix("thinking_off"), data)
        if ratio > _WORDY and setting is not False and not self._given.reasoning_budget:
            fix = "For quicker turns, pass reasoning_budget=512, or reasoning=False."
            return Finding("warn", summary, fix, data)
        return Finding("ok", summary, data=data)

    async def _structured(self) -> Finding:
        asking = self.model.with_structured_output(_Count)
        try:
            async with asyncio.timeout(MAX_SECONDS):
                await asking.ainvoke("What is two plus two?")
        except (OutputParserException, UnparsedOutputError, InvalidRequestError) as error:
            refused = isinstance(error, InvalidRequestError)
            summary = str(error) if refused else "The reply did not follow the schema."
            return Finding("warn", summary, self._fix("structured"), {"works": False})
        return Finding("ok", "A reply follows a JSON schema.", data={"works": True})

    async def _usage(self) -> Finding:
        if {"input_tokens", "output_tokens"}.intersection(_estimated(self._greeting)):
            summary = "Streams carry no token counts, so they are estimated."
            return Finding("warn", summary, self._fix("usage"), {"reported": False})
        return Finding("ok", "Streams carry the server's token counts.", data={"reported": True})

    async def _cache(self) -> Finding:
        # A new start, so that the first request can't be served from an earlier run's cache.
        lines = (f"Crate {n} holds {n * 7 % 31} pears." for n in range(min(self._size // 64, 96)))
        prefix = "\n".join([secrets.token_hex(8), *lines])
        cold = await self._ask(f"{prefix}\nSay one.", 4)
        warm = await self._ask(f"{prefix}\nSay two.", 4)
        usage = _usage(warm)
        cached = usage.get("input_token_details", {}).get("cache_read")
        before, after = _first_token(cold), _first_token(warm)
        if cached is not None:
            reused = cached > usage["input_tokens"] / 2
            evidence = f"{cached:,} of {usage['input_tokens']:,} tokens came from the cache"
        elif before < _INSTANT:
            summary = "The server does not count it, and reads a prompt too fast to time."
            return Finding("ok", summary, data={"reused": None, "cached_tokens": None})
        else:
            reused = after < before / 2
            evidence = f"going by time, {before:.2f} s to the first token, then {after:.2f} s"
        data = {"reused": reused, "cached_tokens": cached}
        if reused:
            return Finding("ok", f"A repeated prefix is reused: {evidence}.", data=data)
        return Finding("warn", f"No sign of reuse: {evidence}.", self._fix("cache"), data)

    async def _speed(self) -> Finding:
        reply = await self._ask("Count from 1 to 100, with commas.", _SHORT)
        first, tokens = _first_token(reply), _usage(reply)["output_tokens"]
        writing = reply.response_metadata["latency"] - first
        rate = (tokens - 1) / writing if tokens > 1 and writing > _INSTANT else None
        data = {"time_to_first_token": first, "tokens_per_second": rate}
        pace = f"{rate:.0f} tokens a second" if rate else "the rest too quickly to time"
        summary = f"{first:.2f} s to the first token, then {pace}."
        if first > _SLOW or (rate and rate < _SLOW):
            return Finding("warn", summary, self._fix("speed"), data)
        return Finding("ok", summary, data=data)

    async def _profile(self) -> Finding:
        found = explain_profile(self._given)
        data = {"key": found.key, "matched": list(found.matched)}
        summary = f"Applies: {', '.join(found.matched) or 'none'}."
        if found.key not in found.matched:
            summary += f" Its own would go under {found.key}, or harness_profile in the config."
        if found.near_misses:
            return Finding("warn", summary, " ".join(map(str, found.near_misses)), data)
        return Finding("ok", summary, data=data)


def _read_the_notes(loop: TaskRun) -> bool:
    return any(
        call["name"] == "read_file" and str(call["args"].get("file_path")).lstrip("./") in _NOTES
        for reply in loop.replies
        for call in reply.tool_calls
    )


def _usage(reply: AIMessage) -> Any:
    return reply.usage_metadata


def _repairs(reply: AIMessage) -> list[str]:
    return list(reply.response_metadata["repairs"])


def _estimated(reply: AIMessage) -> list[str]:
    return list(reply.response_metadata.get("estimated_usage", ()))


def _thought(reply: AIMessage) -> bool:
    return bool(reply.additional_kwargs.get("reasoning_content", "").strip())


def _first_token(reply: AIMessage) -> float:
    metadata = reply.response_metadata
    return float(metadata.get("time_to_first_token", metadata["latency"]))
