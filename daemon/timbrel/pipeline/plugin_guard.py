"""Calls into plugin code, with errors attributed to the plugin that caused them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from timbrel.api import Decoder, Embedding, Plugin
from timbrel.common.errors import PluginError, UnreadableError

type Heartbeat = Callable[[str], None]
"""Receives the description of the plugin about to run, to attribute a hang or a crash."""


def describe_plugin(plugin: Plugin) -> str:
    """Return the kind and name of `plugin`, for use in messages."""
    return f"{plugin.kind} `{plugin.name}`"


class PluginGuard:
    """Runs plugin code, and converts its exceptions and invalid results to `PluginError`."""

    def __init__(
        self,
        heartbeat: Heartbeat = lambda plugin: None,
        weights_files: Mapping[str, str] | None = None,
    ) -> None:
        """`weights_files` maps an embedding's name to a path that overrides its weights file."""
        self._heartbeat = heartbeat
        self._weights_files = weights_files or {}
        self._weights: dict[Embedding, Any] = {}

    def load_weights(self, plugin: Embedding) -> Any:
        """Return the result of `plugin.load`, which is cached."""
        if plugin not in self._weights:
            override_path = self._weights_files.get(plugin.name)
            path = Path(override_path) if override_path else self.call(plugin, plugin.weights_file)
            self._weights[plugin] = self.call(plugin, plugin.load, path)
        return self._weights[plugin]

    def call[T](self, plugin: Plugin, function: Callable[..., T], *arguments: Any) -> T:
        """Return `function(*arguments)`, and attribute any exception to `plugin`."""
        self._heartbeat(describe_plugin(plugin))
        try:
            return function(*arguments)
        except Exception as error:
            # Only decoders read files, so only their file and I/O errors pass through.
            if isinstance(plugin, Decoder) and isinstance(error, UnreadableError | OSError):
                raise
            raise PluginError(
                f"{describe_plugin(plugin)} raised {type(error).__name__}: {error}"
            ) from error

    def iterate[T](self, plugin: Plugin, create_iterable: Callable[[], Iterable[T]]) -> Iterator[T]:
        """Yield the items of `create_iterable()`, and attribute any exception to `plugin`."""
        items = self.call(plugin, lambda: iter(create_iterable()))
        while (item := self.call(plugin, next, items, None)) is not None:
            yield item

    def call_for_matrix(
        self, plugin: Plugin, function: Callable[..., Any], row_count: int, *arguments: Any
    ) -> Any:
        """Return `function(*arguments)` as a float32 matrix, which must have `row_count` rows.

        Only an encoder may return a sparse matrix.
        """
        result = self.call(plugin, function, *arguments)
        if plugin.kind == "encoder" and hasattr(result, "tocsr"):
            result = result.tocsr()
        elif not isinstance(result, np.ndarray):
            raise PluginError(
                f"{describe_plugin(plugin)} returned {type(result).__name__}, not an array"
            )
        if result.ndim != 2 or result.shape[0] != row_count or not result.shape[1]:
            raise PluginError(
                f"{describe_plugin(plugin)} returned shape {result.shape} for {row_count} frames; "
                "it must return one row for each"
            )
        if result.dtype.kind not in "fiub":
            raise PluginError(
                f"{describe_plugin(plugin)} returned {result.dtype}, not real numbers"
            )
        return result if result.dtype == np.float32 else result.astype(np.float32)


def require_finite(plugin: Plugin, values: Any) -> None:
    """Raise `PluginError` if the dense or sparse array `values` contains NaN or infinity."""
    if not np.isfinite(values if isinstance(values, np.ndarray) else values.data).all():
        raise PluginError(f"{describe_plugin(plugin)} returned NaN or infinity")
