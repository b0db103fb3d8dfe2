"""Token estimates, for where a server cannot count."""

import re
from unicodedata import category

TOKENS_AN_IMAGE = 768

# Tokenizers first cut text into words, short numbers, runs of marks and line ends, and no token
# spans two of those. A word takes one mark or space with it.
_PIECE = re.compile(r"(?:[^\w\r\n]|_)?[^\W\d_]+|\d{1,3}|(?:[^\w\s]|_)+[\r\n]*|[\r\n]+")
_UNSPACED_SCRIPTS = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff\uac00-\ud7af]")
# Vowel signs and accents are part of their word, though `\w` leaves them out.
_COMBINING = dict.fromkeys(code for code in range(0x300, 0x2000) if category(chr(code))[0] == "M")
_POOR_TOKEN = re.compile(r" ?[A-Z]?[a-z]{1,6}| ?[!-~]|\s{1,8}")


def estimate_tokens(text: str) -> int:
    """Estimate generously: four ASCII characters a token, and two bytes a token for the rest."""
    if text.isascii():
        return -(-len(text) // 4)
    plain = len(text.encode("ascii", "ignore"))
    other = len(text.encode("utf-8", "replace")) - plain
    return -(-plain // 4) + -(-other // 2)


def fewest_tokens(text: str) -> int:
    """Estimate so low that even the best tokenizer needs as many."""
    unspaced = 0
    if not text.isascii():
        text = text.translate(_COMBINING)
        unspaced = _UNSPACED_SCRIPTS.subn("", text)[1]
    return _PIECE.subn("", text)[1] * 9 // 10 + unspaced // 4


def most_tokens(text: str) -> int:
    """Estimate for a poor tokenizer, which splits long words, and joins no digits or marks."""
    rest, tokens = _POOR_TOKEN.subn("", text)
    return tokens + estimate_tokens(rest)
