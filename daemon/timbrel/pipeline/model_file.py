"""Model files: a recipe and everything trained for it, as one portable archive of arrays."""

import copy
import hashlib
import io
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from importlib import resources
from itertools import pairwise
from typing import NamedTuple

import msgspec
import numpy as np

from timbrel.api import Embedding
from timbrel.common.arrays import Floats, Ints, Learned
from timbrel.common.errors import TimbrelError
from timbrel.common.hashing import hash_bytes
from timbrel.learning.search_space import SearchSpace, ViewPart
from timbrel.pipeline.extractors import compute_extractor_key
from timbrel.pipeline.plugin_registry import PluginRegistry
from timbrel.pipeline.recipe import Recipe, RecipeSpec, View, ViewSpec
from timbrel.pipeline.view_extractors import TrainedView

MODEL_FORMAT_VERSION = 1


class ModelManifest(msgspec.Struct, frozen=True, omit_defaults=True):
    """The metadata of a model file. The encoded field names and their order are stored."""

    format: int
    name: str
    recipe: RecipeSpec
    recipe_key: str
    versions: dict[str, int]
    training_keys: list[str]
    words: list[tuple[str, str, int]]
    """For each measurement: the words for low and high values, and its index in a pooled vector."""
    track_count: int = msgspec.field(name="tracks")
    """The number of training tracks."""
    tags: list[tuple[str, int]] = []
    """The tags that the embeddings predict, each with its index in a pooled vector."""


class TagColumn(NamedTuple):
    """An entry of a pooled vector that holds the probability of a tag."""

    network: str
    """The name of the embedding plugin, such as `yamnet`. It may have several columns of a tag."""
    tag: str
    vector_index: int


