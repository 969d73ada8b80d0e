"""The pretrained models that `timbreld fetch` installs, and that the status lists."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from timbrel.api import Embedding
from timbrel.pipeline.plugin_registry import PluginRegistry
from timbrel.tagging.lexicon import load_lexicon
from timbrel.tagging.phrase_mapper import PhraseMapper
from timbrel.tagging.text_encoder import TextEncoder, fetch_encoder


class PretrainedModel(NamedTuple):
    """A model that is fetched separately, and without which Timbrel still works."""

    name: str
    purpose: str
    """What the model provides, as a phrase that can follow "It provides"."""
    path: Path
    """The model's file or directory."""
    check_presence: Callable[[], bool]
    """Returns whether the model is installed. It reads no file."""
    fetch: Callable[[Path | None], None]
    """Installs the model. It takes the argument and raises the errors of `Embedding.fetch`."""


def list_pretrained_models(registry: PluginRegistry, encoder: TextEncoder) -> list[PretrainedModel]:
    """Return a model for each weights file that `registry` can fetch, and one for `encoder`."""
    models_by_path = {}
    for (_, name), entry in registry.entries.items():
        if issubclass(entry.plugin, Embedding) and entry.plugin.fetch is not Embedding.fetch:
            plugin = registry.create_plugin(Embedding, name, {})
            if path := plugin.weights_file():
                purpose = plugin.weights_purpose or f"the embedding `{name}`"
                models_by_path[path] = PretrainedModel(
                    plugin.weights_name or name, purpose, path, path.is_file, plugin.fetch
                )

    def fetch_text_encoder(source: Path | None) -> None:
        if encoder.is_default:
            fetch_encoder(source)
        PhraseMapper(load_lexicon(), encoder).prepare_embeddings()

    text_model = PretrainedModel(
        encoder.directory.name,
        "searches for phrases that are not in the lexicon",
        encoder.directory,
        lambda: encoder.is_available,
        fetch_text_encoder,
    )
    return [*models_by_path.values(), text_model]
