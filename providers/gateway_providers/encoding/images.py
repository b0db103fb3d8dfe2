"""Images that cannot be shown to the model.

One that the user has just sent is an error, since an answer about it would be invented. Any other
gives way to a note, or it would block its conversation for good.
"""

from collections.abc import Sequence
from dataclasses import replace

from gateway_providers.failures import Failure
from gateway_providers.model_info import ModelInfo
from gateway_providers.request import Image, Turn

_NOTES = {
    "no_vision": "[An image was left out: this model reads only text.]",
    "remote": "[An image was left out: the server does not fetch images from URLs.]",
    "refused": "[An image was left out: the server refused it.]",
}
_ERRORS = {
    "no_vision": (
        "the message holds an image, and this model reads only text",
        'Use a vision model, or pass capabilities={"vision": True} if this is one.',
    ),
    "remote": (
        "the server does not fetch images from URLs",
        "Download the image and pass it as base64.",
    ),
}


def leave_out_unseen(turns: Sequence[Turn], info: ModelInfo, *, fetches: bool) -> Sequence[Turn]:
    """Return the turns with only the images that the server and the model take."""
    if not [turn for turn in turns if turn.parts]:
        return turns
    newest = len(turns) - 1
    while newest > 0 and turns[newest].role == turns[newest - 1].role == "tool":
        newest -= 1
    return [
        _shown(turn, info, fetches=fetches, is_new=position >= newest) if turn.parts else turn
        for position, turn in enumerate(turns)
    ]


def _shown(turn: Turn, info: ModelInfo, *, fetches: bool, is_new: bool) -> Turn:
    essential = turn.role == "system" or (is_new and turn.role == "user")
    refused = not essential and ("result_images" if is_new else "earlier_images") in info.refused

    def show(part: str | Image) -> str | Image:
        if isinstance(part, str):
            return part
        if info.vision is False:
            obstacle = "no_vision"
        elif not (fetches or part.url.startswith("data:")):
            obstacle = "remote"
        else:
            return _NOTES["refused"] if refused else part
        if essential:
            cause, advice = _ERRORS[obstacle]
            raise Failure("invalid_request", cause, advice=advice)
        return _NOTES[obstacle]

    parts = [show(part) for part in turn.parts]
    texts = [part for part in parts if isinstance(part, str)]
    return replace(turn, text="\n".join(texts), parts=parts if len(texts) < len(parts) else ())
