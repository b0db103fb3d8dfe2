"""Reads a run of calls in the answer, and judges by what is around it whether it is meant.

A run that the prose before it casts doubt on waits for the text after it, and becomes text again
if it was only mentioned. Any other streams at once, and can then only be made invalid.
"""

import re
from collections.abc import Sequence
from enum import Enum, auto

from gateway_providers.decoding.call_list import CallList
from gateway_providers.decoding.cursor import Reading
from gateway_providers.decoding.markers import RESULT_STARTS
from gateway_providers.decoding.prose import Prose, sentence_goes_on
from gateway_providers.decoding.reasons import CUT, MENTIONED
from gateway_providers.decoding.scan import Scan, Syntax
from gateway_providers.decoding.syntaxes import BARE, BY_OPENER, read_syntax

LOOK_AHEAD = 4
"""How many characters show whether a sentence goes on."""

_NEXT = (*BY_OPENER, *RESULT_STARTS)
_NEXT_IF_BARE = (*_NEXT, *BARE.body.starts)
_SPACES = re.compile(r"\s*")
_NO_WORDS = re.compile(r"[\s.;`]*")


class Place(Enum):
    """Where a run of calls begins."""

    APART = auto()
    """On its own line, or after a whole sentence."""
    AFTER_COLON = auto()
    IN_SENTENCE = auto()
    AFTER_MENTION = auto()
    """In a sentence that has mentioned another call."""
    IN_QUOTATION = auto()
    UNMARKED = auto()

    @classmethod
    def after(cls, prose: Prose) -> "Place":
        """Return the place of a marker that follows the prose."""
        if prose.in_quotation:
            return cls.IN_QUOTATION
        if prose.in_sentence:
            return cls.AFTER_MENTION if prose.sentence_has_mention else cls.IN_SENTENCE
        return cls.AFTER_COLON if prose.follows_colon and not prose.at_line_start else cls.APART

    @property
    def spans_lines(self) -> bool:
        """Text on a later line shows a mention too."""
        return self in (Place.IN_QUOTATION, Place.UNMARKED)


class TextCalls:
    """The reader of one answer's calls. `leftovers` are the markers that may trail a call."""

    def __init__(
        self,
        scan: Scan,
        calls: CallList,
        prose: Prose,
        repairs: set[str],
        leftovers: tuple[str, ...],
    ) -> None:
        self._scan = scan
        self._cursor = scan.cursor
        self._calls = calls
        self._prose = prose
        self._repairs = repairs
        self._leftovers = leftovers

    def read(self, rows: Sequence[Syntax], place: Place) -> Reading[None]:
        """Read from the rows' opener, which is next."""
        scan = self._scan
        scan.doubtful, first = place is not Place.APART, len(scan.recovered)
        rest, declined = yield from self._attempt(rows)
        if len(scan.recovered) == first:
            scan.doubtful = False
            self._pass_on(rest, declined=declined)
            return
        ends_turn = False
        while not (declined or rest.strip()):
            rest, opener = yield from self._read_gap(rest, bare=rows[0] is BARE)
            ends_turn = opener in RESULT_STARTS
            if not opener or ends_turn or ("\n" in rest and not scan.doubtful):
                break
            scan.say(rest)
            rest, declined = yield from self._attempt(BY_OPENER.get(opener, (BARE,)))
        if declined:
            mentioned = scan.doubtful
        else:
            mentioned = not ends_turn and (yield from self._is_mention(place, rest))
        self._settle(place, first, mentioned=mentioned)
        self._pass_on(rest, declined=declined)

    def _read_gap(self, gap: str, *, bare: bool) -> Reading[tuple[str, str]]:
        """Read on through the blanks after a call. Return them, and any marker that is next."""
        gap += yield from self._cursor.run(_NO_WORDS if bare else _SPACES)
        return gap, (yield from self._cursor.sees(*(_NEXT_IF_BARE if bare else _NEXT)))

    def _is_mention(self, place: Place, rest: str) -> Reading[bool]:
        """Judge by the text that follows the run, of which `rest` has been read."""
        if place is Place.AFTER_MENTION:
            return True
        text = rest.lstrip(" \t\r\n.;`") if place is Place.UNMARKED else rest.lstrip()
        gap = rest[: len(rest) - len(text)]
        if "\n" in gap and not place.spans_lines:
            return False
        following = text or (yield from self._cursor.line(LOOK_AHEAD))
        if place in (Place.APART, Place.AFTER_COLON):
            return sentence_goes_on(gap + following)
        if not following and self._scan.cut and place is not Place.UNMARKED:
            self._scan.recovered[-1].fail(CUT)  # before the words that would have told
        return bool(following)

    def _settle(self, place: Place, first: int, *, mentioned: bool) -> None:
        if mentioned and place is Place.APART:
            for call in self._scan.recovered[first:]:
                call.fail(MENTIONED)
        self._scan.settle(meant=not mentioned)
        if mentioned:
            self._prose.add_mention()
        else:
            self._prose.add_call()

    def _pass_on(self, text: str, *, declined: bool) -> None:
        self._scan.say(text)
        # Backticks and quotes in what was declined are inside values.
        self._prose.add("." + text[len(text.rstrip()) :] if declined else text)

    def _attempt(self, rows: Sequence[Syntax]) -> Reading[tuple[str, bool]]:
        """Let a syntax read. Return the text that it left over, and whether it declined that."""
        cursor, scan = self._cursor, self._scan
        scan.call, cursor.starved = None, False
        cursor.record()
        yield from read_syntax(scan, rows)
        while scan.call and not scan.is_undecided():
            if not (yield from scan.close_group(*self._leftovers)):
                break
        if cursor.starved and not scan.passing and scan.enabled:
            self._end_early(bare=rows[0] is BARE)
        declined, scan.passing = scan.passing, False
        return cursor.recorded(stop=True), declined

    def _end_early(self, *, bare: bool) -> None:
        """The reply ended inside some markup. Unless that is only named, a call was cut there."""
        cursor, scan = self._cursor, self._scan
        markup = cursor.tape().strip()
        only_opener = markup in BY_OPENER and not scan.cut
        if only_opener and len(self._calls.opened) > len(scan.recovered):
            self._repairs.add("leftover_marker")  # of a call that the server parsed
            cursor.recorded()
        elif not markup:
            if scan.call:
                cursor.rest()  # the beginning of a marker
                scan.commit()
        elif scan.call or not (bare or (only_opener and not self._prose.at_line_start)):
            cursor.rest()
            scan.open("").source = []
            scan.fail()
            scan.commit()
