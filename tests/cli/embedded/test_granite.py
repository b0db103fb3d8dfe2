"""Granite 4 through the embedded server: its weights, its template, and a real tool loop."""

import json

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from gateway_model import LocalGatewayChatModel
from gateway_model.cli.doctor.tasks.runner import run_task
from gateway_model.cli.doctor.tasks.task import Task
from gateway_model.cli.embedded.granite import as_llama, is_dense_granite
from gateway_model.cli.embedded.process import loopback_client
from tests.support.real_servers import GRANITE, ollama

CONFIG = {
    "model_type": "granitemoehybrid",
    "layer_types": ["attention"],
    "position_embedding_type": "rope",
    "num_local_experts": 0,
    "attention_bias": False,
    "hidden_size": 8,
    "num_attention_heads": 1,
    "shared_intermediate_size": 6,
    "rms_norm_eps": 0.5,
    "attention_multiplier": 0.1,
    "embedding_multiplier": 2,
    "residual_multiplier": 0.263,
    "logits_scaling": 4,
}
LLAMA_MULTIPLIERS = dict.fromkeys(
    ["embedding_multiplier", "residual_multiplier", "logits_scaling"], 1
) | {"attention_multiplier": 8**-0.5}
SHAPES = {
    "model.embed_tokens": (5, 8),
    "model.norm": (8,),
    "model.layers.0.input_layernorm": (8,),
    "model.layers.0.post_attention_layernorm": (8,),
    **{f"model.layers.0.self_attn.{part}_proj": (8, 8) for part in "qkvo"},
    "model.layers.0.shared_mlp.input_linear": (12, 8),
    "model.layers.0.shared_mlp.output_linear": (8, 6),
}


def logits(tensors, config):
    """One layer of either architecture on every token, leaving out positions, which they share."""
    weight = {name.split(".")[-2]: values.astype(float) for name, values in tensors.items()}
    if "input_linear" in weight:
        weight["gate_proj"], weight["up_proj"] = np.split(weight["input_linear"], 2)
        weight["down_proj"] = weight["output_linear"]

    def norm(x, name):
        return weight[name] * x / np.sqrt((x**2).mean(1, keepdims=True) + config["rms_norm_eps"])

    x = weight["embed_tokens"] * config["embedding_multiplier"]
    q, k, v = (norm(x, "input_layernorm") @ weight[f"{part}_proj"].T for part in "qkv")
    scores = np.exp(q @ k.T * config["attention_multiplier"])
    attended = scores / scores.sum(1, keepdims=True) @ v
    x += config["residual_multiplier"] * attended @ weight["o_proj"].T
    normed = norm(x, "post_attention_layernorm")
    gate, up = normed @ weight["gate_proj"].T, normed @ weight["up_proj"].T
    x += config["residual_multiplier"] * (gate / (1 + np.exp(-gate)) * up) @ weight["down_proj"].T
    head = weight.get("lm_head", weight["embed_tokens"])
    return norm(x, "norm") @ head.T / config["logits_scaling"]


@pytest.mark.parametrize("head", [{}, {"lm_head": (5, 8)}], ids=["tied", "untied"])
def test_the_llama_computes_the_same(folder, head):
    dice = np.random.default_rng(0)
    granite = {
        f"{name}.weight": dice.normal(size=shape).astype(ml_dtypes.bfloat16)
        for name, shape in (SHAPES | head).items()
    }
    save_file(granite, folder / "model.safetensors")
    llama = load_file(as_llama(folder / "model.safetensors", CONFIG))
    config = json.loads(as_llama(folder / "config.json", CONFIG).read_text()) | LLAMA_MULTIPLIERS
    assert not any("shared_mlp" in name for name in llama)
    assert np.allclose(logits(llama, config), logits(granite, CONFIG), atol=0.01)


@pytest.mark.parametrize(
    "change",
    [
        {"layer_types": ["attention", "mamba"]},
        {"layer_types": None},
        {"num_local_experts": 64},
        {"position_embedding_type": "nope"},
        {"model_type": "llama"},
    ],
    ids=str,
)
def test_only_a_dense_granite_is_restated(change):
    assert is_dense_granite(CONFIG)
    assert not is_dense_granite(CONFIG | change)


@pytest.fixture(scope="module")
def granite():
    with ollama() as server:
        server.model = server.create_granite()
        yield server


@pytest.mark.live
def test_the_prompt_is_laid_out_as_by_the_makers_template(granite):
    call = {"function": {"name": "ls", "arguments": {"path": "/"}}}
    messages = [
        {"role": "system", "content": "S"},
        {"role": "user", "content": "U"},
        {"role": "assistant", "content": "A", "tool_calls": [call, call]},
        {"role": "tool", "content": "1"},
        {"role": "tool", "content": "2"},
    ]
    tools = [{"type": "function", "function": {"name": "ls"}}]
    body = {"model": granite.model, "messages": messages, "tools": tools, "stream": False}
    with loopback_client(granite.url, timeout=120) as client:
        reply = client.post("/api/chat", json=body | {"_debug_render_only": True}).json()
    system, turns = reply["_debug_info"]["rendered_template"].split("<|end_of_text|>\n", 1)
    assert system.startswith("<|start_of_role|>system<|end_of_role|>S\n\nYou are a helpful")
    assert '<tools>\n{"type":"function","function":{"name":"ls"' in system
    written = '\n<tool_call>\n{"name": "ls", "arguments": {"path":"/"}}\n</tool_call>'
    assert turns == (
        "<|start_of_role|>user<|end_of_role|>U<|end_of_text|>\n"
        f"<|start_of_role|>assistant<|end_of_role|>A{written}{written}<|end_of_text|>\n"
        "<|start_of_role|>user<|end_of_role|>\n<tool_response>\n1\n</tool_response>"
        "\n<tool_response>\n2\n</tool_response><|end_of_text|>\n"
        "<|start_of_role|>assistant<|end_of_role|>"
    )


@pytest.mark.live
async def test_a_real_model_calls_a_users_tool_and_is_sent_its_result(granite):
    asked = []

    def track_order(order_id: int) -> str:
        """Say where an order is."""
        asked.append(order_id)
        return "At the Quince depot."

    model = LocalGatewayChatModel(model=granite.model, base_url=granite.url, max_tokens=100)
    run = await run_task(model, Task("Track order 4172.", agent={"tools": [track_order]}))
    assert (run.error, asked[:1]) == (None, [4172])
    assert run.calls[1].saw[0].text == "At the Quince depot."
    assert run.replies[-1].text


@pytest.mark.live
@pytest.mark.usefixtures("granite")  # Fetches the model, or skips.
def test_the_command_has_a_real_model_read_a_real_file(command, folder):
    (folder / "notes.md").write_text("The code word is tamarind.\n")
    task = "Read /notes.md. What is the code word?"
    result = command("run", "--embedded", "--model", GRANITE, "--max-tokens", 100, "--json", task)
    *events, answer = map(json.loads, result.stdout.splitlines())
    assert ("tool_call", "read_file") in [(event["kind"], event["text"]) for event in events]
    assert "tamarind" in answer["text"].lower()
