"""An entry's `harness_profile`: checked by deepagents' own class, and registered under its key."""

import sys
from dataclasses import dataclass, fields
from string import Formatter
from typing import TYPE_CHECKING

from pydantic import TypeAdapter, ValidationError

from gateway_model import _private
from gateway_model.config.file import Entry

if TYPE_CHECKING:
    from deepagents import HarnessProfile, HarnessProfileConfig


@dataclass(frozen=True)
class _Declaration:
    entry_name: str
    file: str
    profile: "HarnessProfileConfig | None"

    def clashes_with(self, later: "_Declaration") -> bool:
        """Whether one of the two would get a profile that it does not declare."""
        if self.profile and later.profile:
            return self.profile != later.profile
        if self.file != later.file or self.profile == later.profile:
            return False
        return self.profile is not None or self.entry_name != later.entry_name


_declared: dict[str, _Declaration] = {}


def read_profile(entry: Entry) -> "HarnessProfileConfig | None":
    """Return an entry's profile. It holds names and text only: deepagents refuses class paths."""
    if not entry.harness_profile:
        return None
    from deepagents import GeneralPurposeSubagentProfile, HarnessProfileConfig

    node = entry.node.at(["harness_profile"])
    given = node.mapping([field.name for field in fields(HarnessProfileConfig)])
    if subagent := given.get("general_purpose_subagent"):
        subagent.mapping([field.name for field in fields(GeneralPurposeSubagentProfile)])
    values = {
        key: [value] if key.startswith("excluded_") and isinstance(value, str) else value
        for key, value in entry.harness_profile.items()
        if value is not None
    }
    try:
        profile = TypeAdapter(HarnessProfileConfig).validate_python(values)
    except ValidationError as error:
        fault = error.errors()[0]
    else:
        if not _is_task_template(profile.tool_description_overrides.get("task", "")):
            raise node.at(["tool_description_overrides", "task"]).error(
                "The only braces allowed here are {available_agents}. Double any others."
            )
        return profile
    message = fault["msg"].removeprefix("Value error, ").replace("frozenset", "list")
    for _, value in entry.borrowed:
        message = message.replace(repr(value), "'***'")
    raise node.at(fault["loc"] or ["excluded_middleware"]).error(" ".join(message.split()))


def _is_task_template(text: str) -> bool:
    try:
        return all(field in (None, "available_agents") for _, field, *_ in Formatter().parse(text))
    except ValueError:
        return False


def register_profile(key: str, entry: Entry, profile: "HarnessProfileConfig | None") -> None:
    """Register a profile beneath whatever the user's code registers, before or after."""
    declaration = _Declaration(entry.name, str(entry.node.path), profile)
    earlier = _declared.get(key)
    if earlier and earlier.clashes_with(declaration):
        raise entry.node.at(["harness_profile"]).error(
            f"{earlier.entry_name!r} in {earlier.file} has the same model id, and was built with a "
            "different harness_profile. deepagents keeps one for each id until the program ends. "
            "Give both the same one, or serve the model under two names. After an edit, restart."
        )
    if earlier and earlier.profile:
        return
    _declared[key] = declaration
    if profile:
        _register_beneath(key, profile, _registered(key))


_shared: dict[str, tuple["HarnessProfile | None", "HarnessProfile | None"]] = {}
"""For each key that borrows a profile: what it had of its own, and what it was left with."""


def share_profile(model_key: str, entry_key: str) -> None:
    """Give `gateway:<entry>` its model's profile, since deepagents looks a string up as it is."""
    # No profile exists before deepagents is imported, and a plain LangChain program is spared that.
    if model_key == entry_key or "deepagents" not in sys.modules:
        return
    if profile := _registered(model_key):
        own, merged = _shared.get(entry_key, (None, None))
        if (current := _registered(entry_key)) is not merged:
            own = current
        _register_beneath(entry_key, profile, own)
        _shared[entry_key] = own, _registered(entry_key)


def _registered(key: str) -> "HarnessProfile | None":
    _private.load_profiles()
    return _private.harness_profiles().get(key)


def _register_beneath(
    key: str, profile: "HarnessProfile | HarnessProfileConfig", above: "HarnessProfile | None"
) -> None:
    from deepagents import register_harness_profile

    register_harness_profile(key, profile)
    if above:
        register_harness_profile(key, above)
