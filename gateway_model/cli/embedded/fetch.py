"""Get a model into the embedded Ollama, from whichever place has it."""

from filelock import FileLock
from rich.console import Console

from gateway_model.cli.embedded import hugging_face
from gateway_model.cli.embedded.names import ModelName
from gateway_model.cli.embedded.store import ModelStore, Refusal
from gateway_model.cli.terminal import CommandError


def ensure_model(name: ModelName, store: ModelStore, console: Console) -> str:
    """Fetch the model unless the store has it, and return the name that it has there."""
    if stored := _stored(name, store):
        return stored
    console.print(f"Fetching {name.text}")
    # Two runs that fetched at once would write to the same partial files.
    with FileLock(store.folder.with_suffix(".lock")):
        return _stored(name, store) or _fetch(name, store, console)


def _stored(name: ModelName, store: ModelStore) -> str | None:
    candidates = [name.text, f"hf.co/{name.text}"] if name.may_be_hub_id else [name.text]
    return next(filter(store.has, candidates), None)


def _fetch(name: ModelName, store: ModelStore, console: Console) -> str:
    if name.may_be_hub_id and (repository := hugging_face.find(name.text)):
        if not repository.is_gguf:
            hugging_face.import_model(repository, store, console)
            return name.text
        name = ModelName(f"hf.co/{name.text}")
    try:
        store.pull(name.text, console, plain_http=name.plain_http)
    except Refusal as refusal:
        message = (
            f"Ollama could not pull {name.text}: {refusal}\n"
            "Check the network, and the name at https://ollama.com/search. "
            "A GGUF on Hugging Face is named hf.co/OWNER/MODEL:QUANTIZATION."
        )
        if name.may_be_hub_id:
            message += " Hugging Face has no such model either; for a private one, set HF_TOKEN."
        raise CommandError(message) from refusal
    return name.text
