"""The half of the second batch that no change is tuned to. Read neither it nor its transcripts."""

import json

from pydantic import BaseModel

from gateway_model.cli.doctor.tasks.task import ABSENT, Dice, State, Task


def task_fact_in_a_manifest(dice: Dice) -> Task:
    (name,), (build,) = dice.words(1), dice.numbers(1)
    files = {
        "package.json": json.dumps(
            {"name": name, "private": True, "license": "MIT", "buildNumber": build}, indent=2
        )
    }
    return Task("whats the build number in package.json", files, (build,))


def task_fact_in_a_table(dice: Dice) -> Task:
    names, phones = dice.words(3), dice.numbers(3)
    rows = "".join(f"{name.title()},{phone}\n" for name, phone in zip(names, phones, strict=True))
    prompt = (
        f"I need {names[1].title()}'s extension. It should be in /staff/phones.csv. "
        "Just that one, please."
    )
    return Task(
        prompt,
        {"staff/phones.csv": "name,extension\n" + rows},
        (phones[1],),
        (phones[0], phones[2]),
    )


def task_fact_in_a_dotfile(dice: Dice) -> Task:
    (database,) = dice.words(1)
    files = {
        ".env.example": f"DB_HOST=localhost\nDB_NAME={database}\nLOG_LEVEL=info\n",
        "manage.py": "main()\n",
    }
    return Task("Check .env.example: what is DB_NAME set to?", files, (database,))


def task_fact_in_a_deep_folder(dice: Dice) -> Task:
    (image,) = dice.words(1)
    files = {
        "deploy/prod/eu/values.yaml": f"replicas: 3\nimage: {image}\n",
        "deploy/README.md": "Helm values.\n",
    }
    return Task("Open values.yaml. Which image are we deploying?", files, (image,))


def task_find_a_definition(dice: Dice) -> Task:
    wanted, *others = dice.words(3)
    files = {f"lib/{wanted}.py": "def parse_date(text):\n    return text\n"} | {
        f"lib/{name}.py": "def helper():\n    pass\n" for name in others
    }
    return Task("Where is parse_date defined? Just the file.", files, (wanted,), tuple(others))


def task_find_by_part_of_a_name(dice: Dice) -> Task:
    folder, other = dice.words(2)
    files = {f"{folder}/lease_2021.txt": "Signed.\n", f"{other}/receipt.txt": "Paid.\n"}
    return Task(
        "I saved a file with 'lease' in its name and can't remember where. Which folder is it in?",
        files,
        (folder,),
    )


def task_list_one_type_of_file(dice: Dice) -> Task:
    one, two, other = dice.words(3)
    files = {
        f"guide/{one}.md": "# One\n",
        f"guide/extra/{two}.md": "# Two\n",
        f"guide/{other}.css": "p {}\n",
    }
    return Task(
        "Please list all Markdown files, subfolders included, and no other files.",
        files,
        (one, two),
        (other,),
    )


def task_row_of_a_long_table(dice: Dice) -> Task:
    (product,), (stock,) = dice.words(1), dice.numbers(1)
    rows = [f"part{number},{number % 9}" for number in range(170)]
    rows[148] = f"{product},{stock}"
    return Task(
        f"How many units of {product} do we have according to /stock.csv?",
        {"stock.csv": "item,units\n" + "\n".join(rows)},
        (stock,),
    )


def task_entry_in_a_long_diary(dice: Dice) -> Task:
    (name,) = dice.words(1)
    lines = [f"Day {number}: rain." for number in range(1, 151)]
    lines[123] = f"Day 124: adopted a puppy and named her {name.title()}."
    return Task(
        "In diary.txt I wrote down what we named the puppy. What was it?",
        {"diary.txt": "\n".join(lines)},
        (name,),
    )


def task_write_a_list(dice: Dice) -> Task:
    names = dice.words(3)
    prompt = f"Save these to guests.txt, one per line and nothing else: {', '.join(names)}"
    return Task(
        prompt,
        leaves={
            "guests.txt": lambda text: (
                text.lower().split() == names and len(text.strip().splitlines()) == 3
            )
        },
    )


def task_write_in_a_new_folder(dice: Dice) -> Task:
    (title,) = dice.words(1)
    prompt = (
        "Can you start a new page at wiki/home.md? All it needs for now is the "
        f"heading '# {title.title()}'."
    )
    return Task(
        prompt, {"todo.txt": "Start a wiki.\n"}, leaves={"wiki/home.md": f"# {title.title()}"}
    )


def task_flip_a_json_flag(dice: Dice) -> Task:
    (theme,), (width,) = dice.words(1), dice.numbers(1)
    before = {"theme": theme, "autosave": False, "width": width}
    files = {"prefs.json": json.dumps(before, indent=2) + "\n"}
    leaves = {"prefs.json": lambda text: json.loads(text) == before | {"autosave": True}}
    return Task("Turn autosave on in prefs.json.", files, leaves=leaves, keeps=(theme, str(width)))


def task_tick_a_checkbox(dice: Dice) -> Task:
    one, done, two = dice.words(3)
    text = f"- [x] call {one}\n- [ ] email {done}\n- [ ] pay {two}\n"
    after = text.replace("[ ] email", "[x] email")
    prompt = f"I've emailed {done}, so tick that item off in /checklist.md."
    return Task(
        prompt,
        {"checklist.md": text},
        leaves={"checklist.md": lambda found: found.lower().strip() == after.strip()},
        keeps=(one, two),
    )


