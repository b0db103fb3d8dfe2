"""How many tokens a prompt must have, from its text and the server's earlier counts.

A conversation grows at its end. So the count that the server gave for its last request stands for
all but the newest turns, and only those need estimating.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from gateway_providers.estimate import fewest_tokens, most_tokens
from gateway_providers.json_codec import encode
from gateway_providers.request import ChatRequest, Turn

_REMEMBERED = 4_096


@dataclass(frozen=True, slots=True)
class PromptSize:
    """A prompt as the tokens that the server has counted before, and the text that is new to it."""

    counted: int
    new_text: str

    @property
    def fewest(self) -> int:
        """The tokens that it has with the best tokenizer."""
        return self.counted + fewest_tokens(self.new_text)

    @property
    def most(self) -> int:
        """The tokens that it has with a poor one."""
        return self.counted + most_tokens(self.new_text)


class PromptCounts:
    """One model's counts of its recent prompts. It keeps none of their text."""

    def __init__(self) -> None:
        self._counts: dict[int, int] = {}

    def add(self, request: ChatRequest, tokens: int) -> None:
        """Note the server's count for a prompt that it read whole."""
        if any(turn.parts for turn in request.turns):
            # An image may be left out of a later request.
            return
        if len(self._counts) >= _REMEMBERED:
            self._counts.clear()
        # A template may leave out reasoning that it has shown once.
        passing = sum(most_tokens(turn.reasoning) for turn in request.turns if turn.reasoning)
        self._counts[_fingerprints(request)[-1]] = max(tokens - passing, 0)

    def size_of(self, request: ChatRequest) -> PromptSize:
        """Return what is known of a prompt's size."""
        for turns, fingerprint in reversed(list(enumerate(_fingerprints(request)))):
            if counted := self._counts.get(fingerprint):
                return PromptSize(counted, "\n".join(_turn_texts(request.turns[turns:])))
        return PromptSize(0, "\n".join([*tool_texts(request), *_turn_texts(request.turns)]))


def tool_texts(request: ChatRequest) -> list[str]:
    """Return what every template shows of the tools. Some shorten the schemas."""
    offered = request.tools if request.tool_choice == "auto" else ()
    return [f"{tool.name} {tool.description}" for tool in offered]


def _turn_texts(turns: Sequence[Turn]) -> Iterator[str]:
    for turn in turns:
        yield turn.text
        for call in turn.calls:
            for value in call.arguments.values():
                yield value if isinstance(value, str) else encode(value).decode()


def _fingerprints(request: ChatRequest) -> list[int]:
    """Return a number for each start of the prompt: with no turn, with one, and so on."""
    tools = encode([[tool.name, tool.description, tool.parameters] for tool in request.tools])
    setting = hash((tools, request.tool_choice, repr(request.output), repr(request.extra_body)))
    return list(accumulate(request.turns, _extend, initial=setting))


def _extend(fingerprint: int, turn: Turn) -> int:
    calls = encode([call.arguments for call in turn.calls]) if turn.calls else None
    return hash((fingerprint, turn.role, turn.text, calls))
