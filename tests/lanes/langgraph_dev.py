"""A real `langgraph dev` on loopback, with everything that would reach the internet off.

It pins other versions than we test, so it has an environment of its own, and
GATEWAY_TEST_LANGGRAPH names its `langgraph` program.
"""

import contextlib
import json
import os
from pathlib import Path

from gateway_model.cli.embedded.process import LOOPBACK, free_port, serve
from gateway_model.cli.terminal import CommandError
from tests.support.real_servers import required_in_ci

ROOT = Path(__file__).parents[2]
# With no LangSmith or licence key in its environment, the server reports no usage.
INHERITED = ("PATH", "SYSTEMROOT", "TEMP", "TMPDIR")
OFFLINE = {
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGSMITH_TRACING": "false",
}


@contextlib.contextmanager
def langgraph_dev(folder, model_url):
    """Serve `deployed.on_request` as the graph `agent`, on the model at `model_url`."""
    graphs = {"agent": f"{Path(__file__).with_name('deployed.py')}:on_request"}
    (folder / "langgraph.json").write_text(json.dumps({"dependencies": ["."], "graphs": graphs}))
    # A variable in a file that is only found makes the trust rules ask the server too.
    entry = {"model": "qwen3:8b", "base_url": model_url, "api_key": "${MODEL_KEY}"}
    (folder / "gateway-models.yaml").write_text(json.dumps({"models": {"coder": entry}}))
    environment = {name: os.environ[name] for name in INHERITED if name in os.environ} | {
        **OFFLINE,
        "MODEL_KEY": "from-the-environment",
        "HOME": str(folder),
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "providers")]),
    }
    port = free_port()
    options = ["--host", LOOPBACK, "--port", str(port), "--no-browser", "--no-reload"]
    with contextlib.ExitStack() as running:
        with required_in_ci(), contextlib.chdir(folder):
            if not (program := os.environ.get("GATEWAY_TEST_LANGGRAPH")):
                raise CommandError("GATEWAY_TEST_LANGGRAPH names no `langgraph` program.")
            command = [program, "dev", *options]
            server = running.enter_context(
                serve("langgraph dev", command, environment, port=port, ready="/ok")
            )
        yield server
