"""Choose a build of Ollama, and serve it on loopback apart from any Ollama that the user has."""

import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from rich.console import Console

from gateway_model.cli.embedded.install import Package, cache_folder, machine_features
from gateway_model.cli.embedded.process import LOOPBACK, ServerProcess, free_port, serve
from gateway_model.cli.embedded.store import ModelStore

VERSION = "0.24.0"


def ollama_package(*, gpu: bool) -> Package:
    """The CUDA build if `gpu` allows it and a driver can run it; else the CPU build, or any."""
    cuda = gpu and any(feature.name.normalized == "__cuda" for feature in machine_features())
    return Package("ollama", VERSION, ("cuda", "cpu", "") if cuda else ("cpu", ""))


def serve_ollama(
    program: str, home: Path, env: Mapping[str, str], port: int | None = None
) -> AbstractContextManager[ServerProcess]:
    """Serve with `home` in place of the user's home, and the models in `home/models`."""
    port = port or free_port()
    home.mkdir(parents=True, exist_ok=True)
    private = {
        "HOME": str(home),
        "USERPROFILE": str(home),
        "OLLAMA_MODELS": str(home / "models"),
        "OLLAMA_HOST": f"{LOOPBACK}:{port}",
        "OLLAMA_ORIGINS": "",
        "OLLAMA_NO_CLOUD": "1",
        # Pruning at start-up would delete a download that another run has under way.
        "OLLAMA_NOPRUNE": "1",
    }
    return serve("Ollama", [program, "serve"], {**env, **private}, port=port, ready="/api/version")


@contextmanager
def start_ollama(console: Console) -> Iterator[ModelStore]:
    """Install Ollama if need be, and serve the models in the cache folder."""
    package = ollama_package(gpu=True)
    if not package.marker.exists():
        console.print(f"Installing Ollama {VERSION} into {cache_folder()}")
    home = cache_folder() / "ollama"
    with serve_ollama(package.program("ollama"), home, os.environ) as server:
        yield ModelStore(server, home / "models")
