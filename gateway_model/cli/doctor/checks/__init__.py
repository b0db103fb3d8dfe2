"""The doctor's checks, in order. Each asks the real model."""

from collections.abc import Awaitable, Callable

from langchain_core.exceptions import ModelError

from gateway_model.cli.doctor.checks import agent, replies, server, template
from gateway_model.cli.doctor.examination import Examination
from gateway_model.cli.doctor.findings import Finding, Status
from gateway_model.cli.doctor.tasks.runner import MAX_SECONDS
from gateway_model.cli.servers import KEY_VARIABLE
from gateway_model.errors import AuthenticationError

CHECKS: dict[str, Callable[[Examination], Awaitable[Finding]]] = {
    "server": server.check_reachable,
    "location": server.check_location,
    "template": template.check_template,
    "window": agent.check_window,
    "tool format": agent.check_tool_format,
    "tool call": agent.check_tool_call,
    "reasoning": replies.check_reasoning,
    "structured output": replies.check_structured_output,
    "streamed usage": server.check_usage,
    "prefix cache": server.check_cache,
    "speed": server.check_speed,
    "profile": agent.check_profile,
}
PREREQUISITES = ("server", "template")
"""If one of these fails, the later checks would blame the model for it."""


async def run_check(name: str, examination: Examination) -> Finding:
    """Run one check. An error that it does not expect is its finding."""
    status: Status = "fail" if name == "server" else "warn"
    try:
        return await CHECKS[name](examination)
    except AuthenticationError as error:
        fix = f"Set {KEY_VARIABLE} and pass --base-url, or set api_key in the config file."
        return Finding("fail", str(error), fix)
    except ModelError as error:
        return Finding(status, str(error))
    except TimeoutError:
        summary = f"No whole reply in {MAX_SECONDS} seconds."
        return Finding(status, summary, examination.advice("speed"))
