"""What a terminal shows during a run."""

import io
import re

import pytest
from rich.cells import cell_len
from rich.console import Console

from gateway_model.cli.live import LiveView
from gateway_model.lanes.events import LaneEvent
from gateway_model.lanes.identity import Lane
from tests.support.fake_replies import Say

HOSTILE = "[/x]:smile:\x1b]0;t\x07\x9b"
SHOWN = r"[/x]:smile:\x1b]0;t\x07\x9b"


@pytest.fixture
def watch(command, fake, monkeypatch):
    def watch(columns):
        for name, value in {"TTY_COMPATIBLE": "1", "TERM": "xterm", "COLUMNS": columns}.items():
            monkeypatch.setenv(name, str(value))
        task = ("task", {"description": HOSTILE, "subagent_type": "general-purpose"})
        fake.reply(
            Say(reasoning="Let me delegate.", calls=[task], input_tokens=1_000),
            Say(HOSTILE, calls=[("read_file", {"file_path": HOSTILE})], input_tokens=200),
            Say("你好" * 50, input_tokens=30),
            Say(HOSTILE, input_tokens=4_000),
        )
        return command("run", "Go.", "--base-url", fake.url).stdout

    return watch


def without_styles(output):
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", output)


def test_reasoning_calls_panels_and_totals(watch):
    output = watch(120)
    assert "\x1b[2;3mLet me delegate." in output
    text = without_styles(output)
    assert f"general-purpose 1: {SHOWN}" in text
    assert "→ read_file" in text
    assert f"{SHOWN}\n" in text
    assert not re.search("[\x1b\x07\x9b]", text)
    rows = r"main +2 +5,000 .*\ngeneral-purpose 1 +2 +230 .*\ntotal +4 +5,230 "
    assert re.search(rows, text)


def test_a_narrow_terminal_keeps_the_numbers_whole(watch):
    text = without_styles(watch(36))
    assert max(map(cell_len, re.split("[\r\n]", text))) <= 36
    assert "5,230" in text


@pytest.mark.parametrize("token", ["word ", "line\n", "xxxxx"])
def test_a_frame_does_not_grow_with_the_run_and_no_text_is_lost(token):
    screen = Console(file=io.StringIO(), width=80, height=24)
    lanes = [Lane(), *(Lane(str(number), "helper", "main") for number in range(12))]
    with LiveView(screen, "") as view:
        for lane in lanes:
            view.show(LaneEvent("lane_start", lane))
        for _ in range(1_000):
            for lane in lanes[:2]:
                view.show(LaneEvent("text", lane, token))
        assert len(screen.render_lines(view)) <= 24 + 8
        assert "and 5 more" in "".join(segment.text for segment in screen.render(view))
    main_text = re.sub(r"(?m)^[│╭╰].*$|\s", "", screen.file.getvalue())
    assert main_text == token.strip() * 1_000
