"""The embedded server end to end: a real Ollama, fetching from mock hosts on loopback."""

import hashlib
import io
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from huggingface_hub import constants, hf_hub_url
from rich.console import Console

from gateway_model.cli.embedded import embedded_ollama
from gateway_model.cli.embedded.ollama import ollama_package
from gateway_model.cli.embedded.process import loopback_client
from gateway_model.cli.embedded.store import ModelStore, Refusal
from gateway_model.cli.terminal import CommandError, plain
from tests.cli.embedded.mock_hosts import mock_host
from tests.support.real_servers import required_in_ci
from tests.support.scripted_model import write_model

pytestmark = pytest.mark.live

QUIET = Console(quiet=True)
HELLO = "Hello from the scripted model."


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """A cache that has Ollama but no model."""
    package = ollama_package(gpu=True)
    with required_in_ci():
        package.install()
    folder = tmp_path / "my cache é"
    folder.mkdir()
    (folder / "programs").symlink_to(package.prefix.parent, target_is_directory=True)
    monkeypatch.setenv("LOCAL_GATEWAY_CACHE", str(folder))
    return folder


@pytest.fixture
def host(cache, monkeypatch):
    with mock_host() as host:
        # Both are worked out from HF_ENDPOINT at import.
        for name in ("HUGGINGFACE_CO_URL_TEMPLATE", "ENDPOINT"):
            mocked = getattr(constants, name).replace(constants.ENDPOINT, f"http://{host.address}")
            monkeypatch.setattr(constants, name, mocked)
        assert hf_hub_url("Ann/Tiny", "config.json").startswith(f"http://{host.address}/")
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        yield host


@pytest.fixture
def files(tmp_path):
    """The scripted model as a Hugging Face repository."""
    write_model(tmp_path)
    return {file.name: file.read_bytes() for file in (tmp_path / "hf").iterdir()}


def answer(server):
    body = {"model": server.model, "messages": [{"role": "user", "content": "Hi"}], "stream": False}
    body["options"] = {"num_predict": 50, "num_thread": 1}
    with loopback_client(server.url, timeout=120) as client:
        response = client.post("/api/chat", json=body)
    assert response.is_success, response.text
    return response.json()["message"]["content"]


def failure(model):
    with pytest.raises(CommandError) as raised, embedded_ollama(model, console=QUIET):
        pass
    return plain(str(raised.value))


def test_a_hub_model_is_imported_once_from_the_files_it_needs(host, files, cache):
    host.add_hub_model("Ann/Tiny", files | {"onnx/model.onnx": b"x", "pytorch_model.bin": b"x"})
    blobs, weights = cache / "ollama/models/blobs", files["model.safetensors"]
    blobs.mkdir(parents=True)
    # As a run that was killed while converting leaves them.
    (blobs / f"sha256-{hashlib.sha256(weights).hexdigest()}").write_bytes(weights)
    with embedded_ollama("Ann/Tiny", console=QUIET) as server:
        assert (server.model, answer(server)) == ("Ann/Tiny", HELLO)
    assert host.downloaded() == set(files)
    kept = [file.read_bytes() for file in (cache / "ollama").rglob("*") if file.is_file()]
    assert weights not in kept

    host.requests.clear()
    second = io.StringIO()
    with embedded_ollama("Ann/Tiny", console=Console(file=second)) as server:
        assert answer(server) == HELLO
    assert (host.requests, second.getvalue()) == ([], "")


def test_two_runs_at_once_share_one_download(host, files):
    host.add_hub_model("Ann/Tiny", files)

    def run(_):
        with embedded_ollama("Ann/Tiny", console=Console(quiet=True)) as server:
            return answer(server)

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(run, range(2))) == [HELLO, HELLO]
    assert host.requests.count("/api/models/Ann/Tiny") == 1


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        ("config.json", {"architectures": ["Qwen3ForCausalLM"]}, "converter for Qwen3ForCausalLM"),
        ("config.json", {"architectures": ["\x1b[2J\x85"]}, r"converter for \x1b[2J\x85"),
        ("config.json", {"architectures": []}, "no converter"),
        ("config.json", {"quantization_config": {"bits": 4}}, "already quantized"),
        ("tokenizer_config.json", {"chat_template": None}, "not a chat model"),
        ("tokenizer_config.json", {"chat_template": "Q: {{ x }}"}, "unknown kind"),
    ],
)
def test_an_unusable_model_is_refused_before_its_weights(host, files, name, change, reason):
    files[name] = json.dumps(json.loads(files[name]) | change).encode()
    host.add_hub_model("Ann/Tiny", files)
    assert reason in failure("Ann/Tiny")
    assert host.downloaded() == {"config.json", "tokenizer_config.json"}


def test_a_failed_conversion_is_not_taken_for_a_model(host, files, cache):
    host.add_hub_model("Ann/Tiny", files | {"tokenizer.json": b"{"})
    assert "can't import Ann/Tiny" in failure("Ann/Tiny")
    host.add_hub_model("Ann/Tiny", files)
    next(cache.rglob("tokenizer.json")).unlink()
    with embedded_ollama("Ann/Tiny", console=QUIET) as server:
        assert answer(server) == HELLO


