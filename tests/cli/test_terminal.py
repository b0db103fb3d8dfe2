"""Nothing that a model or a file says can drive a terminal, or reorder or hide what it shows."""

import sys
import unicodedata

from gateway_model.cli.terminal import one_line, plain

DIRECTING = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def test_every_control_and_every_change_of_direction_is_spelt_out():
    kind = [
        char
        for char in map(chr, range(sys.maxunicode + 1))
        if unicodedata.category(char) in ("Cc", "Zl", "Zp")
        or unicodedata.bidirectional(char) in DIRECTING
    ]
    text = "".join(kind) + "\u200e\u200f\u061c\u200b\U000e0041"
    assert plain(text).replace("\n", "").replace("\t", "").isprintable()
    assert one_line(text).isprintable()
    assert plain("invoice\u202efdp.exe") == "invoice\\u202efdp.exe"


def test_scripts_and_emoji_keep_their_joiners():
    text = "می\u200cخواهم שלום 👩\u200d💻 ❤\ufe0f"
    assert plain(text) == text
