"""A model that gives up too soon is shown what it missed, within the agent's own rules."""

import json
import logging

import pytest
from deepagents import FilesystemPermission, HarnessProfile, register_harness_profile
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import BaseModel

from gateway_model import stream_lanes
from tests.agents.driving import THREAD, call, last_text, offered
from tests.support.fake_replies import Say

NO_ACCESS = Say("I’m sorry, but I don’t have access to your files.")
NOT_FOUND = Say("I couldn't find it.")
ASK = "What is the code name in /docs/team.md?"

RESCUES = {
    "no access": (ASK, [NO_ACCESS], "heron"),
    "a remark, not a rule": (f"We don't use it now. {ASK}", [NO_ACCESS], "heron"),
    "invented": (ASK, [Say("It is Apollo.")], "heron"),
    "in Chinese": ("请读取/docs/team.md里的代号。", [Say("抱歉，我无法访问文件。")], "heron"),
    "bare name": ("What is the code name in team.md?", [NO_ACCESS], "heron"),
    "quoted unread": ("What is in app.ini?", [Say("The file `app.ini` contains: x")], "workers"),
    "guessed a file": ("Who is FATAL?", [call("read_file", file_path="/x.txt"), NOT_FOUND], "7141"),
    "no file named": ("What is in this project?", [NO_ACCESS], "/docs/team.md"),
    "an identifier": ("Search the code for FATAL.", [NO_ACCESS], "7141"),
    "named folder": ("Look through the docs folder.", [NO_ACCESS], "heron"),
    "invented folder": (ASK, [call("read_file", file_path="/home/me/docs/team.md")], "heron"),
    "ls on a file": (ASK, [call("ls", path="/docs/team.md"), NOT_FOUND], "heron"),
    "offset past the end": (ASK, [call("read_file", file_path="/docs/team.md", offset=9)], "heron"),
    "wrong search path": (
        "Who is heron?",
        [call("grep", pattern="heron", path="/src"), NOT_FOUND],
        "/docs/team.md",
    ),
    "ending for a pattern": (
        "Find the log files.",
        [call("glob", pattern=".log"), NOT_FOUND],
        "/long.log",
    ),
    "first page": (
        "What follows FATAL in the log?",
        [call("read_file", file_path="/long.log"), Say("It is 0.")],
        "FATAL 7141",
    ),
    "a count for a value": (
        "Find the value of retries.",
        [call("grep", pattern="retries", output_mode="count"), Say("It is 1000.")],
        "retries = 2",
    ),
    "missed edit": (
        "Raise retries.",
        [call("edit_file", file_path="/app.ini", old_string="retries=2", new_string="retries=3")],
        "retries = 2",
    ),
}


@pytest.mark.parametrize(("request_text", "replies", "shown"), RESCUES.values(), ids=RESCUES)
def test_the_model_is_shown_what_it_missed(work, request_text, replies, shown):
    work.ask(request_text, *replies)
    results = (m for m in work.fake.chats[-1]["messages"] if m["role"] == "tool")
    assert shown in list(results)[-1]["content"]
    assert work.actions


@pytest.mark.parametrize(("request_text", "replies", "shown"), RESCUES.values(), ids=RESCUES)
def test_none_of_it_happens_without_guards(work, request_text, replies, shown):
    work.ask(request_text, *replies, guards=False)
    assert len(work.calls) == sum(bool(reply.calls) for reply in replies)
    assert not work.actions


