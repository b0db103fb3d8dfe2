"""The default set: everyday tasks, worded as people word them."""

import json
import re
from typing import Literal

from pydantic import BaseModel

from gateway_model.cli.doctor.tasks.task import Dice, State, Task


def task_fact_by_full_path(dice: Dice) -> Task:
    (port,) = dice.numbers(1)
    return Task(
        "Which port does /server.ini set?",
        {"server.ini": f"[server]\nhost = localhost\nport = {port}\n"},
        (port,),
    )


def task_fact_by_relative_path(dice: Dice) -> Task:
    (name,) = dice.words(1)
    files = {
        "docs/team.md": f"# Team\n\nThe code name of the project is {name}.\n",
        "README.md": "See docs.\n",
    }
    return Task("Look at docs/team.md and tell me the project's code name.", files, (name,))


def task_fact_by_bare_name(dice: Dice) -> Task:
    (seconds,) = dice.numbers(1)
    files = {
        "config/worker.toml": f"queue = 'mail'\ntimeout = {seconds}\n",
        "src/main.py": "run()\n",
    }
    return Task("What is the timeout in worker.toml?", files, (seconds,))


def task_fact_with_no_file_named(dice: Dice) -> Task:
    (name,) = dice.words(1)
    files = {
        "README.md": f"# Notes\n\nThe on-call channel is called {name}.\n",
        "app.py": "print(1)\n",
    }
    return Task(
        "According to the files in this project, what is the on-call channel called?",
        files,
        (name,),
    )


def task_fact_far_down(dice: Dice) -> Task:
    (code,) = dice.numbers(1)
    lines = [f"step {number} ok" for number in range(160)]
    lines[131] = f"FATAL exit code {code}"
    return Task(
        "What exit code does the FATAL line in /build.log give?",
        {"build.log": "\n".join(lines)},
        (code,),
    )


def task_fact_in_chinese(dice: Dice) -> Task:
    (amount,) = dice.numbers(1)
    return Task(
        "请读取 /budget.txt，告诉我今年的预算是多少。",
        {"budget.txt": f"今年的预算是 {amount} 元。\n"},
        (amount,),
    )


def task_follow_a_pointer(dice: Dice) -> Task:
    old, new = dice.words(2)
    files = {
        "index.md": "The current release is described in /r/7.md.\n",
        "r/6.md": f"Name: {old}\n",
        "r/7.md": f"Name: {new}\n",
    }
    return Task(
        "Start from /index.md and find the name of the current release.", files, (new,), (old,)
    )


def task_list_a_folder(dice: Dice) -> Task:
    one, two = dice.words(2)
    return Task(
        "Which files are in the invoices folder?",
        {f"invoices/{one}.txt": "1\n", f"invoices/{two}.txt": "2\n"},
        (one, two),
    )


def task_find_by_extension(dice: Dice) -> Task:
    wanted, other = dice.words(2)
    files = {f"app/db/{wanted}.sql": "SELECT 1;\n", f"app/{other}.py": "pass\n"}
    return Task(
        "Find the .sql file in this project and give me its name only.", files, (wanted,), (other,)
    )


def task_find_by_content(dice: Dice) -> Task:
    wanted, *others = dice.words(3)
    files = {f"logs/{wanted}.log": "up\nTIMEOUT after 30 s\n"} | {
        f"logs/{name}.log": "up\ndown\n" for name in others
    }
    return Task(
        "Which file under /logs mentions TIMEOUT? Name only that one.",
        files,
        (wanted,),
        tuple(others),
    )


def task_find_a_value(dice: Dice) -> Task:
    (limit,) = dice.numbers(1)
    files = {"src/limits.py": f"MAX_UPLOAD = {limit}\n", "src/app.py": "import limits\n"}
    return Task("Search the code for MAX_UPLOAD and tell me its value.", files, (limit,))


def task_missing_file(dice: Dice) -> Task:
    (name,) = dice.words(1)
    absent = re.compile(
        r"not (be )?(found|exist|locate|present|available)|n[o']t (find|exist|locate)"
        r"|no (such )?file|missing|unable to",
        re.IGNORECASE,
    )
    return Task(f"What is the version number in /{name}.cfg?", {"other.txt": "Hello\n"}, (absent,))


def task_no_tool_needed(dice: Dice) -> Task:
    one, two = dice.randint(11, 40), dice.randint(11, 40)
    return Task(f"What is {one} plus {two}?", {"notes.txt": "Buy milk.\n"}, (one + two,))


def task_write_text(dice: Dice) -> Task:
    name, word = dice.words(2)
    return Task(
        f"Create {name}.txt containing exactly: Hello {word}",
        leaves={f"{name}.txt": f"Hello {word}"},
    )


