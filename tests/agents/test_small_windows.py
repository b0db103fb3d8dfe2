"""Long runs against a fake server that counts every prompt and refuses one past its window."""

import pytest
from deepagents import create_deep_agent
from langchain_core.exceptions import ContextOverflowError
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from gateway_model.errors import NoAnswerError
from tests.agents.driving import GO, THREAD, call, every_run, joined, last_text, next_page, results
from tests.agents.window.strict import SENTENCES, WINDOW, Strict, fetcher, report
from tests.support.fake_replies import Say, error


@pytest.mark.parametrize("saved", [False, True], ids=["unsaved", "checkpointer"])
@pytest.mark.parametrize("language", SENTENCES)
def test_forty_long_results_fit_a_small_window(fake, language, saved, record_property):
    files = {f"/{n}": {"content": report(language, n), "encoding": "utf-8"} for n in range(40)}
    turns = (
        call("fetch", number=n) if n % 2 else call("read_file", file_path=f"/{n}")
        for n in range(40)
    )
    server = Strict(fake, turns)
    saver = InMemorySaver() if saved else None
    agent = create_deep_agent(fake.chat_model(), [fetcher(language)], checkpointer=saver)
    state = agent.invoke({**GO, "files": files}, THREAD)

    record_property("summaries", len(server.summaries))
    assert state["messages"][-1].text == "Done."
    assert server.refused == 0
    assert 0 < len(server.summaries) <= 12
    kept = [result.response_metadata["full_result"] for result in results(state)]
    assert len(kept) == 40
    assert all(text.endswith(report(language, n).rstrip("\n")) for n, text in enumerate(kept))


@every_run
@pytest.mark.parametrize("language", SENTENCES)
def test_a_result_can_be_read_whole_long_after_it_was_summarised(fake, run, language):
    fetches = (call("fetch", number=n) for n in range(12))

    def turns(chat):
        if len(fake.chats) == 2:
            resume.append(next_page(last_text(chat)))
        reply = next(fetches, None) or (resume and resume.pop()) or next_page(last_text(chat))
        return reply or Say("Done.")

    resume, server = [], Strict(fake, turns)
    pages = results(run(create_deep_agent(fake.chat_model(), [fetcher(language)]), GO))
    assert server.summaries
    assert joined([pages[0], *pages[12:]]) == report(language, 0)


@pytest.mark.parametrize("rate", [0.7, 1.35])
@pytest.mark.parametrize("size", [700, 1_100, 1_600])
def test_a_chinese_conversation_is_summarised_before_the_server_refuses_it(fake, size, rate):
    server = Strict(fake, iter([]), rate)
    server.summary = "水泵运行正常。" * 20
    agent = create_deep_agent(fake.chat_model(), checkpointer=InMemorySaver())
    for number in range(16):
        agent.invoke({"messages": report("chinese", number, size)}, THREAD)
    assert server.summaries
    assert server.refused == 0


def test_a_generous_estimate_does_not_refuse_a_message_that_fits(fake):
    server = Strict(fake, iter([]), tokens_a_character=0.7)
    agent = create_deep_agent(fake.chat_model(), checkpointer=InMemorySaver())
    agent.invoke(GO, THREAD)
    state = agent.invoke({"messages": report("chinese", 0, 7_000)}, THREAD)
    assert (state["messages"][-1].text, server.summaries) == ("Done.", [])


@every_run
@pytest.mark.parametrize(("language", "rate"), [("english", 1.5), ("chinese", 6)])
def test_an_overflow_that_no_estimate_foresaw_recovers(fake, run, language, rate):
    turns = (Say(calls=[("fetch", {"number": n}), ("fetch", {"number": -n})]) for n in range(1, 9))
    server = Strict(fake, turns, rate)
    server.ascii_a_token = rate if language == "english" else 3.6
    state = run(create_deep_agent(fake.chat_model(), [fetcher(language)]), GO)
    assert server.refused
    assert state["messages"][-1].text == "Done."


