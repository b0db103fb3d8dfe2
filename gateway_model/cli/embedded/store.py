"""The models of a running Ollama: look one up, pull one, or convert one from files.

Everything goes over Ollama's API as JSON, so no name or template passes through a Modelfile or a
command line.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

from gateway_model.cli.embedded.process import ServerProcess, loopback_client
from gateway_model.cli.terminal import CommandError


class Refusal(CommandError):
    """Ollama's own words for why it did not do something. The caller adds what to try."""


@dataclass(frozen=True)
class ModelStore:
    """A server, and the folder in which it keeps its models."""

    server: ServerProcess
    folder: Path

    def has(self, name: str) -> bool:
        with self._post("/api/show", {"model": name}) as response:
            return response.is_success

    def pull(self, name: str, console: Console, *, plain_http: bool = False) -> None:
        columns = BarColumn(), DownloadColumn(), TimeRemainingColumn()
        hidden = not console.is_terminal
        with Progress(*columns, console=console, transient=True, disable=hidden) as progress:
            bar = progress.add_task(name, total=None)
            for event in self._events("/api/pull", {"model": name, "insecure": plain_http}):
                progress.update(bar, completed=event.get("completed", 0), total=event.get("total"))

    def convert(self, name: str, files: Sequence[Path], settings: Mapping[str, Any]) -> None:
        """Make a model from safetensors and their JSON files, which are left as they were."""
        blobs = self.folder / "blobs"
        blobs.mkdir(parents=True, exist_ok=True)
        digests: dict[str, str] = {}
        # An upload would copy the weights and leave the copy behind, so the files are lent.
        with ExitStack() as lent:
            for file in files:
                with file.open("rb") as content:
                    digest = hashlib.file_digest(content, "sha256").hexdigest()
                if f"sha256:{digest}" not in digests.values():
                    blob = file.replace(blobs / f"sha256-{digest}")
                    lent.callback(blob.replace, file)
                digests[file.name] = f"sha256:{digest}"
            for _ in self._events("/api/create", {"model": name, "files": digests, **settings}):
                pass

    def _events(self, path: str, body: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
        with self._post(path, body) as response:
            # Not iter_lines(), which also splits at U+0085: Ollama leaves that unescaped.
            pending = b""
            for chunk in response.iter_bytes():
                *lines, pending = (pending + chunk).split(b"\n")
                for event in map(json.loads, lines):
                    if "error" in event:
                        raise Refusal(event["error"])
                    if event.get("status") == "success":
                        return
                    yield event
        if response.is_error and pending:
            raise Refusal(json.loads(pending)["error"])
        raise self.server.failure(f"did not finish {path}")

    @contextmanager
    def _post(self, path: str, body: Mapping[str, Any]) -> Iterator[httpx.Response]:
        try:
            with (
                loopback_client(self.server.url) as client,
                client.stream("POST", path, json=body) as response,
            ):
                yield response
        except httpx.TransportError as error:
            raise self.server.failure(f"stopped answering ({error})") from error
