"""A change is not made blind, in the wrong place, twice, or only in words."""

import re

import pytest
from deepagents import create_deep_agent
from deepagents.backends import FilesystemBackend
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from gateway_model import NoAnswerError
from tests.agents.driving import GO, THREAD, call, last_text
from tests.agents.guards.conftest import FILES
from tests.support.fake_replies import Say

READ = call("read_file", file_path="/app.ini")


def write(content, path="/app.ini"):
    return call("write_file", file_path=path, content=content)


def edit(old, new):
    return call("edit_file", file_path="/app.ini", old_string=old, new_string=new)


def test_an_unread_file_is_read_before_it_is_replaced(work):
    work.ask("Put port = 1 in /app.ini.", write("port = 1"))
    assert "workers = 4" in last_text(work.fake.chats[1])
    assert work.files == FILES


def test_a_listed_file_is_read_before_it_is_replaced(work):
    work.ask("Tidy up.", call("ls", path="/"), write("port = 1"))
    assert work.files == FILES


def test_a_copy_is_not_written_from_nothing(work):
    work.ask("Copy /app.ini to /b.ini.", write("guess", "/b.ini"), write("copied", "/b.ini"))
    assert work.files["/b.ini"] == "copied"


def test_a_held_write_to_a_new_file_runs_without_another_request(work):
    work.ask("Put 1 in /b.ini.", write("1", "/b.ini"))
    assert work.files == FILES | {"/b.ini": "1"}
    assert len(work.fake.chats) == 2


@pytest.mark.parametrize(
    ("request_text", "written", "lands_at"),
    [
        ("Create b.txt.", "/home/user/b.txt", "/b.txt"),
        ("Create b.txt.", "/src/b.txt", "/src/b.txt"),
        ("Create b.txt under /tmp.", "/tmp/b.txt", "/tmp/b.txt"),
    ],
)
def test_a_folder_made_up_out_of_habit_is_left_out(work, request_text, written, lands_at):
    work.ask(request_text, write("1", written))
    assert work.files == FILES | {lands_at: "1"}
    assert len(work.fake.chats) == 2


def test_adding_to_a_file_never_erases_it(work):
    work.fake.default = write("port = 1")
    with pytest.raises(NoAnswerError, match=r"erased lines of /app\.ini"):
        work.ask("Add port = 1 to /app.ini.", READ)
    whole = FILES["/app.ini"] + "port = 1\n"
    work.ask("Add port = 1 to /app.ini.", READ, write("port = 1"), write(whole), Say("Added."))
    assert work.files["/app.ini"] == whole


def test_a_delete_takes_only_what_the_request_describes(work):
    tries = [call("delete", file_path=p) for p in ("/build", "/build/keep.dat", "/build/old.tmp")]
    work.ask("Delete the .tmp file in /build.", *tries)
    assert FILES.keys() - work.files.keys() == {"/build/old.tmp"}


@pytest.mark.parametrize("folder", ["/.", "/build"])
def test_deleting_one_file_does_not_delete_its_folder(work, folder):
    tries = [call("delete", file_path=path) for path in (folder, "/build/old.tmp")]
    work.ask("Get rid of build/old.tmp.", *tries)
    assert FILES.keys() - work.files.keys() == {"/build/old.tmp"}


def test_dropping_a_line_does_not_delete_the_file(work):
    gone = call("delete", file_path="/app.ini")
    work.ask("Drop debug from /app.ini.", gone, gone, edit("debug = no\n", ""))
    assert work.files["/app.ini"] == "workers = 4\nretries = 2\n"


@pytest.mark.parametrize("insists", [False, True])
def test_after_a_slip_an_edit_to_another_line_is_questioned_once(work, insists):
    other, meant = edit("workers = 4", "workers = 9"), edit("retries = 2", "retries = 9")
    work.ask("Raise retries in /app.ini.", edit("?", "!"), other, other if insists else meant)
    assert ("workers = 9" if insists else "retries = 9") in work.files["/app.ini"]
    assert "wrong_target" in work.actions