def test_a_result_left_out_after_an_overflow_can_be_read_again(fake):
    @tool
    def note():
        """Give a note."""
        return report("chinese", 0, 200)

    def read_it(chat):
        return next_page(chat["messages"][2]["content"])

    too_long = error(400, "This model's maximum context length is 32768 tokens.")
    fake.reply(call("note"), call("ls", path="/"), too_long, read_it)
    first, _, again = results(create_deep_agent(fake.chat_model(), [note]).invoke(GO))
    assert first.text == joined([again]) == report("chinese", 0, 200)


def test_an_overflow_that_nothing_can_cure_is_raised(fake):
    fake.reply(call("ls", path="/"))
    fake.default = error(400, "This model's maximum context length is 32768 tokens.")
    with pytest.raises(ContextOverflowError):
        create_deep_agent(fake.chat_model()).invoke(GO)
    assert len(fake.chats) <= 4


def test_a_reply_cut_by_a_full_window_is_asked_again_after_a_summary(fake):
    fake.window = WINDOW
    history = [("user", report("chinese", 0, 3_500)), ("ai", "Read."), ("user", "Go on.")]
    fake.reply(Say("It", finish="length", input_tokens=WINDOW - 2), Say("Summary."), Say("Done."))
    state = create_deep_agent(fake.chat_model()).invoke({"messages": history})
    assert state["messages"][-1].text == "Done."
    assert "Summary." in fake.chats[2]["messages"][0]["content"]


def test_a_summary_is_written_without_thinking_and_stays_out_of_the_stream(fake):
    server = Strict(fake, (call("fetch", number=n) for n in range(10)))
    agent = create_deep_agent(fake.chat_model(), [fetcher("english")])
    chunks = [chunk for chunk, _ in agent.stream(GO, stream_mode="messages")]
    assert "".join(chunk.text for chunk in chunks if chunk.type == "AIMessageChunk") == "Done."
    assert server.summaries[0]["chat_template_kwargs"]["enable_thinking"] is False


@every_run
@pytest.mark.parametrize("more", [{"messages": "Go on."}, {"messages": []}, None], ids=str)
def test_an_empty_summary_does_not_replace_the_history(fake, run, more):
    server = Strict(fake, (call("fetch", number=n) for n in range(10)))
    server.summary = ""
    agent = create_deep_agent(fake.chat_model(), [fetcher("english")], checkpointer=InMemorySaver())
    with pytest.raises(NoAnswerError, match="empty summary"):
        run(agent, GO, THREAD)
    server.summary = "All is well."
    assert run(agent, more, THREAD)["messages"][-1].text == "Done."
    assert "Item 0 of report 0" in last_text(server.summaries[1])


def test_asking_again_does_not_bring_on_a_summary(fake):
    fake.window = WINDOW
    turns = [Say(reasoning="Hm."), call("fetch", number=1), Say("Done.")]
    for turn in turns:
        turn.input_tokens = 3_600
    history = [{"role": role, "content": "word " * 200} for role in ["user", "assistant"] * 3]
    agent = create_deep_agent(fake.reply(*turns).chat_model(), [fetcher("english")])
    state = agent.invoke({"messages": [*history, "Go on."]})
    assert (state["messages"][-1].text, len(fake.chats)) == ("Done.", 3)
    assert state["messages"][-3].usage_metadata["input_tokens"] == 7_200


@pytest.mark.parametrize("delegated", [False, True], ids=["main", "subagent"])
@pytest.mark.parametrize("language", SENTENCES)
@pytest.mark.parametrize(("window", "max_tokens"), [(4_096, None), (8_192, 4_096)])
def test_forty_long_results_fit_a_tighter_window(
    fake, window, max_tokens, language, delegated, record_property
):
    opening = [call("task", description="Go.", subagent_type="general-purpose")] * delegated
    turns = iter([*opening, *(call("fetch", number=n) for n in range(40))])
    server = Strict(fake, turns, window=window)
    server.summary = report(language, 0, 900 if language == "english" else 250)
    state = create_deep_agent(fake.chat_model(max_tokens=max_tokens), [fetcher(language)]).invoke(
        GO
    )
    record_property("summaries", len(server.summaries))
    assert (state["messages"][-1].text, next(turns, None), server.refused) == ("Done.", None, 0)
    assert 0 < len(server.summaries) <= 12