class Model:
    """A parsed model file. Its plugins need not be installed until `load_views` is called."""

    def __init__(self, data: bytes, origin: str = "the model") -> None:
        self.data = data
        try:
            with np.load(io.BytesIO(data), allow_pickle=False) as archive:
                self._arrays = dict(archive)
            manifest_json = self._arrays["manifest"].tobytes()
            if msgspec.json.decode(manifest_json)["format"] > MODEL_FORMAT_VERSION:
                raise TimbrelError(f"{origin} was made by a newer version of Timbrel")
            self.manifest = msgspec.json.decode(manifest_json, type=ModelManifest)
            self.space = SearchSpace.from_arrays(self._get_arrays_with_prefix("space/"))
        except (ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise TimbrelError(f"{origin} is not a Timbrel model, or is damaged") from error

    @classmethod
    def build(
        cls, recipe: Recipe, views: Sequence[TrainedView], space: SearchSpace, track_count: int
    ) -> Model:
        """Serialize the trained `views` and `space` of `recipe`. Equal input gives equal bytes."""
        training_keys = [view.compute_training_key() for view in recipe.views]
        words = [
            (low, high, start + column)
            for view, start in zip(recipe.views, space.bounds.tolist(), strict=False)
            for column, (low, high) in enumerate(view.words)
        ]
        tags = [
            (tag, index)
            for view, stop in zip(recipe.views, space.bounds[1:].tolist(), strict=True)
            for index, tag in enumerate(view.tags, stop - len(view.tags))
        ]
        manifest = ModelManifest(
            MODEL_FORMAT_VERSION,
            recipe.name,
            recipe.spec,
            recipe.key,
            recipe.versions,
            training_keys,
            words,
            track_count,
            tags,
        )
        arrays = {"manifest": np.frombuffer(msgspec.json.encode(manifest), np.uint8)}
        arrays |= {f"space/{name}": array for name, array in space.to_arrays().items()}
        arrays |= _collect_trained_arrays(views)
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            for name, array in arrays.items():
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as member:
                    np.save(member, array, allow_pickle=False)
        return cls(file.getvalue())

    @cached_property
    def hash(self) -> str:
        """The model's identity. It covers the arrays, the recipe and the plugins' versions."""
        return hashlib.sha256(self.data).hexdigest()[:16]

    @cached_property
    def keys(self) -> list[int]:
        """The extractor key of each view, which depends on neither view weights nor the space."""
        manifest = self.manifest
        return [
            _compute_view_key(spec, training_key, manifest.versions, self._arrays)
            for spec, training_key in zip(
                manifest.recipe.views, manifest.training_keys, strict=True
            )
        ]

    @staticmethod
    def compute_keys(recipe: Recipe, views: Sequence[TrainedView]) -> list[int]:
        """Return the `keys` that a model of `recipe` with the trained `views` would have."""
        arrays = _collect_trained_arrays(views)
        return [
            _compute_view_key(view.spec, view.compute_training_key(), recipe.versions, arrays)
            for view in recipe.views
        ]

    @cached_property
    def parts(self) -> list[ViewPart]:
        """The section of a pooled vector that belongs to each view."""
        spans = zip(pairwise(self.space.bounds.tolist()), self.manifest.recipe.views, strict=True)
        tag_indices = [index for _, index in self.manifest.tags]
        return [
            ViewPart(
                stop - start,
                spec.weight,
                spec.rescale,
                sum(start <= index < stop for index in tag_indices),
            )
            for (start, stop), spec in spans
        ]

    @cached_property
    def tag_columns(self) -> list[TagColumn]:
        """All tag probabilities in a pooled vector, in order."""
        features = [spec.feature for spec in self.manifest.recipe.views]
        names = [feature if isinstance(feature, str) else feature["name"] for feature in features]
        name_by_index = np.repeat(names, np.diff(self.space.bounds)).tolist()
        return [TagColumn(name_by_index[index], tag, index) for tag, index in self.manifest.tags]

    @cached_property
    def score_names(self) -> list[str]:
        """The distinct tags that the embeddings predict, each as `network:tag`."""
        return list(dict.fromkeys(self._qualified_tags))

    @cached_property
    def _qualified_tags(self) -> list[str]:
        # All other embeddings' tags are averaged by name, as the lexicon expects of musicnn's.
        return [
            f"{'yamnet' if plugin == 'yamnet' else 'musicnn'}:{tag}"
            for plugin, tag, _ in self.tag_columns
        ]

    def get_tag_probabilities(self, vectors: Floats) -> Floats:
        """Return (n, score_names) probabilities from (n, D) `vectors`, averaging equal names."""
        indices = [index for _, index in self.manifest.tags]
        return np.asarray(vectors[:, indices] @ self._tag_averaging_matrix)

    @cached_property
    def _tag_averaging_matrix(self) -> Floats:
        is_same_tag = np.equal.outer(self._qualified_tags, self.score_names)
        return np.asarray(is_same_tag / is_same_tag.sum(axis=0), np.float32)

    def load_views(self, registry: PluginRegistry) -> list[TrainedView]:
        """Load the views' plugins from `registry`, which must have the trained versions."""
        recipe = Recipe.load(self.manifest.name, self.manifest.recipe, registry)
        for plugin, version in recipe.versions.items():
            if version != (trained_version := self.manifest.versions[plugin]):
                raise TimbrelError(
                    f"model `{recipe.name}` was trained with version {trained_version} "
                    f"of {plugin}, but version {version} is installed"
                )
        keys = self.manifest.training_keys
        return [
            self.get_trained_view(view, key) for view, key in zip(recipe.views, keys, strict=True)
        ]

    def get_trained_view(self, view: View, training_key: str) -> TrainedView:
        """Return `view` with the arrays that this model stores under `training_key`."""
        offset, transform = (
            self._arrays.get(f"{training_key}/{name}") for name in ("offset", "transform")
        )
        return TrainedView(
            view, offset, transform, self._get_arrays_with_prefix(f"{training_key}/encoder/")
        )

    def _get_arrays_with_prefix(self, prefix: str) -> Learned:
        items = self._arrays.items()
        return {
            name.removeprefix(prefix): array for name, array in items if name.startswith(prefix)
        }


def _collect_trained_arrays(views: Sequence[TrainedView]) -> Learned:
    arrays: dict[str, Floats] = {}
    for trained in views:
        key = trained.view.compute_training_key()
        arrays |= {f"{key}/encoder/{name}": array for name, array in trained.learned.items()}
        if trained.offset is not None and trained.transform is not None:
            arrays |= {f"{key}/offset": trained.offset, f"{key}/transform": trained.transform}
    return arrays


def _compute_view_key(
    spec: ViewSpec, training_key: str, versions: Mapping[str, int], arrays: Learned
) -> int:
    """Return a view's extractor key. `training_key` covers the feature and its standardization."""
    stages = {"encoder": spec.encoder, "pooling": spec.pooling}
    stage_versions = [
        versions[f"{kind} {choice['name']}"]
        for kind, choice in stages.items()
        if isinstance(choice, dict)
    ]
    array_hashes = {
        name: hash_bytes(array.tobytes())
        for name, array in arrays.items()
        if name.startswith(training_key)
    }
    return compute_extractor_key(training_key, stages, stage_versions, array_hashes)


def iter_starter_models() -> Iterator[Model]:
    """Yield the models that ship in the package."""
    directory = resources.files(__package__).joinpath("starters")
    for file in sorted(directory.iterdir(), key=lambda entry: entry.name):
        if file.name.endswith(".npz"):
            yield Model(file.read_bytes(), f"starter model {file.name}")


def find_starter_model(recipe: Recipe) -> Model | None:
    """Return a model of `recipe` that needs no training, or None.

    It is a starter model, extended if necessary with embeddings and views of weight 0.
    """
    candidates = [model for model in iter_starter_models() if _can_extend(model, recipe)]
    starter = max(candidates, key=lambda model: len(model.manifest.recipe.views), default=None)
    if starter is None or starter.manifest.recipe_key == recipe.key:
        return starter
    views = [starter.get_trained_view(view, view.compute_training_key()) for view in recipe.views]
    return Model.build(recipe, views, _extend_space(starter, recipe), starter.manifest.track_count)


def _can_extend(starter: Model, recipe: Recipe) -> bool:
    """Return whether `recipe` has every view of `starter`, and only others that can be added."""
    specs = starter.manifest.recipe.views
    added_views = [view for view in recipe.views if view.spec not in specs]
    return (
        starter.manifest.versions.items() <= recipe.versions.items()
        and [view.spec for view in recipe.views if view.spec in specs] == specs
        and all(view.vector_size for view in added_views)
        and all(isinstance(view.feature, Embedding) or not view.spec.weight for view in added_views)
    )


def _extend_space(starter: Model, recipe: Recipe) -> SearchSpace:
    """Return the space of `starter` for the vectors of `recipe`. It ignores the added views."""
    specs, space = starter.manifest.recipe.views, starter.space
    is_original = np.array([view.spec in specs for view in recipe.views])
    sizes = np.array([view.vector_size or 0 for view in recipe.views])
    sizes[is_original] = np.diff(space.bounds)

    def insert_zero_rows(array: Floats, rows_per_view: Ints | int) -> Floats:
        is_original_row = is_original.repeat(rows_per_view)
        extended = np.zeros((len(is_original_row), *array.shape[1:]), array.dtype)
        extended[is_original_row] = array
        return extended

    return copy.replace(
        space,
        bounds=np.cumulative_sum(sizes, include_initial=True),
        centre=insert_zero_rows(space.centre, sizes),
        reduction=insert_zero_rows(space.reduction, sizes),
        fusion=insert_zero_rows(space.fusion, space.reduction.shape[1]),
    )
