"""What a message holds is sent, or refused, or its absence is noted for the model."""

import base64

import pytest
from langchain_core.exceptions import ModelInvalidRequestError
from langchain_core.messages import (
    AIMessage,
    ChatMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
)

from tests.support.fake_replies import Say, error
from tests.support.fake_server import FakeServer

AUDIO = {"type": "audio", "base64": "AAAA", "mime_type": "audio/wav"}
REMOTE_IMAGE = {"type": "image", "url": "https://pictures.example/a.png"}


def image(data):
    return {"type": "image", "base64": data, "mime_type": "image/png"}


def attached(data, kind="text-plain", mime_type="text/plain", **fields):
    encoded = base64.b64encode(data).decode()
    return {"type": kind, "base64": encoded, "mime_type": mime_type, **fields}


def exchange(content, call_id="1", **fields):
    call = {"name": "look", "args": {}, "id": call_id}
    return [AIMessage("", tool_calls=[call]), ToolMessage(content, tool_call_id=call_id, **fields)]


def sent(history, provider="ollama", **settings):
    with FakeServer(provider) as server:
        server.chat_model(**settings).invoke(history)
        return server.chats[0]["messages"]


def texts(history, **settings):
    return [message["content"] for message in sent(history, **settings)]


@pytest.mark.parametrize(
    ("block", "text"),
    [
        (attached("Café".encode()), "Café"),
        (attached("Café".encode("utf-8-sig")), "Café"),
        (attached("Café".encode("latin-1"), "file", "text/csv; charset=latin-1"), "Café"),
        (attached(b"{}", "file", "application/json"), "{}"),
        (attached(b"Ebb.", title="Tides", context="From May."), "Tides\nFrom May.\nEbb."),
        ({"type": "text-plain", "text": "Ebb.", "mime_type": "text/plain"}, "Ebb."),
    ],
)
def test_an_attached_text_is_sent(block, text):
    assert texts([HumanMessage([block])]) == [text]


@pytest.mark.parametrize("message", [HumanMessage, SystemMessage])
@pytest.mark.parametrize(
    "block",
    [
        attached(b"\xff\xfe\x00"),
        attached(b"a", mime_type="text/plain; charset=unheard-of"),
        attached(b"%PDF", "file", "application/pdf"),
        {"type": "text-plain", "base64": "not base64!", "mime_type": "text/plain"},
        {"type": "text-plain", "url": "https://files.example/a.txt", "mime_type": "text/plain"},
        {"type": "video_url", "video_url": {"url": "data:video/mp4;base64,AAAA"}},
        AUDIO,
    ],
)
def test_what_cannot_be_sent_is_refused(message, block):
    with pytest.raises(ModelInvalidRequestError, match="only text and images"):
        sent([message([block]), "hi"])


def test_in_the_history_it_gives_way_to_a_note():
    _, _, result, answer, _ = texts(["hi", *exchange([AUDIO]), AIMessage([image("AAAA")]), "And?"])
    assert result == "[Left out, since this model cannot read it: audio.]"
    assert answer == "[Left out, since this model cannot read it: an image.]"


def test_a_refusal_is_replayed():
    refusal = AIMessage([{"type": "refusal", "refusal": "I won't."}])
    assert texts(["hi", refusal, "Why?"])[1] == "I won't."


@pytest.mark.parametrize("before", [[], ["hi", AIMessage("Hello.")]])
def test_an_image_in_a_system_message_follows_it(before):
    history = [*before, SystemMessage(["Our logo:", image("AAAA")]), "Its colour?"]
    *_, instructions, picture, _ = sent(history)
    assert "Our logo:" in instructions["content"]
    assert (picture["role"], picture["images"]) == ("user", ["AAAA"])
    with pytest.raises(ModelInvalidRequestError, match="reads only text"):
        sent(history, capabilities={"vision": False})


def test_speakers_are_named():
    history = [
        HumanMessage("Tea.", name="ana"),
        ChatMessage("Too short.", role="critic"),
        HumanMessage(["See.", image("AAAA")], name="bo"),
    ]
    assert texts(history) == ["ana: Tea.", "critic: Too short.", "bo:\nSee."]


def test_an_agent_is_named_only_among_others():
    history = ["hi", AIMessage("Plan.", name="planner"), "Go on."]
    assert texts(history)[1] == "Plan."
    history += [AIMessage("Code.", name="coder"), "Go on."]
    assert texts(history)[1::2] == ["planner: Plan.", "coder: Code."]


@pytest.mark.parametrize("text", ["no rows", "Error: no rows"])
def test_a_failed_result_says_so(text):
    assert texts(["hi", *exchange(text, status="error")])[-1] == "Error: no rows"


@pytest.mark.parametrize(
    ("block", "settings", "note"),
    [
        (image("AAAA"), {"capabilities": {"vision": False}}, "reads only text"),
        (REMOTE_IMAGE, {}, "does not fetch"),
    ],
)
def test_a_tools_image_that_cannot_be_shown_is_a_note(block, settings, note):
    assert note in texts(["hi", *exchange([block])], **settings)[-1]


@pytest.mark.parametrize("provider", ["ollama", "lmstudio", "vllm", "llamacpp"])
def test_a_refused_image_blocks_neither_the_thread_nor_later_images(provider):
    with FakeServer(provider) as server:
        refusal = error(400, "'url' field must be a base64 encoded image.")
        server.default = lambda body: refusal if "WEBP" in str(body) else Say("Seen.")
        model = server.chat_model(max_retries=0)
        history = ["hi", *exchange([image("WEBP")])]
        assert "result_images_refused" in model.invoke(history).response_metadata["repairs"]
        assert "the server refused it" in str(server.chats[-1])
        model.invoke([*history, *exchange([image("GOOD")], "2")])
        assert "GOOD" in str(server.chats[-1])
        with pytest.raises(ModelInvalidRequestError, match="base64 encoded"):
            model.invoke([HumanMessage([image("WEBP")])])
        assert model.invoke([HumanMessage([image("WEBP")]), "Forget it."]).text == "Seen."
