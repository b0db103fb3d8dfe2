"""One run of the doctor: the checks, then the tasks, then the saved exchanges."""

import asyncio
from contextlib import ExitStack
from pathlib import Path

from rich.progress import MofNCompleteColumn, Progress, SpinnerColumn, TextColumn

from gateway_model.chat_model import LocalGatewayChatModel
from gateway_model.cli.choice import Choice
from gateway_model.cli.doctor.checks import CHECKS, PREREQUISITES, run_check
from gateway_model.cli.doctor.examination import Examination
from gateway_model.cli.doctor.findings import Finding
from gateway_model.cli.doctor.recording import Recorder
from gateway_model.cli.doctor.report import Report
from gateway_model.cli.doctor.tasks import SETS, draw_tasks
from gateway_model.cli.doctor.tasks.runner import run_task
from gateway_model.cli.terminal import CommandError, console, note
from gateway_model.config.document import suggestion
from gateway_model.config.values import json_scalar

_TOOLS = {"lean": True, "full": False}


def examine(
    choice: Choice, *, embedded: bool, task_set: str | None, save: Path | None, as_json: bool
) -> bool:
    """Print the report, and return whether an agent could work."""
    if task_set is not None and task_set not in SETS:
        raise CommandError(f"--task-set is unknown. {suggestion(task_set, SETS)}")
    report = Report(as_json=as_json)
    folder = _empty_folder(save.expanduser()) if save else None
    with ExitStack() as stack:
        try:
            model = stack.enter_context(choice.open(embedded=embedded))
        except CommandError as error:
            if not as_json:
                raise
            report.add("server", Finding("fail", str(error)))
        else:
            report.model = model.model
            # A stand-in would hide this model's faults.
            model = model.model_copy(update={"fallbacks": [], "summary_model": None})
            recorder = None
            if folder:
                secrets = _borrowed(choice, embedded)
                recorder = Recorder(model, secrets)
                model = recorder.model
                stack.callback(_save, folder, recorder, report, secrets)
            asyncio.run(_visit(model, report, recorder, task_set))
        report.finish()
    return report.agent_can_work


async def _visit(
    model: LocalGatewayChatModel, report: Report, recorder: Recorder | None, task_set: str | None
) -> None:
    examination = Examination(model)
    # Findings print above the spinner only if both go through one console.
    screen = report.console if report.console.is_terminal else console(stderr=True)
    columns = (SpinnerColumn(), MofNCompleteColumn(), TextColumn("{task.description}"))
    with Progress(
        *columns,
        console=screen,
        transient=True,
        redirect_stdout=False,
        disable=not screen.is_terminal,
    ) as progress:
        tasks = {tools: draw_tasks(task_set) for tools in _TOOLS} if task_set else {}
        bar = progress.add_task("", total=len(CHECKS) + sum(map(len, tasks.values())))
        for check in CHECKS:
            progress.update(bar, description=check)
            report.add(check, finding := await run_check(check, examination))
            progress.advance(bar)
            if check in PREREQUISITES and finding.status == "fail":
                return
            if check == "server" and recorder:
                await recorder.ask_version()
        if not tasks:
            return
        for tools, lean in _TOOLS.items():
            variant = examination.model.model_copy(update={"lean_tools": lean})
            for name, task in tasks[tools].items():
                progress.update(bar, description=f"{name}, with {tools} tools")
                run = await run_task(variant, task)
                report.runs.setdefault(tools, {})[name] = run
                progress.advance(bar)
        report.add("tasks", _score(report))


def _score(report: Report) -> Finding:
    lean, full = (report.totals()[tools]["solved"] for tools in _TOOLS)
    count = len(report.runs["lean"])
    summary = f"Solved {lean} of {count} with lean tools, and {full} with full ones."
    if 2 * max(lean, full) < count:
        fix = "Use a larger model that is trained to call tools."
        return Finding("warn" if lean or full else "fail", summary, fix)
    # Two tasks either way are within what sampling alone changes.
    return Finding("ok", summary, f"Pass lean_tools={lean > full}." if abs(lean - full) > 2 else "")


def _borrowed(choice: Choice, embedded: bool) -> list[str]:
    """Return the text that the config file took from the environment for a request's body."""
    if embedded or not (choice.names_entry and choice.config):
        return []
    return [
        value
        for node, value in choice.config.entries(choice.model, {})[-1].borrowed
        if node.keys[2] in ("extra_body", "harness_profile", "stop")
        if isinstance(json_scalar(value), str)
    ]


def _empty_folder(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise CommandError(f"{folder} is not empty. Give --save a new folder.")
    except OSError as error:
        raise CommandError(f"--save can't use {folder}: {error.strerror}.") from None
    return folder


def _save(folder: Path, recorder: Recorder, report: Report, secrets: list[str]) -> None:
    try:
        count = recorder.save(folder)
        for tools, runs in report.runs.items():
            for name, run in runs.items():
                if run.outcome != "solved":
                    run.save_transcript(folder / "failed" / f"{name}.{tools}.json", secrets)
    except OSError as error:
        raise CommandError(f"--save can't write to {folder}: {error.strerror}.") from None
    note(f"{count} exchanges are in {folder}, without keys or headers.", "Saved", "green")
