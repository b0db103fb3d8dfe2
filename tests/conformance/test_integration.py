"""LangChain's standard integration tests, on a real llama-server and a real Ollama.

The model is scripted to answer the suite's prompts, so what is tested is the path through each
server's own template, grammar and parsers, and not a model's skill. These cases skip:

- Images: the scripted model reads only text, so they run in `test_requests.py`.
- Audio and PDFs: only text and images can be sent.
- `test_stream_time`: it times a replayed cassette, and speed is measured in `benchmarks/`.
"""

import pytest
from langchain_tests.integration_tests import ChatModelIntegrationTests

from gateway_model import LocalGatewayChatModel
from tests.support.real_servers import llama_server, ollama
from tests.support.scripted_model import NO_CUE, call, think
from tests.support.styles import STYLES

pytestmark = pytest.mark.live

SECOND_NAME = "understudy"
MAGIC_CALL = call("magic_function", 'input|": |3|}')
SETUP = '{"|setup|": "Why| do| cats| purr?'
JOKE = SETUP + '|", "|punchline|": "They| feel| feline|."}'


def customer_call(name):
    return call("unicode_customer", f'customer_name|": "{name}|", "|description|": "A firm"}}')


REPLIES = {
    NO_CUE: "Hello| there|!",
    "magic_function(3)": MAGIC_CALL,
    "Hello!": MAGIC_CALL,
    "magic_function_no_args()": (
        '<tool_call>|\n{"|name|": "magic_function_no_args|", "arguments|": {}|}\n|</tool_call>'
    ),
    "Pirate greeting": call("greeting_generator", 'answer_style|": "|pirate|"}'),
    "What is 3 + 4": call("my_adder_tool", 'a|": 3|, "b|": 4|}'),
    "weather in San Francisco": call("get_weather", 'location|": "|San| Francisco|"}'),
    "(Hello Group)": customer_call("你好|啊|集团"),
    "(Hello Corporation)": customer_call("こんにちは|株式会社"),
    "joke about cats": JOKE,
    "no punchline": SETUP + '|"}',
}
SCRIPTS = {cue: think("Let| me| see") + reply for cue, reply in REPLIES.items()}


class OnRealServer(ChatModelIntegrationTests):
    """A subclass gives the fixture `server`, which serves SCRIPTS under two names."""

    chat_model_class = LocalGatewayChatModel
    model_override_value = SECOND_NAME
    supports_json_mode = True
    supports_anthropic_inputs = True
    usage_details = ("reasoning_output", "cache_read_input")

    @pytest.fixture(autouse=True)
    def _use_server(self, server):
        # A grammar takes the model off its script, where the sampler would pick by chance.
        self.params = {"model": server.model, "base_url": server.url, "seed": 1}

    @property
    def chat_model_params(self):
        return self.params

    @property
    def supported_usage_metadata_details(self):
        return {"invoke": self.usage_details, "stream": self.usage_details}

    def ask(self, prompt, stream):
        model = self.chat_model_class(**self.chat_model_params)
        return STYLES["stream" if stream else "invoke"](model, prompt)

    def invoke_with_reasoning_output(self, *, stream=False):
        message = self.ask("[think]", stream)
        assert message.usage_metadata["output_token_details"]["reasoning"] > 0
        return message

    def invoke_with_cache_read_input(self, *, stream=False):
        prompt = "The same prompt twice."
        self.ask(prompt, stream)
        message = self.ask(prompt, stream)
        assert message.usage_metadata["input_token_details"]["cache_read"] > 0
        return message


class TestLlamaServer(OnRealServer):
    @pytest.fixture(scope="class")
    @classmethod
    def server(cls):
        with llama_server(scripts=SCRIPTS, model=f"scripted,{SECOND_NAME}") as server:
            server.model = "scripted"
            yield server


class TestOllama(OnRealServer):
    usage_details = ("reasoning_output",)  # Ollama 0.24.0 does not report cached tokens.

    @pytest.fixture(scope="class")
    @classmethod
    def server(cls):
        with ollama(scripts=SCRIPTS) as server:
            server.create(SECOND_NAME, f"FROM {server.model}")
            yield server
