"""An event's JSON form."""

import json
from datetime import date
from uuid import UUID

import pytest
from deepagents import create_deep_agent
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langgraph.types import Interrupt

from gateway_model import Lane, LaneEvent
from tests.lanes.reading import Run
from tests.support.fake_replies import Say

LANE = {"id": "tools:1", "agent": "critic", "parent": "main", "task_call_id": "c0"}
RUN = "01234567-89ab-cdef-0123-456789abcdef"
CALL = {"id": "c1", "name": "ls", "args": {"path": "/"}}
USAGE = {"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}
ASKED = {"day": date(2025, 1, 2), "odds": float("nan"), "lock": object(), "raw": b"\xff"}
ASKED_AS_JSON = {"day": "2025-01-02", "odds": None, "lock": "object", "raw": "_w=="}


@pytest.mark.parametrize(
    ("kind", "details", "expected"),
    [
        ("lane_start", {}, {}),
        ("text", {"text": "a: b", "run_id": UUID(RUN)}, {"text": "a: b", "run_id": RUN}),
        ("discard", {"reasoning": "Hm."}, {"reasoning": "Hm."}),
        ("tool_call", {"call": {**CALL, "type": "tool_call"}}, {"call": CALL}),
        (
            "tool_result",
            {"result": ToolMessage("x", tool_call_id="c1", artifact=object())},
            {"result": {"id": "c1", "status": "success"}},
        ),
        ("usage", {"usage": USAGE, "source": "turn"}, {"usage": USAGE, "source": "turn"}),
        (
            "interrupt",
            {"interrupt": Interrupt(ASKED, id="i")},
            {"interrupt": {"id": "i", "value": ASKED_AS_JSON}},
        ),
        ("lane_end", {"outcome": "finished"}, {"outcome": "finished"}),
    ],
)
def test_each_kind(kind, details, expected):
    written = json.dumps(LaneEvent(kind, Lane(**LANE), **details).as_json(), allow_nan=False)
    assert json.loads(written) == {"kind": kind, "lane": LANE, "text": "", **expected}


@given(st.dictionaries(st.text(), st.text() | st.integers()))
def test_a_calls_arguments_stay_as_they_are(args):
    args |= {"half": "\ud83d", "\ud83d": 1}
    event = LaneEvent("tool_call", Lane(), call={**CALL, "args": args})
    assert event.as_json()["call"]["args"] == args


def test_an_error_gives_its_class_alone(fake):
    @tool
    def crash() -> None:
        """Fail."""
        raise OSError("postgres://admin:SECRET@db")

    fake.reply(Say(calls=[("crash", {})]))
    run = Run(is_async=False)
    with pytest.raises(OSError, match="SECRET"):
        run(create_deep_agent(model=fake.chat_model(), tools=[crash]))
    written = [event.as_json() for event in run.events]
    assert (written[-1]["outcome"], written[-1]["text"]) == ("failed", "OSError")
    assert "SECRET" not in json.dumps(written)
