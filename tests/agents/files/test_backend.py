"""`FolderBackend`: changes are whole, one at a time, and can be undone."""

import asyncio
import errno
import os
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from deepagents import create_deep_agent

from gateway_model import FolderBackend
from gateway_model.agents.files.journal import Change
from tests.agents.driving import GO, call, every_run, last_text, results
from tests.support.fake_replies import Say

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")
NOTES = b"\xef\xbb\xbfBuy plums.\r\nAnd tea.\r\n"
LINES = b"".join(b"k%05d=0\r\n" % number for number in range(5_000))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "work/old/empty").mkdir(parents=True)
    (tmp_path / "work/old/a.bin").write_bytes(b"\0a")
    (tmp_path / "work/notes.md").write_bytes(NOTES)
    (tmp_path / "work/lines.txt").write_bytes(LINES)
    return tmp_path / "work"


@pytest.fixture
def backend(folder):
    return FolderBackend(folder, writable=True, keep_in=folder.parent / "kept")


def snapshot(folder):
    return {p.relative_to(folder): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


def disk_full(*_, **__):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_it_is_read_only_by_default(folder):
    before, backend = snapshot(folder), FolderBackend(folder)
    assert "read-only" in backend.write("/new/new.md", "x").error
    assert "read-only" in backend.edit("/notes.md", "plums", "figs").error
    assert "read-only" in backend.delete("/old").error
    assert "read-only" in backend.delete("/notes.md").error
    assert "read-only" in backend.upload_files([("/new.md", b"x")])[0].error
    assert (snapshot(folder), backend.originals) == (before, None)


def test_changes_are_listed_and_the_originals_bring_everything_back(backend, folder):
    before = snapshot(folder)
    backend.edit("/notes.md", "plums", "figs")
    backend.edit("/notes.md", "tea.", "tea.\nAnd jam.")
    backend.write("/lines.txt", "Gone.\n")
    backend.write("/new.md", "a\nb\n")
    backend.write("/brief.md", "a")
    backend.delete("/brief.md")
    backend.delete("/old")
    assert backend.changes() == [
        Change("/lines.txt", "changed", 1, 5_000),
        Change("/new.md", "added", 2, 0),
        Change("/notes.md", "changed", 2, 1),
        Change("/old/", "deleted"),
        Change("/old/a.bin", "deleted"),
        Change("/old/empty/", "deleted"),
    ]
    shutil.copytree(backend.originals, folder, dirs_exist_ok=True)
    (folder / "new.md").unlink()
    assert (snapshot(folder), backend.changes()) == (before, [])


def test_a_file_and_a_folder_can_take_each_others_place(backend):
    assert not backend.delete("/old/empty").error
    assert not backend.write("/old/empty", "a").error
    assert not backend.delete("/notes.md").error
    assert not backend.write("/notes.md/b", "b").error
    assert [(change.path, change.kind) for change in backend.changes()] == [
        ("/notes.md", "deleted"),
        ("/notes.md/b", "added"),
        ("/old/empty", "added"),
    ]


@posix_only
@pytest.mark.skipif(sys.platform == "darwin", reason="XDG_STATE_HOME")
@pytest.mark.parametrize("state", ["state", "work/.state"])
def test_the_originals_are_private_and_outside_the_folder(folder, monkeypatch, state):
    monkeypatch.setenv("XDG_STATE_HOME", str(folder.parent / state))
    monkeypatch.setattr("gateway_model.agents.files.journal._LASTING_TEMP", folder.parent)
    backend = FolderBackend(folder, writable=True)
    backend.delete("/notes.md")
    assert (backend.originals / "notes.md").read_bytes() == NOTES
    assert stat.S_IMODE(backend.originals.stat().st_mode) == 0o700
    assert not backend.originals.is_relative_to(folder)


def test_bad_arguments_are_named(folder):
    with pytest.raises(NotADirectoryError, match="gone is not a folder"):
        FolderBackend(folder / "gone")
    with pytest.raises(ValueError, match="keep_in must be outside"):
        FolderBackend(folder, keep_in=folder / "old")


@posix_only
def test_an_overwrite_keeps_line_ends_mark_mode_and_links(backend, folder):
    (folder / "notes.md").chmod(0o750)
    (folder / "link.md").symlink_to("notes.md")
    assert backend.read("/link.md").file_data["content"] == "Buy plums.\nAnd tea.\n"
    assert backend.write("/link.md", "One.\nTwo.\nThree.\n").path == "/link.md"
    assert (folder / "notes.md").read_bytes() == b"\xef\xbb\xbfOne.\r\nTwo.\r\nThree.\r\n"
    assert stat.S_IMODE((folder / "notes.md").stat().st_mode) == 0o750
    assert (folder / "link.md").is_symlink()


def test_bytes_go_up_and_down_as_they_are(backend):
    assert not backend.upload_files([("/notes.md", b"\xff\n")])[0].error
    assert backend.download_files(["/notes.md"])[0].content == b"\xff\n"
    assert backend.download_files(["/../x"])[0].error == "invalid_path"
    assert "not UTF-8" in backend.edit("/notes.md", "\n", "a").error


def test_half_a_character_does_not_empty_a_file(backend, folder):
    assert "half of a character" in backend.write("/notes.md", "\ud83d").error
    assert "half of a character" in backend.edit("/notes.md", "plums", "\ud83d").error
    assert (folder / "notes.md").read_bytes() == NOTES


@pytest.mark.parametrize("step", ["os.fsync", "shutil.copystat"], ids=["write", "original"])
def test_a_write_that_fails_leaves_the_file_whole(backend, folder, monkeypatch, step):
    before = snapshot(folder)
    with monkeypatch.context() as patch:
        patch.setattr(step, disk_full)
        assert "No space left" in backend.edit("/notes.md", "plums", "figs").error
    assert snapshot(folder) == before
    assert [change.kind for change in backend.changes()] == ["failed"]
    assert list(snapshot(backend.originals).values()) in ([], [NOTES])
    backend.edit("/notes.md", "plums", "figs")
    assert backend.changes() == [Change("/notes.md", "changed", 1, 1)]


def test_nothing_is_deleted_unless_all_of_it_was_kept(backend, folder, monkeypatch):
    before = snapshot(folder)
    monkeypatch.setattr("shutil.copy2", disk_full)
    assert "original could not be kept" in backend.delete("/old").error
    assert snapshot(folder) == before


def test_a_file_without_write_permission_is_not_replaced(backend, folder, monkeypatch):
    monkeypatch.setattr("os.access", lambda *_: False)  # Root may write to anything.
    assert "Permission denied" in backend.write("/notes.md", "x").error
    assert (folder / "notes.md").read_bytes() == NOTES


@pytest.mark.parametrize("git", ["old/.git/HEAD", "old/empty/.GIT/HEAD", "old/empty/.git"])
def test_a_folder_that_holds_a_git_is_not_deleted(backend, folder, git):
    (folder / git).parent.mkdir(exist_ok=True)
    (folder / git).write_text("ref")
    before = snapshot(folder)
    assert ".git" in backend.delete("/old").error
    assert ".git" in backend.delete(f"/{git}").error
    assert snapshot(folder) == before


@posix_only
@pytest.mark.parametrize(
    ("path", "why"),
    [
        ("/" + "m" * 300, "at most 255 bytes"),
        ("/new/" + "é" * 200, "at most 255 bytes"),
        ("/deep" * 1_000, "too long"),
        ("/old/pipe", "a pipe, a socket or a device"),
        ("/a\0b", "not a usable path"),
        ("/\ud83d", "not a usable path"),
    ],
    ids=range(6),
)
def test_an_odd_path_gets_a_clear_answer(backend, folder, path, why):
    os.mkfifo(folder / "old/pipe")
    before = snapshot(folder)
    answers = [
        *(ask(path) for ask in (backend.read, backend.ls, backend.delete)),
        *(search("a", path) for search in (backend.grep, backend.glob)),
        backend.write(path, "x"),
        backend.edit(path, "a", "b"),
    ]
    assert [why in answer.error for answer in answers] == [True] * 7
    assert backend.download_files([path])[0].error
    assert "a pipe" in backend.delete("/old").error
    assert snapshot(folder) == before


@posix_only
def test_deleting_a_folder_keeps_its_links_and_leaves_their_targets(backend, folder):
    (folder / "old/up").symlink_to(folder)
    assert not backend.delete("/old").error
    assert (backend.originals / "old/up").readlink() == folder
    assert (folder / "notes.md").exists()
    assert Change("/old/up", "deleted") in backend.changes()


def test_edits_from_threads_tasks_and_two_backends_all_land(backend, folder):
    other = FolderBackend(folder, writable=True, keep_in=folder.parent / "kept")
    edits = [("/lines.txt", f"k{number:05d}=0", f"k{number:05d}=1") for number in range(40)]

    async def together():
        return await asyncio.gather(*(other.aedit(*edit) for edit in edits[20:]))

    with ThreadPoolExecutor(8) as pool:
        in_threads = pool.map(lambda edit: backend.edit(*edit), edits[:20])
        answers = [*asyncio.run(together()), *in_threads]
    assert [answer.occurrences for answer in answers] == [1] * 40
    assert (folder / "lines.txt").read_bytes() == LINES.replace(b"=0", b"=1", 40)


@every_run
def test_parallel_subagents_edit_one_file(fake, backend, folder, run):
    def turns(chat):
        if chat["messages"][-1]["role"] == "tool":
            return Say("Done.")
        if (key := last_text(chat)) != "Go.":
            return call("edit_file", file_path="/lines.txt", old_string=key, new_string=key + "1")
        tasks = (
            {"description": f"k0000{n}=", "subagent_type": "general-purpose"} for n in range(4)
        )
        return Say(calls=[("task", task) for task in tasks])

    fake.default = turns
    run(create_deep_agent(fake.chat_model(), backend=backend), GO)
    assert (folder / "lines.txt").read_bytes() == LINES.replace(b"=0", b"=10", 4)


@pytest.mark.parametrize("name", ["a.mp3", "a.wav", "a.mp4", "a.mkv"])
@pytest.mark.parametrize("ours", [True, False], ids=["FolderBackend", "default"])
def test_sound_and_video_never_reach_the_model_as_base64(fake, folder, name, ours):
    (folder / name).write_bytes(bytes(300))
    files = {f"/{name}": {"content": "A" * 400, "encoding": "base64"}}
    fake.reply(call("read_file", file_path=f"/{name}"))
    agent = create_deep_agent(fake.chat_model(), backend=FolderBackend(folder) if ours else None)
    assert agent.invoke({**GO, "files": files})["messages"][-1].text == "Hello."
    assert "AAAA" not in str(fake.chats[1])
    assert name in last_text(fake.chats[1])


@every_run
def test_the_scratch_folder_is_found_only_by_its_name(fake, folder, run):
    def looks(path):
        searches = [("glob", {"pattern": "*.md"}), ("grep", {"pattern": "plums"}), ("ls", {})]
        return Say(calls=[(name, {**arguments, "path": path}) for name, arguments in searches])

    fake.reply(looks("/"), looks("/.agent-scratch"))
    given = {**GO, "files": {"/own.md": {"content": "plums", "encoding": "utf-8"}}}
    found = results(run(create_deep_agent(fake.chat_model(), backend=FolderBackend(folder)), given))
    assert [("notes.md" in each.text, "/.agent-scratch" in each.text) for each in found] == [
        *[(True, False)] * 3,
        *[(False, True)] * 3,
    ]


def test_a_folder_that_was_made_and_deleted_again_is_no_change(backend):
    backend.write("/drafts/may/a.md", "x")
    assert not backend.delete("/drafts").error
    assert (backend.changes(), backend.undo_command()) == ([], None)


@posix_only
def test_the_undo_command_works_where_files_folders_and_links_changed_places(backend, folder):
    (outside := folder.parent / "outside").mkdir()
    (folder / "old/link").symlink_to(outside)
    before = snapshot(folder)
    for path in ("/notes.md", "/old"):
        assert not backend.delete(path).error
    for path in ("/notes.md/a", "/old/empty", "/old/link/sub/b"):
        assert not backend.write(path, "new").error
    assert not backend.delete("/old/link/sub").error
    subprocess.run(backend.undo_command(), shell=True, check=True)
    after = snapshot(folder)
    assert before.items() <= after.items()
    assert list(after.values()).count(b"new") == 2
    assert ((folder / "old/link").readlink(), list(outside.iterdir())) == (outside, [])


def test_a_read_only_file_is_not_deleted_with_its_folder(backend, folder, monkeypatch):
    monkeypatch.setattr("os.access", lambda path, _: path.name != "a.bin")
    assert "Permission denied" in backend.delete("/old").error
    assert (folder / "old/a.bin").exists()


@posix_only
@pytest.mark.parametrize("path", ["/.git/config", "/old/config"])
def test_a_git_that_is_a_link_is_protected_too(backend, folder, path):
    (folder / ".git").symlink_to("old")
    assert ".git" in backend.write(path, "x").error
    assert ".git" in backend.delete("/old").error


@pytest.mark.parametrize("name", ["c.txt", ".env", "[id] {a,b}*.txt", "né.md"])
def test_a_search_of_one_file_finds_nothing_beside_it(backend, folder, name):
    for path in (name, "other.txt", f"old/{name}"):
        (folder / path).write_text("price\n")
    assert [match["path"] for match in backend.grep("price", f"/{name}").matches] == [f"/{name}"]


@pytest.mark.parametrize("path", ["/", "/big.log"])
def test_a_file_that_can_be_read_can_be_searched(backend, folder, path):
    (folder / "big.log").write_text(f"{'x' * 999}\n" * 11_000 + "FATAL\n")
    assert [match["line"] for match in backend.grep("FATAL", path).matches] == [11_001]


@pytest.mark.parametrize("name", ["notes.md", "draft.md"])
@pytest.mark.parametrize("deletes", [False, True])
def test_what_the_user_saves_between_two_changes_is_kept_too(backend, folder, name, deletes):
    backend.write(f"/{name}", "first")
    backend.write(f"/{name}", "second")
    assert backend.changes()[0].reason is None
    (folder / name).write_text("My own work.")
    backend.delete(f"/{name}") if deletes else backend.write(f"/{name}", "third")
    (change,) = backend.changes()
    assert Path(change.reason.partition(" is at ")[2]).read_text() == "My own work."


@posix_only
def test_the_undo_command_restores_modes(backend, folder):
    modes = {folder / "old": 0o700, folder / "old/a.bin": 0o600, folder / "notes.md": 0o755}
    for path, mode in modes.items():
        path.chmod(mode)
    for path in ("/old", "/notes.md"):
        backend.delete(path)
    for path in ("/old/a.bin", "/notes.md"):
        backend.write(path, "new")
    subprocess.run(backend.undo_command(), shell=True, check=True)
    assert {path: stat.S_IMODE(path.stat().st_mode) for path in modes} == modes
