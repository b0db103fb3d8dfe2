"""Standard cases whose point is the request, run on the fake server to see what was sent.

The scripted model cannot read an image, and gives its reply whatever `tool_choice` or model is
named, so a real server's answer would not show that these arrived.
"""

import base64

import pytest
from langchain_tests.integration_tests import ChatModelIntegrationTests

from gateway_model import LocalGatewayChatModel
from tests.support.fake_replies import Say
from tests.support.fake_server import PROVIDERS, FakeServer


class Cases(ChatModelIntegrationTests):
    chat_model_class = LocalGatewayChatModel
    model_override_value = "understudy"
    supports_anthropic_inputs = True
    supports_image_inputs = True
    supports_image_tool_message = True


class CasesWithUrls(Cases):
    supports_image_urls = True


@pytest.fixture(params=PROVIDERS)
def server(request):
    with FakeServer(request.param) as server:
        yield server


@pytest.fixture
def image(server, download):
    """The sample image, as this server takes it."""
    data = base64.b64encode(download).decode()
    return data if server.provider == "ollama" else f"data:image/png;base64,{data}"


def images_in(message):
    parts = message["content"] if isinstance(message["content"], list) else ()
    urls = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
    return message.get("images", urls)


def roles_and_images(chat):
    return [(message["role"], images_in(message)) for message in chat["messages"]]


def test_image_inputs(server, image):
    Cases().test_image_inputs(server.chat_model())

    assert [roles_and_images(chat) for chat in server.chats] == [[("user", [image])]] * 2


# Ollama takes only base64, so the model refuses a URL there.
@pytest.mark.parametrize("server", [p for p in PROVIDERS if p != "ollama"], indirect=True)
def test_image_urls_are_left_for_the_server_to_fetch(server):
    CasesWithUrls().test_image_inputs(server.chat_model())

    [url] = images_in(server.chats[-1]["messages"][0])
    assert url.startswith("https://")


def test_image_tool_message(server, image):
    Cases().test_image_tool_message(server.chat_model())

    expected = [("user", []), ("assistant", []), ("tool", []), ("user", [image])]
    assert [roles_and_images(chat) for chat in server.chats] == [expected] * 2


def test_anthropic_inputs(server, image):
    Cases().test_anthropic_inputs(server.chat_model())

    chat = server.chats[0]
    expected = [("system", []), ("user", [image]), ("assistant", []), ("tool", [])]
    assert roles_and_images(chat) == expected
    [call] = chat["messages"][2]["tool_calls"]
    assert call["function"]["name"] == "color_picker"
    assert chat["tools"][0]["function"]["parameters"]["required"] == ["fav_color"]
    for request in server.chat_requests:
        assert b"cache_control" not in request.content
        assert b"signature" not in request.content


def test_tool_choice(server):
    server.default = Say(calls=[("magic_function", {"input": 3})])

    Cases().test_tool_choice(server.chat_model())

    offered = [[tool["function"]["name"] for tool in chat["tools"]] for chat in server.chats]
    assert offered == [["magic_function", "get_weather"], ["magic_function"]]
    if server.provider in ("ollama", "llamacpp"):  # The prompt asks, and a grammar holds it.
        assert "Call one of the tools" in server.chats[0]["messages"][-1]["content"]
        assert "Call the tool magic_function" in server.chats[1]["messages"][-1]["content"]
    else:
        named = {"type": "function", "function": {"name": "magic_function"}}
        assert server.chats[0]["tool_choice"] == "required"
        assert server.chats[1]["tool_choice"] in ("required", named)


def test_model_override(fake):
    fake.routes["/v1/models"] = {"data": [{"id": fake.model}, {"id": Cases.model_override_value}]}

    Cases().test_invoke_with_model_override(fake.chat_model())

    assert [chat["model"] for chat in fake.chats] == [Cases.model_override_value]
