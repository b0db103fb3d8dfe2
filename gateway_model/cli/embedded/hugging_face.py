"""Import a Hugging Face model into Ollama.

The small files come first, and a model that Ollama could not convert or chat with is refused before
its weights are downloaded. Downloads are kept until the import succeeds, and then deleted.
"""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx2
import huggingface_hub
from huggingface_hub import errors
from rich.console import Console
from safetensors import SafetensorError

from gateway_model.cli.embedded.chat_formats import chat_settings
from gateway_model.cli.embedded.granite import as_llama, is_dense_granite
from gateway_model.cli.embedded.ollama import VERSION
from gateway_model.cli.embedded.store import ModelStore, Refusal
from gateway_model.cli.terminal import CommandError
from gateway_providers.request import Json

_SETTINGS = ("config.json", "tokenizer_config.json", "chat_template.jinja", "chat_template.json")
_COMPANIONS = (
    "added_tokens.json",
    "generation_config.json",
    "preprocessor_config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer.model",
)
_SHARD = re.compile(r"model(\.safetensors)?-\d+-of-\d+\.safetensors")


@dataclass(frozen=True)
class Repository:
    """One revision of a model, with the size of each of its files."""

    id: str
    revision: str | None
    sizes: dict[str, int]

    @property
    def weights(self) -> list[str]:
        return self.among("model.safetensors") or sorted(filter(_SHARD.fullmatch, self.sizes))

    @property
    def is_gguf(self) -> bool:
        return not self.weights and any(name.endswith(".gguf") for name in self.sizes)

    def among(self, *names: str) -> list[str]:
        return [name for name in names if name in self.sizes]


def find(model: str) -> Repository | None:
    """Look up a model. None means that Hugging Face answered, and has no such model."""
    with _hub_errors(model):
        try:
            info = huggingface_hub.HfApi().model_info(model, files_metadata=True, timeout=30)
        except errors.GatedRepoError:
            raise
        except (errors.RepositoryNotFoundError, errors.HFValidationError):
            return None
    return Repository(model, info.sha, {f.rfilename: f.size or 0 for f in info.siblings or ()})


def import_model(repository: Repository, store: ModelStore, console: Console) -> None:
    """Download the model and convert it, under its Hugging Face id."""
    if not repository.weights or "config.json" not in repository.sizes:
        raise _not_importable(repository, "it has no safetensors weights with a config.json")
    folder = store.folder.with_name("downloads") / repository.id.replace("/", "--")
    files = _download(repository, repository.among(*_SETTINGS), folder)
    try:
        config = _read_json(folder / "config.json")
        settings = _check(repository, config, folder, store)
    except ValueError as error:
        raise _not_importable(repository, f"its settings can't be read ({error})") from error
    files += _download(repository, repository.among(*_COMPANIONS) + repository.weights, folder)
    console.print("Converting it for Ollama")
    try:
        if is_dense_granite(config):
            files = [as_llama(file, config) for file in files]
        store.convert(repository.id, files, settings)
    except (Refusal, SafetensorError, KeyError) as error:
        raise _not_importable(repository, f"{error} (its files are in {folder})") from error
    shutil.rmtree(folder)


def _check(repository: Repository, config: Json, folder: Path, store: ModelStore) -> Json:
    """Refuse a model that would not work; otherwise return its chat settings."""
    tokenizer_config = _read_json(folder / "tokenizer_config.json")
    jinja = _chat_template(folder, tokenizer_config)
    architecture = str((config.get("architectures") or ["unnamed"])[0])
    if not is_dense_granite(config) and not _converts_architecture(folder, store):
        raise _not_importable(repository, f"it has no converter for {architecture}")
    if config.get("quantization_config"):
        raise _not_importable(repository, "its weights are already quantized")
    if not jinja:
        raise _not_importable(repository, "it has no chat template, so it is not a chat model")
    if settings := chat_settings(architecture, jinja, tokenizer_config):
        return settings
    raise _not_importable(repository, "its chat template is of an unknown kind")


def _converts_architecture(folder: Path, store: ModelStore) -> bool:
    """Ask Ollama itself: it judges the architecture before it misses the tokenizer and weights."""
    placeholder = folder / "placeholder.safetensors"
    placeholder.write_bytes(b"no weights")
    try:
        store.convert("probe", [folder / "config.json", placeholder], {})
    except Refusal as refusal:
        return not re.search("(unsupported|unknown) architecture", str(refusal))
    return True


def _read_json(path: Path) -> Json:
    return dict(json.loads(path.read_bytes())) if path.exists() else {}


def _chat_template(folder: Path, tokenizer_config: Json) -> str:
    """The template's text, from any of the three places where Transformers saves it."""
    if (file := folder / "chat_template.jinja").exists():
        return file.read_text(encoding="utf-8")
    saved = tokenizer_config | _read_json(folder / "chat_template.json")
    return str(saved.get("chat_template") or "")


def _download(repository: Repository, names: list[str], folder: Path) -> list[Path]:
    with _hub_errors(repository.id):
        for name in names:
            huggingface_hub.HfApi().hf_hub_download(
                repository.id, name, revision=repository.revision, local_dir=folder
            )
    return [folder / name for name in names]


@contextmanager
def _hub_errors(model: str) -> Iterator[None]:
    try:
        yield
    except errors.GatedRepoError as error:
        raise CommandError(
            f"{model} is gated. Accept its terms at https://huggingface.co/{model}, and set "
            "HF_TOKEN to a token of that account."
        ) from error
    except (OSError, httpx2.HTTPError, errors.XetDownloadError) as error:
        raise CommandError(
            f"Could not get {model} from Hugging Face: {error}\n"
            "Check the network and the free disk space, then try again. "
            f"If you meant a model in Ollama's registry, give its tag: {model}:latest."
        ) from error


def _not_importable(repository: Repository, reason: str) -> CommandError:
    return CommandError(
        f"Ollama {VERSION} can't import {repository.id}: {reason}. Use a chat model's name from "
        "https://ollama.com/search, or a GGUF of this one as hf.co/OWNER/MODEL."
    )
