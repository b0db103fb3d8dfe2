"""A body cut into its JSON payloads: server-sent events, one object a line, or one document."""

import re

import httpx_sse  # noqa: F401 - loaded now, so that no event loop waits for it

from gateway_model._private import sse_decoder
from gateway_providers.failures import Failure

MAX_FRAME_BYTES = 32 * 1024 * 1024
MAX_VALUES = 2_000_000
"""Parsed, a tiny JSON value takes up to fifty times the memory of its text."""

_UNCOUNTED_BYTES = 512 * 1024
_EVENT_FIELD = re.compile(rb"[a-z]*:")
_NEXT_OBJECT = re.compile(rb"}[\r\n]{1,6}{")
"""No single JSON document holds this."""


class FrameGauge:
    """Refuses one event, or one unstreamed body, as soon as it grows past a limit."""

    __slots__ = ("_size", "_values")

    def __init__(self) -> None:
        self._size = self._values = 0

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

    def restart(self, size: int) -> None:
        """Go on to the next frame, of which this much has arrived."""
        self._size, self._values = size, 0


def too_many_values() -> Failure:
    """Return the failure for JSON that is past `MAX_VALUES`."""
    return Failure("limit", f"one piece of the reply holds over {MAX_VALUES:,} values")


class Framer:
    """Tells the kind of a body by what it holds, as servers and proxies get the label wrong.

    It splits at line feeds only: servers leave U+2028 and U+0085 unescaped inside JSON.
    """

    def __init__(
        self,
        content_type: str = "",
        error_fields: tuple[str, ...] = (),
        *,
        events: bool | None = None,
    ) -> None:
        """`error_fields` start the lines in which a server reports a failure among its events."""
        if events is not None:
            content_type, error_fields = "event-stream" if events else "ndjson", ("error:",)
        label = content_type.lower()
        self._says_lines = "ndjson" in label or "jsonl" in label
        self.labelled_stream = self._says_lines or "event-stream" in label
        self._error_fields = error_fields
        self._decode = sse_decoder().decode
        self._unfinished = bytearray()
        self._gauge = FrameGauge()
        self._is_stream = False
        self.sends_done = bool(events)
        """These are events, so more may follow the finish reason: usage, and then `[DONE]`."""
        self.error: str | None = None
        """An error that the server sent outside `data:`. Nothing after it is read."""

    def feed(self, data: bytes) -> list[str]:
        """Return the payloads that these bytes complete."""
        self._gauge.add(data)
        fresh = len(self._unfinished)
        self._unfinished += data
        if not self._is_stream:
            self._is_stream, fresh = self._recognise(fresh), 0
        if not self._is_stream or (end := self._unfinished.rfind(b"\n", fresh) + 1) == 0:
            return []
        payloads = self._split(self._unfinished[:end].decode())
        del self._unfinished[:end]
        if payloads:
            self._gauge.restart(len(self._unfinished))
        return payloads

    def document(self) -> bytes | None:
        """At the end of the body, return it all if it was no stream."""
        is_stream = self._is_stream or (self.labelled_stream and not self._unfinished.strip())
        return None if is_stream else bytes(self._unfinished)

    def finish(self) -> list[str]:
        """Return a last payload that had no line end. It may have been cut."""
        return self._split(self._unfinished.decode(errors="replace") + "\n\n")

    def _recognise(self, fresh: int) -> bool:
        start = bytes(self._unfinished[:256]).lstrip(b"\xef\xbb\xbf \t\r\n")
        if start.startswith(b"{"):
            return self._says_lines or bool(
                _NEXT_OBJECT.search(self._unfinished, max(fresh - 8, 0))
            )
        self.sends_done = bool(_EVENT_FIELD.match(start))
        return self.sends_done

    def _split(self, text: str) -> list[str]:
        lines = text.removeprefix("\ufeff").replace("\r\n", "\n").split("\n")[:-1]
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
