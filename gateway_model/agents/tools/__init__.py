"""How an agent's tools are shown to the model."""
