"""The name that LangChain and deepagents know us by."""

PROVIDER = "gateway"

specs_built: set[str] = set()
"""Each `gateway:<model>` string that deepagents has built a model from."""


def profile_key(model: str) -> str:
    """Return the key under which a model's harness and provider profiles are registered."""
    return f"{PROVIDER}:{model}"
