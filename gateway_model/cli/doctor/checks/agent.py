"""Checks of a deep agent on the model. They share one run, in which it is asked to read a file."""

from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import ToolMessage

from gateway_model.agents.profiles.explain import explain_profile
from gateway_model.cli.doctor.examination import Examination, is_cut, is_estimated, usage_of
from gateway_model.cli.doctor.findings import Finding, Status
from gateway_model.cli.doctor.tasks.runner import MAX_SECONDS, TaskRun, UnfinishedError, run_task
from gateway_model.cli.doctor.tasks.task import Task
from gateway_model.errors import NoAnswerError

_CODE_WORD = "tamarind"
_READ_NOTES = Task(
    "Read the file /notes.md and tell me the code word in it.",
    {"notes.md": f"The code word is {_CODE_WORD}.\n"},
    says=(_CODE_WORD,),
)
_MAX_CALLS = 6
_CROWDED, _FULL = 0.25, 0.7
"""Shares of the window. deepagents summarises at 0.85, and keeps a tenth."""
_SMALLEST_FIRST_TURN = 150
"""Tokens. The definitions of the file tools alone take several times as many."""


async def _agent_run(exam: Examination) -> TaskRun:
    if exam.agent_run is None:
        exam.agent_run = await run_task(exam.model, _READ_NOTES, max_calls=_MAX_CALLS)
    return exam.agent_run


async def check_window(exam: Examination) -> Finding:
    run, size = await _agent_run(exam), exam.window
    data = {"window": size, "max_window": exam.info.max_window, "first_turn": None}
    if not run.replies:
        if isinstance(run.error, ContextOverflowError):
            summary = f"An agent's first turn does not fit in {size:,}."
            return Finding("fail", summary, _larger_window(exam), data)
        return Finding("warn", f"{size:,} tokens; no first turn to measure.", data=data)
    first = run.replies[0]
    # Usage adds up every reply that was generated for a message.
    generations = first.response_metadata.get("generations", 1)
    taken = usage_of(first)["input_tokens"] // generations
    about = "about " if generations > 1 or is_estimated(first, "input_tokens") else ""
    status, remark, fix = _judge_room(exam, taken)
    summary = f"{size:,} tokens; an agent's first turn takes {about}{taken:,} ({taken / size:.0%})."
    return Finding(status, f"{summary} {remark}".strip(), fix, data | {"first_turn": taken})


def _judge_room(exam: Examination, taken: int) -> tuple[Status, str, str]:
    size, reserved = exam.window, exam.given.max_tokens or 0
    if taken > _FULL * size:
        return "fail", "That leaves no room to work.", _larger_window(exam)
    if reserved > size / 3:
        status: Status = "warn" if taken + reserved < 0.95 * size else "fail"
        fix = f"Pass max_tokens={size // 4} (--max-tokens {size // 4}), or leave it out."
        return status, f"max_tokens holds back {reserved:,} more.", fix
    if taken < _SMALLEST_FIRST_TURN:
        remark = "That can't hold the tools: the server drops part of the prompt, or miscounts it."
        return "warn", remark, exam.advice("template")
    if exam.info.window is None:
        fix = "Pass the real size as context_window (--context-window)."
        return "warn", "The server does not say its window, so that size is assumed.", fix
    if taken > _CROWDED * size:
        return "warn", "It will summarise often.", _larger_window(exam)
    return "ok", "", ""


def _larger_window(exam: Examination) -> str:
    size, info = exam.window, exam.info
    wanted = max(32_768, 2 * size)
    fix = exam.advice("window").format(size=min(wanted, info.max_window or wanted))
    if info.max_window and size >= info.max_window:
        fix = "This is the model's own limit. Use a model with a larger window."
    elif exam.given.context_window == size and not info.requested_window:
        fix = f"Raise context_window, or leave it out. If the server's is no larger: {fix}"
    if exam.given.lean_tools is False:
        fix += " lean_tools=True shortens the first turn."
    return fix


