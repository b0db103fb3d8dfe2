"""Every run with `--write` ends by saying what changed."""

import json
import signal
import subprocess
import sys
import threading

import pytest
from typer.testing import CliRunner

from gateway_model.cli.app import app
from tests.agents.driving import call
from tests.support.fake_replies import SSE, Raw, Say, delta, error

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs cp and signals")
NOTES = "".join(f"line {number}\n" for number in range(20_000))
OVERWRITE = call("write_file", file_path="/my notes.md", content="One line.\n")
LISTED = "changed my notes.md  +1 -20000\n"


@pytest.fixture(autouse=True)
def notes(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "the state"))
    (folder / "my notes.md").write_text(NOTES)
    return folder / "my notes.md"


@pytest.fixture
def words(fake):
    return ["run", "Go.", "--write", "--base-url", fake.url]


def test_the_command_that_it_prints_brings_the_originals_back(command, words, fake, notes):
    fake.reply(OVERWRITE, call("write_file", file_path="/a\nb\u202e", content="x"), Say("Added."))
    result = command(*words)
    assert (result.exit_code, result.stdout) == (0, "Added.\n")
    assert result.stderr.startswith(f"added   a b\\u202e  +1 -0\n{LISTED}")
    subprocess.run(result.stderr.partition("back: ")[2], shell=True, check=True)
    assert notes.read_text() == NOTES


def test_a_run_that_changed_nothing_says_so(command, words):
    result = command(*words)
    assert (result.exit_code, result.stderr.splitlines()[-1]) == (0, "No file was changed.")


def test_a_run_that_fails_lists_its_changes_also_as_json(command, words, fake):
    fake.reply(OVERWRITE, error(400, "No."))
    result = command(*words, "--json")
    *_, listed, last = map(json.loads, result.stdout.splitlines())
    assert (result.exit_code, last["kind"], listed["kind"]) == (1, "error", "changes")
    assert [(c["path"], c["lines_removed"]) for c in listed["changes"]] == [
        ("/my notes.md", 20_000)
    ]
    assert LISTED in result.stderr
    assert listed["originals"] in result.stderr


@pytest.mark.parametrize(("then", "status"), [([], 1), ([OVERWRITE], 0)])
def test_a_refused_change_fails_the_run_unless_another_was_made(command, words, fake, then, status):
    fake.reply(call("edit_file", file_path="/notes.md", old_string="a", new_string="b"), *then)
    result = command(*words)
    assert result.exit_code == status
    assert "refused notes.md: No such file" in result.stderr


def test_a_write_that_fails_part_way_is_no_success(start, words, fake, notes):
    import resource

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    longer = call("write_file", file_path="/my notes.md", content=NOTES * 2)
    longer.piece, fake.window = 10**6, 10**6
    fake.reply(longer, call("write_file", file_path="/b.md", content="x"), Say("Done."))
    process = start(*words, preexec_fn=limit_file_size, env={"PYTHONDONTWRITEBYTECODE": "1"})
    assert "failed  my notes.md: File too large." in process.communicate(timeout=120)[1]
    assert (process.returncode, notes.read_text()) == (1, NOTES)
    assert {path.name for path in notes.parent.iterdir()} == {"b.md", "my notes.md"}


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_an_interrupted_run_lists_its_changes(start, words, fake, name):
    asked = threading.Event()

    def stall(_):
        asked.set()
        return Raw([delta(content="Hm")], content_type=SSE, ending="hang")

    fake.reply(OVERWRITE, stall)
    process = start(*words)
    assert asked.wait(120)
    process.send_signal(number := getattr(signal, name))
    said = process.communicate(timeout=60)[1]
    assert (said.startswith(LISTED), process.returncode) == (True, 128 + number)
    assert "Traceback" not in said


@pytest.mark.parametrize(
    "change",
    [
        call("write_file", file_path="../report.md", content="x"),
        call(
            "edit_file", file_path="/.agent-scratch/piped.txt", old_string="teh", new_string="the"
        ),
    ],
)
def test_a_change_that_never_reaches_the_folder_is_no_success(words, fake, change):
    fake.reply(change, Say("Done."))
    result = CliRunner().invoke(app, words, input=f"teh\n{NOTES}")
    assert result.exit_code == 1
    assert "Every change that the model tried was refused" in result.stderr
