"""Recipes: the plugins and options that make up each view."""

import copy
import hashlib
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Annotated, Any

import msgspec

from timbrel.api import Count, Embedding, Encoder, Feature, Plugin, Pooling
from timbrel.common.errors import TimbrelError
from timbrel.common.validation import convert_value, suggest_nearest
from timbrel.learning.search_space import ViewPart
from timbrel.pipeline.plugin_registry import PluginRegistry

_PluginSpec = str | dict[str, Any]
"""A plugin's name, or a table with its `name` and options."""


class RecipeError(TimbrelError):
    """A recipe does not exist, or its plugins cannot be created."""


class ViewSpec(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A view's TOML table. docs/configuration.md explains the keys."""

    feature: _PluginSpec
    encoder: _PluginSpec = "none"
    pooling: _PluginSpec = "mean"
    standardise: bool = True
    pca: Count | None = None
    whiten: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.0
    weight: Annotated[float, msgspec.Meta(ge=0, le=1000)] = 1.0
    rescale: bool = False


class RecipeSpec(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A recipe's TOML table."""

    views: list[ViewSpec] = []
    first_pass: bool | None = None
    whole_tracks: bool | None = None
    """`first_pass` and `whole_tracks` are defaults for the settings of the same names."""
    extends: str | None = None
    """The name of a built-in recipe whose views and settings this one starts from."""

    def __post_init__(self) -> None:
        if not self.views and self.extends is None:
            raise ValueError("a recipe needs at least one of `views`, or `extends`")


@dataclass(frozen=True)
class View:
    """A chain of stages: feature, learned standardization and PCA, encoder, and pooling."""

    feature: Feature | Embedding
    encoder: Encoder
    pooling: Pooling
    spec: ViewSpec
    """The specification with all default options filled in."""

    @property
    def is_trainable(self) -> bool:
        """Whether any stage has parameters to train."""
        encoder_is_trainable = type(self.encoder).train is not Encoder.train
        return encoder_is_trainable or self.spec.standardise or self.spec.pca is not None

    @property
    def tags(self) -> tuple[str, ...]:
        """The tags whose probabilities are the last entries of the view's vector."""
        return self.feature.tags if isinstance(self.feature, Embedding) else ()

    @property
    def words(self) -> tuple[tuple[str, str], ...]:
        """The words for low and high values of each entry, if the entries are measurements."""
        is_mean = (self.encoder.name, self.pooling.name, self.spec.pca) == ("none", "mean", None)
        return self.feature.words if is_mean and isinstance(self.feature, Feature) else ()

    @property
    def vector_size(self) -> int | None:
        """The length of the view's vector, if it is known without training or audio."""
        if self.is_trainable or self.encoder.name != "none":
            return None
        if isinstance(self.feature, Feature):
            return len(self.words) or None
        size = self.feature.output_size if self.pooling.name in ("mean", "ppk") else None
        return size and size + len(self.tags)

    @property
    def lacks_weights(self) -> bool:
        """Whether the view's embedding needs a weights file that does not exist."""
        path = self.feature.weights_file() if isinstance(self.feature, Embedding) else None
        return path is not None and not path.is_file()

    def is_mean_of(self, feature_name: str | None) -> bool:
        """Return whether the view's vector is the untransformed mean of `feature_name`."""
        stages = (self.feature.name, self.encoder.name, self.pooling.name)
        return stages == (feature_name, "none", "mean") and not self.is_trainable

    def get_vector_part(self, size: int) -> ViewPart:
        """Return the description of this view's `size` entries in a pooled vector."""
        return ViewPart(size, self.spec.weight, self.spec.rescale, len(self.tags))

    def compute_training_key(self) -> str:
        """Return a key that is equal for views that can share their trained arrays."""
        spec = self.spec
        parts = (spec.feature, self.feature.version, spec.standardise, spec.pca, spec.whiten)
        return _compute_short_hash(repr((parts, self.encoder.training_key())).encode())


@dataclass(frozen=True)
class Recipe:
    """A named list of views, with their plugins loaded."""

    name: str
    views: tuple[View, ...]
    unavailable_views: tuple[View, ...] = ()
    """The views that are omitted because their weights files are missing."""

    @classmethod
    def load(cls, name: str, spec: RecipeSpec, registry: PluginRegistry) -> Recipe:
        """Create the plugins that `spec` names, from `registry`."""
        try:
            return cls(name, tuple(_load_view(view, registry) for view in spec.views))
        except TimbrelError as error:
            raise RecipeError(f"recipe `{name}`: {error}") from None

    @property
    def spec(self) -> RecipeSpec:
        return RecipeSpec([view.spec for view in self.views])

    @property
    def lacks_all_networks(self) -> bool:
        """Whether weights are missing, and no view provides pretrained tags."""
        return bool(self.unavailable_views) and not any(view.tags for view in self.views)

    @property
    def versions(self) -> dict[str, int]:
        """The version of each plugin, under names such as "encoder vq"."""
        plugins = [
            plugin for view in self.views for plugin in (view.feature, view.encoder, view.pooling)
        ]
        return {f"{plugin.kind} {plugin.name}": plugin.version for plugin in plugins}

    @property
    def key(self) -> str:
        """A hash of the views and plugin versions, independent of the recipe's name."""
        return _compute_short_hash(msgspec.json.encode([self.spec, self.versions], order="sorted"))


def get_recipe_specs(configured: Mapping[str, RecipeSpec]) -> dict[str, RecipeSpec]:
    """Return the built-in and `configured` recipes by name, each with all that it inherits."""
    text = resources.files(__package__).joinpath("recipes.toml").read_text("utf-8")
    built_in = convert_value(tomllib.loads(text), dict[str, RecipeSpec], "recipes.toml")
    return built_in | {name: _inherit(name, spec, built_in) for name, spec in configured.items()}


def find_recipe(
    name: str,
    configured: Mapping[str, RecipeSpec],
    registry: PluginRegistry,
    *,
    add_word_views: bool = True,
) -> Recipe:
    """Load the built-in or `configured` recipe `name`, omitting views that lack weights.

    With `add_word_views`, a configured recipe also gets the views on which word searches depend.
    """
    specs = get_recipe_specs(configured)
    if name not in specs:
        raise RecipeError(f"no recipe named `{name}`{suggest_nearest(name, specs)}")
    views = list(Recipe.load(name, specs[name], registry).views)
    if specs[name].extends:
        # A view replaces the inherited one that computes the same vector.
        by_stages = {repr(copy.replace(v.spec, weight=0, rescale=False)): v for v in views}
        views = list(by_stages.values())
    if all(view.lacks_weights for view in views):
        raise RecipeError(f"recipe `{name}` needs weights that are missing: run `timbreld fetch`")
    if add_word_views and name in configured:
        views += _load_missing_word_views(views, registry)
    unavailable_views = tuple(view for view in views if view.lacks_weights)
    return Recipe(
        name, tuple(view for view in views if view not in unavailable_views), unavailable_views
    )


def _inherit(name: str, spec: RecipeSpec, built_in: Mapping[str, RecipeSpec]) -> RecipeSpec:
    """Return `spec` merged with the recipe in `built_in` that it extends, if any."""
    if spec.extends is None:
        return spec
    if (base := built_in.get(spec.extends)) is None:
        raise RecipeError(f"recipe `{name}`: `extends` must be one of {', '.join(built_in)}")
    return copy.replace(
        spec,
        views=base.views + spec.views,
        first_pass=base.first_pass if spec.first_pass is None else spec.first_pass,
        whole_tracks=base.whole_tracks if spec.whole_tracks is None else spec.whole_tracks,
    )


def _load_missing_word_views(views: Sequence[View], registry: PluginRegistry) -> list[View]:
    """Return the default views with words or tags that `views` do not provide, at weight 0."""
    provided_features = {view.feature.name for view in views if view.words or view.tags}
    return [
        copy.replace(view, spec=copy.replace(view.spec, weight=0.0))
        for view in Recipe.load("default", get_recipe_specs({})["default"], registry).views
        if (view.words or view.tags) and view.feature.name not in provided_features
    ]


def _load_view(spec: ViewSpec, registry: PluginRegistry) -> View:
    name = spec.feature if isinstance(spec.feature, str) else spec.feature.get("name")
    feature: Feature | Embedding
    if (Embedding.kind, str(name)) in registry.entries:
        feature = _create_stage_plugin(registry, Embedding, spec.feature)
    else:
        feature = _create_stage_plugin(registry, Feature, spec.feature)
    encoder = _create_stage_plugin(registry, Encoder, spec.encoder)
    pooling = _create_stage_plugin(registry, Pooling, spec.pooling)
    if isinstance(feature, Feature) and not 1 <= feature.step <= feature.span:
        raise TimbrelError(f"feature `{feature.name}` needs a step between 1 and its span")
    stages = {"feature": feature, "encoder": encoder, "pooling": pooling}
    tables = {
        key: {"name": plugin.name, **msgspec.to_builtins(plugin)} for key, plugin in stages.items()
    }
    return View(feature, encoder, pooling, msgspec.structs.replace(spec, **tables))


def _create_stage_plugin[P: Plugin](
    registry: PluginRegistry, plugin_type: type[P], choice: _PluginSpec
) -> P:
    options = {"name": choice} if isinstance(choice, str) else dict(choice)
    if not isinstance(name := options.pop("name", None), str):
        raise TimbrelError(f"the {plugin_type.kind} table needs a `name`")
    return registry.create_plugin(plugin_type, name, options)


def _compute_short_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
