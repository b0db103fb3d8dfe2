"""Agents that the tests run both in their own process and on `langgraph dev`."""

from deepagents import create_deep_agent
from deepagents.backends import StateBackend
from deepagents.middleware import SummarizationMiddleware
from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    ModelResponse,
    ModelRetryMiddleware,
    ToolRetryMiddleware,
)
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from gateway_model import LocalGatewayChatModel


class Overruling(AgentMiddleware):
    """Answers the first turn unasked, and replaces a reply that thinks `Give up.` with a call."""

    def wrap_model_call(self, request, handler):
        return self._overrule(handler(request) if len(request.messages) > 1 else None)

    async def awrap_model_call(self, request, handler):
        return self._overrule(await handler(request) if len(request.messages) > 1 else None)

    def _overrule(self, response):
        if response and response.result[0].additional_kwargs.get("reasoning_content") != "Give up.":
            return response
        name = "second" if response else "first"
        call = {"name": "ls", "args": {"path": f"/{name}"}, "id": name}
        return ModelResponse([AIMessage("", tool_calls=[call])])


@tool
def ask_user() -> str:
    """Ask the user."""
    return interrupt("Which one?")


def build(kind, model, checkpointer=None):
    @tool
    def consult() -> str:
        """Ask a model, openly and then in hiding."""
        return model.invoke("aside").text + model.invoke("aside", {"tags": ["nostream"]}).text

    def deep(**options):
        return create_deep_agent(
            model=model, tools=[ask_user, consult], checkpointer=checkpointer, **options
        )

    def subagent(runnable):
        return [{"name": "own", "description": "d", "runnable": runnable}]

    brief = {"trigger": ("messages", 3), "keep": ("messages", 1), "backend": StateBackend()}
    at_once = {"initial_delay": 0, "jitter": False, "max_retries": 1, "retry_on": (Exception,)}
    outer = StateGraph(MessagesState).add_edge(START, "w")
    return {
        "plain": deep,
        "approving": lambda: deep(interrupt_on={"write_file": True}),
        "nested": lambda: deep(subagents=subagent(create_deep_agent(model=model))),
        "keeping": lambda: deep(subagents=subagent(create_agent(model, checkpointer=True))),
        "wrapped": lambda: outer.add_node("w", deep(name="writer")).compile(),
        "summarising": lambda: deep(middleware=[SummarizationMiddleware(model, **brief)]),
        "overruling": lambda: deep(middleware=[Overruling()]),
        "retrying": lambda: deep(middleware=[ModelRetryMiddleware(**at_once)]),
        "retrying tools": lambda: deep(middleware=[ToolRetryMiddleware(**at_once)]),
    }[kind]()


async def on_request(config):
    """Built on the server's event loop, where it refuses blocking calls."""
    asked = config["configurable"]
    settings = asked.get("settings", {})
    if asked.get("built_by") == "string":
        return create_deep_agent(model="gateway:coder")
    if asked.get("built_by") == "afrom_config":
        model = await LocalGatewayChatModel.afrom_config(**settings)
    else:
        model = LocalGatewayChatModel.from_config(**settings)
    return build(asked.get("kind", "plain"), model)
