"""Any stored thread goes on in any window that holds a turn, and the user's own choices win."""

import base64
import json
import re

import pytest
from deepagents import HarnessProfile, create_deep_agent, register_harness_profile
from deepagents.backends import StateBackend
from deepagents.backends.protocol import WriteResult
from deepagents.backends.utils import create_file_data
from deepagents.middleware import SummarizationMiddleware
from deepagents.middleware.summarization import create_summarization_middleware
from langchain_core.exceptions import ContextOverflowError, ModelError
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver

from gateway_model.agents.guards.trail import is_look
from tests.agents.driving import GO, THREAD, call, every_run, last_text
from tests.agents.window.strict import SENTENCES, Strict, fetcher, report
from tests.support.fake_replies import Say, error
from tests.support.fake_server import FakeServer


def round_of(number, *results, **arguments):
    calls = [
        {"name": "fetch", "args": arguments, "id": f"{number}.{n}"} for n in range(len(results))
    ]
    answers = (
        ToolMessage(text, tool_call_id=c["id"]) for text, c in zip(results, calls, strict=True)
    )
    return [AIMessage("", tool_calls=calls), *answers]


def tokens_used(count):
    return {"input_tokens": count, "output_tokens": 0, "total_tokens": count}


def fetches(count):
    return (call("fetch", number=number) for number in range(count))


@every_run
@pytest.mark.parametrize("language", SENTENCES)
def test_a_thread_from_a_large_window_is_summarised_in_parts(fake, run, language):
    saver, tools = InMemorySaver(), [fetcher(language)]
    Strict(fake, fetches(5), window=131_072)
    run(create_deep_agent(fake.chat_model(), tools, checkpointer=saver), GO, THREAD)

    server = Strict(fake, iter([]), window=4_096)
    model = fake.chat_model(context_window=4_096)
    state = run(create_deep_agent(model, tools, checkpointer=saver), {"messages": "More."}, THREAD)
    assert (state["messages"][-1].text, server.refused) == ("Done.", 0)
    assert model.profile["max_input_tokens"] == 4_096
    parts = [last_text(chat) for chat in server.summaries]
    assert [server.summary.strip() in part for part in parts[:3]] == [False, True, True]
    for number in range(5):
        assert all(line in "".join(parts) for line in report(language, number).splitlines()[:-1:9])


@pytest.mark.parametrize("then", [[], ["More."], [AIMessage("Done."), "More."]], ids=len)
@pytest.mark.parametrize(
    "last",
    [
        round_of(1, report("chinese", 1)),
        round_of(1, *[report("english", 1, 2_000)] * 20, "Short."),
        round_of(1, "Saved.", text=report("english", 1, 40_000)),
    ],
    ids=["result", "parallel", "arguments"],
)
def test_a_last_turn_too_large_for_the_window_is_summarised_too(fake, last, then):
    Strict(fake, iter([]), window=4_096)
    state = create_deep_agent(fake.chat_model()).invoke({"messages": ["Find figs.", *last, *then]})
    assert state["messages"][-1].text == "Done."
    assert last_text(fake.chats[-1]).endswith("More." if then else "Find figs.")


def test_a_summary_from_a_larger_window_is_shortened(fake):
    saver, tools = InMemorySaver(), [fetcher("english")]
    Strict(fake, fetches(12), window=32_768).summary = report("chinese", 0, 3_000)
    create_deep_agent(fake.chat_model(), tools, checkpointer=saver).invoke(GO, THREAD)
    server = Strict(fake, iter([]), window=4_096)
    agent = create_deep_agent(fake.chat_model(context_window=4_096), tools, checkpointer=saver)
    assert agent.invoke({"messages": "More."}, THREAD)["messages"][-1].text == "Done."
    assert "第0条" in last_text(server.summaries[0])


def test_a_message_too_large_fails_its_own_turn_only(fake):
    server = Strict(fake, iter([]), window=4_096)
    agent = create_deep_agent(fake.chat_model(), checkpointer=InMemorySaver())
    with pytest.raises(ContextOverflowError):
        agent.invoke({"messages": report("chinese", 0)}, THREAD)
    assert server.summaries == []
    assert agent.invoke(GO, THREAD)["messages"][-1].text == "Done."


def test_parts_shrink_where_the_server_counts_more_than_the_estimate(fake):
    server = Strict(fake, iter([]), tokens_a_character=3, window=4_096)
    history = ["Go.", *round_of(1, report("chinese", 1, 5_000)), "More."]
    state = create_deep_agent(fake.chat_model()).invoke({"messages": history})
    assert (state["messages"][-1].text, server.refused) == ("Done.", 1)


