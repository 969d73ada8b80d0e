"""`timbreld plugins`."""

import sys
import traceback
from pathlib import Path

import click
import msgspec

from timbrel.api import Plugin
from timbrel.cli.command_support import config_option, load_effective_config
from timbrel.common.errors import PluginError, TimbrelError
from timbrel.common.escaping import to_printable
from timbrel.pipeline.plugin_registry import PluginRegistry

_KIND_ORDER = ("decoder", "feature", "embedding", "encoder", "pooling", "fact")


@click.command()
@click.option("--check", "name", metavar="NAME", help="Run the contract checks on a plugin.")
@config_option
def plugins(name: str | None, config_file: Path | None) -> None:
    """List the plugins, with their options and state."""
    registry = PluginRegistry(load_effective_config(config_file).plugins)
    if name is None:
        _print_plugins(registry)
    else:
        _check_plugins_named(registry, name)


def _print_plugins(registry: PluginRegistry) -> None:
    """Print the loaded and failed plugins: as TSV, or as aligned lines on a terminal."""
    entries = sorted(
        registry.entries.values(), key=lambda entry: _KIND_ORDER.index(entry.plugin.kind)
    )
    rows: list[tuple[object, ...]] = [
        (
            plugin_class.kind,
            plugin_class.name,
            plugin_class.version,
            _format_options(plugin_class),
            origin,
            "loaded",
        )
        for plugin_class, origin in entries
    ]
    rows += [
        ("", "", "", "", origin, f"failed: {message}")
        for origin, message in registry.failures.items()
    ]
    rows.insert(0, ("kind", "name", "version", "options", "from", "state"))
    if not sys.stdout.isatty():
        return click.echo("\n".join("\t".join(map(to_printable, row)) for row in rows))
    for kind, plugin, version, options, origin, state in rows[1:]:
        origin_suffix = "" if str(origin).startswith("timbrel_plugins.") else f" from {origin}"
        line = f"{kind:<10}{plugin:<14}v{version}  {options}{origin_suffix}"
        click.echo(to_printable(line if plugin else f"{origin} {state}").rstrip())
    return None


def _format_options(plugin: type[Plugin]) -> str:
    fields = msgspec.structs.fields(plugin)
    return ", ".join(
        field.name if field.default is msgspec.NODEFAULT else f"{field.name}={field.default!r}"
        for field in fields
    )


def _check_plugins_named(registry: PluginRegistry, name: str) -> None:
    from timbrel.testing import check_plugin

    plugin_classes = [
        entry.plugin for (_, entry_name), entry in registry.entries.items() if entry_name == name
    ]
    if not plugin_classes:
        click.echo("".join(registry.tracebacks.values()), err=True, nl=False)
        raise TimbrelError(f"no plugin named `{name}` is loaded; `timbreld plugins` lists them")
    for plugin in plugin_classes:
        try:
            check_plugin(registry.create_plugin(plugin, name, {}))
        except PluginError as error:
            if error.__cause__ is not None:
                traceback.print_exception(error.__cause__)
            raise
        click.echo(f"{plugin.kind} `{name}` keeps the contract.")
