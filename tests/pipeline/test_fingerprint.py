import numpy as np
import pytest

from timbrel.api import Audio
from timbrel.evaluation.synthesis import SYNTHESIS_RATE, synthesize_track
from timbrel.pipeline import fingerprint
from timbrel.pipeline.excerpts import ExcerptPlan
from timbrel.pipeline.extraction import AudioSegment, run_extractors
from timbrel.pipeline.extractors import FingerprintExtractor

SECTIONS = [synthesize_track("piano", seed, 15)[: 15 * SYNTHESIS_RATE] for seed in range(13)]
TRACK, OTHER_AUDIO = np.concatenate(SECTIONS[:10]), np.concatenate(SECTIONS[10:])


def fingerprint_samples(samples):
    extractor = FingerprintExtractor(ExcerptPlan(len(samples) / SYNTHESIS_RATE))
    return run_extractors(
        [extractor], [AudioSegment([Audio([np.float32(samples)], SYNTHESIS_RATE)])]
    )[0].value


@pytest.mark.parametrize(
    ("duration", "start", "stop"),
    [(150, 105, 150), (150, 0, 45), (150, 40, 70), (150, 80, 110), (30, 23, 30), (30, 0, 7)],
)
def test_tracks_that_differ_in_one_section_are_not_copies(duration, start, stop):
    original = TRACK[: duration * SYNTHESIS_RATE]
    edited = original.copy()
    edited[start * SYNTHESIS_RATE : stop * SYNTHESIS_RATE] = OTHER_AUDIO[
        : (stop - start) * SYNTHESIS_RATE
    ]
    first, second = fingerprint_samples(original), fingerprint_samples(edited)
    assert not fingerprint.is_same_recording(first, second)
    assert not fingerprint.is_same_recording(second, first)
    assert not fingerprint.is_identical_audio(first, second)


@pytest.mark.parametrize("duration", [25, 40, 150])
@pytest.mark.parametrize(("before", "after"), [(5.9, 0), (0, 5.9), (5.4, 5.4), (2.3, 1)])
def test_silence_at_either_end_does_not_hide_a_copy(duration, before, after):
    samples = TRACK[: duration * SYNTHESIS_RATE]
    first = fingerprint_samples(np.pad(samples / 4, (int(before * SYNTHESIS_RATE), 0)))
    second = fingerprint_samples(np.pad(samples, (0, int(after * SYNTHESIS_RATE))))
    assert fingerprint.is_same_recording(first, second)
    assert fingerprint.is_same_recording(second, first)