def test_a_change_that_was_just_made_is_not_made_again(work):
    append = edit("debug = no", "debug = no\nport = 1")
    work.ask("Go.", READ, append, append)
    assert work.files["/app.ini"].count("port") == 1


@pytest.mark.parametrize(
    "before",
    [[], [READ, edit("?", "!")], [READ, edit("debug", "debug")], [READ, write(FILES["/app.ini"])]],
    ids=["no call", "failed call", "idle edit", "idle write"],
)
def test_a_change_that_was_never_made_is_not_reported(work, before):
    work.fake.default = Say("The file has been updated.")
    with pytest.raises(NoAnswerError, match="no file has been changed"):
        work.ask("Set retries to 3 in app.ini.", *before)


def test_a_change_that_a_tool_of_the_users_may_have_made_is_believed(work):
    def configure():
        """Configure."""

    claim = Say("The file has been updated.")
    request = "Set retries to 3 in app.ini."
    assert work.ask(request, call("configure"), claim, tools=[configure]) == claim.text


def test_a_change_that_is_abandoned_after_a_look_is_asked_for_once(work):
    advice = Say("Open it in an editor.")
    work.ask("Bump retries in /app.ini.", edit("?", "!"), advice, edit("= 2", "= 3"), Say("Done."))
    assert "retries = 3" in work.files["/app.ini"]
    assert "abandoned_change" in work.actions


@pytest.mark.parametrize(
    "change", [call("delete", file_path="/tmp/app.ini"), write("copy", "/tmp/app.ini")]
)
def test_a_change_is_never_turned_on_a_file_that_exists(work, change):
    work.ask("See to a temporary copy of app.ini.", change)
    assert work.files["/app.ini"] == FILES["/app.ini"]


def test_a_held_write_does_not_run_once_its_look_is_rejected(work):
    work.fake.reply(write("x"))
    agent = work.agent(interrupt_on={"read_file": True}, checkpointer=InMemorySaver())
    agent.invoke(work.given("Overwrite app.ini with x."), THREAD)
    stop = {"type": "reject", "message": "Stop! Leave it."}
    work.state = agent.invoke(Command(resume={"decisions": [stop]}), THREAD)
    assert work.files == FILES
    assert "Stop!" in last_text(work.fake.chats[1])


FIRST_PAGE = call("read_file", file_path="/long.log")
THE_REST = call("read_file", file_path="/long.log", offset=100)
FIRST_PAGE_BACK = write("".join(f"Step {n}\n" for n in range(100)), "/long.log")


def test_a_first_page_is_not_written_back_as_the_whole_file(work):
    work.ask("Capitalise /long.log.", FIRST_PAGE, FIRST_PAGE_BACK)
    assert (work.files, work.actions[0]) == (FILES, "unread_part")


@pytest.mark.parametrize(
    "turns",
    [(THE_REST, FIRST_PAGE_BACK), (write("Nothing to report.", "/long.log"),)],
    ids=["read to its end", "other text"],
)
def test_a_long_file_can_be_replaced_on_purpose(work, turns):
    work.ask("Replace /long.log.", FIRST_PAGE, *turns)
    assert (work.files != FILES, work.actions) == (True, [])


@pytest.mark.parametrize("reads_on", [False, True])
def test_pages_of_our_own_count_as_unread_too(fake, tmp_path, reads_on):
    notes = "".join(f"line {n} of the notes, with teh typo in it\n" for n in range(90))
    (tmp_path / "n.md").write_text(notes)
    turns = iter([call("read_file", file_path="/n.md"), write("the notes, with the typo", "/n.md")])

    def reply(chat):
        rest = reads_on and re.search(r'file_path="(.*)"\.]$', last_text(chat))
        return call("read_file", file_path=rest[1]) if rest else next(turns, Say("That is all."))

    fake.window, fake.default = 8_192, reply
    backend = FilesystemBackend(tmp_path, virtual_mode=True)
    create_deep_agent(fake.chat_model(max_tokens=4_096), backend=backend).invoke(GO)
    assert ((tmp_path / "n.md").read_text() != notes) == reads_on
