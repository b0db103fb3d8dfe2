"""gpt-oss's messages: `<|channel|>commentary to=functions.f<|message|>{...}<|call|>`."""

import re
from string import ascii_uppercase

from gateway_providers.decoding.cursor import Cursor, Reading
from gateway_providers.decoding.scan import Body, Scan, Syntax

STARTS = ("<|channel|>", "<|start|>")
ENDS = ("<|end|>", "<|return|>", "<|call|>")
RECIPIENT = "to=functions."
"""How a reply starts if the recipient comes before the channel."""

# Without its special tokens, a reply reads `analysisWe add.assistantfinalFour.`
ROLE = "assistant"
CHANNELS = ("analysis", "commentary", "final")
STRIPPED_RECIPIENT = " " + RECIPIENT
STRIPPED_BOUNDARIES = tuple(ROLE + each for each in (*CHANNELS, STRIPPED_RECIPIENT))
STRIPPED_STARTS = (
    *(channel + STRIPPED_RECIPIENT for channel in CHANNELS),
    *(channel + capital for channel in CHANNELS for capital in ascii_uppercase),
)

_GLUED_TO_NAME = re.compile(r"(?:commentary|analysis)?(?:json)?$")
_WORDS = r"(?:[\w.=/-]|\s(?=to=|json|code|<)){0,300}"
_PARTS = _WORDS + r"(?:<\|(?:start|channel|constrain)\|>" + _WORDS + "){0,4}"
_HEADER = re.compile(_PARTS + r"<\|message\|>")
_HEADER_BEGUN = re.compile(_PARTS + r"(?:\s(?:to?|js?o?|co?d?)?|<(?:\|[a-z]{0,9}\|?)?)?")
_NAME = re.compile(r"to=([\w./-]*)")


def header(cursor: Cursor) -> Reading[str]:
    """Return the header of a message, unread, if one is next."""
    return cursor.look(_HEADER, _HEADER_BEGUN)


def _read(scan: Scan, closers: tuple[str, ...]) -> Reading[None]:
    cursor = scan.cursor
    opener = yield from cursor.take(*STARTS, RECIPIENT)
    text = cursor.skip((yield from header(cursor)))
    recipient = _NAME.search(opener + (cursor.rest() if cursor.starved else text))
    if not recipient:
        scan.decline()
    elif not text:
        if not "functions.".startswith(recipient[1]):
            scan.begin_if_named(recipient[1])
    else:
        scan.begin(recipient[1])
        yield from scan.json_arguments()
        yield from scan.close(*ENDS)


def _read_stripped(scan: Scan, closers: tuple[str, ...]) -> Reading[None]:
    cursor = scan.cursor
    name = yield from scan.name()
    if not scan.toolbox.binds(name):
        name = _GLUED_TO_NAME.sub("", name)
    yield from cursor.spaces()
    yield from cursor.take("json", "code")
    if (yield from cursor.sees("{")):
        scan.begin(name)
        yield from scan.json_arguments()
        yield from scan.close(*ENDS)
    else:
        scan.begin_if_named(name)


MESSAGE = Body(STARTS, _read)

# These count only in a reply that is known to be in channels.
IN_CHANNELS = Syntax("harmony", "", Body((*STARTS, RECIPIENT), _read))
STRIPPED = Syntax("harmony", STRIPPED_RECIPIENT, Body((), _read_stripped))
