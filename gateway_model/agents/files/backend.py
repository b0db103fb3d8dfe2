"""The public backend: a folder on disk, with deepagents' own files kept out of it."""

import os
import shlex
from pathlib import Path
from typing import Any

from deepagents.backends import CompositeBackend, StateBackend
from deepagents.backends.protocol import (
    BackendProtocol,
    EditResult,
    GlobResult,
    GrepResult,
    LsResult,
    WriteResult,
)

from gateway_model.agents.files.disk import CHANGING, Disk
from gateway_model.agents.files.journal import Change, Journal

SCRATCH = "/.agent-scratch/"
"""Where deepagents puts summaries and large results. It exists in the agent's state only."""

PIPED = "/piped.txt"
"""Long input to the command, in that folder."""

_ONLY_TO_READ = "Error: this text is only to be read. Give the changed text as your answer."


class _Scratch(StateBackend):
    """Refuses a change to the input, which would be gone when the run ends."""

    def write(self, file_path: str, content: str) -> WriteResult:
        if file_path == PIPED:
            return WriteResult(error=_ONLY_TO_READ)
        return super().write(file_path, content)

    def edit(self, file_path: str, *change: Any, **options: Any) -> EditResult:
        if file_path == PIPED:
            return EditResult(error=_ONLY_TO_READ)
        return super().edit(file_path, *change, **options)


class FolderBackend(CompositeBackend):
    """A deepagents backend that shows one folder at `/`, and nothing outside it.

    Changes are atomic and made one at a time. An edit changes only the bytes that it names, and an
    overwrite keeps the line ends, the byte order mark and the mode. No `.git` is ever changed.

    Args:
        folder: The folder.
        writable: Whether files may be written, edited and deleted.
        keep_in: Where to make the private folder of `originals`, outside `folder`. By default,
            in the user's state folder.

    Example:
        ```python
        backend = FolderBackend("reports", writable=True)
        create_deep_agent(model=model, backend=backend).invoke({"messages": "Fix the dates."})
        print(backend.changes(), backend.originals)
        ```
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        writable: bool = False,
        keep_in: str | os.PathLike[str] | None = None,
    ) -> None:
        self.folder, self.writable = Path(folder).expanduser().resolve(), writable
        if not self.folder.is_dir():
            raise NotADirectoryError(f"{self.folder} is not a folder.")
        place = Path(keep_in).expanduser().resolve() if keep_in else None
        if place and place.is_relative_to(self.folder):
            raise ValueError(f"keep_in must be outside {self.folder}, where the agent can't reach.")
        self._journal = Journal(self.folder, place)
        disk = Disk(self.folder, self._journal, writable=writable)
        super().__init__(disk, {SCRATCH: _Scratch()}, artifacts_root=SCRATCH)

    @property
    def originals(self) -> Path | None:
        """Holds each changed or deleted file as it first was, by its path. None until needed."""
        return self._journal.copies

    def changes(self) -> list[Change]:
        """How the folder differs from before, then each change that was asked for and not made."""
        with CHANGING:
            return self._journal.changes()

    def undo_command(self) -> str | None:
        """A POSIX shell command that puts the originals back. What was added stays."""
        if not (kept := self.originals):
            return None
        with CHANGING:
            # cp puts no file in a folder's place, nor the reverse.
            steps = [
                ["mv", str(path), f"{path}.{kept.name}"] for path in self._journal.in_the_way()
            ]
            modes = self._journal.lost_modes()
        steps += (["chmod", f"{mode:o}", str(path)] for path, mode in modes.items())
        steps.append(["cp", "-RP", f"{kept}/.", str(self.folder)])
        return " && ".join(map(shlex.join, steps))

    # A listing or search of `/` leaves the scratch folder out: a model takes it for the user's.

    def ls(self, path: str) -> LsResult:
        listing = super().ls if _in_scratch(path) else self.default.ls
        return listing(path)

    def glob(self, pattern: str, path: str | None = None) -> GlobResult:
        search = super().glob if _in_scratch(path) else self.default.glob
        return search(pattern, path)

    def grep(
        self, pattern: str, path: str | None = None, glob: str | None = None, **limits: Any
    ) -> GrepResult:
        search = super().grep if _in_scratch(path) else self.default.grep
        return search(pattern, path, glob, **limits)

    als, aglob, agrep = BackendProtocol.als, BackendProtocol.aglob, BackendProtocol.agrep


def _in_scratch(path: str | None) -> bool:
    return f"{path}/".startswith(SCRATCH)
