"""The markup that models write around reasoning, answers and turns. Calls are in `syntaxes`."""

GEMMA_THOUGHT = "<|channel>thought"
GEMMA_QUOTE = '<|"|>'

REASONING_TAGS = {
    "<think>": "</think>",
    "[THINK]": "[/THINK]",  # Mistral
    "◁think▷": "◁/think▷",  # Kimi VL
    "<|open|>think<|sep|>": "<|close|>think<|sep|>",  # Kimi K3
    "<seed:think>": "</seed:think>",
    "<mm:think>": "</mm:think>",  # MiniMax M3
    "<|START_THINKING|>": "<|END_THINKING|>",  # Cohere
    "<|inner_prefix|>": "<|inner_suffix|>",  # Apertus
    GEMMA_THOUGHT: "<channel|>",
}
REASONING_OPENERS = {closer: opener for opener, closer in REASONING_TAGS.items()}
REASONING_CLOSERS = tuple(REASONING_OPENERS)

# Only special tokens: a user may well ask for `<answer>`, so that goes by the family.
ANSWER_TAGS = {
    "<|START_RESPONSE|>": "<|END_RESPONSE|>",  # Cohere
    "<|START_TEXT|>": "<|END_TEXT|>",
    "<|open|>response<|sep|>": "<|close|>response<|sep|>",  # Kimi K3
}

END_TOKENS = (
    "<|im_end|>",
    "<|endoftext|>",
    "</s>",
    *("<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|eom|>", "<|end_of_text|>"),  # Llama, Granite
    *("<end_of_turn>", "<turn|>"),  # Gemma
    *("<|end|>", "<|return|>"),  # Phi, gpt-oss
    "<｜end▁of▁sentence｜>",  # DeepSeek
    "<|END_OF_TURN_TOKEN|>",  # Cohere
    "<|eos|>",  # Hunyuan
    "<|assistant_end|>",  # Apertus
    "<SPECIAL_12>",  # Nemotron
    *("<end_of_sentence>", "[e~["),  # MiniMax
    *("<|close|>message<|sep|>", "<|end_of_msg|>"),  # Kimi K3
)

RESULT_TAGS = (
    *("<tool_response>", "<tool_result>", "<function_results>"),
    "<TOOL_RESPONSE>",  # Nemotron
    *("<|tool_response>", "<start_function_response>"),  # Gemma
    "<|tool_response|>",  # Phi
    "<|tool_response_start|>",  # LFM2
    *("[TOOL_RESULTS]", "[TOOL_RESULT]"),  # Mistral, LM Studio
    *("<｜tool▁outputs▁begin｜>", "<｜tool▁output▁begin｜>"),  # DeepSeek
    "<|observation|>",  # GLM
    "<|START_TOOL_RESULT|>",  # Cohere
)
"""What a template puts before a tool's result."""

_TURN_STARTS = (
    "<|im_start|>",
    *("<|start_header_id|>", "<|header_start|>"),  # Llama
    "<|start|>functions.",  # gpt-oss
    "<|start_of_role|>",  # Granite
    "<|im_system|>",  # Kimi K2
    "<|open|>message",  # Kimi K3
    "<|START_OF_TURN_TOKEN|>",  # Cohere
    "<SPECIAL_11>",  # Nemotron
    *("<beginning_of_sentence>", "]~b]"),  # MiniMax
)
"""The start of another turn. After a call, only its result can come next."""

RESULT_STARTS = (*RESULT_TAGS, *_TURN_STARTS)
