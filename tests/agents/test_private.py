"""Pins each private third-party name, so that a release which moves one fails here first."""

import pytest
from deepagents import (
    FilesystemMiddleware,
    HarnessProfile,
    ProviderProfile,
    register_harness_profile,
    register_provider_profile,
)
from deepagents.middleware.subagents import GENERAL_PURPOSE_SUBAGENT
from langchain.chat_models import init_chat_model

from gateway_model import LocalGatewayChatModel, _private
from gateway_model.agents.profiles.strings import register_model_strings


def test_the_event_decoder_is_new_each_time_and_decodes_lines():
    decoder = _private.sse_decoder()
    assert decoder.decode("data: one") is None
    assert _private.sse_decoder().decode("") is None
    assert decoder.decode("").data == "one"


def test_a_provider_can_be_added_to_init_chat_model(fake):
    register_model_strings()
    model = init_chat_model("gateway:qwen3:8b", base_url=fake.url)
    assert (type(model), model.model) == (LocalGatewayChatModel, "qwen3:8b")


def test_the_registries_are_the_live_ones():
    harness, provider = HarnessProfile(system_prompt_suffix="x"), ProviderProfile()
    register_harness_profile("pinned", harness)
    register_provider_profile("pinned", provider)
    assert (
        _private.harness_profiles()["pinned"] is _private.harness_profile_for("pinned:m") is harness
    )
    assert _private.provider_profiles()["pinned"] is provider
    assert "gateway" in _private.shipped_profile_keys()
    assert "pinned" not in _private.shipped_profile_keys()


def test_the_stock_descriptions_are_the_ones_in_use():
    stock = _private.stock_descriptions()
    assert all(
        stock[tool.description].startswith(tool.name) for tool in FilesystemMiddleware().tools
    )
    assert all(_private.stock_task_description())
    assert _private.stock_subagent_description() == GENERAL_PURPOSE_SUBAGENT["description"]


@pytest.mark.parametrize("module", ["httpx_sse._decoders", "httpx_sse._moved"])
def test_a_name_that_has_moved_is_a_clear_error(module):
    with pytest.raises(ImportError, match=r"Gone, which httpx-sse \d.* Upgrade"):
        _private._load(module, "Gone")
