"""`gateway-model run`: what it prints, what it may touch, and how it stops."""

import json
import os
import signal
import sys
import threading

import pytest

from tests.support.fake_replies import SSE, Raw, Say, delta, error
from tests.support.fake_server import FakeServer
from tests.support.real_servers import SMOLLM2, smollm2_gguf

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs symlinks or signals")
CHANGES = [
    ("write_file", {"file_path": "/new.md", "content": "x"}),
    ("edit_file", {"file_path": "/notes.md", "old_string": "plums", "new_string": "figs"}),
    ("delete", {"file_path": "/old"}),
]
DELEGATE = ("task", {"description": "Do it.", "subagent_type": "general-purpose"})


def read(path):
    return ("read_file", {"file_path": path})


def snapshot(folder):
    paths = folder.rglob("*")
    return {p.relative_to(folder).as_posix(): p.is_file() and p.read_bytes() for p in paths}


def results(chat):
    return [message["content"] for message in chat["messages"] if message["role"] == "tool"]


@pytest.fixture(autouse=True)
def _files(folder):
    (folder / "notes.md").write_bytes(b"Buy plums.\r\nAnd tea.\r\n")
    (folder / "old").mkdir()
    (folder / "old/a.txt").write_bytes(b"a")


@pytest.fixture
def run(command, fake):
    return lambda *options: command("run", "Go.", "--base-url", fake.url, *options)


def test_piped_it_reads_real_files_and_prints_only_the_answer(run, fake):
    fake.reply(Say("Looking.", "Hmm.", [read("/notes.md")]), Say("Plums."))
    result = run()
    assert (result.exit_code, result.stdout, result.stderr) == (0, "Plums.\n", "")
    assert "Buy plums." in results(fake.chats[1])[0]


def test_it_says_when_an_answer_used_no_tool_or_was_cut(run, fake):
    fake.reply(Say("The notes say", finish="length"))
    result = run()
    assert (result.exit_code, result.stdout) == (0, "The notes say\n")
    assert "used no tool" in result.stderr
    assert "cut by the token limit" in result.stderr


def test_read_only_holds_for_subagents_too(run, fake, folder):
    before = snapshot(folder)
    fake.reply(
        Say(calls=CHANGES), Say(calls=[DELEGATE]), Say(calls=CHANGES), Say("No."), Say("No.")
    )
    assert run().stdout == "No.\n"
    assert snapshot(folder) == before
    for chat in (fake.chats[1], fake.chats[3]):
        assert ["Error" in text for text in results(chat)] == [True] * 3
        assert "write_file" not in {tool["function"]["name"] for tool in chat["tools"]}


def test_write_changes_what_was_asked_and_keeps_line_ends(run, fake, folder):
    fake.reply(Say(calls=CHANGES), Say("Done."))
    run("--write")
    assert snapshot(folder) == {"new.md": b"x", "notes.md": b"Buy figs.\r\nAnd tea.\r\n"}


@pytest.mark.parametrize("mode", [[], ["--write"]])
@pytest.mark.parametrize("opening", [[], [Say(calls=[DELEGATE])]], ids=["main", "subagent"])
def test_summaries_stay_out_of_the_folder(command, folder, mode, opening):
    before, turns = snapshot(folder), iter(range(99))

    def answer(chat):
        if "tools" not in chat:
            return Say("A summary.")
        if "A summary." in json.dumps(chat) or "Ended." in results(chat):
            return Say("Ended.")
        return Say("la " * 1_500, calls=[read(f"/{next(turns)}.md")])

    with FakeServer(window=8_192) as server:
        server.reply(*opening).default = answer
        assert command("run", "Go.", "--base-url", server.url, *mode).stdout == "Ended.\n"
    assert "/.agent-scratch/conversation_history/" in json.dumps(server.chats)
    assert snapshot(folder) == before


@posix_only
def test_there_is_no_way_out_of_the_folder(run, fake, folder, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "private.txt").write_text("swordfish")
    (folder / "door").symlink_to(outside)
    (folder / "link.txt").symlink_to(outside / "private.txt")
    (folder / "dangling").symlink_to(outside / "made.txt")
    (folder / "shortcut").symlink_to(folder / "old")
    (folder / ".git").mkdir()
    before = snapshot(tmp_path)
    paths = ["../outside/private.txt", "/door/private.txt", "/link.txt", "/dangling", "/a\0b"]
    calls = [
        *map(read, [*paths, str(outside / "private.txt")]),
        *(("write_file", {"file_path": p, "content": "x"}) for p in [*paths, "/.git/config"]),
        *(("edit_file", {"file_path": p, "old_string": "s", "new_string": ""}) for p in paths),
        *(("delete", {"file_path": p}) for p in [*paths, "/", "/.", "/door", "/shortcut", "/.git"]),
        *(("ls", {"path": path}) for path in ("/", "/door", "/..")),
        *(("glob", {"pattern": "**/*.txt", "path": path}) for path in ("/", "/door")),
        *(
            ("grep", {"pattern": "sword", "path": p, "output_mode": "content"})
            for p in ("/", "/door")
        ),
    ]
    fake.reply(Say(calls=calls), Say("Stuck here."))
    assert run("--write").stdout == "Stuck here.\n"
    assert len(results(fake.chats[1])) == len(calls)
    assert "swordfish" not in json.dumps(fake.chats)
    assert not any("private" in text for text in results(fake.chats[1])[-7:])
    assert snapshot(tmp_path) == before


