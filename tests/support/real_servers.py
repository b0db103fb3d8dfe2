"""Start real Ollama, llama-server and vLLM on loopback, serving the scripted model.

Each is a context manager that yields a `RealServer` and stops it afterwards. `scripts` adds cues to
the model (see `scripted_model`), and `port` lets a test restart a server where the last one was.
Ollama and llama-server are installed on first use. If that or their start fails, the test is
skipped, or fails when CI is set.
"""

import functools
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pytest
from rich.console import Console

from gateway_model.cli.embedded import embedded_ollama
from gateway_model.cli.embedded.install import Package
from gateway_model.cli.embedded.ollama import ollama_package, serve_ollama
from gateway_model.cli.embedded.process import (
    LOOPBACK,
    ServerProcess,
    free_port,
    loopback_client,
    serve,
)
from gateway_model.cli.terminal import CommandError
from tests.support.scripted_model import CONTEXT, MODELFILE, write_model

LLAMA_CPP = Package("llama.cpp", "9222", ("cpu", ""))
GRANITE = "ibm-granite/granite-4.0-350m"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEMPLATE_WITHOUT_TOOLS = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
MODELFILE_WITHOUT_TOOLS = '''\
FROM ./scripted.gguf
PARAMETER num_thread 1
TEMPLATE """{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
'''
VLLM_PARSERS = [
    "--enable-auto-tool-choice",
    "--tool-call-parser=hermes",
    "--reasoning-parser=qwen3",
]


@dataclass
class RealServer:
    """A running server. `process` is None for one that the tests did not start."""

    provider: Literal["ollama", "llamacpp", "vllm", "lmstudio"]
    url: str
    model: str
    process: ServerProcess | None = None

    @property
    def port(self) -> int:
        return int(self.url.rpartition(":")[2])

    def log(self) -> str:
        return self._own_process().log()

    def stop(self) -> None:
        """Shut down in good order."""
        self._own_process().stop()

    def kill(self) -> None:
        """Die at once, runners and all, as in a crash."""
        self._own_process().kill()

    def _own_process(self) -> ServerProcess:
        assert self.process, f"the tests did not start the server at {self.url}"
        return self.process


@dataclass(kw_only=True)
class RealOllama(RealServer):
    program: str
    folder: Path

    def create(self, name: str, modelfile: str) -> str:
        """Add a model and return its name. It can be `FROM scripted` or `FROM ./scripted.gguf`."""
        path = self.folder / "Modelfile"
        path.write_text(modelfile, encoding="utf-8", newline="\n")
        done = subprocess.run(
            [self.program, "create", name, "--file", path],
            env=_environment(self.folder) | {"OLLAMA_HOST": self.url},
            capture_output=True,
            encoding="utf-8",
            check=False,
        )
        if done.returncode:
            raise self._own_process().failure(f"could not create {name}: {done.stderr[-500:]}")
        return name

    def create_smollm2(self) -> str:
        """Add SmolLM2-135M-Instruct, a real but tiny chat model, and return its name."""
        return self.create("smollm2", f"{_imported_modelfile(SMOLLM2)}\nPARAMETER num_thread 1\n")

    def create_granite(self) -> str:
        """Add granite-4.0-350m, a real model that calls tools, and return its name."""
        return self.create("granite", f"{_imported_modelfile(GRANITE)}\nPARAMETER num_thread 1\n")

    def runner_loads(self) -> int:
        """How many times the server has loaded a model, reloads included."""
        return self.log().count('msg="loaded runners"')


