"""The live view of a run.

The main agent's finished lines go into the terminal's own history. Only its current line and the
last lines of each running subagent are drawn again, so a frame costs the same however long the run.
"""

import json
from collections import Counter
from dataclasses import dataclass, field
from time import monotonic
from typing import Self

from rich.console import Console, ConsoleOptions, RenderResult
from rich.live import Live
from rich.panel import Panel
from rich.spinner import Spinner
from rich.table import Column, Table
from rich.text import Text

from gateway_model.cli.terminal import one_line, plain
from gateway_model.lanes.events import LaneEvent

_PANEL_LINES = 6
_LONGEST_LINE = 600
_NARROW = 60
_STYLES = {"text": "", "reasoning": "dim italic"}
_BORDERS = {None: "cyan", "finished": "green"}


@dataclass
class _LaneView:
    """Drawing happens on another thread, so `lines` and `partial` are replaced, never changed."""

    title: str
    is_main: bool
    task: str = ""
    started: float = field(default_factory=monotonic)
    ended: float | None = None
    outcome: str | None = None
    lines: tuple[Text, ...] = ()
    partial: str = ""
    style: str = ""
    counts: Counter[str] = field(default_factory=Counter)

    @property
    def seconds(self) -> float:
        return (self.ended or monotonic()) - self.started

    def panel(self, screen: Console, height: int) -> Panel:
        shown = [*self.lines, *([Text(plain(self.partial), self.style)] if self.partial else ())]
        width = max(screen.width - 4, 1)
        rows = [row for line in shown[-height:] for row in line.wrap(screen, width)]
        title = Text.assemble((self.title, "bold"), f": {self.task}" if self.task else "")
        return Panel(
            Text("\n").join(rows[-height:]),
            title=title,
            title_align="left",
            subtitle=Text(f"{self.outcome or 'running'}, {self.seconds:.1f} s"),
            subtitle_align="right",
            border_style=_BORDERS.get(self.outcome, "red"),
        )


class LiveView:
    """Pass each event to `show`. On leaving, it prints the tokens and time of each lane."""

    def __init__(self, screen: Console, caption: str) -> None:
        self._screen = screen
        self._lanes: dict[str, _LaneView] = {}
        self._running: dict[str, _LaneView] = {}
        self._tasks: dict[str | None, str] = {}
        self._spinner = Spinner("dots", Text(f"{one_line(caption)}. Ctrl-C stops.", "dim"))
        self._live = Live(self, console=screen, transient=True, refresh_per_second=10)

    def __enter__(self) -> Self:
        self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        try:
            for lane_id in reversed(list(self._running)):
                self._end(lane_id, "stopped")
        finally:
            self._live.stop()
        if any(lane.counts for lane in self._lanes.values()):
            self._screen.print()
            self._screen.print(self._totals())

    def __rich_console__(self, screen: Console, options: ConsoleOptions) -> RenderResult:
        running = list(self._running.values())
        subagents = [lane for lane in running if not lane.is_main]
        for lane in running:
            if lane.is_main and lane.partial:
                yield Text(plain(lane.partial), lane.style)
        room = max(screen.height - 3, 3)
        shown = subagents[: room // 3]
        for lane in shown:
            yield lane.panel(screen, min(room // len(shown) - 2, _PANEL_LINES))
        if hidden := len(subagents) - len(shown):
            yield Text(f"and {hidden} more", "dim")
        yield self._spinner

    def show(self, event: LaneEvent) -> None:
        if event.kind == "lane_start":
            return self._start(event)
        lane = self._lanes[event.lane.id]
        if event.kind in _STYLES:
            return self._write(lane, event.text, _STYLES[event.kind])
        self._end_line(lane)
        if event.call:
            arguments = event.call["args"]
            if event.text == "task":
                self._tasks[event.call["id"]] = one_line(str(arguments.get("description", "")))
            written = one_line(json.dumps(arguments, ensure_ascii=False), 200)
            self._add(lane, Text.assemble((f"→ {one_line(event.text, 60)} ", "bold cyan"), written))
        elif event.result:
            style = "red" if event.result.status == "error" else "dim"
            self._add(lane, Text(f"← {one_line(event.text, 200)}", style))
        elif usage := event.usage:
            thought = usage.get("output_token_details", {}).get("reasoning", 0)
            lane.counts.update(
                Calls=1, In=usage["input_tokens"], Out=usage["output_tokens"], Thinking=thought
            )
            if event.source == "summarization":
                self._add(lane, Text("(Summarised the conversation so far.)", "yellow"))
        elif event.kind == "discard":
            self._add(lane, Text("(That reply was not usable, and is discarded.)", "yellow"))
        elif event.outcome:
            self._end(event.lane.id, event.outcome)
        return None

    def _start(self, event: LaneEvent) -> None:
        lane, title = event.lane, one_line(event.lane.agent, 60)
        if not lane.is_main:
            title = f"{title} {len(self._lanes)}"
        view = _LaneView(title, lane.is_main, self._tasks.pop(lane.task_call_id, ""))
        self._lanes[lane.id] = self._running[lane.id] = view

    def _end(self, lane_id: str, outcome: str) -> None:
        lane = self._running.pop(lane_id)
        self._end_line(lane)
        lane.ended, lane.outcome = monotonic(), outcome
        if not lane.is_main:
            self._screen.print(lane.panel(self._screen, _PANEL_LINES))
        lane.lines = ()

    def _write(self, lane: _LaneView, text: str, style: str) -> None:
        if style != lane.style:
            self._end_line(lane)
            lane.style = style
        *whole, partial = (lane.partial + text).replace("\r\n", "\n").split("\n")
        if len(partial) > _LONGEST_LINE:
            head, _, partial = partial.rpartition(" ")
            if len(partial) > _LONGEST_LINE:
                head, partial = f"{head} {partial}" if head else partial, ""
            whole.append(head)
        lane.partial = partial
        if whole:
            self._add(lane, Text(plain("\n".join(whole)), style))

    def _end_line(self, lane: _LaneView) -> None:
        if partial := lane.partial:
            lane.partial = ""
            self._add(lane, Text(plain(partial), lane.style))

    def _add(self, lane: _LaneView, text: Text) -> None:
        if lane.is_main:
            self._screen.print(text)
        elif text.plain.strip():
            lane.lines = (*lane.lines, text[-_PANEL_LINES * _LONGEST_LINE :])[-_PANEL_LINES:]

    def _totals(self) -> Table:
        names = (
            ("In", "Out") if self._screen.width < _NARROW else ("Calls", "In", "Out", "Thinking")
        )
        numbers = (Column(name, justify="right", no_wrap=True) for name in (*names, "Time"))
        table = Table(Column("Lane", overflow="fold"), *numbers, box=None, pad_edge=False)
        lanes = list(self._lanes.values())
        rows = [(lane.title, lane.counts, lane.seconds) for lane in lanes]
        if len(lanes) > 1:
            rows.append(
                ("total", sum((lane.counts for lane in lanes), Counter()), lanes[0].seconds)
            )
        for title, counts, seconds in rows:
            # A server counts a reply at its end, so a lane stopped in its first has no figures.
            cells = (f"{counts[name]:,}" if counts else "?" for name in names)
            table.add_row(title, *cells, f"{seconds:.1f} s")
        return table
