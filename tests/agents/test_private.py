"""Pins each private third-party name, so that a release which moves one fails here first."""

import ast
import inspect
import logging
import pkgutil
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import deepagents.graph
import httpx
import pytest
from deepagents import (
    FilesystemMiddleware,
    HarnessProfile,
    ProviderProfile,
    create_deep_agent,
    register_harness_profile,
    register_provider_profile,
)
from deepagents.backends import StateBackend
from deepagents.middleware.subagents import GENERAL_PURPOSE_SUBAGENT
from langchain.chat_models import init_chat_model
from opentelemetry import metrics
from opentelemetry.sdk.metrics import MeterProvider

import gateway_model
from gateway_model import LocalGatewayChatModel, _private, register_model_strings

SOURCES = sorted(Path(gateway_model.__file__).parent.rglob("*.py"))
OURS = ("gateway_model", "gateway_providers")
WRITTEN_BY_EVERY_MODEL = {
    "_generate",
    "_agenerate",
    "_stream",
    "_astream",
    "_llm_type",
    "_identifying_params",
}


def is_private(name):
    return name.startswith("_") and not name.startswith("__")


def imported_names(source):
    for node in ast.walk(ast.parse(source.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_no_other_module_imports_a_private_name():
    assert not [
        (source.name, name)
        for source in SOURCES
        for name in imported_names(source)
        if source.name != "_private.py" and not name.startswith(OURS)
        if any(map(is_private, name.split(".")))
    ]


def our_classes():
    for found in pkgutil.walk_packages(gateway_model.__path__, "gateway_model."):
        if not found.name.endswith("__main__"):
            members = vars(import_module(found.name)).values()
            yield from (m for m in members if inspect.isclass(m) and m.__module__ == found.name)


def test_each_private_member_that_we_inherit_and_use_is_listed():
    listed = {name for names in _private.OVERRIDDEN.values() for name in names}
    used = set()
    for cls in our_classes():
        theirs = [b for b in cls.__mro__ if b.__module__.startswith(("lang", "deepagents", "http"))]
        if theirs:
            nodes = ast.walk(ast.parse(inspect.getsource(sys.modules[cls.__module__])))
            words = {
                getattr(node, field, None)
                for node in nodes
                for field in ("name", "attr", "value")
                if isinstance(getattr(node, field, None), str)
            }
            used |= {name for base in theirs for name in vars(base) if is_private(name)} & words
    assert used - WRITTEN_BY_EVERY_MODEL <= listed


@pytest.mark.parametrize("base", _private.OVERRIDDEN)
def test_each_listed_member_still_exists(base):
    assert set(_private.OVERRIDDEN[base]) <= set(dir(pkgutil.resolve_name(base)))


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


@pytest.mark.parametrize(
    "name", ["_BOOTSTRAP_HARNESS_KEYS", "_HARNESS_PROFILES", "_PROVIDER_PROFILES"]
)
def test_a_rename_inside_deepagents_leaves_a_plain_call_alone(fake, tmp_path, name):
    copy = shutil.copytree(Path(deepagents.__file__).parent, tmp_path / "deepagents")
    for source in copy.rglob("*.py"):
        source.write_bytes(source.read_bytes().replace(name.encode(), b"_RENAMED"))
    code = """
import logging, sys, deepagents
logging.basicConfig()
from gateway_model import LocalGatewayChatModel
model = LocalGatewayChatModel(model="qwen3:8b", base_url=sys.argv[1])
print(model.invoke("Hi.").text, model.invoke("Hi.").text)
"""
    command = [sys.executable, "-c", code, fake.url]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "Hello. Hello.\n", done.stderr
    assert done.stderr.count(name) == 1


def test_a_deep_agent_takes_its_summariser_from_the_wrapped_factory(fake, monkeypatch):
    name, calls = "create_summarization_middleware", []
    monkeypatch.setattr(deepagents.graph, name, getattr(deepagents.graph, name))

    def wrap(factory):
        return lambda model, *rest: calls.append(model) or factory(model, *rest)

    _private.wrap_summariser_factory(wrap)
    model = fake.chat_model()
    create_deep_agent(model=model)
    assert calls == [model, model]  # the agent's and its subagent's


def test_a_summary_call_is_marked_and_hidden():
    config = _private.summary_call_config()
    assert (config["metadata"]["lc_source"], "nostream" in config["tags"]) == (
        "summarization",
        True,
    )


def test_a_file_tool_gives_its_backend():
    backend = StateBackend()
    tools = {tool.name: tool for tool in FilesystemMiddleware(backend=backend).tools}
    assert _private.backend_of(tools["read_file"]) is backend


def test_httpx_logs_a_url_without_its_query(caplog):
    _private.keep_query_out_of_httpx_logs("http://127.0.0.1:1/pinned")
    transport = httpx.MockTransport(lambda request: httpx.Response(200))
    with caplog.at_level(logging.INFO, "httpx"), httpx.Client(transport=transport) as client:
        client.get("http://127.0.0.1:1/pinned?key=SECRET")
    assert "/pinned " in caplog.text
    assert "SECRET" not in caplog.text


def test_a_meter_provider_is_told_from_its_stand_ins():
    assert _private.is_unset(metrics.get_meter_provider())
    assert _private.is_unset(metrics.NoOpMeterProvider())
    assert not _private.is_unset(MeterProvider(shutdown_on_exit=False))
