"""`gateway-model run`: one task, shown live, as JSON events, or as its answer alone."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing
from pathlib import Path

from langchain_core.exceptions import ContextOverflowError, ModelError
from langchain_core.messages import AIMessage, ToolMessage

from gateway_model.agents.files.backend import FolderBackend
from gateway_model.chat_model import LocalGatewayChatModel
from gateway_model.cli.changes import failure_in, listing_changes
from gateway_model.cli.folder import folder_agent
from gateway_model.cli.live import LiveView
from gateway_model.cli.piped import Pipe, agent_input
from gateway_model.cli.terminal import CommandError, console, note, plain, print_json
from gateway_model.lanes.events import LaneEvent
from gateway_model.lanes.stream import AsyncLaneStream, astream_lanes


def run_task(
    model: LocalGatewayChatModel, task: str, folder: Path, *, write: bool, as_json: bool
) -> None:
    """Run a deep agent on a task. Under asyncio, Ctrl-C cancels every lane's request at once."""
    try:
        _run(model, task, FolderBackend(folder, writable=write), as_json=as_json)
    except (ModelError, CommandError) as error:
        message = _explained(error)
        if as_json:
            print_json({"kind": "error", "text": message})
        raise CommandError(message) from None


def _run(model: LocalGatewayChatModel, task: str, backend: FolderBackend, *, as_json: bool) -> None:
    pipe = Pipe()
    text = pipe.read()
    given = agent_input(task, text, (model.server.window - (model.max_tokens or 0)) // 2)
    stream = astream_lanes(folder_agent(model, backend), given)
    screen = console()
    with listing_changes(backend, as_json=as_json) as changes:
        if screen.is_terminal and not as_json:
            caption = f"{model.model}, {'may write' if backend.writable else 'read-only'}"
            with LiveView(screen, caption) as view:
                results = asyncio.run(_follow(stream, view.show))
        else:
            results = asyncio.run(_follow(stream, _print_event if as_json else None))
        used_tools = any(result.name != "task" for result in results)
        answer: AIMessage = stream.state["messages"][-1]
        if not (screen.is_terminal or as_json):
            print(plain(answer.text), flush=True)
        finish = answer.response_metadata.get("finish_reason")
        _warn(cut=finish == "length", unfounded=not used_tools and (not text or "files" in given))

    if as_json:
        ending = {"finish_reason": finish, "used_tools": used_tools}
        print_json({"kind": "answer", "text": answer.text, **ending})
    if pipe.came_late:
        raise CommandError("The piped text came too late to be used. Save it, then pipe the file.")
    if backend.writable and (failure := failure_in(changes, results)):
        raise CommandError(failure)


def _warn(*, cut: bool, unfounded: bool) -> None:
    if cut:
        note("The answer was cut by the token limit. For more, raise --max-tokens or the window.")
    if unfounded:
        note("The model used no tool on the folder, so this answer rests on none of its files.")


def _explained(error: Exception) -> str:
    """The error with its notes, but for LangGraph's, which only gives a task's id."""
    notes = getattr(error, "__notes__", ())
    lines = [str(error), *(line for line in notes if not line.startswith("During task with name"))]
    if isinstance(error, ContextOverflowError):
        lines.append("Lower --max-tokens, or load the model with a larger window.")
    return "\n".join(lines)


async def _follow(
    stream: AsyncLaneStream, show: Callable[[LaneEvent], None] | None
) -> list[ToolMessage]:
    """Show each event, and return the tools' results in every lane."""
    results = []
    async with aclosing(stream.__aiter__()) as events:
        async for event in events:
            if event.result:
                results.append(event.result)
            if show:
                show(event)
    return results


def _print_event(event: LaneEvent) -> None:
    print_json(event.as_json())
