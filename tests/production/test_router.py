"""Two real vLLM replicas behind vllm-router. Each replica's model answers with its own name."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from gateway_model import LocalGatewayChatModel
from gateway_model.cli.embedded.process import LOOPBACK, free_port, serve
from tests.support.real_servers import vllm
from tests.support.scripted_model import CONTEXT

pytestmark = [pytest.mark.live, pytest.mark.vllm, pytest.mark.timeout(900)]

CONVERSATIONS = [f"conversation-{number}" for number in range(24)]


def router(replicas):
    program = Path(os.environ["GATEWAY_TEST_VLLM_PYTHON"]).with_name("vllm-router")
    port = free_port()
    command = [str(program), "--host", LOOPBACK, "--port", str(port), "--policy", "consistent_hash"]
    command += ["--prometheus-host", LOOPBACK, "--prometheus-port", str(free_port())]
    command += ["--worker-urls", *(replica.url for replica in replicas)]
    return serve("vllm-router", command, os.environ, port=port, ready="/health")


def who_answers(model, conversation, turn):
    prompt, config = f"Turn {turn}. [who]", {"metadata": {"thread_id": conversation}}
    if turn % 2:
        return "".join(chunk.text for chunk in model.stream(prompt, config))
    return model.invoke(prompt, config).text


def test_conversations_stay_on_a_replica_and_outlive_it():
    with ExitStack() as stack:
        replicas = {
            name: stack.enter_context(vllm(scripts={"[who]": name})) for name in ("East", "West")
        }
        url = stack.enter_context(router(replicas.values())).url
        model = LocalGatewayChatModel(model="scripted", base_url=url, reasoning=False, max_tokens=9)
        threads = stack.enter_context(ThreadPoolExecutor(4))

        def talk(conversation):
            return {who_answers(model, conversation, turn) for turn in range(4)}

        before = list(threads.map(talk, CONVERSATIONS))
        assert model.server.adapter.name == "vllm"
        assert model.profile["max_input_tokens"] == CONTEXT
        assert all(len(names) == 1 for names in before)
        assert set().union(*before) == {"East", "West"}

        replicas["East"].kill()
        assert list(threads.map(talk, CONVERSATIONS)) == [{"West"}] * len(CONVERSATIONS)
        newcomer = LocalGatewayChatModel(model="scripted", base_url=url, reasoning=False)
        assert who_answers(newcomer, "another", 0) == "West"
        assert newcomer.profile["max_input_tokens"] == CONTEXT