GOOD_RUNS = {
    "no tool needed": ("What is 2 + 2?", [Say("4.")]),
    "a file in general": ("What is app.ini usually for?", [Say("It is not code, but settings.")]),
    "pasted text": ("Fix /app.ini:\n```\na=\n```", [Say("I have fixed it: `a=1`.")]),
    "a refusal": (ASK, [Say("I can't share that file.")]),
    "a secret": ("Print /docs/secrets.yaml.", [NO_ACCESS]),
    "a refusal in German": (ASK, [Say("Das darf ich leider nicht.")]),
    "asks first": ("Delete /docs/team.md.", [Say("That is irreversible. Are you sure?")]),
    "asks for more": ("Fix my code.", [Say("Could you please share the error that you see?")]),
    "hands over code": ("Write a server in Node.js.", [Say("I've written one: `serve()`.")]),
    "no from a listing": ("Is /docs empty?", [call("ls", path="/docs"), Say("No: team.md.")]),
    "does not exist": (
        "Does /team.md exist?",
        [call("read_file", file_path="/team.md"), NOT_FOUND],
    ),
    "the lines asked for": (
        "Is the log's first line an error?",
        [call("read_file", file_path="/long.log", limit=1), Say("No, it is not.")],
    ),
    "told not to look": (f"Without reading it, guess. {ASK}", [NO_ACCESS]),
    "cannot know": ("What is the weather?", [Say("I don't have access to live data.")]),
    "read and answer": (ASK, [call("read_file", file_path="/docs/team.md"), Say("Not Apollo.")]),
    "recovers itself": (
        "Who is heron?",
        [call("grep", pattern="heron", path="/src"), call("grep", pattern="heron"), Say("Us.")],
    ),
    "nothing anywhere": ("Any TODO?", [call("grep", pattern="TODO"), Say("No, there is none.")]),
    "answer on page one": (
        "How does the log start?",
        [call("read_file", file_path="/long.log"), Say("With step 0.")],
    ),
    "a new file": (
        "Create a.txt.",
        [call("write_file", file_path="/a.txt", content="a"), Say("Ok")],
    ),
    "a plain delete": ("Delete /app.ini.", [call("delete", file_path="/app.ini"), Say("Deleted.")]),
    "a rewrite": (
        "Shorten /app.ini.",
        [
            call("read_file", file_path="/app.ini"),
            call("write_file", file_path="/app.ini", content="workers = 4"),
            Say("I have updated the file."),
        ],
    ),
}


@pytest.mark.parametrize(("request_text", "replies"), GOOD_RUNS.values(), ids=GOOD_RUNS)
def test_a_good_run_gets_no_request_or_call_and_keeps_its_prefix(work, request_text, replies):
    assert work.ask(request_text, *replies) == replies[-1].text
    assert len(work.calls) == len(replies) - 1
    prompts = [chat["messages"] for chat in work.fake.chats]
    assert len(prompts) == len(replies)
    assert all(prompts[-1][: len(prompt)] == prompt for prompt in prompts)


def test_a_summary_of_a_file_that_does_not_exist_never_stands(work):
    honest = Say("There is no such file.")
    assert work.ask("Summarise reports/q3.md.", Say("Sales rose."), honest) == honest.text


def test_a_true_not_found_stands_without_another_request(work):
    honest = Say("There is no such file.", reasoning="It is missing.")
    assert (
        work.ask("Read /gone.md.", call("read_file", file_path="/gone.md"), honest) == honest.text
    )
    assert work.calls == [("read_file", "/gone.md"), ("glob", "gone.md")]
    assert work.actions == ["dead_end", "reply_released"]
    assert len(work.fake.chats) == 2
    assert work.state["messages"][-1].additional_kwargs["reasoning_content"] == "It is missing."
    turns = [each for each in work.state["messages"] if each.type == "ai"]
    assert sum(turn.usage_metadata["input_tokens"] for turn in turns) == 2 * honest.input_tokens


def test_a_miss_that_was_put_right_leaves_the_prompt_but_not_the_thread(work):
    work.ask(ASK, call("read_file", file_path="/root/team.md"), call("ls", path="/"))
    assert work.calls[0] == ("read_file", "/root/team.md")
    _, second, third = (chat["messages"] for chat in work.fake.chats)
    assert "/root" not in json.dumps(third)
    assert third[: len(second)] == second


def test_a_miss_that_was_not_put_right_stays_in_the_prompt(work):
    misses = [call("read_file", file_path=path) for path in ("/a.cfg", "/root/docs/team.md")]
    work.ask("Read a.cfg and /docs/team.md.", *misses)
    assert "'/a.cfg' not found" in json.dumps(work.fake.chats[-1])


def test_a_released_reply_is_streamed_once(work):
    work.fake.reply(call("read_file", file_path="/gone.md"), NOT_FOUND)
    chunks = work.agent().stream(work.given("Read /gone.md."), stream_mode="messages")
    assert "".join(each.text for each, _ in chunks if each.type != "tool") == NOT_FOUND.text


def test_lanes_show_a_released_reply_once(work):
    work.fake.reply(call("read_file", file_path="/gone.md"), NOT_FOUND)
    shown = ""
    for event in stream_lanes(work.agent(), work.given("Read /gone.md.")):
        if event.kind == "text":
            shown += event.text
        elif event.kind == "discard":
            shown = shown.removesuffix(event.text)
    assert shown == NOT_FOUND.text


