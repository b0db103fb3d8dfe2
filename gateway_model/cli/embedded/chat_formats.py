"""Say how Ollama must lay out a conversation for a model that it imports.

Ollama 0.24 can't run a model's Jinja template. It guesses from a few dozen known ones, and for any
other sends bare text, to which a chat model answers with nonsense. So the format is recognised here
by the template's marker tokens, and a model with an unknown one is not imported.
"""

import json
import re
from dataclasses import dataclass
from typing import Any

# Formats that are built into Ollama, tool calls included, by how the architecture's name starts.
BUILT_IN = {"Qwen3_5": "qwen3.5", "Gemma4": "gemma4", "Glm4MoeLite": "glm-4.7"}


@dataclass(frozen=True)
class ChatFormat:
    """A turn is `opening` with its role filled in, then the text, then `closing`."""

    markers: tuple[str, ...]
    opening: str
    closing: str
    system: str = "system"
    assistant: str = "assistant"

    def go_template(self, start: str) -> str:
        system, user, assistant = (
            _literal(self.opening.format(role)) for role in (self.system, "user", self.assistant)
        )
        return (
            _literal(start)
            + "{{ range .Messages }}"
            + ('{{ if eq .Role "system" }}' + system)
            + ('{{ else if eq .Role "assistant" }}' + assistant)
            + ("{{ else }}" + user + "{{ end }}")
            + ("{{ .Content }}" + _literal(self.closing) + "{{ end }}")
            + assistant
        )


# The first whose markers are all in the template wins.
FORMATS = (
    ChatFormat(("<|im_start|>", "<|im_sep|>"), "<|im_start|>{}<|im_sep|>", "<|im_end|>"),  # Phi-4
    ChatFormat(("<|im_start|>", "<|im_end|>"), "<|im_start|>{}\n", "<|im_end|>\n"),  # ChatML
    ChatFormat(("<|user|>", "<|end|>"), "<|{}|>\n", "<|end|>\n"),  # Phi-3
    ChatFormat(  # Llama 3
        ("<|start_header_id|>", "<|eot_id|>"),
        "<|start_header_id|>{}<|end_header_id|>\n\n",
        "<|eot_id|>",
    ),
    ChatFormat(  # Gemma 1 to 3
        ("<start_of_turn>", "<end_of_turn>"),
        "<start_of_turn>{}\n",
        "<end_of_turn>\n",
        system="user",
        assistant="model",
    ),
)

# Granite 4, with tools. Each turn closes the one before it, as tools' results share a turn.
_GRANITE = r"""<|start_of_role|>system<|end_of_role|>{{ .System }}
{{- if .Tools }}{{ if .System }}{{ "\n\n" }}{{ end }}%s{{ range .Tools }}
{{ json . }}{{ end }}%s{{ else if not .System }}%s{{ end }}
{{- $before := "" }}{{ range .Messages }}{{ if eq .Role "tool" }}
{{- if ne $before "tool" }}<|end_of_text|>
<|start_of_role|>user<|end_of_role|>{{ end }}
<tool_response>
{{ .Content }}
</tool_response>{{ else if ne .Role "system" }}<|end_of_text|>
<|start_of_role|>{{ .Role }}<|end_of_role|>{{ .Content }}{{ $said := .Content }}
{{- if .ToolCalls }}{{ range $i, $call := .ToolCalls }}{{ if or $i $said }}
{{ end }}<tool_call>
{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
</tool_call>{{ end }}{{ end }}{{ end }}{{ $before = .Role }}{{ end }}<|end_of_text|>
<|start_of_role|>assistant<|end_of_role|>"""
_GRANITE_WORDING = re.compile(r"set (?:tools_system_message_\w+|g4_default\w+) = '([ -~]*)' *%}")


def chat_settings(
    architecture: str, jinja: str, tokenizer_config: dict[str, Any]
) -> dict[str, Any] | None:
    """The fields of `/api/create` that give the model its format, or None if that is unknown."""
    for prefix, name in BUILT_IN.items():
        if architecture.startswith(prefix):
            return {"renderer": name, "parser": name}
    if "<tool_response>" in jinja and len(wording := _GRANITE_WORDING.findall(jinja)) == 3:
        template = _GRANITE % tuple(
            _literal(text.encode().decode("unicode_escape")) for text in wording
        )
        # Its makers decode greedily, and Ollama's penalty on repeats would garble copied text.
        return {"template": template, "parameters": {"temperature": 0, "repeat_penalty": 1}}
    for known in FORMATS:
        if all(marker in jinja for marker in known.markers):
            return {
                "template": known.go_template(_start_token(jinja, tokenizer_config)),
                "parameters": {"stop": [known.markers[0], known.closing.strip()]},
            }
    return None


def _start_token(jinja: str, tokenizer_config: dict[str, Any]) -> str:
    """The token that the model's template starts with, unless Ollama will add it by itself."""
    if "bos_token" not in jinja or tokenizer_config.get("add_bos_token"):
        return ""
    token = tokenizer_config.get("bos_token") or ""
    return str(token.get("content", "") if isinstance(token, dict) else token)


def _literal(text: str) -> str:
    return "{{ " + json.dumps(text, ensure_ascii=False) + " }}"
