"""Ask about a folder that the agent can read and not change, within a budget of calls.

    python examples/read_only_agent.py [FOLDER] [QUESTION] [MODEL]

Long files come a page at a time. The agent's notes go to /.agent-scratch/, in memory.
"""

import sys

from deepagents import (
    GeneralPurposeSubagentProfile,
    HarnessProfile,
    create_deep_agent,
    register_harness_profile,
)
from langchain.agents.middleware import ModelCallLimitMiddleware, ToolCallLimitMiddleware

from gateway_model import FolderBackend, LocalGatewayChatModel

TOOL_CALLS = 12


def main(folder: str = ".", question: str = "What is in here?", name: str = "qwen3:8b") -> None:
    model = LocalGatewayChatModel(model=name)
    # A subagent's calls would not count against the budget.
    no_subagent = GeneralPurposeSubagentProfile(enabled=False)
    register_harness_profile(
        model.profile_key, HarnessProfile(general_purpose_subagent=no_subagent)
    )

    agent = create_deep_agent(
        model=model,
        system_prompt="Answer from the files under /. Keep any notes in /.agent-scratch/.",
        backend=FolderBackend(folder),
        middleware=[
            ToolCallLimitMiddleware(run_limit=TOOL_CALLS),  # then the model is told to stop
            ModelCallLimitMiddleware(run_limit=TOOL_CALLS + 3),  # and this ends it if it won't
        ],
    )
    print(agent.invoke({"messages": question})["messages"][-1].text)


if __name__ == "__main__":
    main(*sys.argv[1:])
