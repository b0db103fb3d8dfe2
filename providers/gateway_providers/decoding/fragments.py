"""Sorts a server's tool-call fragments into calls.

An index, id or name may be missing, reused or repeated, and arguments may be increments, running
totals or sent again. Each decision rests on the fragments so far, never on how they were batched.
"""

from gateway_providers.decoding import json_text
from gateway_providers.decoding.call_list import CallList
from gateway_providers.decoding.limits import MAX_NAME_LENGTH, check_call_count
from gateway_providers.decoding.reasons import CUT, TOO_DEEP
from gateway_providers.decoding.slot import Slot
from gateway_providers.reply import CallFragment


class Fragments:
    """The calls that the server parsed."""

    def __init__(self, calls: CallList, repairs: set[str]) -> None:
        self._calls = calls
        self._toolbox = calls.toolbox
        self._repairs = repairs
        self._slots: list[Slot] = []
        self._by_index: dict[int | None, Slot] = {}
        self._by_id: dict[str | None, Slot] = {}
        self._opened = 0
        self._current: Slot | None = None
        self._streaming: Slot | None = None
        """The current slot, if a plain increment needs only to be appended to it."""

    def add(self, fragment: CallFragment) -> None:
        """Take in a fragment. Its arguments go out at the next `flush`."""
        slot, text = self._streaming, fragment.arguments
        if (
            slot is not None
            and type(text) is str
            and fragment.index == slot.index
            and not (fragment.id or fragment.name)
            and text[:1] not in ("{", slot.pieces[0][0])
        ):
            slot.pieces.append(text)
        else:
            self._add_slowly(fragment)

    def flush(self) -> None:
        """Pass on the arguments that have come."""
        if self._current:
            self._current.pass_on()

    def finish(self, *, cut: bool) -> None:
        """Open the calls that are left, and pass on the last of the arguments."""
        for slot in self._slots:
            slot.settle_totals(cut=cut)
            if slot.cumulative:
                self._repairs.add("cumulative_arguments")
        resent = self._resent()
        kept: Slot | None = None
        for before, slot in zip([None, *self._slots], self._slots, strict=False):
            if slot in resent:
                self._repairs.add("resent_call")
            elif kept and kept.call and before and _continues(kept, before, slot):
                kept.call.write(slot.text)
            else:
                kept = slot
                self._complete(slot)
        if cut:
            self._fail_the_cut_call()

    def _resent(self) -> set[Slot]:
        """Return the slots that only repeat a call, from the slot before or from the text."""
        if not any(slot.may_repeat for slot in self._slots):
            return set()
        identity, opened = self._calls.identity, self._calls.opened
        seen = {
            identity(call.name, call.text) for call in opened if call.in_text and not call.error
        }
        resent = set()
        for before, slot in zip([None, *self._slots], self._slots, strict=False):
            if slot.may_repeat:
                if before and slot.id in (None, before.id):
                    seen.add(identity(before.name, before.text))
                if identity(slot.name, slot.text) in seen:
                    resent.add(slot)
        return resent

    def _complete(self, slot: Slot) -> None:
        if not slot.call and (slot.name or slot.pieces):
            self._open(slot)
        slot.pass_on()
        if slot.call and slot.too_deep:
            slot.call.fail(TOO_DEEP)

    def _fail_the_cut_call(self) -> None:
        """Some parsers close a cut string and its object themselves, so whole JSON proves nothing.

        Only a later call shows that the model ended this one.
        """
        parsed = [slot.call for slot in self._slots if slot.call]
        cut_in_text = {call.name for call in self._calls.opened if call.error == CUT} - {""}
        for call in (*parsed[-1:], self._current and self._current.call):
            if call and (not cut_in_text or call.name in cut_in_text):
                call.fail(CUT)

    def _add_slowly(self, fragment: CallFragment) -> None:
        text, too_deep = _as_text(fragment.arguments)
        if not (text or fragment.name or fragment.id):
            return
        slot = self._slot_for(fragment, text)
        if slot is not self._current:
            self.flush()
        self._current = self._by_index[fragment.index] = slot
        slot.too_deep |= too_deep
        self._fill(slot, fragment, text)
        while self._opened < len(self._slots) and self._is_ready(self._slots[self._opened]):
            self._open(self._slots[self._opened])
            self._opened += 1
        plain = slot.call and slot.pieces and not (slot.totals or slot.named_again)
        self._streaming = slot if plain else None

    def _fill(self, slot: Slot, fragment: CallFragment, text: str) -> None:
        # A call that arrives whole, as Ollama's do, needs no index.
        if fragment.index is None and not isinstance(fragment.arguments, dict):
            self._repairs.add("missing_call_index")
        if fragment.id:
            slot.id = slot.id or fragment.id
            self._by_id[fragment.id] = slot
        if fragment.name:
            self._add_name(slot, fragment.name, text)
        if text:
            slot.named_again = False
            slot.add(text)

    def _add_name(self, slot: Slot, name: str, text: str) -> None:
        if name == slot.name:
            slot.named_again = not text
        elif not slot.call:
            if slot.name:
                self._repairs.add("split_call_name")
            whole = name if name.startswith(slot.name) else slot.name + name
            slot.name = whole[:MAX_NAME_LENGTH]

    def _slot_for(self, fragment: CallFragment, text: str) -> Slot:
        """Return the slot of the call that a fragment belongs to, which may be a new one."""
        slot = self._addressed(fragment)
        if slot is None:
            if self._current and _goes_on(self._current, fragment, text):
                return self._current
            return self._new_slot(fragment.index, may_repeat=False)
        if not self._starts_another(slot, fragment, text):
            return slot
        if fragment.index is not None:
            self._repairs.add("reused_call_index")
        if _has_new_id(slot, fragment) or fragment.name not in (None, "", slot.name):
            return self._new_slot(fragment.index, may_repeat=False)
        is_addressed = (fragment.id, fragment.index) != (None, None)
        again = self._new_slot(fragment.index, may_repeat=is_addressed)
        again.name = slot.name
        return again

    def _addressed(self, fragment: CallFragment) -> Slot | None:
        """Return the slot that a fragment's id and index point to."""
        by_id, index = self._by_id.get(fragment.id), fragment.index
        if index is None:
            return by_id or self._current
        if by_id and by_id.index == index:
            return by_id
        by_index = self._by_index.get(index)
        if by_index or fragment.name or by_id is None:
            return by_index
        return None if by_id.is_closed() else by_id

    def _starts_another(self, slot: Slot, fragment: CallFragment, text: str) -> bool:
        """Tell whether a fragment begins a new call, though it points to this one."""
        name, new_id = fragment.name, _has_new_id(slot, fragment)
        if name and slot.name and name != slot.name:
            return new_id or self._is_another_name(slot, name)
        if new_id and name:
            return not _is_midway(slot, text)  # some servers make up an id for every fragment
        return bool(new_id or name or slot.named_again) and _follows_whole_call(slot, text)

    def _is_another_name(self, slot: Slot, name: str) -> bool:
        """Tell a second call's name from a further piece of this one's."""
        toolbox = self._toolbox
        if toolbox.clean(name) in ("", toolbox.clean(slot.name)):
            return False
        if not slot.call and toolbox.binds(slot.name + name):
            return False
        if slot.is_closed():
            return bool(slot.call) or not toolbox.may_grow(slot.name)
        return toolbox.binds(slot.name) and toolbox.binds(name) and not name.startswith(slot.name)

    def _new_slot(self, index: int | None, *, may_repeat: bool) -> Slot:
        check_call_count(len(self._slots) + 1)
        # A server may parse a call and leave it in the text too.
        after_text_call = len(self._calls.opened) > self._opened
        self._slots.append(Slot(index, may_repeat=may_repeat or after_text_call))
        return self._slots[-1]

    def _is_ready(self, slot: Slot) -> bool:
        """Tell whether the name and id are final."""
        if slot.may_repeat or not slot.name:
            return False
        if self._toolbox.binds(slot.name):
            return bool(slot.pieces or (slot.id and not self._toolbox.may_grow(slot.name)))
        return bool(slot.pieces) and not self._toolbox.may_grow(slot.name)

    def _open(self, slot: Slot) -> None:
        slot.call = self._calls.open(slot.name, slot.id)
        if not slot.id:
            self._repairs.add("missing_call_id")
        if slot.call.name != slot.name:
            self._repairs.add("cleaned_call_name")
        slot.pass_on()


