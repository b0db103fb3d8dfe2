"""What each model family needs from a request and does in a reply, as data."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal, get_args

from gateway_providers.request import Effort, Json, ReasoningReplay


@dataclass(frozen=True, slots=True)
class Family:
    """The quirks of one family's chat template. The defaults suit a lenient one."""

    name: str = "other"
    opens_reasoning: bool = False
    """The prompt ends in the opening tag, so a reply shows only the closing one."""
    opens_on_request: bool = False
    """It does so only when thinking is switched on, which by default it is not."""
    always_reasons: bool = False
    """Thinking has no off switch."""
    effort_levels: tuple[str, ...] = ()
    """The only levels that the template accepts, lowest first, if it is particular."""
    thinking_switch: str = "enable_thinking"
    """The template's variable for it. Empty if the effort is the only switch."""
    switch_values: tuple[object, object] = (False, True)
    """What that variable takes for off, and for on."""
    thinking_prompt: str = ""
    """What to add to a system message, beside which the template ignores its switch."""
    answer_tag: str = ""
    """The tag that the model wraps its whole answer in."""
    special_markers: bool = False
    """Its markers are special tokens, which a server with no parser for them strips by default."""
    replay: ReasoningReplay = "current_turn"
    replay_with_tools: ReasoningReplay | None = None
    system_role: bool = True
    alternates: bool = False
    """User and assistant messages must take turns."""
    needs_user: bool = False
    """The template refuses a conversation without a user message."""
    call_ids: Literal["any", "nine_characters", "name_and_position"] = "any"
    replays_calls: bool = True
    """False: the maker's template drops earlier calls. It counts where the server does not say."""
    one_call_per_message: bool = False
    text_beside_calls: bool = True
    """A message with calls may hold both text and reasoning."""
    writes_channels: bool = False
    """Replies are in harmony channels, which a server may pass on without their special tokens."""

    def switch_thinking(self, on: bool) -> Json:
        """Return the template variables that switch thinking on or off."""
        return {self.thinking_switch: self.switch_values[on]} if self.thinking_switch else {}


_GPT_OSS = Family(
    "gpt-oss",
    always_reasons=True,
    effort_levels=("low", "medium", "high"),
    thinking_switch="",
    # Its template renders the first call alone, and files every result under that call's name.
    one_call_per_message=True,
    text_beside_calls=False,
    writes_channels=True,
)
_DEEPSEEK = Family("deepseek", opens_on_request=True, thinking_switch="thinking")
_KIMI = Family("kimi", thinking_switch="thinking", call_ids="name_and_position")
_MISTRAL = Family(
    "mistral",
    effort_levels=("none", "high"),
    # vLLM's Mistral tokenizer refuses template variables.
    thinking_switch="",
    alternates=True,
    call_ids="nine_characters",
)
_MINIMAX_M3 = Family(
    "minimax-m3",
    opens_on_request=True,
    thinking_switch="thinking_mode",
    switch_values=("disabled", "enabled"),
    replay="all",
)
_NORTH = Family("north", opens_reasoning=True, thinking_switch="reasoning", special_markers=True)
_GRANITE_3_2 = Family("granite-3.2", thinking_switch="thinking", replays_calls=False)
_GRANITE_3_3 = replace(
    _GRANITE_3_2,
    name="granite-3.3",
    thinking_prompt="Think first, inside <think></think>."
    " Then give your answer inside <response></response>.",
    answer_tag="response",
)

# The first match wins. Distillations come before the family whose name they also carry.
_BY_NAME: tuple[tuple[str, Family], ...] = (
    (r"deepseek.?r1|r1.distill", Family("deepseek-r1", opens_reasoning=True, always_reasons=True)),
    (r"deepseek.?v4", replace(_DEEPSEEK, opens_reasoning=True, replay_with_tools="all")),
    (r"deepseek", _DEEPSEEK),
    (r"qwq|qwen.?3.*thinking", Family("qwen-thinking", opens_reasoning=True, always_reasons=True)),
    (
        r"qwen.?3[._][5-9](?!b)(?!.*coder)|qwen3[5-9]",
        Family("qwen3.5", opens_reasoning=True, needs_user=True),
    ),
    (r"qwen|hermes", Family("qwen")),
    (r"gpt.?oss", _GPT_OSS),
    (r"glm.?(4[._][7-9]|5)(?!b)", Family("glm-4.7", opens_reasoning=True)),
    (r"glm", Family("glm")),
    (r"kimi.?k3", replace(_KIMI, name="kimi-k3", opens_reasoning=True, special_markers=True)),
    (r"kimi", _KIMI),
    (r"minimax.?m2", Family("minimax-m2", opens_reasoning=True, always_reasons=True)),
    (r"minimax.?m3", _MINIMAX_M3),
    (r"seed.?oss", Family("seed-oss", thinking_switch="thinking_budget", switch_values=(0, -1))),
    (r"granite.?3[._-]3(?!b)", _GRANITE_3_3),
    (r"granite.?3[._-]2(?!b)", _GRANITE_3_2),
    (r"smollm3", Family("smollm3", replays_calls=False)),
    (r"lfm2(?![._]5)", Family("lfm2", replays_calls=False, special_markers=True)),
    (r"north.?mini|cohere2.?moe", _NORTH),
    (r"hunyuan", Family("hunyuan", answer_tag="answer")),
    (r"minicpm.?5(?!b)", Family("minicpm-5", opens_on_request=True)),
    (r"^(nvidia.)?nemotron.nano.*v2", Family("nemotron-nano-2", opens_reasoning=True)),
    (r"nemotron.?3(?![\db])", Family("nemotron-3", opens_reasoning=True)),
    (r"(mi[sx]|minis|magis|devs|codes|pix)tral", _MISTRAL),
    (r"gemma.?4(?!b)", Family("gemma-4", special_markers=True)),
    (r"gemma.?3(?!b)", Family("gemma-3", alternates=True)),
    (r"gemma", Family("gemma", alternates=True, system_role=False)),
    (r"llama.?3(?![\db])", Family("llama-3", needs_user=True, one_call_per_message=True)),
)

# An opening tag that is the last thing in its string literal or its run of template text.
_OPENING_LITERAL = re.compile(r"""<think>(?:\\n|\n)?['"]\s*-?\}\}|<think>\n?(?:\{%|$)""")


@lru_cache(maxsize=256)
def family_of(*names: str, template: str = "") -> Family:
    """Return the family of the first name that has one, corrected by the Jinja template."""
    family = next(
        (
            family
            for name in names
            # In a path, the model's own name counts before the folders that it lies in.
            for part in reversed(re.split(r"[/\\]", name))
            for pattern, family in _BY_NAME
            if re.search(pattern, part, re.IGNORECASE)
        ),
        Family(),
    )
    if "add_generation_prompt" in template:
        generation_prompt = template.rpartition("add_generation_prompt")[2]
        family = replace(family, opens_reasoning=bool(_OPENING_LITERAL.search(generation_prompt)))
    if "must alternate" in template:
        family = replace(family, alternates=True)
    return family


def nearest_effort(effort: str, accepted: tuple[str, ...]) -> str:
    """Return the accepted level closest to `effort`; with no list, any level is accepted."""
    scale = ("none", *get_args(Effort))
    # However little thinking was asked for, the nearest level is not to have none.
    levels = [level for level in accepted if level != "none" or effort == "none"]
    return min(
        levels, key=lambda level: abs(scale.index(level) - scale.index(effort)), default=effort
    )
