"""A private Ollama for people who have no model server. Using it needs the `embedded` extra."""

from gateway_model.cli.embedded.launch import DEFAULT_MODEL, EmbeddedServer, embedded_ollama

__all__ = ["DEFAULT_MODEL", "EmbeddedServer", "embedded_ollama"]