def test_shards_and_a_template_in_its_own_file(host, files):
    settings = json.loads(files["tokenizer_config.json"])
    files["chat_template.jinja"] = settings.pop("chat_template").encode()
    files["tokenizer_config.json"] = json.dumps(settings).encode()
    files["model-00001-of-00001.safetensors"] = files.pop("model.safetensors")
    host.add_hub_model("Ann/Tiny", files | {"consolidated.safetensors": b"x"})
    with embedded_ollama("Ann/Tiny", console=QUIET) as server:
        assert answer(server) == HELLO
    assert host.downloaded() == set(files)


@pytest.mark.parametrize(
    ("status", "code", "advice"), [(403, "GatedRepo", "HF_TOKEN"), (400, "", "Ann/Tiny:latest")]
)
def test_a_hub_refusal_says_what_to_try(host, status, code, advice):
    host.routes["/api/models/Ann/Tiny"] = status, {"X-Error-Code": code}, b""
    assert advice in failure("Ann/Tiny")


def test_other_owner_and_model_names_go_to_ollama(host, monkeypatch):
    def refuse(self, name, console, plain_http):
        raise Refusal(f"no <{name}>")

    monkeypatch.setattr(ModelStore, "pull", refuse)
    host.add_hub_model("Ann/Tiny-GGUF", {"tiny.Q4_K_M.gguf": b"x"})
    assert "no <hf.co/Ann/Tiny-GGUF>" in failure("Ann/Tiny-GGUF")
    assert "no <ann/tiny>" in failure("ann/tiny")


def test_a_registry_model_is_pulled_once(host, files, tmp_path):
    gguf = (tmp_path / "scripted.gguf").read_bytes()
    host.add_registry_model("ann/tiny", gguf, b"{{ .Prompt }}\n")
    name, terminal = f"http://{host.address}/ann/tiny", io.StringIO()
    with embedded_ollama(name, console=Console(file=terminal, force_terminal=True)) as server:
        assert answer(server) == HELLO
    assert "kB" in terminal.getvalue()
    host.requests.clear()
    with embedded_ollama(name, console=QUIET) as server:
        assert answer(server) == HELLO
    assert host.requests == []


def test_a_registry_refusal_stays_text(host):
    host.routes["/v2/ann/tiny/manifests/latest"] = 412, {}, "Too old \x1b[2J\x85.".encode()
    message = failure(f"http://{host.address}/ann/tiny")
    assert r"Too old \x1b[2J\x85." in message
    assert "Check the network" in message


def test_the_users_own_ollama_settings_are_not_used(host, files, tmp_path, monkeypatch):
    host.add_hub_model("Ann/Tiny", files)
    home = tmp_path / "home"
    home.mkdir()
    for name in ("HOME", "USERPROFILE", "OLLAMA_MODELS"):
        monkeypatch.setenv(name, str(home))
    monkeypatch.setenv("OLLAMA_HOST", host.address)
    monkeypatch.setenv("OLLAMA_ORIGINS", "*")
    with (
        embedded_ollama("Ann/Tiny", console=QUIET) as server,
        loopback_client(server.url) as client,
    ):
        assert client.get("/api/status").json()["cloud"]["disabled"]
        assert client.get("/api/tags", headers={"Origin": "https://a.example"}).status_code == 403
    assert list(home.iterdir()) == []


OWNER = """
import signal, sys
from rich.console import Console
from gateway_model.cli.embedded import embedded_ollama
from gateway_model.cli.embedded.process import loopback_client

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
with embedded_ollama("Ann/Tiny", console=Console(quiet=True)) as server:
    loopback_client(server.url).post("/api/chat", json={"model": server.model})
    print("loaded", flush=True)
    sys.stdin.read()
"""


def living_processes():
    """The parent of each process that is not a zombie."""
    table = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,stat="], text=True)
    rows = map(str.split, table.splitlines())
    return {int(pid): int(parent) for pid, parent, state in rows if not state.startswith("Z")}


@pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")
@pytest.mark.parametrize("ending", [None, "SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_the_server_and_its_runner_end_with_their_owner(host, files, ending):
    host.add_hub_model("Ann/Tiny", files)
    with embedded_ollama("Ann/Tiny", console=QUIET):
        pass
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", OWNER], start_new_session=True, **pipes) as owner:
        assert owner.stdout.readline() == b"loaded\n"
        parents = living_processes()
        children = {pid for pid in parents if parents[pid] == owner.pid}
        runners = {pid for pid in parents if parents[pid] in children}
        assert runners
        if ending:
            os.killpg(owner.pid, getattr(signal, ending))
            owner.wait()
    deadline = time.monotonic() + 30
    while left := (children | runners) & living_processes().keys():
        assert time.monotonic() < deadline, left
        time.sleep(0.05)


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "filelock", None)
    monkeypatch.delitem(sys.modules, "gateway_model.cli.embedded.fetch", raising=False)
    assert 'pip install ".[embedded]"' in failure("qwen3")


def test_an_unusable_cache_folder_says_what_to_set(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("LOCAL_GATEWAY_CACHE", str(tmp_path / "file"))
    assert "Set LOCAL_GATEWAY_CACHE" in failure("qwen3")
