"""The commands and their options. Each imports its work when it runs, so `--help` is quick."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from gateway_model.cli.terminal import CommandError, note, prepare_streams

app = typer.Typer(
    help="Run deep agents on LM Studio, vLLM, Ollama or llama.cpp, and see why one misbehaves.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_MODEL_HELP = "A model's id, or a name in the config file. Default: the file's, or the only one."
Model = Annotated[str | None, Option("--model", "-m", metavar="NAME", help=_MODEL_HELP)]
BaseUrl = Annotated[
    str | None,
    Option(metavar="URL", help="The server. Its key, if any, comes from LOCAL_GATEWAY_API_KEY."),
]
Provider = Annotated[
    str | None,
    Option(metavar="KIND", help="ollama, vllm, llamacpp, lmstudio or openai-compatible."),
]
ConfigPath = Annotated[
    Path | None, Option(metavar="FILE", help="The config file. Default: gateway-models.yaml.")
]
MaxTokens = Annotated[int | None, Option(min=1, metavar="N", help="The most tokens in one reply.")]
Reasoning = Annotated[
    str | None, Option(metavar="LEVEL", help="Thinking: off, on, or an effort such as low or high.")
]
ContextWindow = Annotated[
    int | None, Option(min=1, metavar="N", help="The window to load on Ollama, or else to assume.")
]
Embedded = Annotated[
    bool, Option("--embedded", help="Install and start a private Ollama, and fetch the model.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"gateway-model {version('langchain-local-gateway')}")
        raise typer.Exit


@app.callback()
def _common_options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def run(
    task: Annotated[str, Argument(help="What the agent is to do. Piped text is added to it.")],
    folder: Annotated[
        Path, Option(metavar="DIR", help="The only folder that the agent sees.")
    ] = Path(),
    write: Annotated[bool, Option("--write", help="Let it change and delete files.")] = False,
    model: Model = None,
    base_url: BaseUrl = None,
    provider: Provider = None,
    config: ConfigPath = None,
    max_tokens: MaxTokens = None,
    reasoning: Reasoning = None,
    context_window: ContextWindow = None,
    embedded: Embedded = False,
    as_json: Json = False,
) -> None:
    """Run a deep agent over a folder, read-only unless --write."""
    with _expected_errors():
        if not task.strip():
            raise CommandError('The task is empty. Try: gateway-model run "Summarise README.md"')
        if not (folder := folder.expanduser()).is_dir():
            raise CommandError(f"{folder} is not a folder. Check --folder.")
        from gateway_model.cli.choice import Choice

        choice = Choice(model, base_url, provider, config, max_tokens, reasoning, context_window)
        if not embedded:
            choice.refuse_unasked_host()
        with choice.open(embedded=embedded) as chat_model:
            from gateway_model.cli.run import run_task

            run_task(chat_model, task, folder, write=write, as_json=as_json)


@app.command()
def models(
    base_url: BaseUrl = None,
    provider: Provider = None,
    config: ConfigPath = None,
    as_json: Json = False,
) -> None:
    """List the servers found and their models. Loads no model."""
    with _expected_errors():
        from gateway_model.cli.choice import Choice
        from gateway_model.cli.models import show_models

        show_models(Choice(None, base_url, provider, config), as_json=as_json)


@app.command()
def doctor(
    name: Annotated[str | None, Argument(metavar="[MODEL]", help=_MODEL_HELP)] = None,
    tasks: Annotated[
        bool, Option("--tasks", help="Also score it on everyday tasks, with lean and full tools.")
    ] = False,
    task_set: Annotated[
        str | None, Option(metavar="SET", help="As --tasks, on everyday, tuning or held_out.")
    ] = None,
    save: Annotated[
        Path | None, Option(metavar="DIR", help="Write each HTTP exchange and failed task here.")
    ] = None,
    model: Annotated[str | None, Option("--model", "-m", metavar="NAME", help="As MODEL.")] = None,
    base_url: BaseUrl = None,
    provider: Provider = None,
    config: ConfigPath = None,
    max_tokens: MaxTokens = None,
    reasoning: Reasoning = None,
    context_window: ContextWindow = None,
    embedded: Embedded = False,
    as_json: Json = False,
) -> None:
    """Exercise a model, and say what to fix. Exits with 1 if an agent could not work."""
    with _expected_errors():
        if name and model and name != model:
            raise CommandError("Two models are named. Give MODEL or --model, not both.")
        from gateway_model.cli.choice import Choice
        from gateway_model.cli.doctor import examine

        name = name or model
        choice = Choice(name, base_url, provider, config, max_tokens, reasoning, context_window)
        task_set = task_set or ("everyday" if tasks else None)
        if not examine(choice, embedded=embedded, task_set=task_set, save=save, as_json=as_json):
            raise typer.Exit(1)


@contextmanager
def _expected_errors() -> Iterator[None]:
    from gateway_model.config import ConfigError

    try:
        yield
    except (CommandError, ConfigError) as error:
        note(str(error), "Error", "bold red")
        raise typer.Exit(1) from None
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        raise typer.Exit(130) from None


def main() -> None:
    """Run the command line."""
    prepare_streams()
    app(prog_name="gateway-model")
