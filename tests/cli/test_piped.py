"""Text piped to `run` is used, and a pipe that brings none does not hold the run up."""

import os
import sys
import threading
import time

import pytest
from typer.testing import CliRunner

from gateway_model.cli import piped
from gateway_model.cli.app import app
from gateway_model.cli.run import run_task
from gateway_model.cli.terminal import CommandError
from tests.agents.driving import call, last_text, read_to_the_end
from tests.support.fake_replies import Say


@pytest.fixture
def run(fake):
    words = ["run", "Summarise this", "--base-url", fake.url]
    return lambda data: CliRunner().invoke(app, words, input=data, catch_exceptions=False)


@pytest.fixture
def writer(monkeypatch):
    """The far end of a pipe on standard input."""
    monkeypatch.setattr(piped, "_SECONDS_BEFORE_NOTE", 0.01)
    reading, writing = os.pipe()
    with os.fdopen(reading) as stdin, os.fdopen(writing, "wb", buffering=0) as writer:
        monkeypatch.setattr(sys, "stdin", stdin)
        yield writer


@pytest.mark.parametrize("data", ["Buy 茶.\nAnd figs.", "\ufeffBuy 茶.\r\nAnd figs."])
def test_piped_text_follows_the_task(run, fake, data):
    result = run(data.encode())
    assert (result.exit_code, result.stderr) == (0, "")
    assert last_text(fake.chats[0]) == "Summarise this\n\n<text>\nBuy 茶.\nAnd figs.\n</text>"


def test_a_blank_input_adds_nothing(run, fake):
    run(b"\n")
    assert last_text(fake.chats[0]) == "Summarise this"


def test_text_too_long_for_the_window_is_a_file_in_memory(run, fake, folder):
    fake.reply(lambda chat: call("read_file", file_path=last_text(chat).split()[-1][:-1]))
    fake.default = read_to_the_end
    assert run(b"a" * 100_000 + b"The end.").exit_code == 0
    assert "The end." in last_text(fake.chats[-1])
    assert not list(folder.iterdir())


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_input_that_is_not_utf_8_is_refused(run, fake, encoding):
    result = run("Café".encode(encoding))
    assert (result.exit_code, fake.chats) == (1, [])
    assert "not UTF-8" in result.stderr


def test_endless_input_is_refused(run, monkeypatch):
    monkeypatch.setattr(piped, "LARGEST_FILE_MB", 1)
    assert "over 1 MB" in run(b"y\n" * 2**20).stderr


def test_a_slow_writer_is_waited_for_aloud(writer, capsys):
    threading.Timer(0.2, lambda: (writer.write(b"Late."), writer.close())).start()
    assert piped.Pipe().read() == "Late."
    assert "Waiting for piped text" in capsys.readouterr().err


def test_an_idle_pipe_is_given_up_on(writer, fake, folder, monkeypatch, capsys):
    monkeypatch.setattr(piped, "_SECONDS_FOR_FIRST_BYTE", 0.01)
    run_task(fake.chat_model(), "Go.", folder, write=False, as_json=False)
    said = capsys.readouterr()
    assert (said.out, "No text came" in said.err) == ("Hello.\n", True)


def test_text_that_comes_after_the_start_fails_the_run(writer, fake, folder, monkeypatch):
    monkeypatch.setattr(piped, "_SECONDS_FOR_FIRST_BYTE", 0.01)
    fake.reply(lambda _: (writer.write(b"Late."), time.sleep(0.2), Say("No text."))[-1])
    with pytest.raises(CommandError, match="too late"):
        run_task(fake.chat_model(), "Go.", folder, write=False, as_json=False)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_is_not_read(monkeypatch, capsys):
    keyboard, terminal = os.openpty()
    with os.fdopen(keyboard), os.fdopen(terminal) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert (piped.Pipe().read(), capsys.readouterr().err) == ("", "")
