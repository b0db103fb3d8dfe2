"""The span, metrics and headers of one call."""

import asyncio
import json
import subprocess
import sys

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from opentelemetry import baggage, context, trace

from gateway_model import GatewayError
from gateway_model.telemetry import names
from tests.support.fake_replies import SSE, Raw, Say, delta, error, event
from tests.support.fake_server import FakeServer
from tests.support.styles import every_style

ENDLESS = Raw([delta(content="Hel")], content_type=SSE, ending="hang")
LS = {"name": "ls", "description": "List.", "parameters": {"type": "object", "properties": {}}}


@every_style
def test_one_client_span_in_the_callers_trace(fake, spans, ask):
    with spans.tracer.start_as_current_span("caller"):
        ask(fake.chat_model(), "hi")
    assert spans.paths() == ["caller", "caller > chat qwen3:8b"]
    (span,) = spans.named("chat")
    assert span.kind is trace.SpanKind.CLIENT
    _, trace_id, span_id, _ = fake.chat_requests[0].headers["traceparent"].split("-")
    assert (int(trace_id, 16), int(span_id, 16)) == (span.context.trace_id, span.context.span_id)
    streamed = bool(fake.chats[0].get("stream"))
    assert ("gen_ai.response.time_to_first_chunk" in span.attributes) == streamed


def test_what_a_span_carries(fake, spans):
    usage = {
        "prompt_tokens": 8_000,
        "completion_tokens": 192,
        "prompt_tokens_details": {"cached_tokens": 64},
        "completion_tokens_details": {"reasoning_tokens": 5},
    }
    ending = event({"id": "r1", "model": "served", "choices": [], "usage": usage})
    fake.reply(Raw([delta("stop", content="Hi."), ending, event("[DONE]")], content_type=SSE))
    model = fake.chat_model(temperature=0.0, max_tokens=500, stop=["END"], reasoning="low", seed=1)
    list(model.stream("hi", {"metadata": {"thread_id": 7, "lc_source": "review"}}))
    attributes = dict(spans.ended[0].attributes)
    assert 0 < attributes.pop("gen_ai.response.time_to_first_chunk") < 60
    assert attributes == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "vllm",
        "gen_ai.conversation.id": "7",
        "gen_ai.request.model": "qwen3:8b",
        "gen_ai.request.temperature": 0.0,
        "gen_ai.request.max_tokens": 500,
        "gen_ai.request.seed": 1,
        "gen_ai.request.stop_sequences": ("END",),
        "gen_ai.request.stream": True,
        "gen_ai.request.reasoning.level": "low",
        "gen_ai.response.id": "r1",
        "gen_ai.response.model": "served",
        "gen_ai.response.finish_reasons": ("stop",),
        "gen_ai.usage.input_tokens": 8_000,
        "gen_ai.usage.output_tokens": 192,
        "gen_ai.usage.cache_read.input_tokens": 64,
        "gen_ai.usage.reasoning.output_tokens": 5,
        "server.address": "127.0.0.1",
        "server.port": fake.port,
        "gateway.lane.id": "main",
        "gateway.call.source": "review",
        "gateway.profile.key": "gateway:qwen3:8b",
        "gateway.request.reasoning": True,
        "gateway.window.size": 32_768,
        "gateway.window.fill": 0.25,
    }


def test_a_span_says_where_a_slow_calls_time_went(spans):
    timings = {"prompt_ms": 1_500.0, "predicted_ms": 250.0, "cache_n": 64}
    usage = {"prompt_tokens": 100, "completion_tokens": 2}
    ending = event({"choices": [], "usage": usage, "timings": timings})
    reply = Raw([0.2, delta("stop", content="Hi."), ending, event("[DONE]")], content_type=SSE)
    with FakeServer("llamacpp") as server:
        model = server.reply(reply, reply).chat_model(max_concurrency=1, streaming=True)
        messages = model.batch(["a", "b"])
    first, second = (span.attributes for span in spans.ended)
    assert second["gateway.duration.queue"] > first.get("gateway.duration.queue", 0) + 0.1
    assert (second["gateway.duration.prompt"], second["gateway.duration.generation"]) == (1.5, 0.25)
    assert second["gen_ai.usage.cache_read.input_tokens"] == 64
    queued = [message.response_metadata["durations"].get("queue") for message in messages]
    assert second["gateway.duration.queue"] in queued


