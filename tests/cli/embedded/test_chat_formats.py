"""The prompts that a real Ollama builds for imported models."""

import pytest

from gateway_model.cli.embedded.chat_formats import BUILT_IN, chat_settings
from gateway_model.cli.embedded.process import loopback_client
from tests.support.real_servers import ollama

pytestmark = pytest.mark.live

CONVERSATION = [
    {"role": role, "content": text}
    for role, text in [("system", "S"), ("user", "U"), ("assistant", "A"), ("user", "V")]
]


@pytest.fixture(scope="module")
def server():
    with ollama() as server:
        yield server


def post(server, path, **body):
    with loopback_client(server.url, timeout=120) as client:
        return client.post(path, json={"stream": False, **body}).raise_for_status().json()


def prompt(server, **body):
    reply = post(server, "/api/chat", messages=CONVERSATION, _debug_render_only=True, **body)
    return reply["_debug_info"]["rendered_template"]


@pytest.mark.parametrize(
    "expected",
    [
        "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nU<|im_end|>\n<|im_start|>assistant\n"
        "A<|im_end|>\n<|im_start|>user\nV<|im_end|>\n<|im_start|>assistant\n",
        "<|im_start|>system<|im_sep|>S<|im_end|><|im_start|>user<|im_sep|>U<|im_end|><|im_start|>"
        "assistant<|im_sep|>A<|im_end|><|im_start|>user<|im_sep|>V<|im_end|><|im_start|>"
        "assistant<|im_sep|>",
        "<|system|>\nS<|end|>\n<|user|>\nU<|end|>\n<|assistant|>\nA<|end|>\n<|user|>\nV<|end|>\n"
        "<|assistant|>\n",
        "<|start_header_id|>system<|end_header_id|>\n\nS<|eot_id|><|start_header_id|>user"
        "<|end_header_id|>\n\nU<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\nA"
        "<|eot_id|><|start_header_id|>user<|end_header_id|>\n\nV<|eot_id|><|start_header_id|>"
        "assistant<|end_header_id|>\n\n",
        "<start_of_turn>user\nS<end_of_turn>\n<start_of_turn>user\nU<end_of_turn>\n<start_of_turn>"
        "model\nA<end_of_turn>\n<start_of_turn>user\nV<end_of_turn>\n<start_of_turn>model\n",
    ],
    ids=["chatml", "phi-4", "phi-3", "llama-3", "gemma"],
)
@pytest.mark.parametrize("added_by_ollama", [False, True])
def test_ollama_renders_each_chat_format(server, expected, added_by_ollama):
    start = '<s>"}}{{ .System }}\\'
    tokenizer = {"bos_token": {"content": start}, "add_bos_token": added_by_ollama}
    settings = chat_settings("LlamaForCausalLM", "{{ bos_token }}" + expected, tokenizer)
    post(server, "/api/create", model="format", **{"from": "scripted"}, **settings)
    rendered = prompt(server, model="format")
    assert rendered == ("" if added_by_ollama else start) + expected


@pytest.mark.parametrize("architecture", BUILT_IN)
def test_ollama_has_each_built_in_format(server, architecture):
    settings = chat_settings(architecture, "", {})
    post(server, "/api/create", model="built-in", **{"from": "scripted"}, **settings)
    tools = [{"type": "function", "function": {"name": "look_up"}}]
    assert "look_up" in prompt(server, model="built-in", tools=tools)
