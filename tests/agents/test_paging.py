"""Long results are shown a page at a time, and nothing is lost."""

import json
import re

import pytest
from deepagents import (
    FilesystemPermission,
    HarnessProfile,
    create_deep_agent,
    register_harness_profile,
)
from deepagents.backends import FilesystemBackend
from hypothesis import given
from hypothesis import strategies as st
from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from gateway_model.agents.window.paging import first_page, later_page
from gateway_providers.estimate import estimate_tokens
from tests.agents.driving import (
    GO,
    THREAD,
    call,
    every_run,
    joined,
    last_text,
    next_page,
    offered,
    read_to_the_end,
    results,
)
from tests.support.fake_replies import Say

TEXTS = {
    "lines": "".join(f"Line {number} of the report.\n" for number in range(1_500)),
    "one line": "".join(f"w{number} " for number in range(6_000)),
    "chinese": "".join(f"这是报告的第{number}行内容。" for number in range(800)),
}
LONG = TEXTS["lines"]


@tool
def fetch(name: str, n: int = 0):
    """Fetch a text."""
    return TEXTS[name]


@every_run
@pytest.mark.parametrize("name", TEXTS)
def test_the_pages_add_up_to_the_result(fake, run, name):
    fake.reply(call("fetch", name=name)).default = read_to_the_end
    pages = results(run(create_deep_agent(fake.chat_model(), [fetch]), GO))
    assert len(pages) > 1
    assert joined(pages) == pages[0].response_metadata["full_result"] == TEXTS[name]


def test_paging_only_ever_adds_to_the_end_of_the_prompt(fake):
    fake.reply(call("fetch", name="lines")).default = read_to_the_end
    create_deep_agent(fake.chat_model(), [fetch]).invoke(GO)
    assert len(fake.chats) > 2
    for earlier, later in zip(fake.chats, fake.chats[1:], strict=False):
        assert later["tools"] == earlier["tools"]
        assert later["messages"][: len(earlier["messages"])] == earlier["messages"]


@given(st.text(min_size=1, max_size=40), st.integers(1, 400), st.integers(256, 600))
def test_any_text_is_paged_whole_and_within_the_limit(piece, times, tokens):
    text, paging = piece * times, {"tokens": tokens, "reader": "read_file"}
    pages = [first_page(ToolMessage(text, tool_call_id="1"), paging)]
    while reply := next_page(pages[-1].text):
        ((name, arguments),) = reply.calls
        pages.append(later_page({"name": name, "args": arguments, "id": "2"}, pages, paging))
    assert joined(pages) == text
    assert max(estimate_tokens(page.text) for page in pages) <= tokens


def test_a_page_is_scaled_to_the_window_the_reply_and_the_calls_beside_it(fake):
    def page(window, calls=1, **settings):
        fake.window = window
        fake.reply(Say(calls=[("fetch", {"name": "lines", "n": n}) for n in range(calls)]))
        state = create_deep_agent(fake.chat_model(**settings), [fetch]).invoke(GO)
        return len(results(state)[0].text)

    assert page(8_192, max_tokens=2_048) < page(8_192) < page(16_384) < page(32_768) < len(LONG)
    assert page(32_768, calls=4) < page(32_768) * 0.6
    assert page(131_072) == page(262_144) == page(8_192 * 4, guards=False) == len(LONG)


def test_the_first_page_shows_how_the_result_ends(fake):
    fake.reply(call("fetch", name="lines"))
    create_deep_agent(fake.chat_model(), [fetch]).invoke(GO)
    assert "Line 1499 of the report." in last_text(fake.chats[1])


def test_a_file_is_paged_even_where_reading_other_paths_is_denied(fake):
    fake.reply(call("read_file", file_path="/a.md")).default = read_to_the_end
    rules = [
        FilesystemPermission(["read"], ["/a.md"]),
        FilesystemPermission(["read"], ["/**"], "deny"),
    ]
    files = {"/a.md": {"content": TEXTS["one line"], "encoding": "utf-8"}}
    state = create_deep_agent(fake.chat_model(), permissions=rules).invoke({**GO, "files": files})
    assert len(results(state)) > 1
    assert joined(results(state)).endswith(TEXTS["one line"])


@tool("read_file")
def own_read_file(file_path: str):
    """Read from the user's own store."""
    return "mine"


@pytest.mark.parametrize("excluded", [True, False], ids=["excluded", "replaced"])
def test_without_the_built_in_read_file_a_reader_is_offered_once_needed(fake, excluded):
    if excluded:
        register_harness_profile("gateway", HarnessProfile(excluded_tools=frozenset({"read_file"})))
    fake.reply(call("ls", path="/"), call("fetch", name="lines")).default = read_to_the_end
    tools = [fetch] if excluded else [fetch, own_read_file]
    state = create_deep_agent(fake.chat_model(), tools).invoke(GO)
    assert joined(results(state)[1:]) == LONG
    assert ["read_result_page" in offered(chat) for chat in fake.chats[:3]] == [False, False, True]


@pytest.mark.parametrize("reader", ["read_file", "read_result_page"])
def test_a_page_that_does_not_exist_is_an_error_for_the_model(fake, reader):
    fake.reply(call(reader, file_path="/tool_results/0123456789ab/from_0"))
    (result,) = results(create_deep_agent(fake.chat_model()).invoke(GO))
    assert result.status == "error"


