import io
import tracemalloc
from itertools import pairwise

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from support import ROOT
from timbrel.api import Audio
from timbrel.common.errors import TimbrelError
from timbrel.evaluation.synthesis import SYNTHESIS_RATE, synthesize_track
from timbrel.pipeline import fingerprint, outline
from timbrel.pipeline.excerpts import Coverage, ExcerptPlan
from timbrel.pipeline.extraction import AudioSegment, run_extractors
from timbrel.pipeline.extractors import FingerprintExtractor, OutlineExtractor
from timbrel.pipeline.model_file import Model, find_starter_model
from timbrel.pipeline.mono import convert_to_mono
from timbrel.pipeline.plugin_guard import PluginGuard
from timbrel.pipeline.recipe import find_recipe, get_recipe_specs
from timbrel.pipeline.trainer import concatenate_results
from timbrel.pipeline.view_extractors import ViewExtractor
from timbrel.storage.analysis.analysis_results import pack_vector, unpack_vectors

MUSIC = synthesize_track("techno", 0, 14)


def load_starter_model(registry, name):
    return find_starter_model(find_recipe(name, {}, registry))


def compute_pooled_vector(views, chunks, block_frames=512):
    extractors = [ViewExtractor(view, ExcerptPlan(14), PluginGuard()) for view in views]
    return concatenate_results(
        run_extractors(
            extractors,
            [AudioSegment(Audio([chunk], SYNTHESIS_RATE) for chunk in chunks)],
            block_frames,
        )
    )


@pytest.mark.parametrize("name", get_recipe_specs({}))
def test_block_size_does_not_change_a_vector(registry, name):
    views = load_starter_model(registry, name).load_views(registry)
    whole = compute_pooled_vector(views, [MUSIC])
    for frames in (1, 37):
        assert np.linalg.norm(
            compute_pooled_vector(views, [MUSIC], frames) - whole
        ) < 5e-3 * np.linalg.norm(whole)


@settings(max_examples=10)
@given(split_indices=st.lists(st.integers(0, len(MUSIC)), max_size=30))
def test_decoder_chunk_boundaries_do_not_change_a_vector(registry, split_indices):
    views = load_starter_model(registry, "default").load_views(registry)
    assert np.array_equal(
        compute_pooled_vector(views, np.split(MUSIC, sorted(split_indices))),
        compute_pooled_vector(views, [MUSIC]),
    )


def test_memory_does_not_grow_with_length(registry):
    views = load_starter_model(registry, "default").load_views(registry)

    def measure_peak_memory(repeats):
        tracemalloc.start()
        compute_pooled_vector(views, [MUSIC] * repeats)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    measure_peak_memory(1)
    assert measure_peak_memory(100) < 1.05 * measure_peak_memory(10)


def test_long_silences_are_ignored(registry):
    views = load_starter_model(registry, "paper").load_views(registry)
    silence = np.zeros(1024 * 200, np.float32)
    assert np.array_equal(
        compute_pooled_vector(views, [silence, MUSIC[:204_800], silence]),
        compute_pooled_vector(views, [MUSIC[:204_800]]),
    )


@pytest.mark.parametrize("rate", [44_100, 48_000])
def test_mixing_and_resampling_agree_with_scipy(rate):
    time = np.arange(rate) / rate
    left, right = np.sin(2 * np.pi * 440 * time), np.sin(2 * np.pi * 6000 * time) / 2
    above_nyquist = np.sin(2 * np.pi * 16_000 * time)
    pcm = (np.array([left + above_nyquist, right]) * 16_000).astype(np.int16)
    actual = np.concatenate(
        list(convert_to_mono(Audio(chunk, rate) for chunk in np.array_split(pcm, 7, axis=1)))
    )
    expected = signal.resample_poly(pcm.mean(axis=0) / 32_768, SYNTHESIS_RATE, rate)
    assert actual[100:-100] == pytest.approx(expected[100:-100], abs=3e-3)


@given(st.integers(-25, 25))
def test_stored_vectors_keep_any_range(exponent):
    values = np.random.default_rng(0).normal(size=50).astype(np.float32) * np.float32(
        10.0**exponent
    )
    assert unpack_vectors([pack_vector(values)], 50)[0] == pytest.approx(values, rel=1e-3, abs=0)


def test_model_file_needs_no_pickle_and_rejects_newer_or_truncated_data(registry):
    arrays = dict(
        np.load(io.BytesIO(load_starter_model(registry, "paper").data), allow_pickle=False)
    )
    arrays["manifest"] = np.frombuffer(msgspec.json.encode({"format": 2}), np.uint8)
    np.savez(file := io.BytesIO(), **arrays)
    with pytest.raises(TimbrelError, match="newer"):
        Model(file.getvalue())
    with pytest.raises(TimbrelError, match="damaged"):
        Model(file.getvalue()[:1000])


@pytest.mark.parametrize("module", [fingerprint, outline])
def test_recording_matches_at_any_gain_and_block_size(module):
    def extract_fingerprint(samples, block_frames=384):
        plan = ExcerptPlan(len(samples) / SYNTHESIS_RATE)
        extractor = OutlineExtractor() if module is outline else FingerprintExtractor(plan)
        segment = AudioSegment([Audio([np.float32(samples)], SYNTHESIS_RATE)])
        return run_extractors([extractor], [segment], block_frames)[0].value

    # Long enough for an outline to be downsampled.
    first, second = (
        np.concatenate(
            [synthesize_track("piano", seed, 8) for seed in range(first_seed, first_seed + 13)]
        )
        for first_seed in (0, 1)
    )
    hiss = np.random.default_rng(0).normal(0, 2e-4, 20_000)
    others = [
        extract_fingerprint(first, 37),
        extract_fingerprint(np.append(hiss, first / 4)),
        extract_fingerprint(second),
    ]
    assert [module.is_same_recording(extract_fingerprint(first), other) for other in others] == [
        True,
        True,
        False,
    ]


@given(st.floats(1, 20_000))
def test_two_passes_cover_the_same_disjoint_excerpts_as_one(duration):
    plans = [
        ExcerptPlan.for_pass(duration, coverage, Coverage.EXCERPTS, resume)
        for coverage, resume in (
            (Coverage.FIRST, 0),
            (Coverage.EXCERPTS, 1),
            (Coverage.EXCERPTS, 0),
        )
    ]
    first, second, single = (
        [plan.get_excerpt(index) for index in plan.excerpt_indices] for plan in plans
    )
    assert first + second == single
    assert all(
        earlier.start + earlier.seconds <= later.start
        for earlier, later in pairwise(sorted(single))
    )
    assert all(0 <= start <= duration - seconds for start, seconds in single)
    assert plans[2].analyzed_seconds <= 240


@pytest.mark.parametrize("name", get_recipe_specs({}))
def test_golden_vectors(registry, name):
    """A plugin whose output changes needs a new version, or old and new vectors would be mixed."""
    golden = np.load(ROOT / "tests/fixtures/release-1/vectors.npz")
    model = load_starter_model(registry, name)
    actual = compute_pooled_vector(
        model.load_views(registry), [golden["samples"] / np.float32(2**15)]
    )
    for start, stop in pairwise(model.space.bounds):
        expected = golden[name][start:stop]
        assert np.linalg.norm(actual[start:stop] - expected) < 0.01 * np.linalg.norm(expected)
