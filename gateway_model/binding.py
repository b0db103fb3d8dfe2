"""A model with arguments bound to it, of which some may be secret."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import AIMessage
from langchain_core.runnables import (
    Runnable,
    RunnableBinding,
    RunnableConfig,
    RunnableWithFallbacks,
)
from langchain_core.runnables.config import merge_configs
from pydantic import SecretStr, field_validator

from gateway_model.request.preview import Preview
from gateway_model.request.secret_fields import revealed, with_secrets_as

_Model = Runnable[LanguageModelInput, AIMessage]


class KeepsSecrets(_Model):
    """Wraps itself only in classes whose `bind` hides headers, as LangChain's own would not."""

    def bind(self, **kwargs: Any) -> "BoundModel":
        """Fix arguments for later calls. The values of `extra_headers` are kept as secrets."""
        return BoundModel(bound=self, kwargs=kwargs, config={})

    def with_config(self, config: RunnableConfig | None = None, **kwargs: Any) -> _Model:
        """Fix a config for later calls."""
        return self.bind().with_config(config, **kwargs)

    def with_retry(self, **kwargs: Any) -> _Model:
        """Add LangChain's retries to the model's own."""
        return BoundModel(bound=super().with_retry(**kwargs))

    def with_types(self, **kwargs: Any) -> _Model:
        """Declare the input and output types."""
        return self.bind().with_types(**kwargs)

    def with_listeners(self, **kwargs: Any) -> _Model:
        """Call functions as each run starts, ends or fails."""
        return self.bind().with_listeners(**kwargs)

    def with_alisteners(self, **kwargs: Any) -> _Model:
        """The async form of `with_listeners`."""
        return BoundModel(bound=super().with_alisteners(**kwargs))

    def with_fallbacks(self, fallbacks: Sequence[_Model], **kwargs: Any) -> "ModelWithFallbacks":
        """Try other runnables in turn when this one fails."""
        return ModelWithFallbacks(runnable=self, fallbacks=fallbacks, **kwargs)


class ModelWithFallbacks(KeepsSecrets, RunnableWithFallbacks[LanguageModelInput, AIMessage]):
    """LangChain's fallbacks, with a `bind` that hides headers."""

    @classmethod
    def lc_id(cls) -> list[str]:
        """Serialise as the class that `load` knows."""
        return RunnableWithFallbacks.lc_id()


class BoundModel(RunnableBinding[LanguageModelInput, AIMessage], KeepsSecrets):  # type: ignore[misc]
    """LangChain's binding, but `repr` and `dumps` show no header, nor a key in `extra_body`."""

    @classmethod
    def lc_id(cls) -> list[str]:
        """Serialise as the class that `load` knows."""
        return RunnableBinding.lc_id()

    @field_validator("kwargs")
    @classmethod
    def _hide_secrets(cls, kwargs: Mapping[str, Any]) -> Mapping[str, Any]:
        if headers := kwargs.get("extra_headers"):
            hidden = {name: SecretStr(revealed(value)) for name, value in headers.items()}
            kwargs = {**kwargs, "extra_headers": hidden}
        if extra_body := kwargs.get("extra_body"):
            kwargs = {**kwargs, "extra_body": with_secrets_as(SecretStr, extra_body)}
        return kwargs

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
