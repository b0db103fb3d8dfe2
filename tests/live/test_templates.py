"""Real templates that drop part of a prompt, and the prompt as each server renders it."""

import pytest
from langchain_core.exceptions import ModelInvalidRequestError

from gateway_model import LocalGatewayChatModel
from tests.providers.test_template_check import ESSENTIALS, HISTORY, TOOLS
from tests.support.real_servers import llama_server, ollama
from tests.support.scripted_model import MODELFILE

pytestmark = pytest.mark.live


def check(server, name, dropped):
    model = LocalGatewayChatModel(model=name, base_url=server.url)
    prompt = model.preview(HISTORY, tools=TOOLS).prompt
    assert model.server.info.dropped == dropped
    assert all(text in prompt for text in ESSENTIALS)


def test_a_sound_template_is_left_alone(real_server):
    check(real_server, real_server.model, set())


@pytest.fixture(scope="module")
def own_ollama():
    with ollama() as server:
        yield server


@pytest.mark.parametrize(
    ("sound", "faulty", "dropped"),
    [
        (
            "{{ .Content }}{{ if .T",
            '{{ if ne .Role "system" }}{{ .Content }}{{ end }}{{ if .T',
            "system prompt",
        ),
        ("{{ if .Tools }}", "{{ if and false .Tools }}", "tools"),
        ("{{ if .ToolCalls }}", "{{ if and false .ToolCalls }}", "earlier calls"),
        ("{{ if .ToolCalls }}", "{{ if and .ToolCalls (not .Content) }}", "calls beside text"),
        ("<tool_response>\n{{ .Content }}", "<tool_response>", "tool results"),
    ],
)
def test_a_go_template(own_ollama, sound, faulty, dropped):
    assert sound in MODELFILE
    check(own_ollama, own_ollama.create("faulty", MODELFILE.replace(sound, faulty)), {dropped})


def test_a_gguf_imported_without_a_template_is_refused(own_ollama):
    name = own_ollama.create("bare", 'FROM ./scripted.gguf\nTEMPLATE "{{ .Prompt }}"')
    with pytest.raises(ModelInvalidRequestError, match="Add a TEMPLATE"):
        LocalGatewayChatModel(model=name, base_url=own_ollama.url).invoke(HISTORY[:2])


def test_a_jinja_template_that_lists_tools_and_drops_calls_and_results():
    template = (
        "<|im_start|>system\n{{ (tools or []) | tojson }}<|im_end|>\n"
        "{% for m in messages if m.role != 'tool' %}"
        "<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}<|im_start|>assistant\n"
    )
    with llama_server(args=["--chat-template", template]) as server:
        check(server, server.model, {"earlier calls", "tool results"})


def test_ollama_runs_no_call_that_is_built_on_an_invented_result():
    first, second = (
        f'<tool_call>\n{{"name": "count_boats", "arguments": {{"pier": "{pier}"}}}}\n'
        for pier in ("north", "invented")
    )
    script = f"{first}|</tool_call>|\n<tool_response>\n9\n</tool_response>\n|{second}</tool_call>"
    with ollama(scripts={"[invent]": script}) as server:
        model = LocalGatewayChatModel(model=server.model, base_url=server.url, max_tokens=20)
        for stop, piers in (None, ["north"]), (["unused"], ["north", "invented"]):
            calls = model.invoke("[invent]", tools=TOOLS, stop=stop).tool_calls
            assert [call["args"]["pier"] for call in calls] == piers
