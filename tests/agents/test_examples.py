"""The examples run, and do what they say."""

import runpy
from pathlib import Path

import pytest

from tests.agents.driving import call, last_text, next_page, offered
from tests.support.fake_replies import Say

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(fake, monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setenv("LOCAL_GATEWAY_BASE_URL", fake.url)
        monkeypatch.setattr("sys.argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_the_profile_applies(fake, example):
    printed = example("profile.py")
    assert "Harness profiles: gateway, gateway:qwen3:8b" in printed
    assert printed.endswith("Hello.\n")
    assert fake.chats[0]["messages"][0]["content"] == "Answer in one sentence."
    assert "delete" not in offered(fake.chats[0])


def test_the_read_only_agent_pages_and_keeps_notes(fake, example, tmp_path):
    (tmp_path / "log.txt").write_text("word " * 9_000)
    fake.reply(
        call("read_file", file_path="/log.txt"),
        lambda chat: next_page(last_text(chat)),
        call("write_file", file_path="/.agent-scratch/notes.md", content="Only words."),
        call("read_file", file_path="/.agent-scratch/notes.md"),
        lambda chat: Say(last_text(chat)),
    )
    assert example("read_only_agent.py", tmp_path).endswith("Only words.\n")
    assert last_text(fake.chats[2]).count("word") > 1_000
    assert [path.name for path in tmp_path.iterdir()] == ["log.txt"]


@pytest.mark.parametrize("path", ["a.txt", ".env", ".git/config", ".a/.b/.c/d", "a/.b/c/.d"])
def test_the_read_only_agent_changes_nothing(fake, example, tmp_path, path):
    file = tmp_path / path
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("old")
    fake.reply(
        call("write_file", file_path=f"/{path}", content="new"),
        call("edit_file", file_path=f"/{path}", old_string="old", new_string="new"),
        call("delete", file_path=f"/{path}"),
        call("delete", file_path="/"),
    )
    example("read_only_agent.py", tmp_path)
    assert file.read_text() == "old"


def test_the_read_only_agent_keeps_to_its_budget(fake, example, tmp_path):
    fake.default = lambda chat: call("ls", path=f"/{len(fake.chats)}")
    assert "limit" in example("read_only_agent.py", tmp_path)
    assert len(fake.chats) == 15
    assert "task" not in offered(fake.chats[0])
