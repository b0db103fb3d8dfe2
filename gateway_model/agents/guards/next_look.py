"""The obvious next step after a call to a built-in tool has led nowhere."""

import posixpath
import re
from collections.abc import Iterator

from gateway_model.agents.guards import phrases
from gateway_model.agents.guards.trail import Step, Trail, rooted
from gateway_model.agents.guards.verdicts import Call

_NEXT_OFFSET = re.compile(r"@@ [^\n]*next offset (\d+)")
_ONE_FILE = re.compile(r"[^*?{]*\w\.\w+")
_LINES_AT_ONCE = 400
FILES_AT_ONCE = 4
_ALL_FILES = Call("glob", {"pattern": "*"})


def read(path: str) -> Call:
    return Call("read_file", {"file_path": rooted(path)})


def list_folder(path: str) -> Call:
    return Call("ls", {"path": rooted(path)})


def may_try(call: Call, trail: Trail) -> bool:
    """Whether a guard may make this call. What may be a secret is for the model to ask for."""
    if call.tool == "read_file" and phrases.may_be_secret(call.arguments["file_path"]):
        return False
    return call.tool in trail.tools.built_in and not trail.has_tried(*call)


def open_path(path: str) -> Call:
    """Read what looks like a file, and list what looks like a folder."""
    return read(path) if phrases.is_file(path) else list_folder(path)


def after_slip(step: Step, trail: Trail) -> Call | None:
    """What the model plainly meant, or needs, after a call that was wrong in itself."""
    return _first_new(_meant(step, trail), step, trail)


def after_dead_end(step: Step, trail: Trail) -> Call | None:
    """A wider look, after one that found nothing."""
    return _first_new(_wider(step), step, trail) if step.found_nothing else None


def after_glimpse(step: Step, trail: Trail) -> Call | None:
    """The rest, after a look that showed only a part: a first page, or a name without its text."""
    return _first_new(_deeper(step), step, trail) if not step.fruitless else None


def survey(trail: Trail) -> list[Call]:
    """Where to start with no file named: at the identifier asked about, or with all files."""
    words = phrases.literals(trail.request)[:1]
    searches = [Call("grep", {"pattern": word, "output_mode": "content"}) for word in words]
    return [call for call in (*searches, _ALL_FILES) if may_try(call, trail)][:1]


def after_listing(step: Step, trail: Trail) -> list[Call]:
    """The few files that a guard has listed, for a question about what is in them."""
    files = [path for path in step.paths if not path.endswith("/")]
    if not files or len(files) > FILES_AT_ONCE or not phrases.asks_about_contents(trail.request):
        return []
    return [call for call in map(read, files) if may_try(call, trail)]


def _first_new(calls: Iterator[Call], step: Step, trail: Trail) -> Call | None:
    if step.tool not in trail.tools.built_in:
        return None
    return next((call for call in calls if may_try(call, trail)), None)


def _meant(step: Step, trail: Trail) -> Iterator[Call]:
    if step.was_mistaken and step.tool in ("ls", "read_file", "edit_file"):
        if step.path != "/" and step.path not in trail.known_files:
            yield read(step.path)
    elif step.found_nothing and step.tool in ("ls", "read_file"):
        # The model has put folders of its own before the name that the user gave.
        for name in map(rooted, trail.named_files):
            if posixpath.basename(name) == posixpath.basename(step.path):
                yield open_path(name)


def _wider(step: Step) -> Iterator[Call]:
    pattern = str(step.arguments.get("pattern", ""))
    name = posixpath.basename(pattern if step.tool == "glob" else step.path)
    if step.tool == "grep":
        scope = [step.path, str(step.arguments.get("glob", ""))]
        yield from (read(each) for each in scope if _ONE_FILE.fullmatch(each))
        yield Call("grep", {"pattern": pattern, "output_mode": "content"})
    elif name.strip("*."):
        if step.tool == "glob" or "." in name:
            yield Call("glob", {"pattern": f"*{name}" if name.startswith(".") else name})
        else:
            yield Call("glob", {"pattern": f"{name}*" if phrases.is_file(name) else f"**/{name}/*"})


def _deeper(step: Step) -> Iterator[Call]:
    if step.tool == "read_file" and (more := _NEXT_OFFSET.match(step.result)):
        rest = {"file_path": step.path, "offset": int(more[1]), "limit": _LINES_AT_ONCE}
        yield Call("read_file", rest)
    elif step.tool == "grep" and step.arguments.get("output_mode") != "content":
        yield Call("grep", {**step.arguments, "output_mode": "content"})
    elif len(paths := step.paths) == 1:
        yield list_folder(paths[0]) if paths[0].endswith("/") else read(paths[0])