def test_retries_reasks_and_repairs_are_events_of_one_span(fake, spans):
    fake.reply(error(503, "Busy", retry_after=0), Say(reasoning="Hm."), Say(calls=[("ls", "")]))
    fake.chat_model().bind_tools([LS]).invoke("hi")
    (span,) = spans.ended
    assert [each.name for each in span.events[:2]] == ["gateway.retry", "gateway.reask"]
    assert {"repair": "empty_arguments"} in [dict(each.attributes) for each in span.events]
    assert span.attributes["gen_ai.response.finish_reasons"] == ("tool_call",)
    assert span.status.is_ok


def test_a_span_names_who_really_answered(fake, spans):
    fake.reply(error(500, "Down"))
    with FakeServer("ollama", "spare") as spare:
        fake.chat_model(max_retries=0, fallbacks=[spare.chat_model()]).invoke("hi")
    (span,) = spans.ended
    assert (span.name, span.attributes["server.port"]) == ("chat spare", spare.port)
    assert span.attributes["gen_ai.provider.name"] == "ollama"
    assert [each.name for each in span.events] == ["gateway.failover"]


@every_style
def test_an_error_ends_the_span_without_the_servers_words(fake, spans, ask):
    fake.reply(error(400, "Cannot read PRIVATE"))
    with pytest.raises(GatewayError, match="PRIVATE") as raised:
        ask(fake.chat_model(), "PRIVATE")
    (span,) = spans.ended
    assert span.status.description == raised.value.summary
    assert span.attributes["error.type"] == "InvalidRequestError"
    assert span.attributes["gen_ai.response.finish_reasons"] == ("error",)
    assert "PRIVATE" not in spans.everything()


def test_an_abandoned_stream_ends_its_span_and_never_leaks_it(fake, spans):
    fake.reply(ENDLESS)
    with spans.tracer.start_as_current_span("caller") as caller:
        for _ in fake.chat_model().stream("hi"):
            assert trace.get_current_span() is caller
            break
    (span,) = spans.named("chat")
    assert span.status.is_ok
    assert span.attributes["gen_ai.response.finish_reasons"] == ("interrupted",)


async def test_cancelling_ends_the_span(fake, spans):
    fake.reply(ENDLESS)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(fake.chat_model().ainvoke("hi"), 0.3)
    await asyncio.sleep(0.05)
    assert [span.attributes["gateway.stopped"] for span in spans.ended] == ["cancelled"]


def converse(fake):
    fake.reply(Say("ANSWER", "THOUGHT", [("ls", {"path": "ARGUMENT"})]))
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,SU1BR0U="}}
    history = [
        HumanMessage([{"type": "text", "text": "PROMPT"}, image]),
        AIMessage("", tool_calls=[{"name": "ls", "args": {}, "id": "c1"}]),
        ToolMessage("RESULT", tool_call_id="c1"),
    ]
    fake.chat_model().bind_tools([LS]).invoke(history)


@pytest.mark.parametrize("mode", ["", "NO_CONTENT", "EVENT_ONLY", "false"])
def test_content_stays_out_by_default(fake, spans, monkeypatch, mode):
    monkeypatch.setenv(names.CAPTURE_VARIABLE, mode)
    converse(fake)
    assert spans.ended
    for word in ("PROMPT", "RESULT", "ANSWER", "THOUGHT", "ARGUMENT"):
        assert word not in spans.everything()


