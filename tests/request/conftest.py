from tests.support.wires import pauses  # noqa: F401
