"""Output in which a model's, a file's or a server's words stay text.

Piped output is escaped too, since it is so often shown on a terminal later. JSON keeps the exact
characters, as its own escapes.
"""

import errno
import io
import json
import logging
import os
import re
import sys

from rich.console import Console
from rich.text import Text

# Controls; then what reorders or hides text: bidirectional marks, line separators, invisible
# characters and tags. Joiners and variation selectors stay, since scripts and emoji need them.
_CONTROL = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f\ufeff"
    r"\ufff9-\ufffb\U000e0000-\U000e007f]"
)


class CommandError(Exception):
    """An expected failure, worded for the user."""


class _Console(Console):
    def on_broken_pipe(self) -> None:
        # Typer ends quietly on this error, once the stack has unwound and stopped any server.
        raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE))


def console(*, stderr: bool = False) -> Console:
    """Return a console that reads no markup in strings."""
    return _Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def printable(text: str) -> str:
    """Spell out control characters, so that a name or a server's words can't drive a terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def plain(text: str) -> str:
    """Spell out control characters, all but line ends and tabs."""
    return printable(text.replace("\r\n", "\n"))


def one_line(text: str, limit: int = 300) -> str:
    """Return the start of a text as one printable line."""
    return printable(" ".join(text[:limit].split())) + ("…" if len(text) > limit else "")


def note(message: str, label: str = "Note", style: str = "yellow") -> None:
    """Say something on stderr."""
    line = Text.assemble((f"{label}: ", style), plain(message))
    console(stderr=True).print(line, soft_wrap=True)


def print_json(value: object, *, indent: int | None = None) -> None:
    print(json.dumps(value, indent=indent, default=str), flush=True)


def amount(count: int | None) -> str:
    return "?" if count is None else f"{count:,}"


class _NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(one_line(record.getMessage(), 1_000), "Warning")


def prepare_streams() -> None:
    """Survive text that the encoding lacks, and escape the paths in libraries' warnings."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(handlers=[_NoteHandler()])
