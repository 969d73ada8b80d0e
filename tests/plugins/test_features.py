import librosa
import numpy as np
import pytest
from scipy import fft, linalg, signal

from timbrel.api import SAMPLE_RATE, Audio, Feature
from timbrel.evaluation.synthesis import synthesize_track
from timbrel.pipeline.excerpts import ExcerptPlan
from timbrel.pipeline.extraction import AudioSegment
from timbrel.pipeline.extraction import run_extractors as run_extractors
from timbrel.pipeline.plugin_guard import PluginGuard
from timbrel.pipeline.plugin_registry import PluginRegistry
from timbrel.pipeline.view_extractors import FeatureExtractor
from timbrel.testing import check_plugin
from timbrel_plugins.features.descriptors import Descriptors
from timbrel_plugins.features.harmony import Chords, Harmony
from timbrel_plugins.features.mel_features import MFCC, MFS
from timbrel_plugins.features.pitch import Pitch
from timbrel_plugins.poolings import Covariance, Statistics

BUILT_IN_PLUGINS = [
    key for key, entry in PluginRegistry().entries.items() if "timbrel_plugins" in entry.origin
]
TIME = np.arange(12 * SAMPLE_RATE) / SAMPLE_RATE
NOISE = np.random.default_rng(0).normal(size=len(TIME))


def extract_feature(feature, samples):
    extractor = FeatureExtractor(feature, ExcerptPlan(len(samples) / SAMPLE_RATE), PluginGuard())
    passage = AudioSegment([Audio([samples.astype(np.float32)], SAMPLE_RATE)])
    return run_extractors([extractor], [passage])[0].value


def compute_reference_log_mel(samples):
    magnitudes = np.abs(librosa.stft(samples, n_fft=2048, hop_length=1024, center=False))
    return np.log(librosa.filters.mel(sr=22050, n_fft=2048, n_mels=34, norm=1) @ magnitudes + 1e-3)


def append_deltas(rows):
    orders = [signal.savgol_filter(rows, 5, 2, deriv=order) for order in (1, 2)]
    return np.vstack([rows, *orders]).T[2:-2]


def test_mfs_agrees_with_librosa():
    samples = synthesize_track("metal", 1, 30)
    assert extract_feature(MFS(), samples) == pytest.approx(
        append_deltas(compute_reference_log_mel(samples)), abs=2e-3
    )


def test_mfcc_agrees_with_librosa_and_scipy():
    samples = synthesize_track("metal", 2, 6)
    cepstra = fft.dct(compute_reference_log_mel(samples), axis=0, norm="ortho")[:13]
    assert extract_feature(MFCC(), samples) == pytest.approx(append_deltas(cepstra), abs=2e-3)


@pytest.mark.parametrize(("kind", "name"), BUILT_IN_PLUGINS)
def test_built_in_plugins_satisfy_the_contract(registry, request, kind, name):
    if kind == "embedding":
        request.getfixturevalue("installed_yamnet" if name == "yamnet" else "installed_weights")
    options = {"k": 64} if name in ("vq", "cosine", "lasso") else {}
    plugin = registry.create_plugin(registry.entries[kind, name].plugin, name, options)
    assert check_plugin(plugin) is None


@pytest.mark.parametrize(
    "name", ["timbre", "texture", "harmony", "contrast", "ripple", "waveform", "dynamics", "beat"]
)
def test_the_default_features_ignore_gain(registry, name):
    feature, samples = registry.create_plugin(Feature, name, {}), synthesize_track("metal", 3, 10)
    loud, quiet = extract_feature(feature, samples), extract_feature(feature, samples / 4)
    assert np.linalg.norm(loud - quiet) < 0.01 * np.linalg.norm(loud)


