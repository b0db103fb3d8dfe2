"""Lean tools lose words, and nothing else."""

import json

import pytest
from deepagents import HarnessProfile, create_deep_agent, register_harness_profile
from deepagents.backends import LocalShellBackend
from langchain.agents.middleware import wrap_model_call
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_function

from gateway_model import _private
from gateway_model.agents.tools import lean
from tests.agents.driving import EIGHT_TOOLS, GO, call, offered, results


def tools_sent(fake, model=None, **settings):
    create_deep_agent(model=model or fake.chat_model(), **settings).invoke(GO)
    return offered(fake.chats[-1])


@pytest.mark.parametrize(
    ("window", "setting", "is_lean"),
    [(32_768, None, True), (32_769, None, False), (262_144, True, True), (8_192, False, False)],
)
@pytest.mark.parametrize("guards", [True, False])
def test_tools_are_lean_in_a_small_window_or_on_request(fake, window, setting, is_lean, guards):
    fake.window = window
    tools = tools_sent(fake, fake.chat_model(lean_tools=setting, guards=guards))
    assert list(tools) == EIGHT_TOOLS
    size = len(json.dumps(list(tools.values())))
    assert size < 3_100 if is_lean else size > 9_000


@pytest.mark.parametrize("shell", [False, True])
def test_no_parameter_type_or_constraint_is_lost(fake, shell, tmp_path):
    settings = {"backend": LocalShellBackend(root_dir=tmp_path)} if shell else {}
    stock = tools_sent(fake, fake.chat_model(lean_tools=False), **settings)
    short = tools_sent(fake, **settings)
    assert list(short) == list(stock)
    assert ("execute" in short) == shell
    for name, definition in stock.items():
        theirs, ours = definition["parameters"], short[name]["parameters"]
        assert short[name]["description"]
        assert len(json.dumps(short[name])) < len(json.dumps(definition))
        assert ours["required"] == theirs["required"]
        assert list(ours["properties"]) == list(theirs["properties"])
        for parameter, schema in theirs["properties"].items():
            rules = schema.get("anyOf", [schema])[0]
            rules = {k: v for k, v in rules.items() if k not in ("description", "default")}
            assert {**ours["properties"][parameter], "description": ""} == {
                **rules,
                "description": "",
            }


def test_read_file_states_the_limit_that_deepagents_applies(fake):
    stock = tools_sent(fake, fake.chat_model(lean_tools=False))["read_file"]
    limit = stock["parameters"]["properties"]["limit"]["default"]
    assert f"Gives {limit} lines" in tools_sent(fake)["read_file"]["description"]


def test_the_rules_for_a_correct_call_are_kept(fake):
    critic = {"name": "critic", "description": "Finds {faults}.", "system_prompt": "Be strict."}
    tools = tools_sent(fake, subagents=[critic])
    text = {name: tool["description"] for name, tool in tools.items()}
    assert "/" in text["ls"]
    assert all(word in json.dumps(tools["edit_file"]) for word in ("Exact", "unique", "have read"))
    assert all(word in text["read_file"] for word in ("offset", "limit", "100"))
    assert "not regex" in text["grep"]
    assert "\n- general-purpose: " in text["task"]
    assert text["task"].endswith("\n- critic: Finds {faults}.")


def test_every_stock_description_has_a_short_one():
    assert set(_private.stock_descriptions().values()) == set(lean._DESCRIPTIONS)


def test_a_subagent_gets_lean_tools_too(fake):
    fake.reply(call("task", description="Look.", subagent_type="general-purpose"))
    main = tools_sent(fake)
    assert offered(fake.chats[1]) == {name: main[name] for name in EIGHT_TOOLS[:-1]}


def test_a_users_tool_is_untouched_even_under_a_built_in_name(fake):
    @tool(parse_docstring=True)
    def grep(regex: str, limit: int | None = 5):
        """Search my notes.

        Args:
            regex: A Python regular expression.
            limit: At most this many.
        """
        return f"searched {regex}"

    fake.reply(call("grep", regex="a+"))
    state = create_deep_agent(model=fake.chat_model(), tools=[grep]).invoke(GO)
    assert offered(fake.chats[0])["grep"] == convert_to_openai_function(grep)
    assert results(state)[0].text == "searched a+"


def test_a_users_descriptions_and_exclusions_are_untouched(fake):
    descriptions = {"ls": "Show my folder.", "task": "Hand over to: {available_agents}"}
    profile = HarnessProfile(
        tool_description_overrides=descriptions, excluded_tools=frozenset({"delete", "glob"})
    )
    register_harness_profile("gateway:qwen3:8b", profile)
    stock, short = tools_sent(fake, fake.chat_model(lean_tools=False)), tools_sent(fake)
    assert list(short) == ["ls", "read_file", "write_file", "edit_file", "grep", "task"]
    assert short["ls"]["description"] == "Show my folder."
    assert [name for name in short if short[name] == stock[name]] == ["ls", "task"]


def test_middleware_on_either_side_can_still_choose_tools(fake):
    @wrap_model_call
    def outer(request, handler):
        return handler(request.override(tools=request.tools[len(fake.chats) :]))

    @wrap_model_call
    def inner(request, handler):
        return handler(request.override(tools=[t for t in request.tools if t.name != "task"]))

    register_harness_profile("gateway", HarnessProfile(extra_middleware=[inner]))
    fake.reply(call("ls", path="/"))
    tools_sent(fake, middleware=[outer])
    assert [list(offered(chat)) for chat in fake.chats] == [EIGHT_TOOLS[:-1], EIGHT_TOOLS[1:-1]]


def test_a_tool_in_any_form_that_middleware_adds_is_passed_on(fake):
    def ping(host: str):
        """Ping a host."""

    flat = {"name": "flat", "description": "Flat.", "parameters": {"type": "object"}}
    nested = {"type": "function", "function": {**flat, "name": "nested"}}

    @wrap_model_call
    def add(request, handler):
        return handler(request.override(tools=[*request.tools, ping, flat, nested]))

    assert list(tools_sent(fake, middleware=[add])) == [*EIGHT_TOOLS, "ping", "flat", "nested"]