@pytest.mark.parametrize("mode", ["SPAN_ONLY", "span_and_event"])
def test_content_on_the_opt_in(fake, spans, monkeypatch, mode):
    monkeypatch.setenv(names.CAPTURE_VARIABLE, mode)
    converse(fake)
    attributes = spans.ended[0].attributes
    assert [message["parts"] for message in json.loads(attributes["gen_ai.input.messages"])] == [
        [{"type": "text", "content": "PROMPT"}, {"type": "image"}],
        [{"type": "tool_call", "id": "c1", "name": "ls", "arguments": {}}],
        [{"type": "tool_call_response", "id": "c1", "response": "RESULT"}],
    ]
    (output,) = json.loads(attributes["gen_ai.output.messages"])
    written = [part.get("content") or part["arguments"] for part in output["parts"]]
    assert written == ["THOUGHT", "ANSWER", {"path": "ARGUMENT"}]
    assert json.loads(attributes["gen_ai.tool.definitions"]) == [{"type": "function", **LS}]


def test_secrets_stay_out_even_on_the_opt_in(fake, spans, monkeypatch):
    monkeypatch.setenv(names.CAPTURE_VARIABLE, "SPAN_ONLY")
    fake.reply(error(401, "Unknown key SECRET-KEY"))
    model = fake.chat_model(
        base_url=f"{fake.url}/v1?key=SECRET-QUERY",
        api_key="SECRET-KEY",
        default_headers={"x-token": "SECRET-HEADER"},
        extra_body={"token": "SECRET-BODY"},
    )
    with pytest.raises(GatewayError):
        model.invoke("hi")
    assert "Unknown key" in spans.ended[0].status.description
    assert "SECRET" not in spans.everything()


def test_metrics_alone_with_bounded_labels(fake, request):
    model = fake.chat_model(max_retries=0)
    model.invoke("before there is an SDK")
    read = request.getfixturevalue("points")
    for thread in range(3):
        list(model.stream("hi", {"metadata": {"thread_id": thread}}))
    fake.reply(error(500, "Down"))
    with pytest.raises(GatewayError):
        model.invoke("hi")

    points = {name.removeprefix("gen_ai.client.inference."): p for name, p in read().items()}
    assert [(p.attributes.get("error.type"), p.count) for p in points["duration"]] == [
        (None, 3),
        ("ServerError", 1),
    ]
    assert [p.count for p in points["time_to_first_chunk"]] == [3]
    assert [p.sum for p in points["operation.input_tokens"]] == [30]
    assert [p.value for p in points["usage.output_tokens"]] == [9]
    assert "traceparent" not in fake.chat_requests[-1].headers


def test_a_remote_context_goes_out_without_an_sdk_but_baggage_does_not(fake):
    remote = trace.SpanContext(0xA, 0xB, is_remote=True, trace_flags=trace.TraceFlags(1))
    current = trace.set_span_in_context(trace.NonRecordingSpan(remote))
    token = context.attach(baggage.set_baggage("user", "ada", current))
    try:
        fake.chat_model().invoke("hi")
    finally:
        context.detach(token)
    headers = fake.chat_requests[0].headers
    assert headers["traceparent"] == f"00-{0xA:032x}-{0xB:016x}-01"
    assert "baggage" not in headers


def test_a_span_of_a_provider_that_is_not_global_is_left_alone(fake, spans, monkeypatch):
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", None)
    with spans.tracer.start_as_current_span("caller") as caller:
        fake.chat_model().invoke("hi")
        assert caller.is_recording()
    assert not spans.ended[0].attributes
    assert f"{caller.context.span_id:016x}" in fake.chat_requests[0].headers["traceparent"]


PROGRAM = """
import os, sys
from langchain.agents import create_agent
from gateway_model import LocalGatewayChatModel
model = LocalGatewayChatModel(model="qwen3:8b", base_url=sys.argv[1])
agent = create_agent(model)
agent.invoke({"messages": "hi"})
print("gateway_model.telemetry.chat" in sys.modules)

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export
provider = TracerProvider()
exporter = export.ConsoleSpanExporter(formatter=lambda span: span.name + os.linesep)
provider.add_span_processor(export.SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
agent.invoke({"messages": "hi"})
"""


def test_an_sdk_may_be_set_up_after_the_agent_has_run(fake):
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM, fake.url], text=True)
    assert printed.splitlines() == ["False", "chat qwen3:8b", "invoke_agent main"]
