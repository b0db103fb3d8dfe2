"""A server that reads less than it was sent, and one that only seems to."""

import random
import re

import pytest
from langchain_core.messages import SystemMessage

from gateway_model import InvalidRequestError, PromptTooLongError
from gateway_providers.estimate import fewest_tokens, most_tokens
from tests.support.fake_replies import Say
from tests.support.fake_server import FakeServer
from tests.support.styles import every_style

WINDOW = 32_768
RULES = SystemMessage("Always answer politely, briefly and in plain English. " * 20)


def count(text):
    """A tokenizer under which `words` take twice the fewest tokens that they could."""
    return len(re.findall(r" ?[a-z]{1,6}|\S", text))


def words(tokens, seed=0):
    letters = random.Random(seed).choices
    return " ".join("".join(letters("aeioustnr", k=10)) for _ in range(tokens // 2))


def studio_that(on_overflow):
    def answer(chat):
        tokens = sum(count(message["content"]) + 4 for message in chat["messages"]) + 30
        return Say("Read.", input_tokens=tokens) if tokens <= WINDOW else on_overflow(tokens)

    server = FakeServer("lmstudio", window=WINDOW)
    server.default = answer
    return server


OVERFLOWS = {
    "empty": lambda tokens: Say("", input_tokens=tokens),
    "54% dropped": lambda tokens: Say("Guess.", input_tokens=tokens * 46 // 100),
    "54% kept": lambda tokens: Say("Guess.", input_tokens=tokens * 54 // 100),
    "cut to fit": lambda tokens: Say("Guess.", input_tokens=WINDOW - 500),
}
every_overflow = pytest.mark.parametrize("overflow", OVERFLOWS.values(), ids=OVERFLOWS)


@every_style
@every_overflow
def test_a_first_prompt_that_overflows_is_an_error(ask, overflow):
    with studio_that(overflow) as server, pytest.raises(PromptTooLongError, match="32768"):
        ask(server.chat_model(), words(35_800))


@pytest.mark.parametrize("overflow", [*OVERFLOWS.values(), lambda _: Say("Hm.", input_tokens=900)])
def test_a_conversation_that_outgrows_the_window_is_an_error(overflow):
    with studio_that(overflow) as server:
        model, thread = server.chat_model(), [words(30_000)]
        thread += [model.invoke(thread), words(5_000, seed=1)]
        with pytest.raises(PromptTooLongError):
            model.invoke(thread)


def test_the_servers_last_count_saves_sending_what_cannot_fit():
    with studio_that(OVERFLOWS["empty"]) as server:
        model, thread = server.chat_model(), [words(30_000)]
        thread += [model.invoke(thread), words(8_000, seed=1)]
        with pytest.raises(PromptTooLongError):
            model.invoke(thread)
        assert len(server.chats) == 1
        assert model.invoke(thread[1:]).text == "Read."


@every_style
@pytest.mark.parametrize("tokens", [20_000, 32_200, 32_700])
def test_an_answer_to_a_prompt_that_fitted_is_kept_at_no_cost(ask, tokens):
    with studio_that(None) as server:
        assert ask(server.chat_model(), words(tokens)).text == "Read."
        assert len(server.chats) == 1


@pytest.mark.parametrize("uncached", [1.0, 0.4], ids=["all counted", "cache left out"])
def test_a_count_that_only_looks_low_is_cleared_by_a_sample(uncached):
    def answer(chat):
        tokens = len(chat["messages"][-1]["content"].split())
        return Say("Read.", input_tokens=int(tokens * (1 if "max_tokens" in chat else uncached)))

    with FakeServer("lmstudio", window=WINDOW) as server:
        server.default = answer
        assert server.chat_model().invoke(words(60_000)).text == "Read."
        assert [chat.get("max_tokens") for chat in server.chats] == [None, 1, 1]


def rendering(prompt):
    return {"_debug_info": {"rendered_template": prompt}}


def list_folder(path: str) -> str:
    """Show every entry of one folder."""


@every_style
def test_a_template_that_leaves_out_part_of_the_prompt_is_an_error(ask):
    with FakeServer("ollama") as server:
        model = server.chat_model().bind_tools([list_folder])
        model.invoke("hi")
        server.routes["render"] = rendering("What lies here?")
        for _ in range(2):
            with pytest.raises(InvalidRequestError, match="the tools and the system messages"):
                ask(model, [RULES, "What lies here?"])


def test_a_low_count_of_a_whole_prompt_is_looked_into_once():
    with FakeServer("llamacpp") as server:
        model = server.chat_model()
        model.invoke("hi")
        server.routes["/apply-template"] = {"prompt": f"{RULES.text} What lies here?"}
        server.requests.clear()
        replies = [model.invoke([RULES, "What lies here?"]) for _ in range(2)]
        assert [request.path for request in server.requests].count("/apply-template") == 1
        assert not any("prompt_undercounted" in reply.response_metadata for reply in replies)


def test_a_low_count_that_cannot_be_looked_into_is_reported(caplog):
    with FakeServer("openai-compatible") as server:
        model = server.chat_model()
        replies = [model.invoke(prompt) for prompt in ([RULES, "hi"], [RULES, "hi"], "hi")]
    flags = [reply.response_metadata.get("prompt_undercounted") for reply in replies]
    assert (flags, caplog.text.count("counted only 10 tokens")) == ([True, True, None], 1)


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("The harbour master writes every arrival into a ledger.", 10),
        ("def area(self):\n    return self.width * self.height\n", 12),
        ('{"id": 1042, "tags": ["new", "paid"]}', 16),
        ("2026-01-09T10:15:11Z INFO GET /api/v1/items 200", 22),
        ("今天天气很好。我们一起去公园散步。", 14),
        ("Мы идём гулять в парк.", 11),
    ],
)
def test_the_bounds_hold_for_a_real_tokenizer(text, tokens):
    """The counts are SmolLM3's, from llama-tokenize."""
    assert fewest_tokens(text) <= tokens <= most_tokens(text)


@pytest.mark.parametrize(
    "sentence",
    [
        "भारत सरकार ने किसानों के लिए नई योजना की घोषणा की ",
        "நான் இன்று பள்ளிக்கு செல்கிறேன் ",
        "ذَهَبَ الوَلَدُ إِلَى المَدْرَسَةِ ",
    ],
    ids=["Hindi", "Tamil", "Arabic"],
)
def test_a_word_with_vowel_signs_may_be_one_token(sentence):
    prompt = sentence * (30_000 // len(sentence.split()))
    with FakeServer("lmstudio", window=WINDOW) as server:
        server.default = lambda chat: Say(
            "Read.", input_tokens=len(chat["messages"][-1]["content"].split())
        )
        assert server.chat_model().invoke(prompt).text == "Read."


def test_a_prompt_that_fits_by_any_estimate_keeps_its_answer_when_no_sample_is_counted():
    with FakeServer("lmstudio", window=WINDOW) as server:
        server.reply(Say("Read.", input_tokens=9_000))
        assert server.chat_model().invoke("a tide " * 10_000).text == "Read."
