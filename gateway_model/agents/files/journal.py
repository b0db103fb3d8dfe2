"""Keeps each file as it was before its first change, and says what has changed since."""

import filecmp
import shutil
import stat
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from platformdirs import user_state_path

from gateway_model.agents.files.text import count_lines

LARGEST_FILE_MB = 64
"""deepagents loads a whole file to show a page of it, at five times its size in memory."""

_LASTING_TEMP = Path("/var/tmp")
"""For a folder that holds the user's state folder, as the home does. It outlasts a restart."""


@dataclass(frozen=True, slots=True)
class Change:
    """What became of one path. The disk `failed` a change; the backend `refused` one."""

    path: str
    kind: Literal["added", "changed", "deleted", "failed", "refused"]
    lines_added: int | None = None
    lines_removed: int | None = None
    """Both are None for what is not text."""
    reason: str | None = None


class Journal:
    """The caller holds the lock on changes."""

    def __init__(self, folder: Path, keep_in: Path | None) -> None:
        self._folder, self._keep_in = folder, keep_in
        self._originals: dict[Path, Path | None] = {}
        self._as_left: dict[Path, object] = {}
        self._changing: list[Path] = []
        self._overtaken: dict[Path, list[Path]] = {}
        """By path, copies of what someone else wrote there between two of our changes."""
        self.unmade: dict[str, Change] = {}
        """By path, the last change asked for, if it was not made."""
        self.copies: Path | None = None

    def keep(self, path: Path) -> None:
        """Call this before `path` changes. Of a folder, it keeps only the name and the mode."""
        try:
            if path in self._originals:
                if _version(path) not in (None, self._as_left.get(path)):
                    copy = self._copy(path, self._new_private_folder())
                    self._overtaken.setdefault(path, []).append(copy)
            elif _exists(path):
                self.copies = self.copies or self._new_private_folder()
                self._originals[path] = self._copy(path, self.copies)
        except OSError as error:
            reason = f"its original could not be kept ({error.strerror})"
            raise OSError(error.errno, reason) from error
        self._changing.append(path)
        # With the folders to be made for it, lest a later delete take them for the user's.
        while not _exists(path):
            self._originals.setdefault(path, None)
            path = path.parent

    def note_outcome(self) -> None:
        """Call this after a change, whether it worked or not."""
        self._as_left.update((path, _version(path)) for path in self._changing)
        self._changing.clear()

    def changes(self) -> list[Change]:
        """Compare the originals with the disk, so that the list holds whatever went wrong."""
        made = (self._describe(path, copy) for path, copy in sorted(self._originals.items()))
        return [*filter(None, made), *self.unmade.values()]

    def in_the_way(self) -> list[Path]:
        """Each file that stands where a folder was, and each folder where a file was."""
        kept = ((path, copy) for path, copy in self._originals.items() if copy and _exists(path))
        return [path for path, copy in kept if _is_folder(path) != _is_folder(copy)]

    def lost_modes(self) -> dict[Path, int]:
        """The modes that copying back would not restore, since cp keeps those of what is there."""
        kept = ((path, copy) for path, copy in self._originals.items() if copy and _exists(path))
        modes = ((path, path.lstat().st_mode, copy.lstat().st_mode) for path, copy in kept)
        return {
            path: stat.S_IMODE(old)
            for path, new, old in modes
            if new != old and stat.S_IFMT(new) == stat.S_IFMT(old)
        }

    def _copy(self, path: Path, into: Path) -> Path:
        copy = into / path.relative_to(self._folder)
        if _is_folder(path):
            copy.mkdir(parents=True, exist_ok=True)
            shutil.copymode(path, copy)
            return copy
        copy.parent.mkdir(parents=True, exist_ok=True)
        try:
            shutil.copy2(path, copy, follow_symlinks=False)
        except BaseException:
            copy.unlink(missing_ok=True)  # Half a copy would be put back over the whole file.
            raise
        return copy

    def _new_private_folder(self) -> Path:
        state = user_state_path("langchain-local-gateway", appauthor=False)
        temp = _LASTING_TEMP if _LASTING_TEMP.is_dir() else Path(tempfile.gettempdir())
        usual = state / "originals", temp
        for place in [self._keep_in] if self._keep_in else usual:
            if not place.resolve().is_relative_to(self._folder):
                place.mkdir(parents=True, exist_ok=True)
                return Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=place))
        raise OSError(None, "the place for originals is inside the folder")

    def _describe(self, path: Path, copy: Path | None) -> Change | None:
        name = "/" + path.relative_to(self._folder).as_posix()
        change = self._compare(name, path, copy)
        if not (others := self._overtaken.get(path)):
            return change
        reason = f"a version saved by someone else meanwhile is at {', '.join(map(str, others))}"
        change = change or Change(name, "changed" if _exists(path) else "deleted")
        return replace(change, reason=reason)

    def _compare(self, name: str, path: Path, copy: Path | None) -> Change | None:
        if copy and _is_folder(copy):
            if not path.is_file():
                return None if _is_folder(path) else Change(f"{name}/", "deleted")
            copy = None
        now = path if _exists(path) and not _is_folder(path) else None
        if copy and now:
            return None if _same(copy, now) else Change(name, "changed", *_lines(copy, now))
        if copy or now:
            return Change(name, "added" if now else "deleted", *_lines(copy, now))
        return None


def _exists(path: Path) -> bool:
    return path.is_symlink() or path.exists()


def _version(path: Path) -> object:
    """Differs once a file has been written. None for a folder, or for nothing."""
    if not _exists(path) or _is_folder(path):
        return None
    status = path.lstat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _same(one: Path, other: Path) -> bool:
    if one.is_symlink() or other.is_symlink():
        return one.is_symlink() and other.is_symlink()
    return filecmp.cmp(one, other, shallow=False)


def _lines(*versions: Path | None) -> tuple[int | None, int | None]:
    files = [file for file in versions if file]
    if any(file.is_symlink() or file.stat().st_size > LARGEST_FILE_MB * 2**20 for file in files):
        return None, None
    before, after = (file.read_bytes() if file else b"" for file in versions)
    return (None, None) if b"\0" in before or b"\0" in after else count_lines(before, after)
