"""A deep agent that sees one real folder, and keeps its own files out of it."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from deepagents import create_deep_agent
from deepagents.backends import CompositeBackend, FilesystemBackend, StateBackend
from deepagents.backends.protocol import (
    DeleteResult,
    EditResult,
    FileUploadResponse,
    GlobResult,
    GrepResult,
    LsResult,
    ReadResult,
    WriteResult,
)
from deepagents.middleware import FilesystemMiddleware
from langchain.agents.middleware import AgentMiddleware
from langgraph.graph.state import CompiledStateGraph

from gateway_model.agents.profiles.explain import explain_profile
from gateway_model.chat_model import LocalGatewayChatModel
from gateway_model.cli.terminal import CommandError

SCRATCH = "/.agent-scratch/"
"""Where deepagents puts summaries and large results. It exists in memory only."""

_INSTRUCTIONS = "The user's folder is at /. Read a file before you say what it holds."
_READ_ONLY = "You cannot change files."
_LARGEST_FILE_MB = 64
"""deepagents loads a whole file to show a page of it, at five times its size in memory."""
_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp")

_Change = TypeVar("_Change", WriteResult, EditResult, DeleteResult)


class FolderBackend(FilesystemBackend):
    """deepagents' disk backend, which answers a refused path with an error for the model."""

    def __init__(self, folder: Path, *, writable: bool) -> None:
        super().__init__(folder, virtual_mode=True)
        self._writable = writable
        # Virtual mode refuses any name with two dots, such as `[...slug].tsx`. So a path that has
        # passed our own checks goes to a backend that makes none.
        self._disk = FilesystemBackend(folder, virtual_mode=False)

    def ls(self, path: str) -> LsResult:
        if error := self._unreadable(path):
            return LsResult(error=error)
        listing = self._disk.ls(path.lstrip("/"))
        for entry in listing.entries or ():
            inside = Path(entry["path"]).relative_to(self.cwd).as_posix()
            entry["path"] = f"/{inside}/" if entry.get("is_dir") else f"/{inside}"
        entries = [entry for entry in listing.entries or () if not self._unreadable(entry["path"])]
        # deepagents would show none of them if one is bad, as a link to itself is.
        return LsResult(entries=entries) if entries else LsResult(error=listing.error, entries=[])

    def read(self, file_path: str, offset: int = 0, limit: int = 2000) -> ReadResult:
        if error := self._unreadable(file_path) or self._too_large(file_path):
            return ReadResult(error=error)
        result = self._disk.read(file_path.lstrip("/"), offset, limit)
        is_binary = result.file_data and result.file_data["encoding"] == "base64"
        if is_binary and not file_path.lower().endswith(_IMAGES):
            # Sound and video would reach the model as pages of base64.
            return ReadResult(error=f"{file_path} is neither text nor a common kind of image.")
        return result

    def glob(self, pattern: str, path: str | None = None) -> GlobResult:
        error = self._unsearchable(path or "/")
        return GlobResult(error=error) if error else super().glob(pattern, path)

    def grep(
        self, pattern: str, path: str | None = None, glob: str | None = None, **limits: Any
    ) -> GrepResult:
        error = self._unsearchable(path or "/")
        return GrepResult(error=error) if error else super().grep(pattern, path, glob, **limits)

    def write(self, file_path: str, content: str) -> WriteResult:
        if error := self._unwritable(file_path) or _unencodable(content):
            return WriteResult(error=error)
        return _named(self._disk.write(file_path.lstrip("/"), content), file_path)

    def edit(
        self, file_path: str, old_string: str, new_string: str, replace_all: bool = False
    ) -> EditResult:
        error = self._unwritable(file_path) or self._too_large(file_path)
        if error := error or _unencodable(new_string):
            return EditResult(error=error)
        file = self._on_disk(file_path)
        had_crlf = _has_crlf(file)
        result = self._disk.edit(file_path.lstrip("/"), old_string, new_string, replace_all)
        if had_crlf and not result.error:
            # deepagents 0.7 rewrites every line end of an edited file as \n.
            file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
        return _named(result, file_path)

    def delete(self, file_path: str) -> DeleteResult:
        if error := self._unwritable(file_path):
            return DeleteResult(error=error)
        if self._on_disk(file_path).is_symlink():
            # deepagents 0.7 would delete what it points to.
            return DeleteResult(error=f"Error: {file_path} is a link, and was left alone.")
        return _named(self._disk.delete(file_path.lstrip("/")), file_path)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        """No tool uploads, and deepagents' own files belong in the scratch folder."""
        return [FileUploadResponse(path=path, error="permission_denied") for path, _ in files]

    def _on_disk(self, path: str) -> Path:
        return self.cwd / path.lstrip("/")

    def _unreadable(self, path: str) -> str | None:
        if ".." in Path(path).parts:
            return f"{path} has '..' in it, which is not allowed."
        try:
            inside = self._on_disk(path).resolve().is_relative_to(self.cwd)
        except (OSError, RuntimeError, ValueError):
            return f"{path} is not a usable path."
        return None if inside else f"{path} leads out of the folder."

    def _unsearchable(self, path: str) -> str | None:
        if ".." in path:
            return f"{path} has '..' in it. Search from a folder above it."
        return self._unreadable(path)

    def _too_large(self, path: str) -> str | None:
        with contextlib.suppress(OSError):
            if self._on_disk(path).stat().st_size > _LARGEST_FILE_MB * 2**20:
                return f"{path} is over {_LARGEST_FILE_MB} MB, which is too large to open."
        return None

    def _unwritable(self, path: str) -> str | None:
        if not self._writable:
            return "Error: the folder is read-only."
        if error := self._unreadable(path):
            return f"Error: {error}"
        parts = self._on_disk(path).resolve().relative_to(self.cwd).parts
        # Git runs what its hooks and settings name, and holds the way back from a bad edit.
        if not parts or ".git" in map(str.lower, parts):
            return "Error: the folder itself and .git cannot be changed."
        return None


def _named(result: _Change, path: str) -> _Change:
    """Report a change under the path that the model gave."""
    if result.path:
        result.path = path
    return result


def _unencodable(text: str) -> str | None:
    """deepagents empties the file before it finds this out."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return "Error: the text holds half of a character."
    return None


def _has_crlf(file: Path) -> bool:
    try:
        data = file.read_bytes() if file.is_file() else b""
    except OSError:
        return False
    return 2 * data.count(b"\r\n") > data.count(b"\n")


def folder_agent(
    model: LocalGatewayChatModel, folder: Path, *, write: bool
) -> CompiledStateGraph[Any, Any, Any, Any]:
    """Return a deep agent over `folder`. Its subagents share its backend, and so its limits."""
    backend = CompositeBackend(
        FolderBackend(folder, writable=write), {SCRATCH: StateBackend()}, artifacts_root=SCRATCH
    )
    middleware: Sequence[AgentMiddleware[Any, Any, Any]] = ()
    if not write:
        # Tools that could only fail would take up a small window, and tempt a small model.
        readers = FilesystemMiddleware(
            backend=backend,
            tools=["ls", "read_file", "glob", "grep"],
            custom_tool_descriptions=explain_profile(model).profile.tool_description_overrides,
        )
        middleware = [readers]
    prompt = _INSTRUCTIONS if write else f"{_INSTRUCTIONS} {_READ_ONLY}"
    try:
        return create_deep_agent(
            model=model, backend=backend, middleware=middleware, system_prompt=prompt
        )
    except ValueError as error:
        raise CommandError(
            f"The harness profile {model.profile_key} is unusable: {error}"
        ) from None
