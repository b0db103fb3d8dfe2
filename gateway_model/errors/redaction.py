"""Taking secrets out of text that a server has written."""

import html
import json
import re
from collections.abc import Iterable
from urllib.parse import quote_plus

_SHORTEST_SECRET = 4


def redact(text: str, secrets: Iterable[str]) -> str:
    """Hide each secret, also as a server would escape it in JSON, HTML or a URL."""
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = re.sub("".join(map(_spellings, secret)), "***", text)
    return text


def _spellings(char: str) -> str:
    """Return a pattern for one character, plain or under any escape."""
    if char.isascii() and char.isalnum():
        return char
    utf8 = char.encode(errors="replace")
    escapes = {
        json.dumps(char)[1:-1],
        html.escape(char),
        quote_plus(char, errors="replace"),
        f"\\{char}",
        f"\\u{ord(char):04x}",
        f"&#{ord(char)};",
        "".join(f"%{byte:02x}" for byte in utf8),
        "".join(f"\\x{byte:02x}" for byte in utf8),
    }
    # An error inside an error is escaped twice.
    forms = {char, *escapes, *(json.dumps(form)[1:-1] for form in escapes)}
    return f"(?i:{'|'.join(map(re.escape, sorted(forms, key=len, reverse=True)))})"
