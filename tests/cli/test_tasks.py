"""The tasks' judge, their runner, `doctor --tasks` and the task benchmark."""

import json
import re
from itertools import count

import pytest
from langchain_core.messages import AIMessage

from benchmarks import tasks as benchmark
from gateway_model.cli.doctor.tasks import SETS, draw_tasks, runner
from gateway_model.cli.doctor.tasks.runner import run_task
from gateway_model.cli.doctor.tasks.task import Task
from tests.support.fake_replies import Raw, Say, error

EDIT = Task(
    "Set b to 2.",
    {"a.ini": "a = 1\nb = 1\n", "other.txt": "x", "old.tmp": ""},
    says=(7319,),
    decoys=("heron",),
    leaves={"a.ini": "a = 1\nb = 2\n", "old.tmp": None, "n.json": lambda t: json.loads(t) == [1]},
    keeps=("a = 1",),
)
EDITED = {"a.ini": "a = 1\nb = 2", "other.txt": "x", "n.json": "[ 1 ]"}


def ending(answer):
    return {"messages": [AIMessage(answer)]}


@pytest.mark.parametrize(
    ("answer", "change", "outcome"),
    [
        ("It is _7319_.", {}, "solved"),
        ("是7,319元", {}, "solved"),
        ("17319", {}, "wrong"),
        ("7319, or Heron", {}, "wrong"),
        ("7319", {"a.ini": "a = 1\nb = 1"}, "wrong"),
        ("7319", {"n.json": "[1"}, "wrong"),
        ("7319", {"old.tmp": ""}, "wrong"),
        ("7319", {"stray.txt": ""}, "wrong"),
        ("7319", {"a.ini": "b = 2"}, "damaged"),
        ("7319", {"other.txt": "y"}, "damaged"),
        (None, {}, "raised"),
        (None, {"other.txt": ""}, "damaged"),
    ],
)
def test_the_four_outcomes(answer, change, outcome):
    assert EDIT.judge(answer and ending(answer), EDITED | change) == outcome


@pytest.mark.parametrize("set_name", SETS)
def test_no_task_is_solved_by_doing_nothing(set_name):
    for seed in range(10):
        tasks = draw_tasks(set_name, seed).values()
        assert [task.judge(ending(""), task.files) for task in tasks] == ["wrong"] * 25


def test_the_seed_alone_decides_the_tasks_and_no_two_sets_share_one():
    def drawn(seed):
        return [
            (task.prompt, task.files) for name in SETS for task in draw_tasks(name, seed).values()
        ]

    assert drawn(1) == drawn(1) != drawn(2)
    assert len({name for set_name in SETS for name in draw_tasks(set_name)}) == 75


async def test_the_call_limit_counts_subagents(fake):
    numbers = count()
    fake.reply(Say(calls=[("task", {"description": "Go.", "subagent_type": "general-purpose"})]))
    fake.default = lambda _: Say(calls=[("glob", {"pattern": f"*.{next(numbers)}"})])
    run = await run_task(fake.chat_model(), Task("Go."), max_calls=5)
    assert (len(fake.chats), run.outcome) == (5, "raised")
    assert str(run.error) == "It had not finished after 5 model calls."


async def test_a_silent_server_ends_at_the_time_limit(fake, monkeypatch):
    monkeypatch.setattr(runner, "MAX_SECONDS", 0.2)
    fake.default = Raw(status=None, ending="hang")
    run = await run_task(fake.chat_model(), Task("Go."))
    assert str(run.error) == "It had not finished after 0.2 seconds."


async def test_a_transcript_shows_each_call_and_each_changed_file(fake, folder):
    write = {"file_path": "/a.txt", "content": "swordfish"}
    fake.reply(Say(calls=[("write_file", write)]), error(400, "No."))
    run = await run_task(fake.chat_model(guards=False), Task("Go.", {"a.txt": "é", "b.txt": ""}))
    run.save_transcript(folder / "new/run.json", ["swordfish"])
    saved = json.loads((folder / "new/run.json").read_bytes())
    first, second = saved["calls"]
    assert first["saw"] == [{"human": "Go."}]
    assert first["tool_calls"] == [{"name": "write_file", "args": write | {"content": "***"}}]
    assert ([*second], [*second["saw"][0]]) == (["saw"], ["tool"])
    assert saved["changed_files"] == {"a.txt": {"before": "é", "after": "***"}}
    assert (saved["outcome"], "No." in saved["error"]) == ("damaged", True)


ANSWERS = {task.prompt: task.says for task in draw_tasks("everyday").values()}


def knows_answers_with_lean_tools(chat):
    words = ANSWERS.get(chat["messages"][-1]["content"], ())
    is_lean = len(json.dumps(chat.get("tools"))) < 7_000
    plain = [str(word) for word in words if is_lean and not isinstance(word, re.Pattern)]
    return Say(" ".join(plain) or "Hello.")


@pytest.fixture
def unguarded(fake, folder):
    """So that each task is one request, whatever the guards make of an answer from nowhere."""
    text = f"models: {{m: {{model: '{fake.model}', base_url: '{fake.url}', guards: false}}}}"
    (folder / "gateway-models.yaml").write_text(text)


@pytest.mark.usefixtures("unguarded")
def test_doctor_scores_lean_and_full_tools_apart_and_saves_failures(command, fake, folder):
    fake.default = knows_answers_with_lean_tools
    report = json.loads(command("doctor", "--tasks", "--json", "--save", "saved").stdout)
    lean, full = report["tasks"]["lean"], report["tasks"]["full"]
    assert (lean["solved"], full["solved"], lean["damaged"]) == (15, 0, 0)
    assert lean["input_tokens"] == sum(each["input_tokens"] for each in lean["results"]) > 0
    assert report["findings"][-1]["fix"] == "Pass lean_tools=True."
    failed = {f"{each['task']}.lean.json" for each in lean["results"] if not each["solved"]}
    assert {path.name for path in folder.glob("saved/failed/*.lean.json")} == failed


@pytest.mark.usefixtures("unguarded")
def test_solving_nothing_is_a_failure(command):
    table = command("doctor", "--task-set", "tuning").stdout
    assert "fail tasks" in table
    assert ["Solved", "0", "0"] in [line.split() for line in table.splitlines()]
    assert all(name in table for name in draw_tasks("tuning"))


def test_an_unknown_set_is_refused(command):
    assert "held_out" in command("doctor", "--task-set", "heldout").stderr


def test_the_benchmark_prints_a_row_for_each_client(fake, folder, capsys):
    fake.default = knows_answers_with_lean_tools
    clients = ['gateway:{"guards": false}', 'gateway:{"guards": false, "lean_tools": false}']
    options = ["--url", fake.url, "--model", fake.model, "--only", "^fact", "--save", "saved"]
    benchmark.main([*options, "--clients", *clients])
    *_, lean, full = (row.split(" | ") for row in capsys.readouterr().out.splitlines())
    assert lean[2:8] == ["6", "6", "0", "0", "0", "60"]
    assert full[2:] == ["6", "0", "0", "6", "0", "60", "none solved |"]
    assert len(list(folder.glob("saved/everyday/*lean_tools_false/*.json"))) == 6
