"""Fixtures for every test: an isolated environment, a fake server and the real ones.

Support modules are imported where they are used, so a test loads only what it needs. The real
servers here are shared by the session: a test that stops or reconfigures one starts its own.
"""

import os
import signal
import socket

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None)
settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C ignored, and the tests of Ctrl-C would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

USER_SETTINGS = ("LOCAL_GATEWAY_", "OLLAMA_HOST", "LANGSMITH_", "LANGCHAIN_TRACING")


@pytest.fixture(scope="session", autouse=True)
def _isolated_environment(tmp_path_factory):
    """Keep tests from the user's servers and from LangSmith: discovery finds one closed port."""
    with pytest.MonkeyPatch.context() as patch, socket.socket() as closed:
        for name in list(os.environ):
            if name.startswith(USER_SETTINGS) and name != "LOCAL_GATEWAY_CACHE":
                patch.delenv(name)
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        closed.bind(("127.0.0.1", 0))
        patch.setenv("LOCAL_GATEWAY_PORTS", str(closed.getsockname()[1]))
        yield


@pytest.fixture
def fake():
    from tests.support.fake_server import FakeServer

    with FakeServer() as server:
        yield server


@pytest.fixture(scope="session")
def ollama_server():
    from tests.support.real_servers import ollama

    with ollama() as server:
        yield server


@pytest.fixture(scope="session")
def llamacpp_server():
    from tests.support.real_servers import llama_server

    with llama_server() as server:
        yield server


@pytest.fixture(scope="session")
def vllm_server():
    """vLLM is slow to start, so GATEWAY_TEST_VLLM_URL may name one that serves `scripted`."""
    from tests.support.real_servers import RealServer, vllm

    if url := os.environ.get("GATEWAY_TEST_VLLM_URL"):
        yield RealServer("vllm", url.rstrip("/").removesuffix("/v1"), "scripted")
    else:
        with vllm() as server:
            yield server


@pytest.fixture(
    params=[
        pytest.param("ollama", marks=pytest.mark.live),
        pytest.param("llamacpp", marks=pytest.mark.live),
        pytest.param("vllm", marks=[pytest.mark.live, pytest.mark.vllm]),
    ]
)
def real_server(request):
    """Each of the three real servers in turn."""
    return request.getfixturevalue(f"{request.param}_server")
