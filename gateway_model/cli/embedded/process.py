"""Run an HTTP server as a child process that never outlives this one."""

import contextlib
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import httpx

from gateway_model.cli.embedded import watchdog
from gateway_model.cli.terminal import CommandError

LOOPBACK = "127.0.0.1"
_GRACE_SECONDS = 10
_LOG_LINES_SHOWN = 30
# A process group of its own is out of reach of the terminal's Ctrl-C and hang-up.
_spawn = partial(
    subprocess.Popen,
    stderr=subprocess.STDOUT,
    start_new_session=True,
    creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


class ServerProcess:
    """A started server, with its output in a temporary file until it is stopped."""

    def __init__(self, name: str, command: Sequence[str], env: Mapping[str, str], port: int):
        self.name = name
        self.url = f"http://{LOOPBACK}:{port}"
        with tempfile.NamedTemporaryFile(prefix="gateway-", suffix=".log", delete=False) as log:
            self._log_file = Path(log.name)
            self._server = _spawn(command, env=env, stdin=subprocess.DEVNULL, stdout=log)
        watch = [sys.executable, "-I", "-S", watchdog.__file__, str(self._server.pid), log.name]
        self._watchdog = _spawn(watch, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        self._final_log: str | None = None

    def log(self) -> str:
        if self._final_log is not None:
            return self._final_log
        return self._log_file.read_text(encoding="utf-8", errors="replace")

    def failure(self, what: str) -> CommandError:
        """An error that says what the server did, with the end of its log."""
        tail = "\n".join(self.log().splitlines()[-_LOG_LINES_SHOWN:])
        return CommandError(
            f"{self.name} {what}. Check free memory and disk space, then try again. "
            f"Its log ends:\n{tail}"
        )

    def wait_until_ready(self, path: str, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        with loopback_client(self.url, timeout=5) as client:
            while (status := self._server.poll()) is None:
                with contextlib.suppress(httpx.TransportError):
                    if client.get(path).is_success:
                        return
                if time.monotonic() > deadline:
                    raise self.failure(f"was not ready after {timeout:g} s")
                time.sleep(0.03)
        raise self.failure(f"exited with status {status} while starting")

    def stop(self) -> None:
        """Let the server shut down, then kill what is left of it."""
        try:
            # On Windows terminate() is a kill, after which the children can't be found.
            if sys.platform != "win32":
                self._server.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._server.wait(_GRACE_SECONDS)
        finally:
            self.kill()

    def kill(self) -> None:
        """End the server and its children at once."""
        if self._final_log is None:
            self._final_log = self.log()
            self._watchdog.communicate()
            self._server.wait()


def loopback_client(url: str, timeout: float | None = None) -> httpx.Client:
    # Plain HTTP on this machine: no proxy applies, and loading certificates would waste time.
    return httpx.Client(base_url=url, timeout=timeout, trust_env=False, verify=False)


@contextlib.contextmanager
def serve(
    name: str,
    command: Sequence[str],
    env: Mapping[str, str],
    *,
    port: int,
    ready: str,
    timeout: float = 120,
) -> Iterator[ServerProcess]:
    """Run `command`, yield once the path `ready` answers on `port`, and stop it afterwards."""
    server = ServerProcess(name, command, env, port)
    try:
        server.wait_until_ready(ready, timeout)
        yield server
    finally:
        server.stop()
