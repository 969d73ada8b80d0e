"""Plugin discovery, with a record of the plugins that failed to load."""

import importlib.util
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import pluggy

from timbrel.api import Decoder, Fact, Plugin, _plugin
from timbrel.common.errors import PluginError, TimbrelError
from timbrel.common.validation import convert_value, suggest_nearest
from timbrel.protocol import TRACK_FIELDS


class RegistryEntry(NamedTuple):
    """A plugin class, and the module or file that registered it."""

    plugin: type[Plugin]
    origin: str


class PluginRegistry:
    """The plugins from entry points and from `files`. A load failure affects only its module."""

    def __init__(self, files: Iterable[str] = ()) -> None:
        self.entries: dict[tuple[str, str], RegistryEntry] = {}
        self.failures: dict[str, str] = {}
        self.tracebacks: dict[str, str] = {}
        # Built-in plugins load first, so that a name conflict is reported for the other plugin.
        sorted_entry_points = sorted(
            entry_points(group=_plugin.PLUGGY_PROJECT_NAME),
            key=lambda entry_point: (
                not entry_point.value.startswith("timbrel_plugins."),
                entry_point.value,
            ),
        )
        for entry_point in sorted_entry_points:
            self._load_module(entry_point.value, entry_point.load)
        for file in files:
            self._load_module(file, partial(_import_file, Path(file)))

    def create_plugin[P: Plugin](
        self, plugin_type: type[P], name: str, options: Mapping[str, Any]
    ) -> P:
        """Instantiate the plugin `name` of `plugin_type`, with `options` validated."""
        entry = self.entries.get((plugin_type.kind, name))
        if entry is None:
            names = [entry_name for kind, entry_name in self.entries if kind == plugin_type.kind]
            failure_text = "".join(
                f"\n{origin} failed to load: {message}" for origin, message in self.failures.items()
            )
            raise TimbrelError(
                f"no {plugin_type.kind} named `{name}`{suggest_nearest(name, names)}{failure_text}"
            )
        plugin = convert_value(options, entry.plugin, f"{plugin_type.kind} `{name}`")
        assert isinstance(plugin, plugin_type)
        return plugin

    def create_decoders(self) -> list[Decoder]:
        """Return all decoders, highest priority first."""
        decoders = [
            self.create_plugin(Decoder, name, {})
            for kind, name in self.entries
            if kind == "decoder"
        ]
        if not decoders:
            raise PluginError(f"no decoder could be loaded: {self.failures}")
        return sorted(decoders, key=lambda decoder: (-decoder.priority, decoder.name))

    def create_facts(self) -> list[Fact]:
        """Return all facts. Each is measured for every track."""
        return [
            self.create_plugin(Fact, name, {}) for kind, name in self.entries if kind == Fact.kind
        ]

    def _load_module(self, origin: str, import_module: Callable[[], object]) -> None:
        # One manager per module, since a hook that raises aborts the other hooks of the call.
        manager = pluggy.PluginManager(_plugin.PLUGGY_PROJECT_NAME)
        manager.add_hookspecs(_plugin)
        plugins: list[type[Plugin]] = []
        try:
            manager.register(import_module())
            manager.check_pending()
            manager.hook.register_plugins(register=plugins.append)
            if not plugins:
                raise PluginError("it registers nothing; it needs a `register_plugins` hook")
            for plugin in plugins:
                self._validate_plugin(plugin)
        except (Exception, SystemExit) as error:
            self.failures[origin] = f"{type(error).__name__}: {error}"
            self.tracebacks[origin] = traceback.format_exc()
        else:
            self.entries |= {
                (plugin.kind, plugin.name): RegistryEntry(plugin, origin) for plugin in plugins
            }

    def _validate_plugin(self, plugin: type[Plugin]) -> None:
        if not (isinstance(plugin, type) and issubclass(plugin, Plugin)):
            raise PluginError(f"{plugin!r} is not a subclass of one of the plugin classes")
        if not isinstance(getattr(plugin, "name", None), str):
            raise PluginError(f'{plugin.__name__} needs a name: write `name = "..."` in the class')
        if existing := self.entries.get((plugin.kind, plugin.name)):
            raise PluginError(
                f"{existing.origin} has the {plugin.kind} name `{plugin.name}` already"
            )
        if issubclass(plugin, Fact):
            reserved_names = {
                *TRACK_FIELDS,
                *(name for fact in self.create_facts() for name in fact.fields),
            }
            for name, field_type in plugin.fields.items():
                if (
                    name in reserved_names
                    or not name.isidentifier()
                    or field_type not in (float, str)
                ):
                    raise PluginError(
                        f"the field `{name}` needs a name of its own, and float or str"
                    )
            plugin()  # its options need defaults


def _import_file(path: Path) -> ModuleType:
    name = f"timbrel_file_plugin_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise PluginError("it is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
