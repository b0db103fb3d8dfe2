"""LM Studio, on synthetic exchanges that follow its documentation and bug tracker."""

import pytest
from langchain_core.exceptions import ContextOverflowError, ModelAPIError, ModelNotFoundError

from tests.support.fake_replies import SSE, Raw, Say, error, json_reply
from tests.support.fake_server import FakeServer
from tests.support.styles import every_style


@pytest.fixture
def studio():
    with FakeServer("lmstudio", "qwen/qwen3-8b", window=4_096) as server:
        yield server


@every_style
def test_another_model_never_answers_in_its_place(studio, ask):
    studio.default = lambda request: Say("Hi.").render({**request, "model": "gemma"}, native=False)
    with pytest.raises(ModelNotFoundError, match="gemma"):
        ask(studio.chat_model(), "hi")


@pytest.mark.parametrize("declared", [None, 16_384])
def test_a_model_that_is_loaded_on_demand_settles_its_window_on_that_call(studio, declared):
    unloaded = {"key": studio.model, "max_context_length": 16_384, "loaded_instances": []}
    studio.routes["/api/v1/models"] = {"models": [unloaded, {"key": "e", "type": "embedding"}]}
    model = studio.chat_model(context_window=declared)
    assert model.profile["max_input_tokens"] == 16_384
    studio.reply(lambda _: studio.routes.clear() or Say("Hi.", input_tokens=3_000))
    with pytest.raises(ContextOverflowError, match="4096"):
        model.invoke("word " * 6_000)
    assert model.profile["max_input_tokens"] == 4_096


def test_an_older_build_is_read_from_its_older_route(studio):
    row = {"id": studio.model, "type": "vlm", "state": "loaded", "loaded_context_length": 8_192}
    studio.routes |= {"/api/v1/models": error(404, "No."), "/api/v0/models": {"data": [row]}}
    profile = studio.chat_model().profile
    assert (profile["max_input_tokens"], profile["image_inputs"]) == (8_192, True)


def test_a_prompt_that_cannot_fit_is_not_sent(studio):
    with pytest.raises(ContextOverflowError, match="4096"):
        studio.chat_model().invoke("word " * 5_000)
    assert not studio.chats


def test_a_trimmed_prompt_shows_in_the_count(studio):
    studio.reply(Say("Hi.", input_tokens=3_900), Say("Hi.", input_tokens=2_000))
    model = studio.chat_model()
    assert model.invoke("word " * 3_800).text == "Hi."
    with pytest.raises(ContextOverflowError):
        model.invoke("word " * 3_800)


def test_an_empty_success_for_a_long_prompt_is_an_overflow(studio):
    studio.reply({"choices": [{"message": {"content": ""}, "finish_reason": "stop"}]})
    with pytest.raises(ContextOverflowError):
        studio.chat_model().invoke("word " * 3_800)


def test_an_error_event_inside_a_200(studio):
    frame = 'event: error\ndata: {"error": {"message": "The prompt is too long."}}\n\n'
    with pytest.raises(ContextOverflowError):
        list(studio.reply(Raw([frame], content_type=SSE)).chat_model().stream("hi"))


def test_json_filed_under_reasoning_is_the_answer(studio):
    studio.default = Say(reasoning='{"answer": 4}')
    structured = studio.chat_model().with_structured_output(method="json_mode")
    assert structured.invoke("hi") == list(structured.stream("hi"))[-1] == {"answer": 4}
    assert [chat["response_format"]["type"] for chat in studio.chats] == ["json_schema"] * 2


def test_a_copy_loaded_under_another_name_has_its_own_window(studio):
    windows = {studio.model: 16_384, "short": 4_096, "long": 65_536}
    instances = [{"id": name, "config": {"context_length": n}} for name, n in windows.items()]
    row = {"key": studio.model, "loaded_instances": instances}
    studio.routes["/api/v1/models"] = {"models": [row]}
    for name, window in windows.items():
        model = studio.chat_model(model=name)
        assert (model.invoke("hi").text, model.profile["max_input_tokens"]) == ("Hello.", window)


@pytest.mark.parametrize(
    "said",
    [
        "Model unloaded.",
        "Model is unloaded.",
        "Model was unloaded while the request was still in queue..",
        'Failed to load model "qwen/qwen3-8b". Error: Operation canceled.',
        "The model has crashed without additional information. (Exit code: 5)",
        "Context size has been exceeded.",
    ],
)
def test_a_passing_400_is_retried_and_then_fails_over(studio, fake, said):
    refusal = json_reply({"error": said}, 400)
    assert studio.reply(refusal).chat_model().invoke("hi").text == "Hello."
    model = studio.reply(refusal).chat_model(max_retries=0, fallbacks=[fake.chat_model()])
    assert model.invoke("hi").response_metadata["base_url"] == fake.url


def test_a_full_shared_window_is_an_overflow_only_for_a_prompt_that_fills_it(studio):
    studio.default = json_reply({"error": "Context size has been exceeded."}, 400)
    model = studio.chat_model(max_retries=0)
    with pytest.raises(ModelAPIError, match="max_concurrency"):
        model.invoke("hi")
    with pytest.raises(ContextOverflowError):
        model.invoke("word " * 3_000)


@pytest.mark.parametrize(("asked", "sent"), [("max", "xhigh"), ("low", "low"), (False, "none")])
def test_efforts_end_at_xhigh(studio, asked, sent):
    studio.chat_model(reasoning=asked).invoke("hi")
    assert studio.chats[0]["reasoning_effort"] == sent


@pytest.mark.parametrize(("default", "thinks"), [("off", False), ("on", True), ("low", True)])
def test_it_tells_whether_a_model_thinks_unasked(studio, default, thinks):
    row = {"key": studio.model, "capabilities": {"reasoning": {"default": default}}}
    studio.routes["/api/v1/models"] = {"models": [row]}
    assert studio.chat_model().server.info.thinks_by_default is thinks
