"""Expanding recipes into a grid of variants."""

import tomllib
from collections.abc import Sequence
from itertools import product
from typing import Any

import msgspec

from timbrel.common.errors import TimbrelError
from timbrel.common.validation import convert_value
from timbrel.pipeline.plugin_registry import PluginRegistry
from timbrel.pipeline.recipe import Recipe, RecipeSpec, ViewSpec

type Axis = tuple[str, list[Any]]
"""An option's key, and the values to try."""


def parse_axis(text: str) -> Axis:
    """Parse `text` such as `tau=1,8`, `encoder.k=128,1024` or `pooling=mean,ppk`."""
    key, separator, values = text.partition("=")
    if not separator or not values:
        raise TimbrelError(f"`{text}` is not a grid axis; write it as tau=1,4,8")
    return key.strip(), [_parse_value(value.strip()) for value in values.split(",")]


def expand_grid(
    recipes: Sequence[Recipe], axes: Sequence[Axis], registry: PluginRegistry
) -> list[Recipe]:
    """Return each of `recipes`, and its variant for every combination of the applicable `axes`."""
    variants = []
    unused_keys = {key for key, _ in axes}
    for recipe in recipes:
        applicable_axes = [
            axis for axis in axes if _set_option(msgspec.to_builtins(recipe.spec), axis[0], None)
        ]
        unused_keys -= {key for key, _ in applicable_axes}
        recipe_variants = []
        for values in product(*(values for _, values in applicable_axes)):
            table = msgspec.to_builtins(recipe.spec)
            name = recipe.name
            for (key, _), value in zip(applicable_axes, values, strict=True):
                _set_option(table, key, value)
                name += f" {key.rpartition('.')[2]}={value}"
            recipe_variants.append(
                Recipe.load(name, convert_value(table, RecipeSpec, name), registry)
            )
        variants += [recipe] * all(
            variant.key != recipe.key for variant in recipe_variants
        ) + recipe_variants
    if unused_keys:
        raise TimbrelError(
            f"no recipe has the option `{unused_keys.pop()}`; see `timbreld plugins`"
        )
    return variants


def create_ablations(recipe: Recipe) -> list[Recipe]:
    """Return the variants of `recipe` that each omit one view of nonzero weight."""
    weighted_views = [view for view in recipe.views if view.spec.weight]
    return [
        Recipe(
            f"{recipe.name} without {removed.feature.name}",
            tuple(view for view in weighted_views if view != removed),
        )
        for removed in weighted_views
        if len(weighted_views) > 1
    ]


def _set_option(table: dict[str, Any], key: str, value: object) -> bool:
    """Set `key` to `value` in every view of `table` that has it, and return whether any does."""
    stage, _, option = key.rpartition(".")
    has_option = False
    for view in table["views"]:
        if key in ViewSpec.__struct_fields__:
            view[key], has_option = value, True
            continue
        for name in [stage] if stage else ["feature", "encoder", "pooling"]:
            if isinstance(view.get(name), dict) and option in view[name]:
                view[name][option], has_option = value, True
    return has_option


def _parse_value(text: str) -> object:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
