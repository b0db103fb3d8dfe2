"""A conversation as the model sees it: a summary, then the messages since. No I/O.

The state keeps every message. The summary is stored as deepagents stores its own, so that its
other middleware, and a thread that it summarised, work as before.
"""

import base64
import hashlib
import mimetypes
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from deepagents.middleware.summarization import SummarizationEvent
from langchain_core.messages import AnyMessage, HumanMessage, ToolMessage, get_buffer_string

from gateway_model.agents.window.budget import estimate, last_request
from gateway_model.agents.window.paging import fitting
from gateway_model.convert.messages import attached_text

_LAST_COVERED = "last_summarised"


@dataclass(frozen=True, slots=True)
class Thread:
    messages: Sequence[AnyMessage]
    event: SummarizationEvent | None

    @classmethod
    def stored(cls, messages: Sequence[AnyMessage], event: SummarizationEvent | None) -> "Thread":
        """Without its summary if messages were removed from under that: it would hide new ones."""
        if event and (cut := event["cutoff_index"]):
            last = event["summary_message"].response_metadata.get(_LAST_COVERED)
            if cut > len(messages) or last not in (None, _mark(messages[cut - 1])):
                event = None
        return cls(messages, event)

    @property
    def instructions(self) -> list[AnyMessage]:
        """The system messages that open the thread. No summary takes their place."""
        return list(takewhile(lambda message: message.type == "system", self.messages))

    @property
    def start(self) -> int:
        """The position of the first message after the instructions and the summary."""
        return max(self.event["cutoff_index"] if self.event else 0, len(self.instructions))

    @property
    def ends_in_a_result(self) -> bool:
        return len(self.messages) > self.start and isinstance(self.messages[-1], ToolMessage)

    def shown(self) -> list[AnyMessage]:
        return [*self.instructions, *self.conversation()]

    def conversation(self, end: int | None = None) -> list[AnyMessage]:
        recent = self.messages[self.start : end]
        return [self.event["summary_message"], *recent] if self.event else list(recent)

    def cut_keeping(self, tokens: int) -> int:
        """Where the newest whole turns that fit in `tokens` begin. The last is kept regardless."""
        cut = len(self.messages)
        for at in range(cut - 1, self.start - 1, -1):
            tokens -= estimate([self.messages[at]])
            if tokens < 0 and cut < len(self.messages):
                break
            if not isinstance(self.messages[at], ToolMessage):
                cut = at
        return cut

    def summarised(self, cut: int, summary: str, path: str | None, *, quote: int) -> "Thread":
        """With `summary` for all before `cut`, and `quote` tokens of the user's own words.

        A small model's summary of its own summaries soon loses the task.
        """
        text = f"The conversation so far, in summary:\n\n<summary>\n{summary}\n</summary>"
        if path:
            text += f"\n\nThe whole of it is in {path}, should you need a detail."
        if (asked := last_request(self.messages)) is not None and asked < cut:
            latest = _abridged(self.messages[asked].text, quote)
            text += f"\n\nGo on with the user's latest request, which was:\n\n{latest}"
        event = SummarizationEvent(
            cutoff_index=cut,
            summary_message=HumanMessage(
                text,
                additional_kwargs={"lc_source": "summarization"},
                response_metadata={_LAST_COVERED: _mark(self.messages[cut - 1])},
            ),
            file_path=path,
            created_at_index=len(self.messages),
        )
        return Thread(self.messages, event)


def _abridged(request: str, tokens: int) -> str:
    """A long request says what it wants before its material, or after it."""
    if fitting(request, 0, tokens) == request:
        return request
    start, end = fitting(request, 0, tokens // 2), fitting(request[::-1], 0, tokens // 2)[::-1]
    return f"{start}\n[...]\n{end}"


def _mark(message: AnyMessage) -> str:
    """Tells a message from its neighbours. Not by its id, which a stored message can lack."""
    if isinstance(message, ToolMessage):
        return message.tool_call_id
    return hashlib.sha256(message.text.encode(errors="replace")).hexdigest()[:16]


def transcript(messages: Sequence[AnyMessage], media_folder: str) -> tuple[str, dict[str, bytes]]:
    """The messages as text, and by path the inline media that the text refers to."""
    media: dict[str, bytes] = {}

    def by_reference(message: AnyMessage) -> AnyMessage:
        if isinstance(message.content, str):
            return message
        blocks = [dict(block) for block in message.content_blocks]
        for block in blocks:
            if (text := attached_text(block)) is not None:
                # LangChain would write only its first 500 characters.
                block.clear()
                block.update(type="text", text=text)
            elif isinstance(encoded := block.get("base64"), str):
                content = _decoded(encoded)
                suffix = mimetypes.guess_extension(str(block.get("mime_type"))) or ".bin"
                path = f"{media_folder}/{hashlib.sha256(content).hexdigest()[:16]}{suffix}"
                media[path] = content
                block.clear()
                block.update(type="text", text=f"[A file, saved at {path}]")
        return message.model_copy(update={"content": blocks})

    return get_buffer_string(list(map(by_reference, messages)), format="xml"), media


def _decoded(text: str) -> bytes:
    try:
        return base64.b64decode(text)
    except ValueError:
        return text.encode(errors="replace")
