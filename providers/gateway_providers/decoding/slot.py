"""The fragments of one call, whose arguments may be increments or running totals."""

from gateway_providers.decoding import json_text
from gateway_providers.decoding.arguments import as_object
from gateway_providers.decoding.cursor import Cursor, Reading, discard
from gateway_providers.decoding.open_call import OpenCall

# `{"a":` then `{"a":1}` may be running totals or a nested object. So many in a row are totals.
_TOTALS_TO_BE_SURE = 3


class Slot:
    """The fragments of one call."""

    def __init__(self, index: int | None, *, may_repeat: bool) -> None:
        self.index = index
        self.id: str | None = None
        self.name = ""
        self.may_repeat = may_repeat
        """It may be an earlier call sent again, so it is not announced until that is known."""
        self.named_again = False
        self.too_deep = False
        self.call: OpenCall | None = None
        self.pieces: list[str] = []
        self.totals: list[str] = []
        """Fragments that each begin with all that came before, while their meaning is in doubt."""
        self.cumulative = False
        self._measured = self._size = self._followed = self._passed = 0
        self._closed = False
        self._cursor = Cursor()
        self._steps = self._follow()

    @property
    def text(self) -> str:
        """The arguments so far, without the doubtful fragments."""
        return "".join(self.pieces)

    def _follow(self) -> Reading[None]:
        yield from self._cursor.spaces()
        self._closed = yield from json_text.copy_value(self._cursor, discard)

    def is_closed(self) -> bool:
        """Tell whether the arguments have come to their closing bracket."""
        if self.totals:
            return as_object(self.totals[-1]) is not None
        self._cursor.push("".join(self.pieces[self._followed :]))
        self._followed = len(self.pieces)
        if next(self._steps, True):
            self._cursor.rest()
        return self._closed

    def add(self, text: str) -> None:
        """Add an increment or a running total."""
        if self.totals:
            if not text.startswith(self.totals[-1]):
                self.pieces += [*self.totals, text]
                self.totals.clear()
            else:
                self.totals.append(text)
                if len(set(self.totals[-_TOTALS_TO_BE_SURE:])) == _TOTALS_TO_BE_SURE:
                    self.accept_totals()
        elif self._restates(text):
            self.totals.append(text)
            if self.cumulative:
                self.accept_totals()
        else:
            self.pieces.append(text)

    def accept_totals(self) -> None:
        """Take the doubtful fragments as running totals."""
        if addition := self.totals[-1][self._size :]:
            self.pieces.append(addition)
        self.totals.clear()
        self.cumulative = True

    def pass_on(self) -> None:
        """Give the call, if it is open, the pieces that it lacks."""
        if self.call and self._passed < len(self.pieces):
            self.call.write("".join(self.pieces[self._passed :]))
            self._passed = len(self.pieces)

    def settle_totals(self, *, cut: bool) -> None:
        """At the end of the reply, decide what the doubtful fragments were."""
        if not self.totals:
            return
        if as_object("".join(self.pieces + self.totals)) is None and not self._may_nest(cut):
            self.accept_totals()
        else:
            self.pieces += self.totals
            self.totals.clear()

    def extends(self, earlier: "Slot") -> bool:
        """Tell whether this is the earlier call again, by its id, with more arguments."""
        is_same = bool(self.id) and (self.id, self.name) == (earlier.id, earlier.name)
        return is_same and as_object(earlier.text + self.text) is not None

    def _restates(self, text: str) -> bool:
        self._size += sum(map(len, self.pieces[self._measured :]))
        self._measured = len(self.pieces)
        if not 0 < self._size <= len(text):
            return False
        so_far = self.text
        return text.startswith(so_far) and not so_far.isspace()

    def _may_nest(self, cut: bool) -> bool:
        """Tell whether the seeming totals could be a nested object that lacks its end."""
        self.pass_on()
        if not all(
            text.rstrip().endswith((":", "[", ",")) for text in (self.text, *self.totals[:-1])
        ):
            return False
        if self.call is None:
            return True
        key = self.call.nested_key
        return key is not None and (cut or bool(self.call.schema.kinds(key) & {"object", "array"}))
