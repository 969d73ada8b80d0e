"""Recipes that extend others, the views that words need, and the starter models for them."""

import tomllib

import numpy as np
import pytest

from timbrel.api import Audio
from timbrel.common.errors import TimbrelError
from timbrel.common.validation import convert_value
from timbrel.evaluation.synthesis import SYNTHESIS_RATE, synthesize_track
from timbrel.pipeline.model_file import find_starter_model, iter_starter_models
from timbrel.pipeline.plugin_guard import PluginGuard
from timbrel.pipeline.recipe import RecipeSpec, find_recipe, get_recipe_specs
from timbrel.pipeline.trainer import Trainer
from timbrel_plugins.musicnn.release import WHEEL
from timbrel_plugins.yamnet import MODEL_FILE, Yamnet

NETWORKS = {WHEEL: ["musicnn-msd", "musicnn-mtt"], MODEL_FILE: ["yamnet"]}


def create_empty_weights(*files):
    """Make the weights `files` exist. Loading one would fail."""
    for file in files:
        file.path.parent.mkdir(parents=True, exist_ok=True)
        file.path.touch()


def parse_recipes(text):
    return {"mine": convert_value(tomllib.loads(text), RecipeSpec, "recipe")}


def get_weights_by_feature(recipe):
    return {view.feature.name: view.spec.weight for view in recipe.views}


@pytest.mark.parametrize("files", [[], [WHEEL], [MODEL_FILE], [WHEEL, MODEL_FILE]], ids=len)
def test_any_set_of_weights_has_a_starter_model(registry, data_home, files):
    create_empty_weights(*(file for file in files if file is WHEEL))
    shipped = find_starter_model(find_recipe("default", {}, registry))
    assert shipped.hash in {model.hash for model in iter_starter_models()}
    create_empty_weights(*files)
    recipe = find_recipe("default", {}, registry)
    model = find_starter_model(recipe)
    assert model.manifest.recipe_key == recipe.key
    assert model.keys[: len(shipped.keys)] == shipped.keys
    assert {column.network for column in model.tag_columns} == {
        name for file in files for name in NETWORKS[file]
    }
    vectors = np.random.default_rng(0).random((3, model.space.bounds[-1]), np.float32)
    expected = shipped.space.embed(vectors[:, : shipped.space.bounds[-1]])
    assert model.space.embed(vectors) == pytest.approx(expected, abs=1e-5)
    if MODEL_FILE in files:
        assert model.tag_columns[-1] == ("yamnet", Yamnet.tags[-1], vectors.shape[1] - 1)


def test_only_configured_recipes_get_the_views_that_words_need(registry, data_home):
    create_empty_weights(MODEL_FILE)
    configured = parse_recipes('views = [{ feature = "mfcc" }]')
    recipe = find_recipe("mine", configured, registry)
    assert get_weights_by_feature(recipe) == {"mfcc": 1, "descriptors": 0, "yamnet": 0}
    assert [view.feature.name for view in recipe.unavailable_views] == NETWORKS[WHEEL]
    assert len(find_recipe("paper", configured, registry).views) == 1
    assert len(find_recipe("mine", configured, registry, add_word_views=False).views) == 1

    configured = parse_recipes('views = [{ feature = "yamnet" }]')
    recipe = find_recipe("mine", configured, registry)
    assert get_weights_by_feature(recipe) == {"yamnet": 1, "descriptors": 0}
    MODEL_FILE.path.unlink()
    with pytest.raises(TimbrelError, match="needs weights that are missing"):
        find_recipe("mine", configured, registry)


def test_training_does_not_run_the_views_that_words_need(registry, data_home):
    create_empty_weights(WHEEL, MODEL_FILE)
    recipe = find_recipe("mine", parse_recipes('views = [{ feature = "mfcc" }]'), registry)
    segments = [
        lambda seed=seed: [Audio([synthesize_track("piano", seed, 3)], SYNTHESIS_RATE)]
        for seed in range(3)
    ]
    model = Trainer(lambda: segments, 0, PluginGuard(), lambda *_: None).train_model(recipe, 3)
    default = find_starter_model(find_recipe("default", {}, registry))
    assert model.keys[1:] == default.keys[-4:]
    assert [part.size for part in model.parts] == [39, 4, 450, 250, 1189]
    assert model.space.fusion.any()


def test_a_recipe_adds_to_and_reweights_the_one_that_it_extends(registry, data_home):
    text = """extends = "default"
    views = [{ feature = "mfcc" }, { feature = "beat", standardise = false, weight = 3 }]"""
    recipe, default = (find_recipe(n, parse_recipes(text), registry) for n in ("mine", "default"))
    assert len(recipe.views) == len(default.views) + 1
    expected = get_weights_by_feature(default) | {"mfcc": 1, "beat": 3}
    assert get_weights_by_feature(recipe) == expected
    assert find_starter_model(recipe) is None


def test_an_extension_inherits_the_settings_and_the_starter_model(registry, data_home):
    configured = parse_recipes('extends = "paper"\nfirst_pass = true')
    spec = get_recipe_specs(configured)["mine"]
    assert (spec.first_pass, spec.whole_tracks) == (True, True)
    model = find_starter_model(find_recipe("mine", configured, registry))
    assert model.keys[:1] == find_starter_model(find_recipe("paper", {}, registry)).keys
    assert model.manifest.words[0] == ("slow", "fast", 1024)


@pytest.mark.parametrize(
    ("text", "message"),
    [('extends = "mine"', "must be one of default, paper"), ("views = []", "at least one")],
)
def test_invalid_recipes_are_rejected(registry, text, message):
    with pytest.raises(TimbrelError, match=message):
        find_recipe("mine", parse_recipes(text), registry)
