"""Until an SDK is set up, no LangChain run in the process carries a handler of ours."""

from tests.support.wires import run_program


def test_the_handler_comes_only_with_an_sdk(fake):
    program = """
        from langchain_core.callbacks import CallbackManager
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider

        print(len(CallbackManager.configure().handlers))
        trace.set_tracer_provider(TracerProvider())
        print(len(CallbackManager.configure().handlers))
    """
    assert run_program(program, fake).split() == ["0", "1"]