def test_the_request_outlasts_every_summary_and_the_history_is_a_file(fake):
    server = Strict(fake, fetches(20), window=4_096)
    picture = {
        "type": "image",
        "base64": base64.b64encode(b"png").decode(),
        "mime_type": "image/png",
    }
    asked = HumanMessage([{"type": "text", "text": "Count the pumps."}, picture])
    state = create_deep_agent(fake.chat_model(), [fetcher("english")]).invoke({"messages": [asked]})
    opening = fake.chats[-1]["messages"][0]["content"]
    assert len(server.summaries) > 2
    assert opening.endswith("Count the pumps.")
    history = state["files"][re.search(r"/conversation_history/\S+\.md", opening)[0]]["content"]
    assert all(f"Item 0 of report {number} " in history for number in range(12))
    assert re.search(r"saved at (\S+\.png)", history)[1] in state["files"]


def test_a_history_that_was_not_saved_is_not_pointed_to(fake, caplog):
    class Full(StateBackend):
        def write(self, file_path, content):
            return WriteResult(error="Full.")

    Strict(fake, fetches(7), window=4_096)
    create_deep_agent(fake.chat_model(), [fetcher("english")], backend=Full()).invoke(GO)
    assert "did not save" in caplog.text
    assert re.findall("<summary>|conversation_history", json.dumps(fake.chats[-1])) == ["<summary>"]


@every_run
def test_a_turn_that_fails_after_its_summary_can_be_resumed(fake, run):
    Strict(fake, iter([]), window=4_096)
    fake.reply(Say("A summary."), error(400, "No."))
    agent = create_deep_agent(fake.chat_model(), checkpointer=InMemorySaver())
    with pytest.raises(ModelError, match="No"):
        run(agent, {"messages": ["Go.", *round_of(1, "word " * 1_900), "word " * 500]}, THREAD)
    assert run(agent, None, THREAD)["messages"][-1].text == "Done."


@pytest.mark.parametrize("language", SENTENCES)
def test_a_summariser_of_the_users_own_wins(fake, language):
    server = Strict(fake, fetches(20))
    model = fake.chat_model()
    own = create_summarization_middleware(model, StateBackend(), summary_prompt="Mine: {messages}")
    create_deep_agent(model, [fetcher(language)], middleware=[own]).invoke(GO)
    assert {last_text(chat)[:5] for chat in server.summaries} == {"Mine:"}
    assert server.refused == 0


@pytest.mark.parametrize("excluded", ["SummarizationMiddleware", SummarizationMiddleware])
def test_a_profile_can_exclude_it(fake, excluded):
    server = Strict(fake, fetches(12))
    model = fake.chat_model()
    register_harness_profile(model.profile_key, HarnessProfile(excluded_middleware={excluded}))
    with pytest.raises(ContextOverflowError):
        create_deep_agent(model, [fetcher("english")]).invoke(GO)
    assert server.summaries == []


def test_without_guards_the_summariser_is_deepagents(fake):
    server = Strict(fake, fetches(3))
    create_deep_agent(fake.chat_model(guards=False), [fetcher("english")]).invoke(GO)
    assert last_text(server.summaries[0]).startswith("<role>")


@pytest.mark.parametrize("usage", [None, tokens_used(0)], ids=["none", "zero"])
def test_a_reply_without_a_count_does_not_hide_the_one_before(fake, usage):
    server = Strict(fake, iter([]), window=4_096)
    counted = AIMessage("Read.", usage_metadata=tokens_used(3_600))
    history = ["1234 " * 700, counted, "Sure?", AIMessage("Yes.", usage_metadata=usage), "More."]
    create_deep_agent(fake.chat_model()).invoke({"messages": history})
    assert len(server.summaries) == 1


@pytest.mark.parametrize("removed", [0, 4, 99])
def test_removing_summarised_messages_hides_no_later_one(fake, removed):
    server = Strict(fake, fetches(7), window=4_096)
    agent = create_deep_agent(fake.chat_model(), [fetcher("english")], checkpointer=InMemorySaver())
    messages = agent.invoke(GO, THREAD)["messages"]
    assert len(server.summaries) == 1
    agent.update_state(THREAD, {"messages": [RemoveMessage(m.id) for m in messages[1:][:removed]]})
    agent.invoke({"messages": ["Ask Ana.", "Then Bo."]}, THREAD)
    assert last_text(fake.chats[-1]).endswith("Then Bo.")
    assert ("<summary>" in json.dumps(fake.chats[-1])) == (not removed)
    assert len(server.summaries) == 1