@pytest.mark.parametrize("feature", [Harmony(), Chords()])
def test_harmony_depends_on_the_chord_and_not_the_key(feature):
    def extract_chord(*notes):
        tones = [
            (1 - index / 5) * np.sin(2 * np.pi * 440 * 2 ** (note / 12) * TIME)
            for index, note in enumerate(notes)
        ]
        return extract_feature(feature, sum(tones) / 5 + NOISE / 1000).mean(axis=0)

    major, transposed, cluster = (
        extract_chord(12, 16, 19),
        extract_chord(15, 19, 22),
        extract_chord(12, 13, 14),
    )
    assert np.linalg.norm(major - transposed) < np.linalg.norm(major - cluster) / 2


def test_moment_poolings_agree_with_numpy_and_scipy():
    codes = np.random.default_rng(0).normal(3, [1, 2, 3], (500, 3)).astype(np.float32)
    statistics, covariance = (
        pooling.finish(pooling.summarise(codes), 500) for pooling in (Statistics(), Covariance())
    )
    assert statistics == pytest.approx(np.append(codes.mean(0), codes.std(0)), rel=1e-4)
    matrix = linalg.logm(np.cov(codes.T, bias=True) + 1e-3 * np.eye(3))
    assert covariance[:3] == pytest.approx(matrix.diagonal())
    assert np.linalg.norm(covariance) == pytest.approx(np.linalg.norm(matrix))


def synthesize_clicks(bpm, drone_level=0.0):
    return 0.3 * NOISE * np.exp(-60 * (TIME % (60 / bpm))) + drone_level * np.sin(1400 * TIME)


def synthesize_plucks(bpm):
    beat, phase = np.divmod(TIME, 60 / bpm)
    return 0.3 * np.sin(2 * np.pi * 330 * 2 ** (beat * 5 % 12 / 12) * phase) * np.exp(-5 * phase)


def synthesize_tone(hertz, level=0.3):
    return level * np.sin(2 * np.pi * hertz * TIME)


def synthesize_lowpass_noise(hertz):
    return 0.1 * signal.sosfilt(signal.butter(4, hertz, fs=SAMPLE_RATE, output="sos"), NOISE)


@pytest.mark.parametrize(
    ("word", "ascending"),
    [
        (
            "fast",
            [
                synthesize_tone(440),
                *(synthesize_clicks(tempo) for tempo in (50, 80, 110, 140, 200)),
            ],
        ),
        ("fast", [synthesize_clicks(tempo, drone_level=0.1) for tempo in (60, 90, 120, 180)]),
        ("fast", [NOISE / 10, *(synthesize_plucks(tempo) for tempo in (60, 100, 160, 240))]),
        ("loud", [synthesize_tone(440, level) for level in (0.003, 0.03, 0.1, 0.9)]),
        ("bright", [synthesize_tone(hertz) for hertz in (100, 400, 2000, 6000)]),
        ("bright", [synthesize_lowpass_noise(hertz) for hertz in (300, 1500, 8000)]),
        (
            "percussive",
            [synthesize_tone(440), synthesize_clicks(120, drone_level=0.5), synthesize_clicks(120)],
        ),
        ("percussive", [NOISE / 10, synthesize_clicks(60)]),
        ("percussive", [synthesize_track("ambient", 0), synthesize_track("techno", 0)]),
    ],
)
def test_descriptors_rank_synthetic_signals(word, ascending):
    column = [high for _, high in Descriptors.words].index(word)
    values = [extract_feature(Descriptors(), samples)[:, column].mean() for samples in ascending]
    assert (np.diff(values) > 0).all(), values


@pytest.mark.parametrize("hertz", [82.4, 110, 155, 261.6, 440, 700])
@pytest.mark.parametrize("first_harmonic", [1, 2], ids=["whole", "without its fundamental"])
def test_pitch_finds_the_fundamental(hertz, first_harmonic):
    time = TIME[:SAMPLE_RATE]
    samples = sum(np.sin(2 * np.pi * n * hertz * time) / n for n in range(first_harmonic, 12))
    note, reliability = np.median(
        extract_feature(Pitch(), 0.2 * samples + 0.003 * NOISE[: len(time)]), axis=0
    )
    assert note == pytest.approx(librosa.hz_to_midi(hertz), abs=0.1)
    assert reliability > 2 * np.median(extract_feature(Pitch(), 0.1 * NOISE)[:, 1])
