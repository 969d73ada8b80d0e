"""The one owner of a change of model: which model serves, which is next, and the switch."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NamedTuple

from timbrel.common.errors import TimbrelError
from timbrel.config import Config
from timbrel.index.derived_files import SavedIndex
from timbrel.learning.search_space import MIN_FIT_TRACKS
from timbrel.pipeline.excerpts import Coverage
from timbrel.pipeline.extractors import (
    FINGERPRINT_KEY,
    OUTLINE_KEY,
    compute_extractor_key,
    compute_fact_key,
)
from timbrel.pipeline.kind_classifier import KindModel
from timbrel.pipeline.model_file import Model, find_starter_model
from timbrel.pipeline.plugin_registry import PluginRegistry
from timbrel.pipeline.recipe import Recipe, find_recipe, get_recipe_specs
from timbrel.storage.analysis import analysis_results, backlog, stored_models
from timbrel.storage.catalog import track_queries, track_states
from timbrel.storage.database.connections import Database
from timbrel.workers.training_samples import TARGET_SEGMENT_COUNT, train_from_library
from timbrel.workers.worker_pool import FatalFileError, JobExecutor, run_job

_RETRAIN_GROWTH_FACTOR = 4
_COVERAGE_BY_WHOLE_TRACKS = {True: Coverage.WHOLE, False: Coverage.FIRST, None: Coverage.EXCERPTS}


class StoredModel(NamedTuple):
    """A model and its ID in the database."""

    id: int
    model: Model


class ModelManager:
    """The `serving` and `target` models, which differ while the target's results are computed."""

    def __init__(self, database: Database, config: Config, registry: PluginRegistry) -> None:
        self._database, self._config, self._registry = database, config, registry
        self.on_change: Callable[[], None] = lambda: None
        self.kind_model = KindModel.load(config.kind_model, registry)
        self.facts = registry.create_facts()
        spec = None if config.model else get_recipe_specs(config.recipes).get(config.recipe)
        whole_tracks = _get_first_bool(config.whole_tracks, spec and spec.whole_tracks)
        self.coverage = _COVERAGE_BY_WHOLE_TRACKS[whole_tracks]
        self.first_pass = _get_first_bool(config.first_pass, spec and spec.first_pass) is not False
        self.serving: StoredModel | None = None
        self.model_for_new_tracks: Model | None = None
        """The serving model, unless its plugins are gone: then new tracks wait for the target."""
        if (model_id := stored_models.get_serving_model_id(database.db)) is not None:
            self.serving = StoredModel(
                model_id, model := stored_models.load_model(database.db, model_id)
            )
            self.model_for_new_tracks = model if _can_run_model(model, registry) else None
        with database.write() as db:
            for decoder in registry.create_decoders():
                analysis_results.outdate_other_versions(db, decoder.name, decoder.version)
        self.choose_target_model()

    @property
    def is_changing(self) -> bool:
        """Whether there is a target that does not serve yet."""
        return self.target is not None and self.target != self.serving

    @property
    def required_results_hash(self) -> int:
        """A hash of all the results that a finished recording has."""
        model = self.model_for_new_tracks
        return compute_extractor_key(sorted(self.required_coverages.items()), model and model.keys)

    @property
    def has_new_weights(self) -> bool:
        """Whether a view that lacked its weights can now be used."""
        views = self.recipe.unavailable_views if self.recipe else []
        return not all(view.lacks_weights for view in views)

    def choose_target_model(self) -> None:
        """Make the model that the configuration asks for the target, if there is one yet."""
        model, self.recipe = load_configured_model(self._config, self._registry)
        self._is_self_trained = model is None
        if model is None and self.recipe is not None:
            model_ids = stored_models.list_model_ids(self._database.db, self.recipe.key)
            model = stored_models.load_model(self._database.db, model_ids[0]) if model_ids else None
        self._set_target_model(model)

    def should_train(self) -> bool:
        """Return whether a recipe that trains itself has no model, or one from far fewer tracks."""
        trained_count = self.target.model.manifest.track_count if self.target else 0
        if not self._is_self_trained or trained_count >= MIN_FIT_TRACKS:
            return False
        db, required_count = self._database.db, max(1, _RETRAIN_GROWTH_FACTOR * trained_count)
        counts = track_states.count_by_state(db)
        return (
            counts["indexed"] + counts["pending"] >= required_count
            and len(backlog.sample_training_paths(db, required_count)) == required_count
        )

    async def train_model(self, builder: JobExecutor) -> None:
        """Train the recipe's new views on the library in `builder`, and make that the target."""
        assert self.recipe is not None
        db = self._database.db
        paths = backlog.sample_training_paths(db, TARGET_SEGMENT_COUNT)
        min_track_count = min(MIN_FIT_TRACKS, len(paths) // _RETRAIN_GROWTH_FACTOR + 1)
        models = (stored_models.load_model(db, i) for i in stored_models.list_model_ids(db))
        reusable = [model.data for model in models if model.manifest.track_count >= min_track_count]
        arguments = (self.recipe.name, self.recipe.spec, paths, reusable if self.serving else None)
        try:
            self._set_target_model(Model(await run_job(builder, train_from_library, *arguments)))
        except FatalFileError as error:  # the next attempt leaves that file out
            if not (recordings := track_queries.get_recordings_at_path(db, error.path)):
                raise
            with self._database.write():
                for recording in recordings:
                    analysis_results.store_problem(db, recording, str(error))

    async def switch_model(
        self,
        build_index: Callable[[int], Awaitable[SavedIndex]],
        activate_index: Callable[[SavedIndex, Callable[[], None]], Awaitable[None]],
    ) -> None:
        """Build an index for the target, and make both serve in one transaction."""
        target, db = self.target, self._database.db
        assert target is not None
        result_id = stored_models.get_last_result_id(db)
        await activate_index(
            await build_index(target.id),
            lambda: stored_models.set_serving_model(db, target.id, target.model.keys, result_id),
        )
        self.serving, self.model_for_new_tracks = target, target.model
        self._set_target_model(target.model)

    def _set_target_model(self, model: Model | None) -> None:
        """Make `model` the target. A library's first model serves at once."""
        bounded_keys = [self.kind_model.key, *map(compute_fact_key, self.facts)]
        coverages = dict.fromkeys(bounded_keys, min(self.coverage, Coverage.EXCERPTS))
        coverages |= {FINGERPRINT_KEY: Coverage.FIRST}
        target = None
        if model is not None:
            coverages |= dict.fromkeys(model.keys, self.coverage)
            with self._database.write() as db:
                target = StoredModel(stored_models.add_model(db, model), model)
                if self.serving is None:
                    stored_models.set_serving_model(db, target.id, model.keys)
                stored_models.set_required_extractors(db, [*coverages, OUTLINE_KEY])
            if self.serving is None:
                self.serving, self.model_for_new_tracks = target, model
        is_serving = target and self.serving and target.id == self.serving.id
        self.target: StoredModel | None = self.serving if is_serving else target
        self.required_coverages: dict[int, Coverage] = coverages
        self.on_change()


def load_configured_model(
    config: Config, registry: PluginRegistry
) -> tuple[Model | None, Recipe | None]:
    """Return the model file or the starter model that `config` asks for, and its recipe."""
    if config.model is None:
        recipe = find_recipe(config.recipe, config.recipes, registry)
        return find_starter_model(recipe), recipe
    model = Model(Path(config.model).read_bytes(), config.model)
    model.load_views(registry)
    return model, None


def _get_first_bool(*values: object) -> bool | None:
    return next((value for value in values if isinstance(value, bool)), None)


def _can_run_model(model: Model, registry: PluginRegistry) -> bool:
    try:
        return not any(trained.view.lacks_weights for trained in model.load_views(registry))
    except TimbrelError:
        return False