def _environment(home: Path) -> dict[str, str]:
    """This process's environment, without the user's own server settings."""
    settings = ("OLLAMA_", "LLAMA_", "VLLM_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(settings)}
    return kept | {
        "HOME": str(home),
        "USERPROFILE": str(home),
        "DO_NOT_TRACK": "1",
        "HF_HUB_OFFLINE": "1",
        "OMP_NUM_THREADS": "1",
    }


@contextmanager
def required_in_ci() -> Iterator[None]:
    """Skip the test if a server or model can't be set up; in CI, fail it."""
    try:
        yield
    except CommandError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


@functools.cache
def _imported_modelfile(model: str) -> str:
    with (
        required_in_ci(),
        embedded_ollama(model, console=Console(quiet=True)) as server,
        loopback_client(server.url) as client,
    ):
        return client.post("/api/show", json={"model": server.model}).json()["modelfile"]


def smollm2_gguf() -> Path:
    """SmolLM2-135M-Instruct as Ollama converted it, for `llama_server(gguf=...)`."""
    return Path(re.findall("^FROM (.+)", _imported_modelfile(SMOLLM2), re.MULTILINE)[0])


@contextmanager
def _scripted_folder(scripts: Mapping[str, str] | None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="gateway-server-") as name:
        write_model(Path(name), scripts)
        yield Path(name)


@contextmanager
def ollama(
    *,
    env: Mapping[str, str] | None = None,
    port: int | None = None,
    tools: bool = True,
    scripts: Mapping[str, str] | None = None,
) -> Iterator[RealOllama]:
    """Ollama on its default settings plus `env`. Without `tools`, the template has none."""
    with _scripted_folder(scripts) as folder, ExitStack() as stack:
        with required_in_ci():
            program = ollama_package(gpu=False).program("ollama")
            environment = {**_environment(folder), **(env or {})}
            process = stack.enter_context(serve_ollama(program, folder, environment, port))
            server = RealOllama(
                "ollama", process.url, "scripted", process, program=program, folder=folder
            )
            server.create("scripted", MODELFILE if tools else MODELFILE_WITHOUT_TOOLS)
        yield server


@contextmanager
def llama_server(
    *,
    window: int = CONTEXT,
    args: Sequence[str] = (),
    port: int | None = None,
    tools: bool = True,
    scripts: Mapping[str, str] | None = None,
    gguf: Path | None = None,
    model: str = "scripted",
) -> Iterator[RealServer]:
    """llama-server, serving the scripted model or `gguf` under the name `model`."""
    port = port or free_port()
    with _scripted_folder(scripts) as folder, ExitStack() as stack:
        with required_in_ci():
            command = [LLAMA_CPP.program("llama-server"), "--offline", "--no-ui", "--threads", "1"]
            command += ["--host", LOOPBACK, "--port", str(port), "--ctx-size", str(window)]
            command += ["--model", str(gguf or folder / "scripted.gguf"), "--alias", model]
            command += [] if tools else ["--chat-template", TEMPLATE_WITHOUT_TOOLS]
            env = _environment(folder)
            process = stack.enter_context(
                serve("llama-server", [*command, *args], env, port=port, ready="/health")
            )
        yield RealServer("llamacpp", process.url, model, process)


@contextmanager
def vllm(
    *,
    window: int = CONTEXT,
    parsers: bool = True,
    args: Sequence[str] = (),
    port: int | None = None,
    scripts: Mapping[str, str] | None = None,
) -> Iterator[RealServer]:
    """vLLM, from the Python that GATEWAY_TEST_VLLM_PYTHON names. It never skips.

    With `parsers`, untagged text counts as reasoning unless the request turns thinking off.
    """
    python = os.environ.get("GATEWAY_TEST_VLLM_PYTHON", "")
    if not Path(python).is_file():
        pytest.fail(
            f"GATEWAY_TEST_VLLM_PYTHON is {python!r}. Set it to the path of a Python that has "
            "vLLM installed, or leave out the tests marked vllm.",
            pytrace=False,
        )
    port = port or free_port()
    with _scripted_folder(scripts) as folder:
        command = [python, "-m", "vllm.entrypoints.openai.api_server", "--enforce-eager"]
        command += ["--host", LOOPBACK, "--port", str(port), "--max-model-len", str(window)]
        command += ["--model", str(folder / "hf"), "--served-model-name", "scripted"]
        command += [*(VLLM_PARSERS if parsers else ()), *args]
        env = _environment(folder) | {
            "VLLM_NO_USAGE_STATS": "1",
            "VLLM_HOST_IP": LOOPBACK,
            "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
            "VLLM_CPU_KVCACHE_SPACE": "1",
            "VLLM_CPU_OMP_THREADS_BIND": "nobind",
        }
        with serve("vLLM", command, env, port=port, ready="/health", timeout=280) as process:
            yield RealServer("vllm", process.url, "scripted", process)
