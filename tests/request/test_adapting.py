"""What one request teaches the next: refused features, proxies' timeouts and think tags."""

import logging

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from gateway_model import InvalidRequestError, ServerError
from tests.support.fake_replies import Say, error
from tests.support.fake_server import PROVIDERS, FakeServer
from tests.support.styles import STYLES, every_style, reasoning_of
from tests.support.wires import run_program

JSON = {"type": "json_object"}
PICTURE = {"type": "image", "base64": "AAAA", "mime_type": "image/png"}


def repairs(message):
    return message.response_metadata["repairs"]


@pytest.mark.parametrize("status", [504, 524])
@pytest.mark.parametrize("ask", [STYLES["invoke"], STYLES["ainvoke"]], ids=["sync", "async"])
def test_a_proxys_timeout_is_retried_as_a_stream_and_not_met_again(fake, ask, status):
    fake.default = lambda chat: Say("Hi.") if chat["stream"] else error(status, "Time-out")
    model = fake.chat_model(max_tokens=99)
    assert [ask(model, "hi").text for _ in range(2)] == ["Hi."] * 2
    assert [chat["stream"] for chat in fake.chats] == [False, True, True]


def test_a_model_that_may_not_stream_is_told_of_the_remedy(fake):
    fake.default = error(504, "Time-out")
    with pytest.raises(ServerError, match="proxy's timeout, or let replies be streamed"):
        fake.chat_model(streaming=False).invoke("hi")
    assert not any(chat["stream"] for chat in fake.chats)


def test_a_gateway_that_cannot_stream_still_answers():
    with FakeServer("openai-compatible") as server:
        server.default = lambda chat: (
            error(400, "No streaming here") if chat["stream"] else Say("A")
        )
        model = server.chat_model()
        assert [repairs(model.invoke("hi")) for _ in range(2)] == [["stream_refused"]] * 2
        assert [chat["stream"] for chat in server.chats] == [True, False, False]


def test_one_refused_schema_costs_later_calls_nothing(fake):
    fake.reply(error(400, "response_format: this schema is not supported"), Say("{}"), Say("{}"))
    model = fake.chat_model().bind(response_format=JSON)
    assert [repairs(model.invoke("hi")) for _ in range(2)] == [["response_format_refused"], []]
    assert ["response_format" in chat for chat in fake.chats] == [True, False, True]


def test_a_remembered_refusal_is_reported_by_each_call_that_it_changes(fake):
    model = fake.reply(error(400, "Unknown field chat_template_kwargs")).chat_model()
    found = [repairs(model.invoke("hi", reasoning=reasoning)) for reasoning in (True, True, None)]
    assert found == [["thinking_switch_refused"], ["thinking_switch_refused"], []]
    assert len(fake.chats) == 4


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_tools_image_that_is_refused_in_any_words_blocks_no_thread(provider):
    call = {"name": "look", "args": {}, "id": "a"}
    thread = ["Look.", AIMessage("", tool_calls=[call]), ToolMessage([PICTURE], tool_call_id="a")]
    with FakeServer(provider) as server:
        server.default = lambda chat: error(400, "Nope") if "AAAA" in str(chat) else Say("Dark.")
        model = server.chat_model()
        assert repairs(model.invoke(thread)) == ["result_images_refused"]
        assert repairs(model.invoke([*thread, ("ai", "Dark."), "And?"])) == [
            "earlier_images_refused"
        ]
        with pytest.raises(InvalidRequestError, match="Nope"):
            model.invoke([HumanMessage([PICTURE])])


@pytest.mark.parametrize("provider", PROVIDERS)
@every_style
def test_a_lone_closing_tag_is_remembered_for_later_streams(provider, ask):
    with FakeServer(provider, "house-model") as server:
        server.default = Say("Let me see.</think>Four.")
        model = server.chat_model()
        for message in (model.invoke("hi"), ask(model, "hi")):
            assert (reasoning_of(message), message.text) == ("Let me see.", "Four.")


def test_what_the_user_declares_outweighs_a_reply():
    with FakeServer("lmstudio", "house-model") as server:
        server.reply(Say("No thought."), Say("Hm.</think>Four."))
        model = server.chat_model(capabilities={"opens_reasoning": True})
        assert [STYLES["stream"](model, "hi").text for _ in range(2)] == ["No thought.", "Four."]


def test_the_log_tells_what_happened_and_holds_no_prompt_or_secret(fake, caplog):
    caplog.set_level(logging.DEBUG, "gateway_model")
    echo = "PROMPT sk-SECRET"
    fake.default = error(500, echo)
    with FakeServer(model="spare") as spare:
        spare.reply(error(400, f"chat_template_kwargs {echo}"), Say(echo))
        model = fake.chat_model(
            base_url=f"{fake.url}?key=sk-SECRET",
            api_key="sk-SECRET",
            max_retries=1,
            fallbacks=[spare.chat_model()],
        )
        model.invoke("PROMPT", reasoning=True)
    ours = [record for record in caplog.records if record.name.startswith("gateway_model")]
    assert [(record.levelname, record.getMessage().split()[0]) for record in ours] == [
        ("DEBUG", "POST"),
        ("WARNING", "Retrying"),
        ("DEBUG", "POST"),
        ("WARNING", "Failing"),
        ("DEBUG", "POST"),
        ("WARNING", "Doing"),
        ("DEBUG", "POST"),
        ("INFO", "Repaired"),
    ]
    assert "PROMPT" not in caplog.text
    assert "SECRET" not in caplog.text


def test_a_program_without_a_log_prints_nothing(fake):
    fake.reply(error(500, "Down"))
    assert run_program("print(model.invoke('hi').text)", fake) == "Hello.\n"
