"""Writes calls as each family's template does. A speller takes `(name, arguments)` pairs."""

import json
from functools import partial

dumps = partial(json.dumps, ensure_ascii=False)


def each(spell, separator="", before="", after=""):
    return lambda calls: before + separator.join(spell(*call) for call in calls) + after


def as_object(name, arguments, key="arguments"):
    return dumps({"name": name, key: arguments})


def untyped(value):
    return value if isinstance(value, str) else dumps(value)


def function(name, arguments):
    body = "".join(f"<parameter={k}>\n{untyped(v)}\n</parameter>\n" for k, v in arguments.items())
    return f"<function={name}>\n{body}</function>"


def glm(name, arguments, gap):
    body = "".join(
        f"<arg_key>{key}</arg_key>{gap}<arg_value>{untyped(value)}</arg_value>{gap}"
        for key, value in arguments.items()
    )
    return f"<tool_call>{name}{gap}{body}</tool_call>"


def invoke(prefix, group, *, typed=True):
    def spell(name, arguments):
        body = ""
        for key, value in arguments.items():
            kind = f' string="{dumps(isinstance(value, str))}"' if typed else ""
            body += f'<{prefix}parameter name="{key}"{kind}>{untyped(value)}</{prefix}parameter>\n'
        return f'<{prefix}invoke name="{name}">\n{body}</{prefix}invoke>\n'

    return each(spell, "", f"<{prefix}{group}>\n", f"</{prefix}{group}>")


def gemma(value, quote='<|"|>'):
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{gemma(v, quote)}" for key, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(gemma(item, quote) for item in value) + "]"
    return quote + value + quote if isinstance(value, str) else dumps(value)


def python(name, arguments):
    return f"{name}({', '.join(f'{key}={value!r}' for key, value in arguments.items())})"


def deepseek(body):
    return each(
        lambda name, arguments: f"<｜tool▁call▁begin｜>{body(name, arguments)}<｜tool▁call▁end｜>",
        "\n",
        "<｜tool▁calls▁begin｜>",
        "<｜tool▁calls▁end｜>",
    )


def minicpm(name, arguments):
    def spell(value):
        needs_cdata = isinstance(value, str) and set(value) & set("<&\n")
        return f"<![CDATA[{value}]]>" if needs_cdata else value

    body = "".join(f'<param name="{k}">{spell(v)}</param>' for k, v in arguments.items())
    return f'<function name="{name}">{body}</function>'


def kimi_element(tag, body, **attributes):
    written = "".join(f' {key}="{value}"' for key, value in attributes.items())
    return f"<|open|>{tag}{written}<|sep|>{body}<|close|>{tag}<|sep|>"


def kimi_k3(name, arguments):
    kinds = {str: "string", bool: "boolean", dict: "object", list: "array", type(None): "null"}
    body = "".join(
        kimi_element("argument", untyped(value), key=key, type=kinds.get(type(value), "number"))
        for key, value in arguments.items()
    )
    return kimi_element("call", body, tool=name, index=1)


M3 = "]<]minimax[>["


def elements(value):
    if isinstance(value, dict | list):
        members = value.items() if isinstance(value, dict) else (("item", v) for v in value)
        return "".join(f"{M3}<{key}>{elements(v)}{M3}</{key}>" for key, v in members)
    return untyped(value)


def python_dict(name, arguments):
    return repr({"name": name, "arguments": arguments})


