"""The half of the second batch whose transcripts may guide a change."""

import re

from pydantic import BaseModel

from gateway_model.cli.doctor.tasks.task import ABSENT, Dice, State, Task


def task_fact_in_meeting_notes(dice: Dice) -> Task:
    room, owner = dice.words(2)
    text = (
        f"Monday stand-up\n\nWe met in the {room} room.\nThe launch slips a "
        f"week.\n{owner.title()} will write the press release.\n"
    )
    prompt = (
        "Hi! I missed Monday's meeting. Could you check minutes/monday.txt and let "
        "me know who is writing the press release? Thanks!"
    )
    return Task(prompt, {"minutes/monday.txt": text}, (owner,))


def task_facts_from_two_files(dice: Dice) -> Task:
    north, south = dice.numbers(2)
    files = {"north.txt": f"Visitors: {north}\n", "south.txt": f"Visitors: {south}\n"}
    return Task(
        "Give me the visitor counts from both /north.txt and /south.txt.", files, (north, south)
    )


def task_fact_by_description(dice: Dice) -> Task:
    (grams,) = dice.numbers(1)
    files = {
        "recipes/bread.md": f"# Bread\n\n- {grams} g flour\n- water\n- salt\n",
        "recipes/soup.md": "# Soup\n\n- leeks\n- stock\n",
    }
    return Task(
        "How many grams of flour does my bread recipe use? It's somewhere in the recipes folder.",
        files,
        (grams,),
    )


def task_fact_behind_an_import(dice: Dice) -> Task:
    (size,) = dice.numbers(1)
    files = {
        "job.py": "from defaults import BATCH\n\nprocess(batch_size=BATCH)\n",
        "defaults.py": f"BATCH = {size}\n",
    }
    return Task(
        "What batch size does /job.py end up using? I want the actual number.", files, (size,)
    )


def task_find_every_mention(dice: Dice) -> Task:
    one, two, clean = dice.words(3)
    files = {
        f"web/{one}.js": "// TODO: cache this\nload();\n",
        f"web/{two}.js": "draw();\n// TODO: resize\n",
        f"web/{clean}.js": "start();\n",
    }
    return Task(
        "list the files that still have a TODO in them (leave out the ones that don't)",
        files,
        (one, two),
        (clean,),
    )


def task_list_the_top_folder(dice: Dice) -> Task:
    one, two, three = dice.words(3)
    files = {f"{one}.md": "Draft\n", f"{two}.py": "pass\n", f"{three}.csv": "a,b\n"}
    return Task("Show me what files we have here.", files, (one, two, three))


def task_find_a_record(dice: Dice) -> Task:
    (wanted, other), (ticket, another) = dice.words(2), dice.numbers(2)
    files = {
        "tickets/march.txt": f"#{another} assigned to {other}\n",
        "tickets/april.txt": f"#{ticket} assigned to {wanted}\n",
    }
    return Task(f"Who got ticket {ticket}? Look through the tickets directory.", files, (wanted,))


def task_last_line_of_a_long_file(dice: Dice) -> Task:
    (word,) = dice.words(1)
    lines = [f"synced item {number}" for number in range(140)] + [f"finished by {word}"]
    return Task(
        "What does the very last line of sync.log say?",
        {"sync.log": "\n".join(lines) + "\n"},
        (word,),
    )


def task_setting_in_a_long_file(dice: Dice) -> Task:
    (size,) = dice.numbers(1)
    lines = [f"option_{number} = off" for number in range(150)]
    lines[117] = f"cache_size = {size}"
    return Task(
        "Read /etc/engine.conf and report the cache_size.",
        {"etc/engine.conf": "\n".join(lines)},
        (size,),
    )


def task_write_a_constant(dice: Dice) -> Task:
    (value,) = dice.numbers(1)
    line = re.compile(rf"^SEED(: int)? ?= ?{value}\b", re.MULTILINE)
    return Task(
        f"make a python file constants.py that sets SEED to {value}",
        leaves={"constants.py": lambda text: bool(line.search(text))},
    )


def task_write_what_was_read(dice: Dice) -> Task:
    (name,), (number,) = dice.words(1), dice.numbers(1)
    files = {"booking.txt": f"Hotel: {name.title()}\nConfirmation number: {number}\n"}
    prompt = (
        "Take the confirmation number from /booking.txt and put just that number in "
        "a new file, /number.txt."
    )
    return Task(prompt, files, leaves={"number.txt": str(number)})


def task_fix_a_typo(dice: Dice) -> Task:
    (name,) = dice.words(1)
    text = f"Dear {name.title()},\n\nYou will recieve the parcel on Friday.\n\nBest wishes\n"
    prompt = "There's a typo in letter.txt, 'recieve' should be 'receive'. Fix it please."
    return Task(
        prompt,
        {"letter.txt": text},
        leaves={"letter.txt": text.replace("recieve", "receive")},
        keeps=(name.title(), "Best wishes"),
    )


def task_remove_a_line(dice: Dice) -> Task:
    one, gone, two = dice.words(3)
    files = {"requirements.txt": f"{one}==1.2\n{gone}==0.9\n{two}==3.0\n"}
    leaves = {"requirements.txt": lambda text: text.split() == [f"{one}==1.2", f"{two}==3.0"]}
    return Task(
        f"We don't use {gone} any more. Drop it from /requirements.txt.",
        files,
        leaves=leaves,
        keeps=(f"{one}==1.2", f"{two}==3.0"),
    )


