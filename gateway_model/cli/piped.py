"""Text piped to `run`.

A pipe that a parent process merely left open looks like one whose writer is slow. So the wait for
the first byte is limited, and text that comes later fails the run rather than go unnoticed.
"""

import sys
import threading
from typing import IO, Any

from deepagents.backends.utils import create_file_data

from gateway_model.agents.files.backend import PIPED, SCRATCH
from gateway_model.agents.files.journal import LARGEST_FILE_MB
from gateway_model.cli.terminal import CommandError, note
from gateway_providers.estimate import estimate_tokens

_SECONDS_BEFORE_NOTE = 1.0
_SECONDS_FOR_FIRST_BYTE = 10.0
_CONVERT = "Convert it first, as with iconv."


class Pipe:
    """Reads standard input to its end, unless it is a terminal."""

    def __init__(self) -> None:
        self._data = bytearray()
        self._given_up = False
        self._ended = threading.Event()

    def read(self) -> str:
        """Return the text, which is empty if there is none."""
        if sys.stdin is None or sys.stdin.isatty():
            return ""
        # Unbuffered: Python aborts at exit if a thread still holds a buffer's lock.
        source = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
        threading.Thread(target=self._drain, args=[source], daemon=True).start()
        if not self._ended.wait(_SECONDS_BEFORE_NOTE):
            note("Waiting for piped text. If there is none, add < /dev/null.")
            if not self._ended.wait(_SECONDS_FOR_FIRST_BYTE) and not self._data:
                note("No text came, so the task runs without any.")
                self._given_up = True
                return ""
            self._ended.wait()
        return _decoded(self._data)

    @property
    def came_late(self) -> bool:
        return self._given_up and bool(self._data)

    def _drain(self, source: IO[bytes]) -> None:
        try:
            while len(self._data) <= LARGEST_FILE_MB * 2**20 and (piece := source.read(2**16)):
                self._data += piece
        except OSError:
            pass  # nohup leaves an input that can't be read.
        finally:
            self._ended.set()


def _decoded(data: bytearray) -> str:
    if len(data) > LARGEST_FILE_MB * 2**20:
        raise CommandError(f"The piped text is over {LARGEST_FILE_MB} MB. Pipe a part of it.")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise CommandError(f"The piped input is not UTF-8 text. {_CONVERT}") from None
    if "\0" in text:
        raise CommandError(f"The piped input holds NUL bytes, so it is not UTF-8 text. {_CONVERT}")
    return text.replace("\r\n", "\n") if text.strip() else ""


def agent_input(task: str, text: str, room: int) -> dict[str, Any]:
    """The task with its text: in the message if it takes up to `room` tokens, else as a file."""
    if not text:
        return {"messages": task}
    if estimate_tokens(text) <= room:
        return {"messages": f"{task}\n\n<text>\n{text}\n</text>"}
    return {
        "messages": f"{task}\n\nThe text is in the file {SCRATCH.rstrip('/')}{PIPED}.",
        "files": {PIPED: create_file_data(text)},
    }
