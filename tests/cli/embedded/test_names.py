"""Model names as people type them."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway_model.cli.embedded import DEFAULT_MODEL
from gateway_model.cli.embedded.names import ModelName
from gateway_model.cli.terminal import CommandError

HUB_ID = ModelName("Qwen/Qwen2.5-3B", may_be_hub_id=True)


@pytest.mark.parametrize(
    "name", [DEFAULT_MODEL, "qwen3", "ann/tiny:1b", "hf.co/ann/Tiny-GGUF:Q4_K_M", "box:5000/a/b"]
)
def test_ollama_names_are_kept(name):
    assert ModelName.parse(name) == ModelName(name)


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        (" Qwen/Qwen2.5-3B\r\n", HUB_ID),
        ("https://huggingface.co/Qwen/Qwen2.5-3B/", HUB_ID),
        ("https://huggingface.co/Qwen/Qwen2.5-3B/tree/main?library=x", HUB_ID),
        ("https://hf.co/ann/Tiny-GGUF:Q8_0", ModelName("hf.co/ann/Tiny-GGUF:Q8_0")),
        ("https://ollama.com/library/qwen3:8b", ModelName("qwen3:8b")),
        ("ollama.com/ann/tiny", ModelName("ann/tiny")),
        ("http://box:5000/ann/tiny", ModelName("box:5000/ann/tiny", plain_http=True)),
    ],
)
def test_pasted_forms(typed, name):
    assert ModelName.parse(typed) == name


@pytest.mark.parametrize(
    "typed",
    [
        "",
        "--help",
        "./a.gguf",
        "a/../b",
        "a\nFROM b",
        "a b",
        "\x1b[2J",
        pytest.param("a" * 10**6, id="long"),
    ],
)
def test_other_text_is_refused(typed):
    with pytest.raises(CommandError, match="not a model name") as raised:
        ModelName.parse(typed)
    assert str(raised.value).isprintable()
    assert len(str(raised.value)) < 400


@given(st.lists(st.sampled_from([*"a1_-./:?[ \n\x1bé", "..", "https://", "hf.co/", "ollama.com/"])))
def test_an_accepted_name_is_plain_and_stays_in_its_folder(pieces):
    try:
        text = ModelName.parse("".join(pieces)).text
    except CommandError:
        return
    assert re.fullmatch(r"[a-z0-9_./:-]+", text)
    assert not any(part.startswith((".", "-")) for part in text.split("/"))