MARKED = {
    "hermes": each(lambda n, a: f"<tool_call>\n{as_object(n, a)}\n</tool_call>", "\n"),
    "hermes, name last": each(
        lambda n, a: f"<tool_call>{dumps({'arguments': a, 'name': n})}</tool_call>"
    ),
    "hermes, fenced inside": each(
        lambda n, a: f"<tool_call>\n```json\n{as_object(n, a)}\n```\n</tool_call>"
    ),
    "hermes, opened twice": each(
        lambda n, a: f"<tool_call>\n<tool_call>\n{as_object(n, a)}\n</tool_call>"
    ),
    "qwen 2.5 coder": each(lambda n, a: f"<tools>\n{as_object(n, a)}\n</tools>", "\n"),
    "lm studio": each(lambda n, a: f"[TOOL_REQUEST]\n{as_object(n, a)}\n[END_TOOL_REQUEST]", "\n"),
    "qwen": each(lambda n, a: f"<tool_call>\n{function(n, a)}\n</tool_call>", "\n"),
    "qwen, no opener": each(lambda n, a: f"{function(n, a)}\n</tool_call>", "\n"),
    "seed": each(lambda n, a: f"<seed:tool_call>\n{function(n, a)}\n</seed:tool_call>", "\n"),
    "glm 4.5": each(partial(glm, gap="\n"), "\n"),
    "glm 4.7": each(partial(glm, gap="")),
    "mistral nemo": each(as_object, ", ", "[TOOL_CALLS][", "]"),
    "mistral 3.2": each(lambda n, a: f"[TOOL_CALLS]{n}[CALL_ID]a1b2c3d4e[ARGS]{dumps(a)}"),
    "mistral 3": each(lambda n, a: f"[TOOL_CALLS]{n}[ARGS]{dumps(a)}"),
    "mistral, no token": each(lambda n, a: f"[TOOL_CALLS]{n}{dumps(a)}"),
    "llama 3": each(partial(as_object, key="parameters"), "; ", "<|python_tag|>"),
    "llama 3.1 function": each(lambda n, a: f"<function={n}>{dumps(a)}</function>"),
    "llama 4": each(python, ", ", "<|python_start|>[", "]<|python_end|>"),
    "lfm2": each(python, ", ", "<|tool_call_start|>[", "]<|tool_call_end|>"),
    "harmony": each(
        lambda n, a: (
            f"<|start|>assistant<|channel|>commentary to=functions.{n} <|constrain|>json"
            f"<|message|>{dumps(a)}<|call|>"
        )
    ),
    "harmony, recipient first": each(
        lambda n, a: (
            f"<|start|>assistant to=functions.{n}<|channel|>commentary json"
            f"<|message|>{dumps(a)}<|call|>"
        )
    ),
    "deepseek v3": deepseek(lambda n, a: f"function<｜tool▁sep｜>{n}\n```json\n{dumps(a)}\n```"),
    "deepseek v3.1": deepseek(lambda n, a: f"{n}<｜tool▁sep｜>{dumps(a)}"),
    "deepseek v3.2": invoke("｜DSML｜", "function_calls"),
    "deepseek v4": invoke("｜DSML｜", "tool_calls"),
    "deepseek v4.1": invoke("｜DSML｜ ", "calls"),
    "minimax": invoke("", "minimax:tool_call", typed=False),
    "kimi": each(
        lambda n, a: (
            f"<|tool_call_begin|>functions.{n}:0<|tool_call_argument_begin|>{dumps(a)}"
            "<|tool_call_end|>"
        ),
        "",
        "<|tool_calls_section_begin|>",
        "<|tool_calls_section_end|>",
    ),
    "gemma 4": each(lambda n, a: f"<|tool_call>call:{n}{gemma(a)}<tool_call|>"),
    "functiongemma": each(
        lambda n, a: f"<start_function_call>call:{n}{gemma(a, '<escape>')}<end_function_call>"
    ),
    "granite 3": each(as_object, ", ", "<|tool_call|>[", "]"),
    "phi 4": each(as_object, ", ", "<|tool_call|>[", "]<|/tool_call|>"),
    "phi 4, functools": each(as_object, ", ", "functools[", "]"),
    "cohere": each(
        lambda n, a: dumps({"tool_call_id": "0", "tool_name": n, "parameters": a}),
        ",\n    ",
        "<|START_ACTION|>[\n    ",
        "\n]<|END_ACTION|>",
    ),
    "nemotron": each(as_object, ", ", "<TOOLCALL>[", "]</TOOLCALL>"),
    "nemotron mini": each(lambda n, a: f"<toolcall> {as_object(n, a)} </toolcall>", " "),
    "olmo 3": each(python, "\n", "<function_calls>", "</function_calls>"),
    "hunyuan": each(as_object, ", ", "<tool_calls>[", "]</tool_calls>"),
    "minimax m1": each(as_object, "\n", "<tool_calls>\n", "\n</tool_calls>"),
    "plural around singular": each(
        lambda n, a: f"<tool_call>{as_object(n, a)}</tool_call>\n",
        "",
        "<tool_calls>\n",
        "</tool_calls>",
    ),
    "apertus": each(lambda n, a: dumps({n: a}), ", ", "<|tools_prefix|>[", "]<|tools_suffix|>"),
    "minicpm": each(minicpm, "\n"),
    "minimax m3": each(
        lambda n, a: f'{M3}<invoke name="{n}">{elements(a)}{M3}</invoke>\n',
        "",
        f"{M3}<tool_call>\n",
        f"{M3}</tool_call>",
    ),
    "kimi k3": each(kimi_k3, "", "<|open|>tools<|sep|>", "<|close|>tools<|sep|>"),
    "invoke": invoke("", "function_calls", typed=False),
    "invoke, bare": lambda calls: invoke("", "x", typed=False)(calls)[4:-5],
    "python dict": each(lambda n, a: f"<tool_call>\n{python_dict(n, a)}\n</tool_call>", "\n"),
}
UNMARKED = {
    "python dict, bare": each(python_dict, "\n"),
    "json": each(as_object, "\n"),
    "json list": each(as_object, ", ", "[", "]"),
    "llama json": each(lambda n, a: dumps({"type": "function", "name": n, "parameters": a}), "; "),
    "llama json, named by function": each(lambda n, a: dumps({"function": n, "parameters": a})),
    "json with commas": each(as_object, ", "),
    "pythonic, a list each": each(lambda n, a: f"[{python(n, a)}]", "\n"),
    "pythonic": each(python, ", ", "[", "]"),
}
SPELLINGS = MARKED | UNMARKED
