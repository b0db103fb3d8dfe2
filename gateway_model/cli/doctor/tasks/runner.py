"""One bounded run of a task by a deep agent in a temporary folder, on any chat model."""

import asyncio
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Any, get_args
from uuid import UUID

from deepagents import create_deep_agent
from deepagents.backends import FilesystemBackend
from langchain_core.callbacks import AsyncCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import LLMResult

from gateway_model.cli.doctor.tasks.task import Outcome, Task
from gateway_model.errors.redaction import redact

MAX_CALLS = 12
"""Model calls for one task, subagents' too. A direct solution takes two to four."""
MAX_SECONDS = 600
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)


class UnfinishedError(Exception):
    """The agent ran out of model calls or time."""


@dataclass
class ModelCall:
    """The messages that were new to the model, and its reply if it gave one."""

    saw: list[BaseMessage]
    reply: AIMessage | None = None


@dataclass(frozen=True)
class TaskRun:
    """What an agent did with a task. With no `error`, it ended by itself."""

    task: Task
    outcome: Outcome
    calls: list[ModelCall]
    files: Mapping[str, str]
    seconds: float
    error: Exception | None

    @property
    def replies(self) -> list[AIMessage]:
        return [call.reply for call in self.calls if call.reply]

    def cost(self) -> dict[str, float]:
        usages = [usage for reply in self.replies if (usage := reply.usage_metadata)]
        return {
            "calls": len(self.calls),
            "input_tokens": sum(usage["input_tokens"] for usage in usages),
            "output_tokens": sum(usage["output_tokens"] for usage in usages),
            "seconds": round(self.seconds, 2),
        }

    def save_transcript(self, path: Path, secrets: Iterable[str] = ()) -> None:
        """Write the run as JSON: each model call, and the files that differ from the start."""
        before = self.task.files
        changed = {name for name, _ in before.items() ^ self.files.items()}
        transcript = {
            "prompt": self.task.prompt,
            "outcome": self.outcome,
            "error": self.error and f"{type(self.error).__name__}: {self.error}",
            "calls": list(map(_describe, self.calls)),
            "changed_files": {
                name: {"before": before.get(name), "after": self.files.get(name)}
                for name in sorted(changed)
            },
        }
        text = json.dumps(transcript, indent=1, ensure_ascii=False)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(redact(text, secrets) + "\n", "utf-8", "backslashreplace")


def _describe(call: ModelCall) -> dict[str, Any]:
    saw = {"saw": [{message.type: message.text} for message in call.saw]}
    if not (reply := call.reply):
        return saw
    made = [*reply.tool_calls, *reply.invalid_tool_calls]
    return saw | {
        "said": reply.text,
        "tool_calls": [{"name": each["name"], "args": each["args"]} for each in made],
        "repairs": list(reply.response_metadata.get("repairs", ())),
    }


def add_up(runs: Sequence[TaskRun]) -> dict[str, float]:
    """Return how many runs had each outcome, and what they cost together."""
    outcomes, costs = Counter(run.outcome for run in runs), [run.cost() for run in runs]
    return {outcome: outcomes[outcome] for outcome in OUTCOMES} | {
        key: round(sum(cost[key] for cost in costs), 2) for key in costs[0]
    }


class _CallLog(AsyncCallbackHandler):
    """Keeps the model calls, and ends the run at its limit. A callback sees subagents' too."""

    raise_error = True

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.calls: dict[UUID, ModelCall] = {}

    async def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **_: Any
    ) -> None:
        if len(self.calls) >= self._limit:
            raise UnfinishedError(f"It had not finished after {self._limit} model calls.")
        new = takewhile(lambda message: message.type not in ("ai", "system"), messages[0][::-1])
        self.calls[run_id] = ModelCall(list(new)[::-1])

    async def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        self.calls[run_id].reply = getattr(response.generations[0][0], "message", None)


async def run_task(model: BaseChatModel, task: Task, *, max_calls: int = MAX_CALLS) -> TaskRun:
    """Give a task to deepagents' default agent, so that only `model` differs between clients."""
    log, state, error = _CallLog(max_calls), None, None
    with TemporaryDirectory(prefix="gateway-task-") as folder:
        _write_files(Path(folder), task.files)
        backend = FilesystemBackend(folder, virtual_mode=True)
        started, deadline = monotonic(), asyncio.timeout(MAX_SECONDS)
        try:
            async with deadline:
                agent: Any = create_deep_agent(model=model, backend=backend, **task.agent)
                state = await agent.ainvoke({"messages": task.prompt}, {"callbacks": [log]})
        except Exception as raised:  # noqa: BLE001 (whatever a client or a tool raises is a result)
            late = UnfinishedError(f"It had not finished after {MAX_SECONDS} seconds.")
            error = late if deadline.expired() else raised
        seconds, files = monotonic() - started, _read_files(Path(folder))
    return TaskRun(task, task.judge(state, files), [*log.calls.values()], files, seconds, error)


def _write_files(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def _read_files(folder: Path) -> dict[str, str]:
    return {
        path.relative_to(folder).as_posix(): path.read_bytes().decode(errors="replace")
        for path in folder.rglob("*")
        if path.is_file()
    }
