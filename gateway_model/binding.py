"""A model with arguments bound to it, of which headers may be secret."""

from collections.abc import Mapping
from typing import Any, cast

from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableBinding, RunnableConfig
from langchain_core.runnables.config import merge_configs
from pydantic import SecretStr, field_validator

from gateway_model.request.preview import Preview


class BoundModel(RunnableBinding[LanguageModelInput, AIMessage]):
    """LangChain's binding, but `repr` and `dumps` show no value of `extra_headers`."""

    @classmethod
    def lc_id(cls) -> list[str]:
        """Serialise as the class that `load` knows."""
        return RunnableBinding.lc_id()

    @field_validator("kwargs")
    @classmethod
    def _hide_headers(cls, kwargs: Mapping[str, Any]) -> Mapping[str, Any]:
        if not (headers := kwargs.get("extra_headers")):
            return kwargs
        hidden = {name: SecretStr(revealed(value)) for name, value in headers.items()}
        return {**kwargs, "extra_headers": hidden}

    def preview(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Preview:
        """The model's `preview`, with the bound arguments."""
        model: Any = self.bound
        config = merge_configs(self.config, config)
        return cast(Preview, model.preview(input, config, **{**self.kwargs, **kwargs}))

    async def apreview(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Preview:
        """The model's `apreview`, with the bound arguments."""
        model: Any = self.bound
        config = merge_configs(self.config, config)
        return cast(Preview, await model.apreview(input, config, **{**self.kwargs, **kwargs}))


def revealed(value: object) -> str:
    """Return the text of a header's value."""
    return value.get_secret_value() if isinstance(value, SecretStr) else str(value)
