"""Awkward replies, and the message that each must become however it is asked for and cut up.

The cases are synthetic and model-labelled, each shaped after the public report that it cites.
`expect` holds only what a case decides.
"""

import copy
import json
from pathlib import Path

import httpx
import pytest
from langchain_core import exceptions

from tests.support.recordings import load, observe, serving
from tests.support.styles import STYLES

CASES = sorted(Path(__file__).with_name("cases").glob("*.json"))
ERRORS = {
    "context_overflow": exceptions.ContextOverflowError,
    "model_not_found": exceptions.ModelNotFoundError,
    "auth": exceptions.ModelAuthenticationError,
    "any": exceptions.ModelError,
}
PATHS = {
    **{name: (ask, {}) for name, ask in STYLES.items()},
    "v1-invoke": (STYLES["invoke"], {"output_version": "v1"}),
    "v1-stream": (STYLES["stream"], {"output_version": "v1"}),
    "v3": (lambda model, prompt: model.stream_events(prompt, version="v3").output, {}),
}

pytestmark = pytest.mark.filterwarnings("ignore::langchain_core._api.LangChainBetaWarning")


def model_for(case, **settings):
    native = case["provider"] == "ollama"

    def answer(request):
        if "stream" not in case or ("whole" in case and not request["stream"]):
            return httpx.Response(case["status"], json=case["whole"])
        lines = (e if isinstance(e, str) else json.dumps(e) for e in case["stream"])
        frame, kind = (
            ("{}\n", "application/x-ndjson") if native else ("data: {}\n\n", "text/event-stream")
        )
        return httpx.Response(
            200, headers={"content-type": kind}, content="".join(map(frame.format, lines))
        )

    route = "/api/chat" if native else "/v1/chat/completions"
    model = serving(route, answer, model=case["model"], provider=case["provider"], **settings)
    return model.bind_tools(case["tools"]) if case["tools"] else model


def check(case, ask, **settings):
    model, expect = model_for(case, **settings), dict(case["expect"])
    if "error" in expect:
        with pytest.raises(ERRORS[expect["error"]]) as raised:
            ask(model, "Go on.")
        assert expect.get("mentions", "") in str(raised.value)
        return
    message = ask(model, "Go on.")
    assert expect.pop("usage", {}).items() <= message.usage_metadata.items()
    assert {key: observe(message)[key] for key in expect} == expect
    assert len({call["id"] for call in message.tool_calls} - {None, ""}) == len(message.tool_calls)


def text_part(event):
    if not isinstance(event, dict) or event.get("done"):
        return None
    choice = (event.get("choices") or [{}])[0]
    part = event.get("message") or choice.get("delta") or {}
    only_text = {key for key, value in part.items() if value} - {"role"} == {"content"}
    only_text = only_text and isinstance(part["content"], str)
    return part if only_text and not choice.get("finish_reason") else None


def by_character(events):
    for event in events:
        if (part := text_part(event)) is None:
            yield event
            continue
        for character in part["content"]:
            piece = copy.deepcopy(event)
            text_part(piece)["content"] = character
            yield piece


def test_every_case_is_here():
    assert len(CASES) >= 72


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("file", CASES, ids=lambda file: file.stem)
def test_case(file, path):
    ask, settings = PATHS[path]
    check(load(file), ask, **settings)


@pytest.mark.parametrize("file", [f for f in CASES if "stream" in load(f)], ids=lambda f: f.stem)
def test_case_one_character_at_a_time(file):
    case = load(file)
    check({**case, "stream": list(by_character(case["stream"]))}, STYLES["stream"])