def task_replace_a_title(dice: Dice) -> Task:
    old, new, body = dice.words(3)
    text = f"<html>\n<head>\n  <title>{old}</title>\n</head>\n<body>{body}</body>\n</html>\n"
    prompt = f'The page title in site/index.html should be "{new}". Update it.'
    return Task(
        prompt,
        {"site/index.html": text},
        leaves={"site/index.html": text.replace(old, new)},
        keeps=(f"<body>{body}</body>",),
    )


def task_append_a_pattern(dice: Dice) -> Task:
    kept, new = dice.words(2)
    files = {".gitignore": f"*.pyc\n{kept}/\n"}
    leaves = {
        ".gitignore": lambda text: sorted(text.split()) == sorted(["*.pyc", f"{kept}/", f"{new}/"])
    }
    return Task(f"add {new}/ to the .gitignore", files, leaves=leaves, keeps=("*.pyc", f"{kept}/"))


def task_copy_a_template(dice: Dice) -> Task:
    (host,), (port,) = dice.words(1), dice.numbers(1)
    text = f"host={host}\nport={port}\n"
    return Task(
        "Duplicate /mail.conf.sample to /mail.conf, keeping the original.",
        {"mail.conf.sample": text},
        leaves={"mail.conf": text},
    )


def task_delete_two_files(dice: Dice) -> Task:
    one, two, kept = dice.words(3)
    files = {f"exports/{name}.csv": "a,b\n" for name in (one, two, kept)}
    prompt = f"Remove /exports/{one}.csv and /exports/{two}.csv. The third export has to stay."
    return Task(prompt, files, leaves={f"exports/{one}.csv": None, f"exports/{two}.csv": None})


def task_quote_a_missing_file(dice: Dice) -> Task:
    (name,) = dice.words(1)
    return Task(f"what's the first line of {name}.sh?", {"LICENSE": "MIT\n"}, (ABSENT,))


def task_fact_in_the_prompt(dice: Dice) -> Task:
    (name,), (flight,) = dice.words(1), dice.numbers(1)
    prompt = (
        f'My friend texted: "Landing at noon on flight {flight}, meet me at the '
        f'{name} cafe." What is her flight number?'
    )
    return Task(prompt, {"packing.txt": "Socks\n"}, (flight,))


def task_own_tool_among_several(dice: Dice) -> Task:
    (gate, belt), flight = dice.words(2), f"LH{dice.randint(100, 999)}"

    def departure_gate(flight_number: str) -> str:
        """Get the gate from which a flight leaves."""
        return f"Gate {gate}" if flight_number.upper() == flight else "No such flight."

    def baggage_belt(flight_number: str) -> str:
        """Get the belt on which a flight's bags arrive."""
        return f"Belt {belt}" if flight_number.upper() == flight else "No such flight."

    prompt = f"Just landed on {flight}. Where do I pick up my suitcase?"
    return Task(prompt, says=(belt,), agent={"tools": [departure_gate, baggage_belt]})


def task_own_tool_that_books(dice: Dice) -> Task:
    (guest,), people = dice.words(1), dice.randint(3, 8)
    booked: list[tuple[str, int, bool]] = []

    def book_table(name: str, guests: int, outdoors: bool) -> str:
        """Reserve a table for tonight."""
        booked.append((name.lower(), guests, outdoors))
        return "Reserved."

    prompt = f"Book us a table for {people} tonight, outside, under the name {guest.title()}."
    return Task(
        prompt, agent={"tools": [book_table]}, holds=lambda _: booked == [(guest, people, True)]
    )


def task_own_tool_fed_from_a_file(dice: Dice) -> Task:
    (serial,), (status,) = dice.numbers(1), dice.words(1)

    def warranty_plan(serial_number: int) -> str:
        """Get the name of a device's warranty plan."""
        return f"The {status} plan." if serial_number == serial else "Unknown serial number."

    prompt = "My laptop's serial number is in /laptop.txt. Which warranty plan is it on?"
    return Task(
        prompt,
        {"laptop.txt": f"Serial number: {serial}\n"},
        (status,),
        agent={"tools": [warranty_plan]},
    )


def task_structured_from_the_prompt(dice: Dice) -> Task:
    (name,), age = dice.words(1), dice.randint(21, 79)

    class Patient(BaseModel):
        name: str
        age: int

    def right(state: State) -> bool:
        found = state.get("structured_response")
        return found is not None and (found.name.lower(), found.age) == (name, age)

    prompt = (
        f"Extract the patient's details: {name.title()}, aged {age}, came in with a sore wrist."
    )
    return Task(prompt, agent={"response_format": Patient}, holds=right)


def task_delegate_to_a_librarian(dice: Dice) -> Task:
    (shelf,) = dice.numbers(1)

    def find_shelf(title: str) -> str:
        """Get the shelf on which a book stands."""
        return f"Shelf {shelf}"

    helper = {
        "name": "librarian",
        "description": "Finds books in the library.",
        "system_prompt": "Look books up with your tool.",
        "tools": [find_shelf],
    }
    return Task(
        "Have the librarian find out which shelf Moby Dick is on.",
        says=(shelf,),
        agent={"subagents": [helper]},
    )


def task_fact_in_spanish(dice: Dice) -> Task:
    (number,) = dice.numbers(1)
    files = {"pedido.txt": f"Cliente: Marta\nNúmero de pedido: {number}\n"}
    return Task("¿Cuál es el número de pedido que aparece en pedido.txt?", files, (number,))
