"""`gateway-model models`: the servers found, the config file's among them, and their models."""

from typing import Any

from rich.cells import cell_len
from rich.table import Column, Table
from rich.text import Text

from gateway_model.cli.choice import Choice
from gateway_model.cli.servers import Place, Sighting, look_at, nothing_found, worth_showing
from gateway_model.cli.terminal import CommandError, amount, console, note, one_line, print_json
from gateway_model.config import Config, ConfigError
from gateway_model.config.trust import must_stay_local
from gateway_model.identity import profile_key
from gateway_providers.model_info import ModelInfo

_CAPABILITIES = ("tools", "vision", "thinking")
_HEADINGS = ("Model", "Window", "Maximum", "Capabilities", "Profile key")
_TIMEOUT = 5.0


def show_models(choice: Choice, *, as_json: bool) -> None:
    """Print what was found. Finding no model is an error."""
    config = None if choice.base_url else choice.config
    declared, places = _declared(config) if config else ({}, [])
    seen = look_at([*places, *choice.places()], describe=True)
    servers = [_describe(sighting) for sighting in worth_showing(seen)]
    any_model = any(server["models"] for server in servers)
    if as_json:
        in_file = config and {"path": config.path, "default": config.default, "models": declared}
        print_json({"servers": servers, "config": in_file}, indent=2)
    else:
        for server in servers if any_model else ():
            _print_server(server)
        if config:
            _print_config(config, declared)
    if not any_model:
        raise CommandError(nothing_found(seen))


def _declared(config: Config) -> tuple[dict[str, str], list[Place]]:
    """Return each entry's model id, and the places to ask. A faulty entry is only noted."""
    ids: dict[str, str] = {}
    places: dict[object, Place] = {}
    for name in config.nodes:
        try:
            entries = config.entries(name, {})
            must_stay_local(config, entries)
            entry = entries[-1]
            addresses, adapter = entry.places(), entry.adapter()
        except ConfigError as error:
            note(str(error), "Skipped")
            continue
        ids[name] = str(entry.arguments["model"])
        for address in addresses:
            places.setdefault(address, Place(address, adapter, entry.client_settings(_TIMEOUT)))
    return ids, list(places.values())


def _describe(sighting: Sighting) -> dict[str, Any]:
    adapter = sighting.adapter
    return {
        "url": str(sighting.place.address),
        "provider": adapter and adapter.name,
        "problem": sighting.problem or None,
        "models": [_describe_model(info) for info in sighting.models],
    }


def _describe_model(info: ModelInfo) -> dict[str, Any]:
    return {
        "id": info.id,
        "profile_key": profile_key(info.id),
        "loaded": info.loaded,
        "window": info.window,
        "max_window": info.max_window,
        "remote": info.remote,
        **{name: getattr(info, name) for name in _CAPABILITIES},
    }


def _print_server(server: dict[str, Any]) -> None:
    out = console()
    out.print(Text.assemble((server["provider"] or "A server", "bold"), f" at {server['url']}"))
    if not server["models"]:
        out.print(f"  {server['problem'] or 'It has no models.'}\n")
        return
    rows = [_cells(model) for model in server["models"]]
    widths = (max(map(cell_len, column)) + 2 for column in zip(_HEADINGS, *rows, strict=True))
    # A name is there to be copied, so it is never folded to fit a column.
    if (width := sum(widths)) <= out.width or not out.is_terminal:
        table = Table(*_HEADINGS, box=None, header_style="dim")
        for row in rows:
            table.add_row(*row)
        out.width = width
        out.print(table, "")
        return
    for name, *cells in rows:
        details = (f"   {title}: {cell}" for title, cell in zip(_HEADINGS[1:], cells, strict=True))
        out.print("\n".join([f" {name}", *details, ""]), soft_wrap=True)


def _cells(model: dict[str, Any]) -> tuple[str, ...]:
    able = [name for name in (*_CAPABILITIES, "remote") if model[name]]
    unsaid = all(model[name] is None for name in _CAPABILITIES)
    return (
        one_line(model["id"]),
        "not loaded" if model["loaded"] is False else amount(model["window"]),
        amount(model["max_window"]),
        ", ".join(able) or ("?" if unsaid else "text only"),
        one_line(model["profile_key"]),
    )


def _print_config(config: Config, declared: dict[str, str]) -> None:
    table = Table(Column(overflow="fold"), Column(overflow="fold"), box=None, show_header=False)
    for name, model in declared.items():
        table.add_row(one_line(name) + " (default)" * (name == config.default), one_line(model))
    console().print(Text.assemble(("Names", "bold"), f" in {one_line(str(config.path))}"), table)
