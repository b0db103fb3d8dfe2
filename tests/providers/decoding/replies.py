"""Tools to bind, and a driver that checks the decoder's contract on every reply it decodes."""

import json
from dataclasses import replace

from gateway_providers.decoding import Decoder, Expectations
from gateway_providers.reply import CallDelta, CallFragment, Frame, ReasoningDelta, TextDelta
from gateway_providers.request import Tool


def tool(name, /, required=(), **properties):
    properties = {k: {"type": v} if isinstance(v, str) else v for k, v in properties.items()}
    return Tool(name, "", {"type": "object", "properties": properties, "required": list(required)})


TOOLS = (
    tool("ls", path={"anyOf": [{"type": "string"}, {"type": "null"}]}),
    tool("write_file", ["path", "content"], path="string", content="string"),
    tool("delete", ["path"], path="string"),
    tool("get-Tides", harbour="string", days="integer"),
    tool("save", text="string", count="integer", flag="boolean", items="array", record="object"),
)


def decode(batches, *, abort=False, tools=TOOLS, **options):
    """Feed batches of frames; return the reply, having checked that its deltas add up to it."""
    decoder = Decoder(tools, Expectations(**options))
    groups = [decoder.feed(batch) for batch in batches]
    last, reply = decoder.abort() if abort else decoder.finish()
    for group in (*groups, last):
        kinds = [(type(delta), getattr(delta, "index", None)) for delta in group]
        assert all(kinds[at] != kinds[at - 1] for at in range(1, len(kinds)))
    deltas = [delta for group in (*groups, last) for delta in group]
    for kind, whole in ((TextDelta, reply.text), (ReasoningDelta, reply.reasoning)):
        pieces = [delta.text for delta in deltas if isinstance(delta, kind)]
        assert all(pieces)
        assert "".join(pieces) == whole
    assert reply.reasoning == reply.reasoning.strip()
    call_deltas = [delta for delta in deltas if isinstance(delta, CallDelta)]
    assert {delta.index for delta in call_deltas} == set(range(len(reply.calls)))
    assert len({call.id for call in reply.calls}) == len(reply.calls)
    for index, call in enumerate(reply.calls):
        check_call(call, [delta for delta in call_deltas if delta.index == index])
    return reply


def check_call(call, deltas):
    assert call.id
    assert (deltas[0].id, deltas[0].name) == (call.id, call.name)
    assert all(delta.arguments and delta.id is delta.name is None for delta in deltas[1:])
    assert "".join(delta.arguments for delta in deltas) == call.released
    (call.released + call.raw).encode()
    assert (call.arguments is None) == bool(call.error)
    if call.arguments is not None:
        assert json.loads(call.released) == call.arguments
    elif call.released:
        try:
            members = json.loads(call.released + "}")
        except ValueError:
            members = json.loads(call.released + '"}')
        assert all(isinstance(value, str) for value in members.values())


def comparable(reply):
    """Return the reply without the ids that were made up."""
    calls = [replace(c, id="") if c.id.startswith("call_") else c for c in reply.calls]
    return replace(reply, calls=calls)


def read(text, finish="stop", reasoning="", **options):
    """Decode text whole and a character at a time, which must agree."""
    whole = decode([[Frame(text, reasoning, finish_reason=finish)]], **options)
    frames = [*(Frame(reasoning=c) for c in reasoning), *map(Frame, text)]
    streamed = decode([[frame] for frame in (*frames, Frame(finish_reason=finish))], **options)
    assert comparable(streamed) == comparable(whole)
    return whole


def assemble(*fragments, finish="tool_calls", **options):
    """Decode (index, id, name, arguments) fragments in one batch and in many; they must agree."""
    frames = [Frame(calls=[CallFragment(*fragment)]) for fragment in fragments]
    frames.append(Frame(finish_reason=finish))
    batched = decode([frames], **options)
    assert comparable(decode([[frame] for frame in frames], **options)) == comparable(batched)
    return batched


def pieces(name, *arguments):
    """Return the fragments of one call as OpenAI sends them."""
    return [(0, "a", name, ""), *((0, None, None, piece) for piece in arguments)]


def calls(reply):
    return [(call.name, call.arguments) for call in reply.calls]