def test_pages_outlast_an_interrupt_and_a_new_agent(fake):
    saver = InMemorySaver()

    def agent():
        approve = {"fetch": True}
        return create_deep_agent(
            fake.chat_model(), [fetch], checkpointer=saver, interrupt_on=approve
        )

    fake.reply(call("fetch", name="lines"), Say("Fetched."))
    agent().invoke(GO, THREAD)
    state = agent().invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    fake.reply(next_page(results(state)[0].text)).default = read_to_the_end
    assert joined(results(agent().invoke(GO, THREAD))) == LONG


@every_run
def test_parallel_calls_keep_their_own_results(fake, run):
    fake.reply(Say(calls=[("fetch", {"name": name}) for name in TEXTS]))
    agent = create_deep_agent(fake.chat_model(), [fetch], checkpointer=InMemorySaver())
    first = results(run(agent, GO, THREAD))
    fake.reply(Say(calls=[next_page(page.text).calls[0] for page in first]))
    second = results(run(agent, GO, THREAD))[3:]
    for text, *pages in zip(TEXTS.values(), first, second, strict=True):
        assert text.startswith(joined(pages))
        assert len(joined(pages)) > len(pages[0].text)


@every_run
def test_parallel_subagents_page_their_own_results_and_long_reports_are_paged(fake, run):
    def model(chat):
        question = next(m["content"] for m in chat["messages"] if m["role"] == "user")
        pages = [m["content"] for m in chat["messages"] if m["role"] == "tool"]
        if question == "Go.":
            tasks = [
                ("task", {"description": n, "subagent_type": "general-purpose"}) for n in TEXTS
            ]
            return Say("Done.") if pages else Say(calls=tasks)
        if not pages:
            return call("fetch", name=question)
        read = joined(ToolMessage(page, tool_call_id="") for page in pages)
        return next_page(pages[-1]) or Say(read, piece=4_000)

    fake.default = model
    agent = create_deep_agent(fake.chat_model(), [fetch], checkpointer=InMemorySaver())
    reports = [each.response_metadata["full_result"] for each in results(run(agent, GO, THREAD))]
    assert reports == [text.rstrip() for text in TEXTS.values()]


def test_an_image_and_an_artifact_stay_with_the_first_page(fake):
    image = {"type": "image", "base64": "aGk=", "mime_type": "image/png"}

    @tool(response_format="content_and_artifact")
    def browse():
        """Open a page."""
        return [{"type": "text", "text": LONG}, image], {"status": 200}

    fake.reply(call("browse"))
    (result,) = results(create_deep_agent(fake.chat_model(), [browse]).invoke(GO))
    assert (result.content[1], result.artifact) == (image, {"status": 200})
    assert next_page(result.text)


def test_a_result_that_goes_straight_to_the_user_is_whole(fake):
    fake.reply(call("fetch", name="lines"))
    direct = fetch.model_copy(update={"return_direct": True})
    assert create_deep_agent(fake.chat_model(), [direct]).invoke(GO)["messages"][-1].text == LONG


@every_run
def test_what_the_users_middleware_redacts_is_in_no_page(fake, run):
    def redact(request, result):
        if request.tool_call["name"] == "fetch":
            result.content = result.content.replace("Line 1400 ", "***")
        return result

    class Redacting(AgentMiddleware):
        def wrap_tool_call(self, request, handler):
            return redact(request, handler(request))

        async def awrap_tool_call(self, request, handler):
            return redact(request, await handler(request))

    fake.reply(call("fetch", name="lines")).default = read_to_the_end
    state = run(create_deep_agent(fake.chat_model(), [fetch], middleware=[Redacting()]), GO)
    assert joined(results(state)) == LONG.replace("Line 1400 ", "***")
    assert "Line 1400 " not in str(state)


@every_run
@pytest.mark.parametrize("window", [131_072, 262_144])
@pytest.mark.parametrize("on_disk", [False, True], ids=["state", "disk"])
def test_one_line_too_long_for_read_file_can_be_read_to_its_end(
    fake, run, window, on_disk, tmp_path
):
    rows = list(range(20_000))

    @tool
    def query():
        """Give rows, which reach the model as one line of JSON."""
        return {"rows": rows}

    def read_what_was_put_aside(chat):
        return call(
            "read_file", file_path=re.search(r"/large_tool_results/\S+", last_text(chat))[0]
        )

    fake.window = window
    fake.reply(call("query"), read_what_was_put_aside).default = read_to_the_end
    backend = FilesystemBackend(tmp_path, virtual_mode=True) if on_disk else None
    _, *pages = results(run(create_deep_agent(fake.chat_model(), [query], backend=backend), GO))
    assert json.loads(joined(pages).removeprefix("@@ lines 1-1 @@")) == {"rows": rows}
    assert max(len(page.text) for page in pages) < 80_000


def test_a_file_that_quotes_the_header_of_a_cut_line_is_read_as_it_is(fake):
    text = "@@ lines 2-2 | truncated mid-line | 1 of 2 chars @@\nb\nc"
    fake.reply(call("read_file", file_path="/a"))
    given = {**GO, "files": {"/a": {"content": text, "encoding": "utf-8"}}}
    assert results(create_deep_agent(fake.chat_model()).invoke(given))[0].text.endswith(text)


def test_many_lines_that_deepagents_put_aside_stay_a_file_to_search(fake):
    @tool
    def dump():
        """Give a log."""
        return LONG * 3

    fake.reply(call("dump"))
    state = create_deep_agent(fake.chat_model(), [dump]).invoke(GO)
    ((path, file),) = state["files"].items()
    assert path in results(state)[0].text
    assert file["content"] == LONG * 3
