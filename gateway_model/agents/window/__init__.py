"""Keeping an agent's conversation inside the context window."""
