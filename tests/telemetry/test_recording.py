"""LOCAL_GATEWAY_RECORD saves any program's exchanges, and no secret with them."""

import json
import os
import stat

import pytest

from gateway_model import errors
from tests.support.fake_replies import Say, error
from tests.support.styles import every_style


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LOCAL_GATEWAY_RECORD", str(tmp_path / "new" / "exchanges"))
    return tmp_path / "new" / "exchanges"


@every_style
def test_each_exchange_is_a_private_file_in_order(ask, fake, folder):
    ask(fake.reply(Say("Noted.", piece=99)).chat_model(), "Note this.")
    paths = sorted(folder.iterdir())
    saved = [json.loads(path.read_text()) for path in paths]
    assert [each["endpoint"] for each in saved] == [request.path for request in fake.requests]
    assert (saved[-1]["request"], saved[-1]["status"]) == (fake.chats[0], 200)
    assert "Noted." in saved[-1]["body"]
    assert os.name == "nt" or stat.S_IMODE(paths[-1].stat().st_mode) == 0o600


@every_style
def test_no_secret_or_address_is_saved_even_when_echoed(ask, fake, folder):
    fake.default = lambda body: error(401, f"{fake.requests[-1]} hunter2-password")
    model = fake.chat_model(
        base_url=fake.url.replace("//", "//me:hunter2-password@") + "/v1?key=hunter2-query",
        api_key="sk/hunter2&key",
        default_headers={"X-Team": "hunter2-header"},
        extra_body={"vendor": {"access_token": "hunter2-body"}},
    )
    with pytest.raises(errors.AuthenticationError):
        ask(model, "hi", extra_headers={"X-Audit": "hunter2-call"})
    everything = "".join(path.name + path.read_text() for path in folder.iterdir())
    assert "***" in everything
    assert "hunter2" not in everything


def test_a_stream_that_was_left_is_saved_as_far_as_it_came(fake, folder):
    next(fake.reply(Say("Begun.", piece=99)).chat_model().stream("hi"))
    [path] = folder.glob("*completions.stream.json")
    assert "Begun." in json.loads(path.read_text())["body"]


def test_a_folder_that_cannot_be_written_costs_no_reply(fake, folder, caplog):
    folder.parent.write_text("a file")
    assert fake.chat_model().invoke("hi").text == "Hello."
    assert "LOCAL_GATEWAY_RECORD: an exchange was not saved" in caplog.text