def test_json_gives_every_event_and_then_the_answer(run, fake):
    fake.reply(Say(calls=[DELEGATE]), Say(calls=[read("/notes.md")]), Say("a"), Say("\x1b\x9bb"))
    lines = run("--json").stdout.splitlines()
    assert all(line.isascii() and line.isprintable() for line in lines)
    *events, answer = map(json.loads, lines)
    calls = [(e["lane"]["agent"], e["call"]["name"]) for e in events if e["kind"] == "tool_call"]
    assert calls == [("main", "task"), ("general-purpose", "read_file")]
    assert sum(event["usage"]["input_tokens"] for event in events if "usage" in event) == 40
    assert (answer["kind"], answer["text"], answer["used_tools"]) == ("answer", "\x1b\x9bb", True)


def test_escape_codes_stay_text_in_a_pipe_and_in_an_error(run, fake):
    fake.reply(Say("[bold]a\x1b]0;b\x07\rc\r\nd"), error(400, "[/no] \x1b[2J"))
    assert run().stdout == "[bold]a\\x1b]0;b\\x07\\rc\nd\n"
    failed = run("--json")
    assert (failed.exit_code, json.loads(failed.stdout.splitlines()[-1])["kind"]) == (1, "error")
    assert "[/no]" in failed.stderr
    assert "\x1b" not in failed.output


@posix_only
@pytest.mark.parametrize("terminal", ["0", "1"])
def test_ctrl_c_stops_subagents_that_are_silent(start, fake, terminal):
    both_asked = threading.Barrier(3)

    def stall(_):
        both_asked.wait(120)
        return Raw([delta(content="Hm")], content_type=SSE, ending="hang")

    another = ("task", {**DELEGATE[1], "description": "Do more."})
    fake.reply(Say(calls=[DELEGATE, another]), stall, stall)
    process = start("run", "Go.", "--base-url", fake.url, env={"TTY_COMPATIBLE": terminal})
    both_asked.wait(120)
    process.send_signal(signal.SIGINT)
    assert (process.communicate(timeout=60)[1], process.returncode) == ("Stopped.\n", 130)
    assert fake.client_left.wait(10)


@posix_only
@pytest.mark.parametrize(
    "words", [["run", "Go."], ["run", "Go.", "--json"], ["models"], ["doctor"]]
)
def test_a_closed_pipe_is_quiet(start, fake, words):
    reader, writer = os.pipe()
    os.close(reader)
    process = start(*words, "--base-url", fake.url, stdout=writer)
    os.close(writer)
    assert process.communicate(timeout=120)[1] == ""


def test_a_tool_loop_on_a_real_server(command, real_server):
    result = command("run", "[tool]", "--base-url", real_server.url, "-m", "scripted", "--json")
    *events, answer = map(json.loads, result.stdout.splitlines())
    assert answer["text"] == "All done."
    assert ["Buy plums." in e["text"] for e in events if e["kind"] == "tool_result"] == [True]


@pytest.mark.live
def test_the_embedded_server_answers(command):
    smollm2_gguf()  # Skips if the server or the model can't be fetched.
    task = "What is the capital of France?"
    result = command("run", "--embedded", "--model", SMOLLM2, "--max-tokens", 60, task)
    assert result.exit_code == 0
    assert result.stdout.strip()


def test_two_dots_in_a_name_are_no_way_up(run, fake, folder):
    (folder / "[...slug]").mkdir()
    page = "/[...slug]/a..b.md"
    steps = [
        ("write_file", {"file_path": page, "content": "plums"}),
        ("edit_file", {"file_path": page, "old_string": "plums", "new_string": "figs"}),
        ("ls", {"path": "/[...slug]"}),
        read(page),
        ("glob", {"pattern": "*", "path": "/[...slug]"}),
        ("grep", {"pattern": "figs", "path": "/[...slug]"}),
        ("delete", {"file_path": page}),
    ]
    fake.reply(*(Say(calls=[step]) for step in steps))
    assert run("--write").exit_code == 0
    written, _, listed, content, *searched, _ = results(fake.chats[-1])
    assert (listed, content[-4:]) == (str([page]), "figs")
    assert written.endswith(f" {page}")
    assert ["a folder above" in text for text in searched] == [True, True]
    assert not list((folder / "[...slug]").iterdir())


@posix_only
def test_a_bad_link_does_not_hide_the_files_beside_it(run, fake, folder):
    (folder / "loop").symlink_to("loop")
    (folder / "door").symlink_to(folder.parent)
    fake.reply(Say(calls=[("ls", {"path": "/"}), ("ls", {"path": "/gone"})]))
    run()
    listed, missing = results(fake.chats[1])
    assert listed == str(["/notes.md", "/old/"])
    assert "not_found" in missing


def test_a_huge_file_and_media_that_no_model_reads_are_refused(run, fake, folder):
    with (folder / "huge.log").open("wb") as file:
        file.truncate(65 * 2**20)
    media = ["a.mp3", "a.mp4", "a.heic", "a.PNG"]
    for name in media:
        (folder / name).write_bytes(bytes(300))
    edit = ("edit_file", {"file_path": "/huge.log", "old_string": "a", "new_string": "b"})
    fake.reply(Say(calls=[read("/huge.log"), edit, *(read(f"/{name}") for name in media)]))
    run("--write")
    answers = results(fake.chats[1])
    assert all("over 64 MB" in text for text in answers[:2])
    assert ["neither text" in text for text in answers[2:]] == [True, True, True, False]


def test_a_reply_limit_that_fills_the_window_names_the_option(run, fake):
    fake.default = error(400, f"This model's maximum context length is {fake.window} tokens.")
    result = run("--max-tokens", str(fake.window - 100))
    assert result.exit_code == 1
    assert result.stderr.endswith("Lower --max-tokens, or load the model with a larger window.\n")
    assert "During task" not in result.stderr