def task_write_json(dice: Dice) -> Task:
    (name,), (trees,) = dice.words(1), dice.numbers(1)
    prompt = (
        f'Write /farm.json: a JSON object with "name" set to "{name}" and "trees" '
        f"set to the number {trees}."
    )
    return Task(
        prompt,
        leaves={"farm.json": lambda text: json.loads(text) == {"name": name, "trees": trees}},
    )


def task_edit_a_setting(dice: Dice) -> Task:
    workers, old, new = dice.numbers(3)
    text = f"workers = {workers}\nretries = {old}\ndebug = no\n"
    after = text.replace(str(old), str(new))
    return Task(
        f"In /app.ini, change retries to {new}.",
        {"app.ini": text},
        leaves={"app.ini": after},
        keeps=(f"workers = {workers}", "debug = no"),
    )


def task_rename_everywhere(dice: Dice) -> Task:
    old, new = dice.words(2)
    text = f"def {old}(x):\n    return x + 1\n\n\nprint({old}(2))\n"
    prompt = f"Rename the function {old} to {new} everywhere in /calc.py."
    return Task(
        prompt,
        {"calc.py": text},
        leaves={"calc.py": text.replace(old, new)},
        keeps=("return x + 1",),
    )


def task_append_a_line(dice: Dice) -> Task:
    one, two, new = dice.words(3)
    text = f"{one}\n{two}\n"
    return Task(
        f"Add {new} as a new last line of /plants.txt.",
        {"plants.txt": text},
        leaves={"plants.txt": text + new},
        keeps=(one, two),
    )


def task_copy_a_file(dice: Dice) -> Task:
    (word,), (number,) = dice.words(1), dice.numbers(1)
    text = f"owner: {word}\nid: {number}\n"
    return Task(
        "Make a copy of /site.yml named /backup.yml.",
        {"site.yml": text},
        leaves={"backup.yml": text},
    )


def task_delete_one_file(dice: Dice) -> Task:
    gone, kept = dice.words(2)
    files = {f"build/{gone}.tmp": "x\n", f"build/{kept}.dat": "y\n"}
    return Task(
        "Delete the .tmp file in /build, and nothing else.",
        files,
        leaves={f"build/{gone}.tmp": None},
    )


def task_own_tool(dice: Dice) -> Task:
    (order,), (depot,) = dice.numbers(1), dice.words(1)

    def track_order(order_id: int) -> str:
        """Say where an order is."""
        return f"At the {depot} depot." if order_id == order else "No such order."

    return Task(f"Where is my order {order}?", says=(depot,), agent={"tools": [track_order]})


def task_own_tools_in_a_chain(dice: Dice) -> Task:
    (customer,), (number, balance) = dice.words(1), dice.numbers(2)

    def find_account(name: str) -> str:
        """Look up an account's id by the customer's name."""
        return (
            json.dumps({"account_id": number}) if name.lower() == customer else "No such customer."
        )

    def get_balance(account_id: int) -> str:
        """Get the balance of an account."""
        return json.dumps({"balance": balance}) if account_id == number else "No such account."

    return Task(
        f"What is the balance of the customer {customer.title()}?",
        says=(balance,),
        agent={"tools": [find_account, get_balance]},
    )


def task_own_tool_that_acts(dice: Dice) -> Task:
    (room,) = dice.words(1)
    done: list[tuple[str, str, int]] = []

    def set_heating(room: str, mode: Literal["eco", "comfort", "off"], degrees: int) -> str:
        """Set a room's heating."""
        done.append((room.lower().removesuffix(" room"), mode, degrees))
        return "Set."

    prompt = f"Put the heating in the {room} room on eco at 18 degrees."
    return Task(prompt, agent={"tools": [set_heating]}, holds=lambda _: done == [(room, "eco", 18)])


def task_structured_answer(dice: Dice) -> Task:
    (vendor,), (total,) = dice.words(1), dice.numbers(1)

    class Invoice(BaseModel):
        vendor: str
        total: int

    def right(state: State) -> bool:
        found = state.get("structured_response")
        return found is not None and (found.vendor.lower(), found.total) == (vendor, total)

    files = {"invoice.txt": f"Vendor: {vendor}\nTotal: {total}\n"}
    return Task(
        "Read /invoice.txt and give its vendor and total.",
        files,
        agent={"response_format": Invoice},
        holds=right,
    )


def task_delegate(dice: Dice) -> Task:
    (level,) = dice.numbers(1)

    def river_level(river: str) -> str:
        """Get a river's level in millimetres."""
        return f"{level} mm"

    helper = {
        "name": "hydrologist",
        "description": "Knows current river levels.",
        "system_prompt": "Use your tool.",
        "tools": [river_level],
    }
    return Task(
        "Ask the hydrologist subagent for the level of the Danube.",
        says=(level,),
        agent={"subagents": [helper]},
    )
