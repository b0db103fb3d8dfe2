"""`with_structured_output`: the request for each method, and a parser that refuses a cut answer."""

import json
from collections.abc import AsyncIterator, Iterator
from functools import partial
from operator import itemgetter
from typing import Any

from langchain_core.exceptions import OutputParserException
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import JsonOutputParser, PydanticOutputParser
from langchain_core.output_parsers.openai_tools import JsonOutputKeyToolsParser, PydanticToolsParser
from langchain_core.runnables import Runnable, RunnableGenerator, RunnableMap, RunnablePassthrough
from langchain_core.utils.json import parse_json_markdown
from langchain_core.utils.pydantic import is_basemodel_subclass

from gateway_model.convert.tools import StructuredMethod, to_definition, to_response_format


def structured(
    model: BaseChatModel,
    schema: dict[str, Any] | type | None,
    method: StructuredMethod,
    *,
    include_raw: bool,
    strict: bool | None,
    **kwargs: Any,
) -> Runnable[LanguageModelInput, Any]:
    """Return a runnable that gives the model's answer as `schema`."""
    described = {"kwargs": {"method": method, "strict": strict}, "schema": schema}
    kwargs["ls_structured_output_format"] = described
    typed: Any = schema if isinstance(schema, type) and is_basemodel_subclass(schema) else None
    parser: Runnable[Any, Any]
    parser = PydanticOutputParser(pydantic_object=typed) if typed else JsonOutputParser()
    if method == "json_mode":
        asking = model.bind_tools(
            kwargs.pop("tools", ()), response_format={"type": "json_object"}, **kwargs
        )
    elif schema is None:
        raise ValueError(f"method={method!r} needs a schema; only 'json_mode' works without one.")
    elif method == "json_schema":
        response_format = to_response_format(schema, strict)
        asking = model.bind_tools(
            kwargs.pop("tools", ()), response_format=response_format, **kwargs
        )
    elif method == "function_calling":
        name = to_definition(schema)["function"]["name"]
        asking = model.bind_tools([schema], tool_choice=name, strict=strict, **kwargs)
        parser = (
            PydanticToolsParser(tools=[typed], first_tool_only=True)
            if typed
            else JsonOutputKeyToolsParser(key_name=name, first_tool_only=True)
        )
    else:
        raise ValueError(
            f"Unknown method {method!r}. Use json_schema, function_calling or json_mode."
        )
    parser = _checked(parser, is_json=method != "function_calling")
    if not include_raw:
        return asking | parser
    parsed = RunnablePassthrough.assign(
        parsed=itemgetter("raw") | parser, parsing_error=lambda _: None
    )
    unparsed = RunnablePassthrough.assign(parsed=lambda _: None)
    return RunnableMap(raw=asking) | parsed.with_fallbacks(
        [unparsed], exception_key="parsing_error"
    )


def _checked(parser: Runnable[Any, Any], *, is_json: bool) -> Runnable[Any, Any]:
    """LangChain's parsers close half an answer's JSON, and in a stream swallow every error."""

    def check(pieces: list[Any]) -> None:
        whole = pieces[0] + pieces[1:] if len(pieces) > 1 else pieces[0]
        _refuse_incomplete(whole, is_json=is_json)
        if len(pieces) > 1:
            parser.invoke(whole)

    def watch(messages: Iterator[AIMessage]) -> Iterator[AIMessage]:
        pieces = []
        for message in messages:
            pieces.append(message)
            yield message
        check(pieces)

    async def awatch(messages: AsyncIterator[AIMessage]) -> AsyncIterator[AIMessage]:
        pieces = []
        async for message in messages:
            pieces.append(message)
            yield message
        check(pieces)

    return RunnableGenerator(watch, awatch, name="CheckAnswer") | parser


def _refuse_incomplete(message: AIMessage, *, is_json: bool) -> None:
    metadata = message.response_metadata
    if (reason := metadata.get("finish_reason")) in ("length", "content_filter"):
        advice = " Raise max_tokens, or set reasoning=False." if reason == "length" else ""
        raise OutputParserException(f"The answer was cut off ({reason}).{advice}")
    for call in metadata.get("invalid_tool_calls", {}).values():
        raise OutputParserException(f"The answer is not a valid call: {call['error']}")
    if is_json and message.tool_calls:
        raise OutputParserException(
            "The model called a tool instead of answering. Pass include_raw=True to get the call."
        )
    if is_json:
        try:
            parse_json_markdown(message.text, parser=partial(json.loads, strict=False))
        except ValueError as error:
            problem = f"The answer is not whole JSON ({error}). Try method='function_calling'."
            raise OutputParserException(problem, llm_output=message.text) from None
