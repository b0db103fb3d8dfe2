"""deepagents' file operations on one folder. Whatever goes wrong is an answer for the model."""

import contextlib
import errno
import os
import re
import secrets
import shutil
import stat
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from deepagents.backends import FilesystemBackend
from deepagents.backends.protocol import (
    DeleteResult,
    EditResult,
    FileDownloadResponse,
    FileUploadResponse,
    GlobResult,
    GrepResult,
    LsResult,
    ReadResult,
    WriteResult,
)

from gateway_model.agents.files.journal import LARGEST_FILE_MB, Change, Journal
from gateway_model.agents.files.text import BOM, RefusedError, edited, overwritten

CHANGING = threading.Lock()
"""One for the process, since folders can overlap. The async operations run in threads."""

_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_LONGEST_NAME = 255


class Disk(FilesystemBackend):
    """Reads through deepagents, and makes the changes itself."""

    def __init__(self, folder: Path, journal: Journal, *, writable: bool) -> None:
        super().__init__(folder, virtual_mode=True, max_file_size_mb=LARGEST_FILE_MB)
        self._journal, self._writable = journal, writable
        # Virtual mode refuses any name with two dots, such as `[...slug].tsx`. So a path that has
        # passed our own checks goes to a backend that makes none.
        self._unchecked = FilesystemBackend(folder, virtual_mode=False)

    def ls(self, path: str) -> LsResult:
        if error := _objection(self._locate, path):
            return LsResult(error=error)
        listing = self._unchecked.ls(path.lstrip("/"))
        for entry in listing.entries or ():
            inside = Path(entry["path"]).relative_to(self.cwd).as_posix()
            entry["path"] = f"/{inside}/" if entry.get("is_dir") else f"/{inside}"
        entries = [e for e in listing.entries or () if not _objection(self._locate, e["path"])]
        # deepagents would show none of them if one is bad, as a link to itself is.
        return LsResult(entries=entries) if entries else LsResult(error=listing.error, entries=[])

    def read(self, file_path: str, offset: int = 0, limit: int = 2000) -> ReadResult:
        if error := _objection(self._openable, file_path):
            return ReadResult(error=error)
        result = self._unchecked.read(file_path.lstrip("/"), offset, limit)
        if data := result.file_data:
            if data["encoding"] == "base64" and not file_path.lower().endswith(_IMAGES):
                # Sound and video would reach the model as pages of base64.
                return ReadResult(error=f"{file_path} is neither text nor a common kind of image.")
            data["content"] = data["content"].removeprefix(BOM)
        return result

    def glob(self, pattern: str, path: str | None = None) -> GlobResult:
        error = _objection(self._searchable, path or "/")
        return GlobResult(error=error) if error else super().glob(pattern, path)

    def grep(
        self, pattern: str, path: str | None = None, glob: str | None = None, **limits: Any
    ) -> GrepResult:
        if error := _objection(self._searchable, path := path or "/"):
            return GrepResult(error=error)
        if (file := self._locate(path)).is_file():
            if error := _objection(self._openable, path):
                return GrepResult(error=error)
            # Without ripgrep, deepagents would search the whole folder that the file is in.
            glob = "/" + re.sub(r"(\W)", r"\\\1", file.name)
        return super().grep(pattern, path, glob, **limits)

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [
            FileDownloadResponse(path=path, error="invalid_path")
            if _objection(self._searchable, path)
            else super(Disk, self).download_files([path])[0]
            for path in paths
        ]

    def write(self, file_path: str, content: str) -> WriteResult:
        result = WriteResult()
        with self._changing(file_path, result):
            file = self._openable(file_path)
            before = file.read_bytes().decode(errors="replace") if file.exists() else ""
            self._replace(file, overwritten(before, content).encode())
        return result

    def edit(
        self, file_path: str, old_string: str, new_string: str, replace_all: bool = False
    ) -> EditResult:
        result = EditResult()
        with self._changing(file_path, result):
            file = self._openable(file_path)
            before = file.read_bytes().decode()
            after, found = edited(before, old_string, new_string, replace_all=replace_all)
            self._replace(file, after.encode())
            result.occurrences = found
        return result

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        responses = []
        for path, content in files:
            result = WriteResult()
            with self._changing(path, result):
                self._replace(self._openable(path), content)
            responses.append(FileUploadResponse(path=path, error=result.error))
        return responses

    def delete(self, file_path: str) -> DeleteResult:
        result = DeleteResult()
        with self._changing(file_path, result):
            top = self._locate(file_path)
            if (self.cwd / file_path.lstrip("/")).is_symlink():
                raise RefusedError("it is a link.")
            self._check_changeable(top)
            for path in list(self._deletable(top)):
                self._journal.keep(path)
            if top.is_dir():
                shutil.rmtree(top)
            else:
                top.unlink()
        return result

    @contextlib.contextmanager
    def _changing(
        self, path: str, result: WriteResult | EditResult | DeleteResult
    ) -> Iterator[None]:
        """Make one change at a time, and put how it went in the result and the journal."""
        with CHANGING:
            try:
                yield
            except (RefusedError, OSError, UnicodeError) as error:
                slip = FileNotFoundError | IsADirectoryError | NotADirectoryError
                failed = isinstance(error, OSError) and not isinstance(error, slip)
                unmade = Change(path, "failed" if failed else "refused", reason=_reason(error))
                self._journal.unmade[path] = unmade
                result.error = f"Error: {path} was not changed: {unmade.reason}"
            else:
                self._journal.unmade.pop(path, None)
                result.path = path
            finally:
                self._journal.note_outcome()

    def _replace(self, file: Path, content: bytes) -> None:
        self._check_changeable(file)
        self._journal.keep(file)
        file.parent.mkdir(parents=True, exist_ok=True)
        _write_atomically(file, content)

    def _deletable(self, top: Path) -> Iterator[Path]:
        """`top` and all below it. One that must stay, or can't be kept, stops the whole delete."""
        waiting = [top]
        while waiting:
            yield (path := waiting.pop())
            mode = path.lstat().st_mode
            if path.name.lower() == ".git":
                raise RefusedError("it holds a .git, which is never deleted.")
            if stat.S_ISLNK(mode):
                continue
            if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
                raise RefusedError(f"it holds {path.name}, which is a pipe, a socket or a device.")
            self._check_changeable(path)
            if stat.S_ISDIR(mode):
                waiting += path.iterdir()

    def _check_changeable(self, path: Path) -> None:
        if not self._writable:
            raise RefusedError("the folder is read-only.")
        parts = path.relative_to(self.cwd).parts
        # Git runs what its hooks and settings name, and holds the way back from a bad edit.
        linked = any(path.is_relative_to(os.path.realpath(up / ".git")) for up in path.parents)
        if not parts or linked or ".git" in map(str.lower, parts):
            raise RefusedError("the folder itself and .git cannot be changed.")
        # A rename would get round the file's own permissions.
        if path.exists() and not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))

    def _locate(self, path: str) -> Path:
        """Where a path of the model's leads, if that is in the folder and safe to open."""
        parts = Path(path).parts
        if ".." in parts:
            raise RefusedError("'..' is not allowed.")
        try:
            if any(len(os.fsencode(part)) > _LONGEST_NAME for part in parts):
                raise RefusedError(f"a name can be at most {_LONGEST_NAME} bytes long.")
            found = (self.cwd / path.lstrip("/")).resolve()
            special = found.exists() and not (found.is_file() or found.is_dir())
        except (RuntimeError, ValueError):
            raise RefusedError("it is not a usable path.") from None
        if not found.is_relative_to(self.cwd):
            raise RefusedError("it leads out of the folder.")
        if special:
            raise RefusedError("it is a pipe, a socket or a device, not a file.")
        return found

    def _searchable(self, path: str) -> Path:
        if ".." in path:
            raise RefusedError("it has '..' in it. Search from a folder above it.")
        return self._locate(path)

    def _openable(self, path: str) -> Path:
        file = self._locate(path)
        if file.is_dir():
            raise RefusedError("it is a folder, not a file.")
        if file.exists() and file.stat().st_size > LARGEST_FILE_MB * 2**20:
            raise RefusedError(f"it is over {LARGEST_FILE_MB} MB, which is too large to open.")
        return file


