import pytest

from gateway_providers.families import family_of, nearest_effort


@pytest.mark.parametrize(
    ("name", "opens"),
    [
        ("Qwen/Qwen3.5-9B", True),
        ("qwen3.6:27b", True),
        ("Qwen3-4B-Thinking-2507", True),
        ("DeepSeek-R1-Distill-Llama-8B", True),
        ("qwq:32b", True),
        ("zai-org/GLM-4.7", True),
        ("MiniMaxAI/MiniMax-M2.5", True),
        ("NVIDIA-Nemotron-3-Nano-30B-A3B", True),
        ("/cache/models--Qwen--Qwen3.5-9B/snapshots/c2020", True),
        ("deepseek-ai/DeepSeek-V4-Flash", True),
        ("moonshotai/Kimi-K3", True),
        ("CohereLabs/North-Mini-Code", True),
        ("nvidia/NVIDIA-Nemotron-Nano-9B-v2", True),
        ("moonshotai/Kimi-K2-Instruct", False),
        ("qwen3:8b", False),
        ("qwen3_8b", False),
        ("Qwen3-Coder-30B", False),
        ("GLM-4.5-Air", False),
        ("glm-4-9b", False),
        ("llama3.1:8b", False),
    ],
)
def test_a_name_shows_whether_the_prompt_opens_the_tag(name, opens):
    assert family_of(name).opens_reasoning is opens


@pytest.mark.parametrize(
    ("ending", "opens"),
    [
        (r"{{- '<|im_start|>assistant\n<think>\n' }}{% endif %}", True),
        ("<|assistant|><think>{% endif %}", True),
        (
            r"{% if off %}{{ '<think>\n\n</think>\n\n' }}{% else %}{{ '<think>\n' }}{% endif %}",
            True,
        ),
        ("<|assistant|>{{- '</think>' if off else '<think>' -}}", True),
        (r"{% if off %}{{- '<think>\n\n</think>\n\n' }}{% endif %}", False),
        ("{% if off %}<think>\n\n</think>\n\n{% endif %}", False),
    ],
)
def test_the_template_overrules_the_name(ending, opens):
    template = r"{{ '<think>\n' }}{% if add_generation_prompt %}" + ending
    for name in ("mine", "qwen3.5"):
        assert family_of(name, template=template).opens_reasoning is opens


def test_an_alias_falls_back_on_the_next_name():
    assert family_of("default", "mistralai/Mistral-Nemo").call_ids == "nine_characters"


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("/home/hermes/models/Mistral-Small-3.2.gguf", "mistral"),
        (r"D:\qwen\gpt-oss-20b.gguf", "gpt-oss"),
        ("mistralai/Voxtral-Mini", "mistral"),
        ("codellama:34b", "other"),
    ],
)
def test_neither_a_folder_nor_a_size_passes_for_the_family(name, family):
    assert family_of(name).name == family


def test_an_effort_moves_to_the_nearest_accepted_level():
    levels = ("low", "medium", "high")
    assert [nearest_effort(e, levels) for e in ("none", "medium", "max")] == [
        "low",
        "medium",
        "high",
    ]
    assert nearest_effort("max", ()) == "max"
    assert nearest_effort("minimal", ("none", "high")) == "high"
