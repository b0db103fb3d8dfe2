"""The one error that the embedded server raises for failures a user can act on."""

import re

# Controls; then what reorders or hides text: bidirectional marks, line separators, invisible
# characters and tags. Joiners and variation selectors stay, since scripts and emoji need them.
_CONTROL = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f\ufeff"
    r"\ufff9-\ufffb\U000e0000-\U000e007f]"
)


def printable(text: str) -> str:
    """Spell out control characters, so that a name or a server's words can't drive a terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


class EmbeddedError(RuntimeError):
    """A server or model could not be set up. The message is plain text and says what to try."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))
