"""Every way in which a model family writes calls as text. A new syntax is a row here.

A reply's `repairs` names the row that was used, as `<name>_call`. Of rows with the same opener,
the first whose body begins there is used.
"""

from gateway_providers.decoding.scan import Syntax
from gateway_providers.decoding.syntaxes import gemma, harmony, json_calls, minimax_m3, pythonic
from gateway_providers.decoding.syntaxes import sections as tokens
from gateway_providers.decoding.syntaxes import tagged as xml

_JSON = json_calls.OBJECTS
_M3 = minimax_m3.PREFIX

SYNTAXES = (
    Syntax("hermes", "<tool_call>", _JSON, "</tool_call>"),
    Syntax("qwen_xml", "<tool_call>", xml.QWEN, "</tool_call>"),
    Syntax("invoke", "<tool_call>", xml.INVOKE, "</tool_call>"),
    Syntax("glm", "<tool_call>", xml.GLM, "</tool_call>"),
    Syntax("hermes", "<seed:tool_call>", _JSON, "</seed:tool_call>"),
    Syntax("qwen_xml", "<seed:tool_call>", xml.QWEN, "</seed:tool_call>"),
    Syntax("qwen_xml", "", xml.QWEN),
    # Qwen2.5-Coder borrows the tag that lists its tools, so only an exact call counts.
    Syntax("hermes", "<tools>", json_calls.EXACT_OBJECTS, "</tools>"),
    Syntax("hunyuan", "<tool_calls>", _JSON, "</tool_calls>"),  # MiniMax M1 too
    Syntax("invoke", "<tool_calls>", xml.INVOKE, "</tool_calls>"),
    Syntax("granite", "<|tool_call|>", _JSON, "<|/tool_call|>"),  # Phi-4-mini too
    Syntax("phi", "functools[", json_calls.OPEN_LIST),
    Syntax("cohere", "<|START_ACTION|>", _JSON, "<|END_ACTION|>"),
    Syntax("nemotron", "<TOOLCALL>", _JSON, "</TOOLCALL>"),
    Syntax("nemotron", "<toolcall>", _JSON, "</toolcall>"),
    Syntax("apertus", "<|tools_prefix|>", _JSON, "<|tools_suffix|>"),
    Syntax("lmstudio", "[TOOL_REQUEST]", _JSON, "[END_TOOL_REQUEST]"),
    Syntax("llama", "<|python_tag|>", _JSON),
    Syntax("mistral", "[TOOL_CALLS]", _JSON),
    Syntax("mistral", "[TOOL_CALLS]", tokens.MISTRAL),
    Syntax("pythonic", "<|python_start|>", pythonic.CALLS, "<|python_end|>"),
    Syntax("pythonic", "<|tool_call_start|>", pythonic.CALLS, "<|tool_call_end|>"),
    Syntax("invoke", "<function_calls>", xml.INVOKE, "</function_calls>"),
    Syntax("olmo", "<function_calls>", _JSON, "</function_calls>"),
    Syntax("olmo", "<function_calls>", pythonic.CALLS, "</function_calls>"),
    Syntax("invoke", "", xml.INVOKE),
    Syntax("minimax", "<minimax:tool_call>", xml.INVOKE, "</minimax:tool_call>"),
    Syntax("minimax", f"{_M3}<tool_call>", minimax_m3.INVOKE, f"{_M3}</tool_call>"),
    Syntax("minicpm", "", xml.MINICPM),
    Syntax("dsml", "<｜DSML｜function_calls>", xml.DSML, "</｜DSML｜function_calls>"),
    Syntax("dsml", "<｜DSML｜tool_calls>", xml.DSML, "</｜DSML｜tool_calls>"),
    Syntax("dsml", "", xml.DSML),
    Syntax("dsml", "<｜DSML｜ calls>", xml.SPACED_DSML, "</｜DSML｜ calls>"),
    Syntax("dsml", "", xml.SPACED_DSML),
    Syntax("deepseek", "<｜tool▁calls▁begin｜>", tokens.DEEPSEEK, "<｜tool▁calls▁end｜>"),
    Syntax("deepseek", "", tokens.DEEPSEEK),
    Syntax("kimi", "<|tool_calls_section_begin|>", tokens.KIMI, "<|tool_calls_section_end|>"),
    Syntax("kimi", "<|tool_call_section_begin|>", tokens.KIMI, "<|tool_call_section_end|>"),
    Syntax("kimi", "", tokens.KIMI),
    Syntax("kimi", "<|open|>tools<|sep|>", xml.KIMI_K3, "<|close|>tools<|sep|>"),
    Syntax("gemma", "<|tool_call>", gemma.CALL, "<tool_call|>"),
    Syntax("gemma", "<start_function_call>", gemma.CALL, "<end_function_call>"),
    Syntax("harmony", "", harmony.MESSAGE),
)

BARE = Syntax("json", "", json_calls.EXACT_OBJECTS)
"""JSON, or a Python list, with no marker. It counts only as the whole answer."""
