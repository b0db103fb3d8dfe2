"""Restate a dense Granite 4 as the Llama that computes the same, for Ollama 0.24 to convert.

Ollama runs Granite, but its converter answers "unsupported architecture". Granite adds four
multipliers to Llama, and each can be folded into a weight. RMS norms ignore their input's scale,
so in place of shrinking each layer's output, the embeddings grow.
"""

import json
from pathlib import Path

import ml_dtypes  # noqa: F401 (it teaches NumPy bfloat16)
import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

from gateway_providers.request import Json


def is_dense_granite(config: Json) -> bool:
    """Whether it has neither experts nor Mamba layers, which no Llama could stand for."""
    dense = {"position_embedding_type": "rope", "num_local_experts": 0, "attention_bias": False}
    only_attends = "mamba" not in (config.get("layer_types") or ["mamba"])
    return only_attends and (dense | {"model_type": "granitemoehybrid"}).items() <= config.items()


def as_llama(file: Path, config: Json) -> Path:
    """Return the Llama's version of one of the model's files, written apart from the download."""
    (target := file.parent / "llama" / file.name).parent.mkdir(exist_ok=True)
    residual = config["residual_multiplier"]
    if file.name == "config.json":
        llama = config | {"architectures": ["LlamaForCausalLM"]}
        llama["rms_norm_eps"] /= residual**2
        llama["intermediate_size"] = config["shared_intermediate_size"]
        target.write_text(json.dumps(llama), encoding="utf-8")
    elif file.suffix == ".safetensors":
        save_file(_fold(file, config, config["embedding_multiplier"] / residual), target)
    return target if target.exists() else file


def _fold(file: Path, config: Json, growth: float) -> Json:
    head_size = config["hidden_size"] / config["num_attention_heads"]
    factors = {"embed_tokens": growth, "lm_head": growth}
    factors["q_proj"] = config["attention_multiplier"] * head_size**0.5
    factors["norm"] = 1 / (growth * config["logits_scaling"])
    folded: Json = {}
    with safe_open(file, "numpy") as granite:
        for name in granite.offset_keys():
            values = granite.get_tensor(name).astype(np.float32)
            values *= factors.get(name.split(".")[-2], 1)
            layer, fused, _ = name.partition("shared_mlp.input_linear")
            names = [f"{layer}mlp.{half}_proj.weight" for half in ("gate", "up") if fused]
            names = names or [name.replace("shared_mlp.output_linear", "mlp.down_proj")]
            folded.update(zip(names, np.split(values.astype(np.float16), len(names)), strict=True))
    return folded
