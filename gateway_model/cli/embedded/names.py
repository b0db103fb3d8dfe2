"""Read a model's name as people type it, or paste it from its web page."""

import re
from dataclasses import dataclass
from typing import Self

from gateway_model.cli.terminal import CommandError

_PART = r"\w[\w.-]{0,95}"
_NAME = re.compile(rf"(?:{_PART}(?::\d+)?/)?(?:{_PART}/)?{_PART}(?::{_PART})?", re.ASCII)
_OWNER_AND_MODEL = re.compile(rf"{_PART}/{_PART}")
_HUB_PAGE = re.compile(r"https?://(?:huggingface|hf)\.co/([^/:]+/[^/:]+)(?:/tree/main)?")
_OLLAMA_PAGE = re.compile(r"(?:https?://)?ollama\.com/(?:library/)?(.+)")


@dataclass(frozen=True)
class ModelName:
    """A name in the characters that Ollama and Hugging Face allow, so safe to show and to send.

    Both have names of the form `owner/model`. Such a name `may_be_hub_id`; with a tag or a host,
    it is Ollama's. `plain_http` is for a registry that the user gave with `http://`.
    """

    text: str
    may_be_hub_id: bool = False
    plain_http: bool = False

    @classmethod
    def parse(cls, typed: str) -> Self:
        text = typed.strip()
        if "://" in text:
            text = re.split("[?#]", text)[0].rstrip("/")
        if page := _HUB_PAGE.fullmatch(text):
            name = cls(page[1], may_be_hub_id=True)
        elif page := _OLLAMA_PAGE.fullmatch(text):
            name = cls(page[1])
        else:
            name = cls(
                re.sub("^https?://", "", text),
                may_be_hub_id=bool(_OWNER_AND_MODEL.fullmatch(text)),
                plain_http=text.startswith("http://"),
            )
        if not _NAME.fullmatch(name.text):
            raise CommandError(
                f"{typed[:200]!r} is not a model name. Give an Ollama name such as qwen3:8b, or a "
                "Hugging Face id such as ibm-granite/granite-4.0-350m."
            )
        return name
