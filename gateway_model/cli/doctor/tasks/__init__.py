"""Everyday agent tasks that a program can check, for `doctor --tasks` and the task benchmark.

The tasks are synthetic and model-written. `tuning` and `held_out` are the halves of one batch,
split by a seeded shuffle within each kind of task. A change to prompts or guards may be developed
against `everyday` and `tuning`; `held_out` only tells whether it carries over, so leave it unread.
"""

from gateway_model.cli.doctor.tasks import everyday, held_out, tuning
from gateway_model.cli.doctor.tasks.task import Dice, Task

SETS = {"everyday": everyday, "tuning": tuning, "held_out": held_out}


def draw_tasks(set_name: str, seed: int = 1) -> dict[str, Task]:
    """Return a set's tasks by name. Some keep a record of their tools' calls, so run each once."""
    return {
        name.removeprefix("task_"): make(Dice(f"{name}{seed}"))
        for name, make in vars(SETS[set_name]).items()
        if name.startswith("task_")
    }