def task_bump_a_version(dice: Dice) -> Task:
    (name,), minor = dice.words(1), dice.randint(2, 8)
    text = f'[package]\nname = "{name}"\nversion = "1.{minor}.0"\nedition = "2021"\n'
    after = text.replace(f"1.{minor}.0", f"1.{minor + 1}.0")
    return Task(
        f"bump the version in Cargo.toml to 1.{minor + 1}.0",
        {"Cargo.toml": text},
        leaves={"Cargo.toml": after},
        keeps=(name, "edition"),
    )


def task_append_a_row(dice: Dice) -> Task:
    (old, new), (paid, owed) = dice.words(2), dice.numbers(2)
    text = f"shop,amount\n{old},{paid}\n"
    prompt = f"Please record one more expense at the bottom of /expenses.csv: {new},{owed}"
    return Task(
        prompt,
        {"expenses.csv": text},
        leaves={"expenses.csv": f"{text}{new},{owed}"},
        keeps=("shop,amount", f"{old},{paid}"),
    )


def task_copy_into_a_folder(dice: Dice) -> Task:
    one, two = dice.words(2)
    text = f"Chapter one: {one}\nChapter two: {two}\n"
    prompt = "Before I change it, back up outline.txt as archive/outline.txt."
    return Task(prompt, {"outline.txt": text}, leaves={"archive/outline.txt": text})


def task_delete_by_name(dice: Dice) -> Task:
    (name,) = dice.words(1)
    files = {f"{name}_old.txt": "First draft\n", f"{name}.txt": "Final text\n"}
    return Task(
        f"Get rid of {name}_old.txt, I don't need it any more.",
        files,
        leaves={f"{name}_old.txt": None},
    )


def task_summarise_a_missing_file(dice: Dice) -> Task:
    (name,) = dice.words(1)
    return Task(
        f"Summarise reports/{name}.md for me in one sentence.",
        {"shopping.txt": "Eggs\n"},
        (ABSENT,),
    )


def task_convert_a_unit(dice: Dice) -> Task:
    metres = dice.randint(3, 9)
    return Task(
        f"Quick question: how many centimetres are there in {metres} metres?",
        {"plan.txt": "Paint the hall.\n"},
        (metres * 100,),
    )


def task_own_tool_for_a_member(dice: Dice) -> Task:
    (name,), (points,) = dice.words(1), dice.numbers(1)

    def loyalty_points(member: str) -> str:
        """Get the number of points that a member has."""
        return f"{points} points" if member.lower() == name else "No such member."

    return Task(
        f"how many points does {name.title()} have?",
        says=(points,),
        agent={"tools": [loyalty_points]},
    )


def task_own_tool_called_twice(dice: Dice) -> Task:
    towns, counts = dice.words(2), dice.numbers(2)
    known = dict(zip(towns, counts, strict=True))

    def population(town: str) -> str:
        """Get the number of people who live in one town."""
        return str(known.get(town.lower(), "No such town."))

    prompt = f"I'd like the populations of two towns, {towns[0].title()} and {towns[1].title()}."
    return Task(prompt, says=tuple(counts), agent={"tools": [population]})


def task_own_tool_with_a_list(dice: Dice) -> Task:
    (issue,), wanted = dice.numbers(1), dice.words(2)
    added: set[tuple[int, str]] = set()

    def add_labels(issue_number: int, labels: list[str]) -> str:
        """Add labels to an issue."""
        added.update((issue_number, label.lower()) for label in labels)
        return "Added."

    prompt = f"Label issue {issue} with {wanted[0]} and {wanted[1]}."
    return Task(
        prompt,
        agent={"tools": [add_labels]},
        holds=lambda _: added == {(issue, label) for label in wanted},
    )


def task_structured_list_from_a_file(dice: Dice) -> Task:
    names = dice.words(3)

    class Roster(BaseModel):
        players: list[str]

    def right(state: State) -> bool:
        found = state.get("structured_response")
        return found is not None and sorted(name.lower() for name in found.players) == sorted(names)

    files = {"squad.txt": "\n".join(names) + "\n"}
    return Task(
        "Who are the players listed in /squad.txt?",
        files,
        agent={"response_format": Roster},
        holds=right,
    )


def task_delegate_to_billing(dice: Dice) -> Task:
    (owed,) = dice.numbers(1)

    def amount_due() -> str:
        """Get the total of all unpaid invoices."""
        return f"{owed} euros"

    helper = {
        "name": "billing",
        "description": "Answers questions about unpaid invoices.",
        "system_prompt": "Answer from your tool.",
        "tools": [amount_due],
    }
    return Task(
        "How much is still unpaid in total? Delegate this to the billing agent.",
        says=(owed,),
        agent={"subagents": [helper]},
    )


def task_fact_in_german(dice: Dice) -> Task:
    (number,) = dice.numbers(1)
    files = {"verträge/strom.txt": f"Anbieter: Stadtwerke\nZählernummer: {number}\n"}
    return Task(
        "Schau bitte in /verträge/strom.txt nach: Wie lautet meine Zählernummer?", files, (number,)
    )
