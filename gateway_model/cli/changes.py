"""The list of changes that ends every run with `--write`."""

import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict

from langchain_core.messages import ToolMessage
from rich.text import Text

from gateway_model.agents.files.backend import FolderBackend
from gateway_model.agents.files.journal import Change
from gateway_model.agents.guards.trail import CHANGES
from gateway_model.cli.terminal import console, one_line, plain, print_json

_STYLES = {"added": "green", "changed": "yellow", "deleted": "red"}
_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def listing_changes(backend: FolderBackend, *, as_json: bool) -> Iterator[list[Change]]:
    """List what changed, however the block ends. The list that it gives is filled then."""
    changes: list[Change] = []
    if not backend.writable:
        yield changes
        return
    try:
        with _unwinding_on_signals():
            yield changes
    finally:
        changes += backend.changes()
        _show(changes, backend)
        if as_json:
            listed = [asdict(change) for change in changes]
            print_json({"kind": "changes", "changes": listed, "originals": backend.originals})


def failure_in(changes: Sequence[Change], results: Sequence[ToolMessage]) -> str | None:
    """Why the run is no success, whatever the model says. A slip that it got past is no reason."""
    kinds = {change.kind for change in changes}
    if "failed" in kinds:
        return "A change could not be written, whatever the answer says."
    # deepagents refuses some calls before the backend hears of them.
    statuses = {result.status for result in results if result.name in CHANGES}
    if kinds == {"refused"} or statuses == {"error"}:
        return "Every change that the model tried was refused, whatever the answer says."
    return None


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    fatal = [number for number in _ENDING_SIGNALS if signal.getsignal(number) is signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


def _show(changes: Sequence[Change], backend: FolderBackend) -> None:
    lines = [_line(change) for change in changes]
    kinds = {change.kind for change in changes}
    if not kinds & _STYLES.keys():
        lines.append(Text("No file was changed."))
    if kinds & {"changed", "deleted"} and (command := backend.undo_command()):
        lines.append(Text(f"The originals are kept. To put them back: {plain(command)}"))
    console(stderr=True).print(Text("\n").join(lines), soft_wrap=True)


def _line(change: Change) -> Text:
    counts = (
        "" if change.lines_added is None else f"  +{change.lines_added} -{change.lines_removed}"
    )
    reason = f": {one_line(change.reason, 1_000)}" if change.reason else ""
    kind = f"{change.kind:8}", _STYLES.get(change.kind, "bold red")
    return Text.assemble(kind, one_line(change.path.lstrip("/") or "/", 1_000), counts, reason)
