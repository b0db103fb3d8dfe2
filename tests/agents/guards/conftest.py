"""An agent over a few files, on each kind of backend."""

import pytest
from deepagents import create_deep_agent
from deepagents.backends import FilesystemBackend, StateBackend
from deepagents.backends.utils import create_file_data, file_data_to_string
from deepagents.middleware.filesystem import DEFAULT_READ_LIMIT

from tests.agents.driving import RUNS

FILES = {
    "/docs/team.md": "# Team\nThe code name is heron.\n",
    "/app.ini": "workers = 4\nretries = 2\ndebug = no\n",
    "/build/old.tmp": "x\n",
    "/build/keep.dat": "y\n",
    "/long.log": "".join(f"step {n}\n" for n in range(DEFAULT_READ_LIMIT + 30)) + "FATAL 7141\n",
}


class Workspace:
    def __init__(self, fake, root, run):
        self.fake, self._root, self._run = fake, root, run

    def agent(self, guards=True, **settings):
        backend = FilesystemBackend(self._root, virtual_mode=True) if self._root else StateBackend()
        return create_deep_agent(self.fake.chat_model(guards=guards), backend=backend, **settings)

    def given(self, request):
        files = {} if self._root else {path: create_file_data(FILES[path]) for path in FILES}
        return {"messages": request} | ({"files": files} if files else {})

    def ask(self, request, *replies, **settings):
        self.fake.reply(*replies)
        self.state = self._run(self.agent(**settings), self.given(request))
        return self.state["messages"][-1].text

    @property
    def calls(self):
        """Each call that ran, as its tool and first argument."""
        turns = (message for message in self.state["messages"] if message.type == "ai")
        return [(c["name"], next(iter(c["args"].values()))) for t in turns for c in t.tool_calls]

    @property
    def actions(self):
        return [n for m in self.state["messages"] for n in m.response_metadata.get("guards", ())]

    @property
    def files(self):
        if not self._root:
            return {path: file_data_to_string(data) for path, data in self.state["files"].items()}
        paths = (path for path in self._root.rglob("*") if path.is_file())
        return {f"/{path.relative_to(self._root).as_posix()}": path.read_text() for path in paths}


@pytest.fixture(params=["disk, blocking", "state, async"])
def work(request, fake, tmp_path):
    if request.param.startswith("state"):
        return Workspace(fake, None, RUNS["ainvoke"])
    for path, text in FILES.items():
        (tmp_path / path[1:]).parent.mkdir(exist_ok=True)
        (tmp_path / path[1:]).write_text(text)
    return Workspace(fake, tmp_path, RUNS["invoke"])
