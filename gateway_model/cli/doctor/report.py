"""The doctor's results: printed as they come, or kept for one JSON document."""

from dataclasses import asdict
from itertools import starmap
from typing import Any

from rich.table import Column, Table
from rich.text import Text

from gateway_model.cli.doctor.findings import Finding
from gateway_model.cli.doctor.tasks.runner import TaskRun, add_up
from gateway_model.cli.terminal import console, one_line, plain, print_json

_STYLES = {"ok": "green", "warn": "yellow", "fail": "bold red"}
_OUTCOME_STYLES = {"solved": "green", "raised": "yellow", "wrong": "red", "damaged": "bold red"}
_NARROW = 60


class Report:
    """Collects findings and task results."""

    def __init__(self, *, as_json: bool) -> None:
        self._as_json = as_json
        self.console = console(stderr=as_json)
        self.model: str | None = None
        self._findings: list[dict[str, Any]] = []
        self.runs: dict[str, dict[str, TaskRun]] = {}
        """For each kind of tool description, each task's run."""

    @property
    def agent_can_work(self) -> bool:
        return all(finding["status"] != "fail" for finding in self._findings)

    def add(self, check: str, finding: Finding) -> None:
        self._findings.append({"check": check, **asdict(finding)})
        if self._as_json:
            return
        if len(self._findings) == 1 and self.model:
            self.console.print(Text(one_line(self.model), "bold"))
        words = Text(plain(finding.summary))
        if finding.fix:
            words.append("\nFix: ", "bold").append(plain(finding.fix))
        status, name = Text(finding.status, _STYLES[finding.status]), Text(check, "bold")
        row = Table.grid(Column(width=5))
        if self.console.width < _NARROW:
            row.add_column(overflow="fold")
            row.add_row(status, Text("\n").join([name, words]))
        else:
            row.add_column(width=19)
            row.add_column(overflow="fold")
            row.add_row(status, name, words)
        self.console.print(row)

    def totals(self) -> dict[str, dict[str, float]]:
        """Return the sums for each kind of tool description."""
        return {tools: add_up([*runs.values()]) for tools, runs in self.runs.items()}

    def finish(self) -> None:
        if self._as_json:
            tasks = {
                tools: {**total, "results": list(starmap(_result, self.runs[tools].items()))}
                for tools, total in self.totals().items()
            }
            document = {"model": self.model, "ok": self.agent_can_work, "findings": self._findings}
            print_json({**document, "tasks": tasks or None}, indent=2)
            return
        if self.runs:
            self.console.print("", self._task_table())
        verdict = "An agent can work." if self.agent_can_work else "An agent could not work."
        self.console.print(Text(f"\n{verdict}", _STYLES["ok" if self.agent_can_work else "fail"]))

    def _task_table(self) -> Table:
        columns = (Column(f"{tools} tools", justify="right") for tools in self.runs)
        table = Table("Task", *columns, box=None, header_style="bold")
        for name in next(iter(self.runs.values())):
            outcomes = (runs[name].outcome for runs in self.runs.values())
            table.add_row(name, *(Text(each, _OUTCOME_STYLES[each]) for each in outcomes))
        totals = [*self.totals().values()]
        for key in totals[0]:
            cells = (f"{total[key]:,.0f}" for total in totals)
            table.add_row(key.replace("_", " ").capitalize(), *cells, style="bold")
        return table


def _result(name: str, run: TaskRun) -> dict[str, Any]:
    ending = {"outcome": run.outcome, "solved": run.outcome == "solved"}
    return {"task": name, **ending, **run.cost(), "error": run.error and str(run.error)}