async def check_tool_format(exam: Examination) -> Finding:
    run = await _agent_run(exam)
    if not run.replies:
        return Finding("warn", "Unknown: no request with tools was answered.")
    if "tools_emulated" not in _repairs(run):
        return Finding("ok", "Native: the server takes the tools.", data={"native": True})
    declared = exam.given.capabilities and exam.given.capabilities.tools is False
    fix = "Remove tools: false from capabilities." if declared else exam.advice("native_tools")
    summary = "Emulated: the tools are described in the prompt, which is less reliable."
    return Finding("warn", summary, fix, {"native": False})


async def check_tool_call(exam: Examination) -> Finding:
    run = first = await _agent_run(exam)
    if not _read_by_the_model(first) and not _other_fault(exam, first):
        # One unlucky sample should not condemn a model.
        second = await run_task(exam.model, _READ_NOTES, max_calls=_MAX_CALLS)
        run = max(second, first, key=lambda run: (run.outcome == "solved", _read_by_the_model(run)))
    data = {"right_call": _read_by_the_model(run), "repairs": _repairs(run)}
    if fault := _other_fault(exam, run):
        return Finding("fail", *fault, data)
    return Finding(*_judge_skill(run, at_first_try=run is first), data)


def _judge_skill(run: TaskRun, *, at_first_try: bool) -> tuple[Status, str, str]:
    solved = run.outcome == "solved"
    if not _read_by_the_model(run):
        names = dict.fromkeys(call["name"] for reply in run.replies for call in reply.tool_calls)
        did = f"called {', '.join(names)}, but never read it" if names else "called no tool"
        summary = f"Asked to read a file, the model {did}."
        fix = "Use a model that is trained to call tools, such as qwen3:8b."
        if solved:
            return "warn", f"{summary} It answered once a guard had read the file for it.", fix
        return "fail", summary, fix
    if not solved:
        summary = "The model read the right file, but did not answer with what it holds."
        return "warn", summary, "Use a larger model; compare with --tasks."
    if not at_first_try:
        summary = "The model read the right file only at the second try."
        return "warn", summary, "Lower temperature, or use a larger model."
    return "ok", "The model read the right file, and answered from it.", ""


def _other_fault(exam: Examination, run: TaskRun) -> tuple[str, str] | None:
    """Return why a run failed, and the fix, unless it was for want of skill in the model."""
    if isinstance(run.error, ContextOverflowError):
        return str(run.error), _larger_window(exam)
    if run.error and run.seconds >= MAX_SECONDS:
        return str(run.error), exam.advice("speed")
    if run.error and not isinstance(run.error, UnfinishedError | NoAnswerError):
        return str(run.error), ""
    all_cut = {is_cut(reply) for reply in run.replies} == {True}
    if all_cut and exam.reply_cap == exam.given.max_tokens and run.outcome != "solved":
        summary = f"Every reply was cut at {exam.reply_cap:,} tokens, before a whole call."
        return summary, "Raise max_tokens (--max-tokens), or leave it out."
    return None


def _read_by_the_model(run: TaskRun) -> bool:
    """Whether the word came back for a call of the model's own, to any tool, not for a guard's."""
    own = {call["id"] for reply in run.replies for call in reply.tool_calls}
    results = (seen for call in run.calls for seen in call.saw if isinstance(seen, ToolMessage))
    return any(result.tool_call_id in own and _CODE_WORD in result.text for result in results)


def _repairs(run: TaskRun) -> list[str]:
    return sorted({name for reply in run.replies for name in reply.response_metadata["repairs"]})


async def check_profile(exam: Examination) -> Finding:
    found = explain_profile(exam.given)
    data = {"key": found.key, "matched": list(found.matched)}
    summary = f"Applies: {', '.join(found.matched) or 'none'}."
    if found.key not in found.matched:
        summary += f" Its own would go under {found.key}, or harness_profile in the config."
    if found.near_misses:
        return Finding("warn", summary, " ".join(map(str, found.near_misses)), data)
    return Finding("ok", summary, data=data)
