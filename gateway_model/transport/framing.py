"""A body cut into its JSON payloads: server-sent events, one object a line, or one document."""

import re

import httpx_sse  # noqa: F401 - loaded now, so that no event loop waits for it

from gateway_model._private import sse_decoder
from gateway_providers.failures import Failure

MAX_FRAME_BYTES = 32 * 1024 * 1024
MAX_VALUES = 2_000_000
"""Parsed, a tiny JSON value takes up to fifty times the memory of its text."""

_UNCOUNTED_BYTES = 512 * 1024
_BOM_OR_SPACE = b"\xef\xbb\xbf \t\r\n"
_EVENT_FIELD = re.compile(rb"[a-z]{0,32}:")
_NEXT_OBJECT = re.compile(rb"}[\r\n]{1,6}{")
"""No single JSON document holds this."""


class FrameGauge:
    """Refuses one event, or one unstreamed body, as soon as it grows past a limit."""

    def __init__(self, size: int = 0) -> None:
        self._size, self._values = size, 0

    def add(self, data: bytes) -> None:
        """Count more of it. A frame of usual size is never scanned."""
        self._size += len(data)
        if self._size <= _UNCOUNTED_BYTES:
            return
        if self._size > MAX_FRAME_BYTES:
            raise Failure("limit", f"one piece of the reply is over {MAX_FRAME_BYTES >> 20} MiB")
        self._values += sum(map(data.count, b",[{\n"))
        if self._values > MAX_VALUES:
            raise too_many_values()


def too_many_values() -> Failure:
    """Return the failure for JSON that is past `MAX_VALUES`."""
    return Failure("limit", f"one piece of the reply holds over {MAX_VALUES:,} values")


class Framer:
    """Tells the kind of a body by what it holds, as servers and proxies get the label wrong.

    It splits at line feeds only: servers leave U+2028 and U+0085 unescaped inside JSON.
    """

    def __init__(self, content_type: str, error_fields: tuple[str, ...] = ()) -> None:
        """`error_fields` start the lines in which a server reports a failure among its events."""
        label = content_type.lower()
        self._says_lines = "ndjson" in label or "jsonl" in label
        self.labelled_stream = self._says_lines or "event-stream" in label
        self._error_fields = error_fields
        self._decode = sse_decoder().decode
        self._unfinished, self._gauge = bytearray(), FrameGauge()
        self._is_stream = self.sends_done = False
        """With events, more may follow the finish reason: usage, and then `[DONE]`."""
        self.error: str | None = None
        """An error that the server sent outside `data:`. Nothing after it is read."""

    def feed(self, data: bytes) -> list[str]:
        """Return the payloads that these bytes complete."""
        self._gauge.add(data)
        fresh = len(self._unfinished)
        self._unfinished += data if fresh or self._is_stream else data.lstrip(_BOM_OR_SPACE)
        if not self._is_stream:
            self._is_stream, fresh = self._recognise(fresh), 0
        if not self._is_stream or (end := self._unfinished.rfind(b"\n", fresh) + 1) == 0:
            return []
        payloads = self._split(self._unfinished[:end].decode())
        del self._unfinished[:end]
        if payloads:
            self._gauge = FrameGauge(len(self._unfinished))
        return payloads

    def document(self) -> bytes | None:
        """At the end of the body, return it all if it was no stream."""
        # A stream may be cut before it can be recognised.
        is_cut = self.labelled_stream and b"data:".startswith(self._unfinished)
        return None if self._is_stream or is_cut else bytes(self._unfinished)

    def finish(self) -> list[str]:
        """Return a last payload that had no line end. It may have been cut."""
        return self._split(self._unfinished.decode(errors="replace") + "\n\n")

    def _recognise(self, fresh: int) -> bool:
        if self._unfinished.startswith(b"{"):
            return self._says_lines or bool(_NEXT_OBJECT.search(self._unfinished, fresh - 8))
        self.sends_done = bool(_EVENT_FIELD.match(self._unfinished))
        return self.sends_done

    def _split(self, text: str) -> list[str]:
        lines = text.replace("\r\n", "\n").split("\n")[:-1]
        if not self.sends_done:
            return [line for line in lines if line and not line.isspace()]
        payloads = []
        for line in lines:
            if (event := self._decode(line)) is None:
                if line.startswith("{"):
                    payloads.append(line)
                elif line.startswith(self._error_fields):
                    self.error = line.partition(":")[2]
                    break
            elif (kind := event.event) == "error":
                self.error = event.data
                break
            elif (payload := event.data) and kind != "ping":
                payloads.append(payload)
        return payloads
