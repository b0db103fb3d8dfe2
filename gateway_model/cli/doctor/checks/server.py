"""Checks of the server: whether it answers, where, with what counts, and how fast."""

import secrets

from langchain_core.messages import AIMessage

from gateway_model.cli.doctor.examination import SHORT_REPLY, Examination, is_estimated, usage_of
from gateway_model.cli.doctor.findings import Finding

_LONG_WAIT_SECONDS = 5.0
_SLOW_TOKENS_A_SECOND = 5.0
_UNTIMEABLE_SECONDS = 0.05


async def check_reachable(exam: Examination) -> Finding:
    exam.greeting = await exam.ask("Say hello.", 16)
    server, seconds = exam.given.server, exam.greeting.response_metadata["latency"]
    return Finding(
        "ok",
        f"{server.adapter.name} at {server.address} accepts requests; the first reply took "
        f"{seconds:.1f} s.",
        data={"provider": server.adapter.name, "url": str(server.address)},
    )


async def check_location(exam: Examination) -> Finding:
    server = exam.given.server
    if server.info.remote:
        summary = "The server passes this model's requests on to another machine."
        fix = exam.advice("remote")
    elif not server.address.is_loopback:
        unencrypted = ", unencrypted" if server.address.scheme == "http" else ""
        summary = f"Prompts go over the network to {server.address.host}{unencrypted}."
        fix = "Pass a base_url on localhost."
    elif not server.adapter.ports:
        summary = "The gateway is on this machine, and does not say where the model runs."
        return Finding("ok", summary, data={"off_machine": None})
    else:
        return Finding("ok", "The model runs on this machine.", data={"off_machine": False})
    fix = f"Only if prompts and files must stay here: {fix}"
    return Finding("warn", summary, fix, {"off_machine": True})


async def check_usage(exam: Examination) -> Finding:
    if any(is_estimated(exam.greeting, count) for count in ("input_tokens", "output_tokens")):
        summary = "Streams carry no token counts, so they are estimated."
        return Finding("warn", summary, exam.advice("usage"), {"reported": False})
    return Finding("ok", "Streams carry the server's token counts.", data={"reported": True})


async def check_cache(exam: Examination) -> Finding:
    # A new start, so that the first request can't be served from an earlier run's cache.
    lines = (f"Crate {n} holds {n * 7 % 31} pears." for n in range(min(exam.window // 64, 96)))
    prefix = "\n".join([secrets.token_hex(8), *lines])
    cold = await exam.ask(f"{prefix}\nSay one.", 4)
    warm = await exam.ask(f"{prefix}\nSay two.", 4)
    usage = usage_of(warm)
    cached = usage.get("input_token_details", {}).get("cache_read")
    before, after = _first_token(cold), _first_token(warm)
    if cached is not None:
        reused = cached > usage["input_tokens"] / 2
        evidence = f"{cached:,} of {usage['input_tokens']:,} tokens came from the cache"
    elif before < _UNTIMEABLE_SECONDS:
        summary = "The server does not count it, and reads a prompt too fast to time."
        return Finding("ok", summary, data={"reused": None, "cached_tokens": None})
    else:
        reused = after < before / 2
        evidence = f"going by time, {before:.2f} s to the first token, then {after:.2f} s"
    data = {"reused": reused, "cached_tokens": cached}
    if reused:
        return Finding("ok", f"A repeated prefix is reused: {evidence}.", data=data)
    return Finding("warn", f"No sign of reuse: {evidence}.", exam.advice("cache"), data)


async def check_speed(exam: Examination) -> Finding:
    reply = await exam.ask("Count from 1 to 100, with commas.", SHORT_REPLY)
    first, tokens = _first_token(reply), usage_of(reply)["output_tokens"]
    writing = reply.response_metadata["latency"] - first
    rate = (tokens - 1) / writing if tokens > 1 and writing > _UNTIMEABLE_SECONDS else None
    data = {"time_to_first_token": first, "tokens_per_second": rate}
    pace = f"{rate:.1f} tokens a second" if rate else "the rest too quickly to time"
    summary = f"{first:.2f} s to the first token, then {pace}."
    if first > _LONG_WAIT_SECONDS or (rate and rate < _SLOW_TOKENS_A_SECOND):
        return Finding("warn", summary, exam.advice("speed"), data)
    return Finding("ok", summary, data=data)


def _first_token(reply: AIMessage) -> float:
    metadata = reply.response_metadata
    return float(metadata.get("time_to_first_token", metadata["latency"]))
