"""Tells where in prose a marker stands: in Markdown code, in a quotation or inside a sentence."""

import re

_QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’", "„": "“", "«": "»", "「": "」"}
_TOKENS = re.compile(
    r"^[ \t]*(?P<fence>`{3,}|~{3,})|`+|\n(?P<blank>(?=[ \t\r]*\n))?"
    r"""|(?P<quote>(?<!\\)["“”„«»‘「」]|(?<!\w)['’]|['’](?!\w))""",
    re.MULTILINE,
)
_OPENING_QUOTE = re.compile(r"""(?<![^\s(\[{:：*])["'](?!\s)|[“‘„«「]""")
_ENDS_IN_OPENING_QUOTE = re.compile(r"""(?:[\s(:：]["'`]|[“‘„«「])\Z""")
_WORDS = re.compile(r" \w+ \w")
_SET_OFF = re.compile(r"[ \t]*>[ \t>]*|(?: {4}|\t)[ \t]*")
_COMMA_OR_QUOTE = re.compile(r"""[ \t]*[,;，、][ \t]*\w|["'”’»」]""")
_SENTENCE_ENDS = tuple(".!?…。！？")
_BREAK = re.compile("|".join(map(re.escape, (*_SENTENCE_ENDS, "\n"))))
_COLONS = (":", "：")


def sentence_goes_on(following: str) -> bool:
    """Tell whether the text after some markup carries on a sentence that the markup is part of."""
    word = following.lstrip(" \t")
    return bool(_COMMA_OR_QUOTE.match(following)) or (word != following and word[:1].islower())


def ends_in_opening_quote(text: str, end: int) -> bool:
    """Tell whether a quotation or code span opens just before a position."""
    return bool(_ENDS_IN_OPENING_QUOTE.search(text, max(end - 2, 0), end))


class Prose:
    """Collects prose, and reads it only when a marker turns up.

    Call `hides_marker` then; the other properties describe that same marker.
    """

    def __init__(self) -> None:
        self.closings = 0
        """How many spans and fences have been closed properly."""
        self.at_line_start = True
        self.follows_space = True
        """A word could begin here: after a space or an opening bracket."""
        self.sentence_has_mention = False
        self._last = ""
        self._unread: list[str] = []
        self._opener = self._closing_quote = ""
        self._may_fence = self._fenced = False
        self._span_has_marker = False
        self._has_prose = False
        self._line_is_set_off = False

    @property
    def in_quotation(self) -> bool:
        """A quotation is open in this paragraph."""
        return bool(self._closing_quote)

    @property
    def follows_colon(self) -> bool:
        """The prose so far ends in a colon."""
        return self._last in _COLONS

    @property
    def in_sentence(self) -> bool:
        """A sentence on this line has neither ended nor come to a colon."""
        return not (self.at_line_start or self.follows_colon or self._last in _SENTENCE_ENDS)

    def add(self, text: str) -> None:
        """Note more prose."""
        self._unread.append(text)

    def add_call(self) -> None:
        """Note a call, which ends any sentence or quotation before it."""
        self._closing_quote, self._last = "", "."

    def add_mention(self) -> None:
        """Note a call that is only mentioned, as a word in its sentence."""
        self.sentence_has_mention = True
        self.add("x")

    def hides_marker(self) -> bool:
        """Tell whether a marker that follows the prose so far is in code or a block quotation."""
        before = "" if self.at_line_start else ". " if self.follows_space else "."
        fresh = "".join(self._unread)
        text = before + fresh
        for token in _TOKENS.finditer(text):
            if token["quote"]:
                self._step_quotation(token)
            else:
                self._step_code(token)
        self._note_line(text)
        if self.sentence_has_mention and _BREAK.search(fresh):
            self.sentence_has_mention = False
        self._last = fresh.rstrip()[-1:] or self._last
        self.follows_space = not text[-1:].strip().strip("(")
        self._unread.clear()
        self._span_has_marker = bool(self._opener)
        return bool(self._opener) or self._line_is_set_off

    def _note_line(self, text: str) -> None:
        earlier, line_break, line = text.rpartition("\n")
        self._has_prose = self._has_prose or bool(earlier.strip())
        if line_break or (self.at_line_start and not self._line_is_set_off):
            is_indented = bool(_SET_OFF.fullmatch(line))
            self._line_is_set_off = line.lstrip().startswith("> ") or (
                is_indented and (self._has_prose or ">" in line)
            )
        self.at_line_start = not line.strip()

    def _step_quotation(self, token: re.Match[str]) -> None:
        if self._opener:
            return
        if token[0] == self._closing_quote:
            self._closing_quote = ""
        elif not self._closing_quote and _OPENING_QUOTE.match(token.string, token.start()):
            self._closing_quote = _QUOTES[token[0]]

    def _step_code(self, token: re.Match[str]) -> None:
        run = token["fence"] or token[0]
        if self._fenced:
            has_language = token.string[token.end() : token.end() + 1].isalnum()
            if token["fence"] and run.startswith(self._opener) and not has_language:
                self._close()
        elif run == "\n":
            self._end_line(ends_paragraph=token["blank"] is not None)
        elif not self._opener:
            in_sentence = not token["fence"] and _WORDS.match(token.string, token.end())
            self._may_fence = len(run) >= len("```") and not in_sentence
            self._opener, self._span_has_marker = run, False
        elif run == self._opener:
            self._close()

    def _end_line(self, *, ends_paragraph: bool) -> None:
        if ends_paragraph:
            self._closing_quote = ""
        # A lone backtick must not hide the call on the next line, nor a span expose its own.
        if self._opener and self._may_fence:
            self._fenced = True
        elif ends_paragraph or not self._span_has_marker:
            self._opener = ""

    def _close(self) -> None:
        self._opener, self._fenced = "", False
        self.closings += 1