def _opens(text: str) -> bool:
    return text.lstrip().startswith("{")


def _has_new_id(slot: Slot, fragment: CallFragment) -> bool:
    return bool(fragment.id and slot.id and fragment.id != slot.id)


def _goes_on(last: Slot, fragment: CallFragment, text: str) -> bool:
    """Tell whether a fragment under a new index is only more of the last call."""
    starts = fragment.name or fragment.id or (last.pieces and text.startswith("{"))
    return not (starts or last.is_closed())


def _is_midway(slot: Slot, text: str) -> bool:
    """Tell whether text carries on arguments that are unfinished."""
    return bool(text) and not slot.is_closed() and not (_opens(text) and slot.pieces)


def _follows_whole_call(slot: Slot, text: str) -> bool:
    """Tell whether new arguments begin after whole ones. An empty object was a placeholder."""
    return _opens(text) and slot.is_closed() and bool(slot.name) and slot.text.strip() != "{}"


def _continues(kept: Slot, before: Slot, slot: Slot) -> bool:
    """Tell whether a slot is the kept call again, with more arguments than the slot before."""
    return slot.may_repeat and kept.index == slot.index and slot.extends(before)


def _as_text(arguments: object) -> tuple[str, bool]:
    """Return arguments as JSON text, and whether they were too deep for that."""
    if arguments is None or isinstance(arguments, str):
        return arguments or "", False
    try:
        json_text.check_depth(arguments)
    except json_text.TooDeep:
        return "{", True
    return json_text.encode(arguments), False