def _objection(check: Callable[[str], Path], path: str) -> str | None:
    try:
        check(path)
    except (RefusedError, OSError) as error:
        return f"{path}: {_reason(error)}"
    return None


def _reason(error: Exception) -> str:
    """Without the real path, which the model could not use."""
    if isinstance(error, UnicodeDecodeError):
        return "it is not UTF-8 text."
    if isinstance(error, UnicodeEncodeError):
        return "the text holds half of a character."
    return f"{error.strerror}." if isinstance(error, OSError) else str(error)


def _write_atomically(file: Path, content: bytes) -> None:
    """A reader, or a crash, finds the old content or the new. The mode and the owner stay."""
    draft = file.with_name(f".gateway-{secrets.token_hex(8)}.tmp")
    old = file.stat() if file.exists() else None
    mode = 0o600 if old else 0o666
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
            if old:
                _take_owner(draft, old)
                shutil.copystat(file, draft)
            stream.write(content)
            stream.flush()
            os.utime(draft)
            os.fsync(stream.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def _take_owner(draft: Path, old: os.stat_result) -> None:
    """Anyone may pass a file to a group of theirs, and only root to another user."""
    new = draft.stat()
    with contextlib.suppress(PermissionError):
        if new.st_gid != old.st_gid:
            os.chown(draft, -1, old.st_gid)
        if new.st_uid != old.st_uid:
            os.chown(draft, old.st_uid, -1)