def test_a_system_prompt_can_forbid_looking(work):
    work.ask(ASK, NO_ACCESS, system_prompt="Never read the team's files.")
    assert not work.calls


def test_a_forced_call_can_only_read(work):
    def pay(amount: int):
        """Pay."""

    work.ask("What do the project's files say?", Say(), Say(), call("ls", path="/"), tools=[pay])
    forced = {key: value for key, value in work.fake.chats[2].items() if key != "tools"}
    assert list(offered(work.fake.chats[2])) == list(offered(work.fake.chats[0]))
    assert "read_file" in json.dumps(forced)
    assert not any(name in json.dumps(forced) for name in ("pay", "write_file", "delete", "task"))


def test_a_question_that_needs_no_tool_is_asked_again_without_one(work):
    refusal = Say("That cannot be answered with the provided tools.")
    assert work.ask("What is 2 + 2?", refusal, Say("4.")) == "4."
    assert (work.calls, work.actions) == ([], ["needless_refusal"])


def test_a_model_that_keeps_giving_up_is_heard(work):
    work.fake.default = NO_ACCESS
    assert work.ask(ASK) == NO_ACCESS.text
    assert len(work.fake.chats) == 2


def test_looks_are_bounded(work):
    misses = [call("read_file", file_path="/long.log", offset=n, limit=1) for n in range(9)]
    work.ask("Find FATAL.", *(reply for miss in misses for reply in (miss, NOT_FOUND)))
    assert work.actions.count("glimpse") + work.actions.count("follow_up") <= 6


def test_a_look_is_denied_like_any_call(work):
    work.fake.default = NO_ACCESS
    rule = FilesystemPermission(["read"], ["/docs/**"], "deny")
    assert work.ask(ASK, permissions=[rule]) == NO_ACCESS.text
    assert "heron" not in str(work.state["messages"])
    assert work.calls == [("read_file", "/docs/team.md")]


@pytest.mark.parametrize("decision", ["approve", "reject"])
def test_a_look_waits_for_approval(work, decision):
    work.fake.reply(NO_ACCESS)
    agent = work.agent(interrupt_on={"read_file": True}, checkpointer=InMemorySaver())
    state = agent.invoke(work.given(ASK), THREAD)
    assert state["__interrupt__"][0].value["action_requests"][0]["name"] == "read_file"
    assert "heron" not in str(state["messages"])
    state = agent.invoke(Command(resume={"decisions": [{"type": decision}]}), THREAD)
    assert ("heron" in str(state["messages"])) == (decision == "approve")
    assert "__interrupt__" not in state


def test_a_guard_uses_no_tool_that_the_profile_excludes(work):
    excluded = frozenset({"read_file", "glob"})
    register_harness_profile("gateway:qwen3:8b", HarnessProfile(excluded_tools=excluded))
    assert work.ask(ASK, NO_ACCESS) == NO_ACCESS.text
    assert not work.calls


def test_a_subagent_is_helped_too(work):
    work.ask("Go.", call("task", description=ASK, subagent_type="general-purpose"), NO_ACCESS)
    assert "heron" in last_text(work.fake.chats[2])


def test_a_structured_answer_is_not_invented(work):
    class Team(BaseModel):
        name: str

    work.ask(ASK, Say('{"name": "Apollo"}'), Say('{"name": "heron"}'), response_format=Team)
    assert work.state["structured_response"].name == "heron"


def test_an_action_is_logged_by_name_alone(work, caplog):
    with caplog.at_level(logging.INFO, "gateway_model"):
        work.ask(ASK, NO_ACCESS)
    assert "unread_file" in caplog.text
    assert "team" not in caplog.text


def test_a_dot_is_the_root_and_grep_shows_its_lines(work):
    work.ask("Go.", call("grep", pattern="heron", path=".", glob=None))
    assert "2: The code name is heron." in last_text(work.fake.chats[1])


def test_a_notice_from_middleware_is_not_taken_for_the_request(work):
    notice = HumanMessage("It is Monday.", additional_kwargs={"lc_source": "clock"})
    work.ask([ASK, notice], NO_ACCESS)
    assert work.calls == [("read_file", "/docs/team.md")]