@pytest.mark.parametrize("window", [3_600, 6_000])
def test_no_summary_parts_a_call_from_its_result_among_parallel_and_guard_made_turns(fake, window):
    def turns():
        for number in range(0, 15, 3):
            yield Say(calls=[("fetch", {"number": number + n}) for n in range(3)])
            yield call("read_file", file_path=f"/{number}.log", offset=50)

    server = Strict(fake, turns(), window=window)
    files = {f"/{number}.log": create_file_data("Pump on.") for number in range(15)}
    state = create_deep_agent(fake.chat_model(), [fetcher("chinese")]).invoke(GO | {"files": files})
    assert (state["messages"][-1].text, bool(server.summaries)) == ("Done.", True)
    assert any(map(is_look, state["messages"]))
    for chat in fake.chats:
        calls = [c["id"] for message in chat["messages"] for c in message.get("tool_calls", ())]
        assert calls == [m["tool_call_id"] for m in chat["messages"] if m["role"] == "tool"]


CONTRACT = report("english", 1, 30_000)


@pytest.mark.parametrize(
    "attached",
    [
        {"type": "text-plain", "text": CONTRACT},
        {"type": "text-plain", "base64": base64.b64encode(CONTRACT.encode()).decode()},
    ],
    ids=["text", "base64"],
)
def test_an_attached_text_is_summarised_and_saved_whole(fake, attached):
    server = Strict(fake, iter([]), window=4_096)
    history = [HumanMessage([attached | {"mime_type": "text/plain"}]), AIMessage("Read."), "More."]
    state = create_deep_agent(fake.chat_model()).invoke({"messages": history})
    assert state["messages"][-1].text == "Done."
    ending = CONTRACT.splitlines()[-2]
    assert ending in last_text(server.summaries[-1])
    assert ending in json.dumps(state["files"])


def test_a_thread_of_images_goes_on(fake):
    def reply(chat):
        tokens = 1_000 + 900 * json.dumps(chat).count("data:image")
        if tokens > fake.window:
            return error(400, f"This model's maximum context length is {fake.window} tokens.")
        return Say("A cat.", input_tokens=tokens)

    fake.window, fake.default = 4_096, reply
    agent = create_deep_agent(fake.chat_model(), checkpointer=InMemorySaver())
    for _ in range(6):
        picture = HumanMessage([{"type": "image", "base64": "AAAA", "mime_type": "image/png"}])
        assert agent.invoke({"messages": [picture]}, THREAD)["messages"][-1].text == "A cat."


def test_instructions_and_both_ends_of_a_long_request_outlast_summaries(fake):
    server = Strict(fake, fetches(12), window=4_096)
    request = f"Audit the pumps. {report('english', 0, 3_000)} Leave 2019 alone."
    agent = create_deep_agent(fake.chat_model(), [fetcher("english")])
    agent.invoke({"messages": [("system", "Answer in French."), request]})
    assert len(server.summaries) > 1
    prompt = json.dumps(fake.chats[-1])
    assert "[...]" in prompt
    assert all(words in prompt for words in ("in French.", "Audit the pumps.", "2019 alone."))


def test_a_summary_model_with_a_far_smaller_window_writes_every_part(fake):
    main = Strict(fake, iter([]), window=32_768)
    with FakeServer() as small:
        writer = Strict(small, iter([]), window=2_048)
        model = fake.chat_model(summary_model=small.chat_model())
        history = [report("english", 1, 120_000), AIMessage("Read."), "More."]
        create_deep_agent(model).invoke({"messages": history})
    assert (len(writer.summaries) > 1, main.summaries) == (True, [])


def test_guards_leave_the_summary_of_a_users_own_summariser_alone(fake):
    fake.reply(Say("I added the line to notes.txt."))
    model = fake.chat_model()
    own = SummarizationMiddleware(
        model, backend=StateBackend(), trigger=("messages", 3), keep=("messages", 1)
    )
    history = ["Hi.", AIMessage("Hello."), "Add a line to notes.txt."]
    create_deep_agent(model, middleware=[own]).invoke({"messages": history})
    assert "I added the line" in json.dumps(fake.chats[1])
