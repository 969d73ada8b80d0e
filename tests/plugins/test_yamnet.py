"""YAMNet's spectrogram, its conversion to ONNX, and its tags."""

import os
import subprocess
import sys

import librosa
import numpy as np
import pytest
from scipy.signal import resample_poly

from timbrel.evaluation.synthesis import SYNTHESIS_RATE, synthesize_track
from timbrel_plugins.yamnet import EMBEDDING_SIZE, Yamnet
from timbrel_plugins.yamnet.spectrogram import PATCH_SAMPLES, SAMPLE_RATE, compute_log_mel

TIME = np.arange(PATCH_SAMPLES) / SAMPLE_RATE
PARTIALS = [np.sin(2 * np.pi * f * n * TIME) / n for f in (220, 277, 330) for n in range(1, 9)]
CHORD = np.float32(sum(PARTIALS) * np.exp(-6 * (TIME % 0.5)) / 10)
NOISE = np.random.default_rng(0).normal(size=PATCH_SAMPLES)
WHISTLE_HERTZ = 1500 + 400 * np.sin(3 * np.pi * TIME) + 30 * np.sin(12 * np.pi * TIME)
WHISTLE = np.sin(2 * np.pi * np.cumsum(WHISTLE_HERTZ) / SAMPLE_RATE) + 0.003 * NOISE
# The largest outputs for CHORD of the same file in LiteRT 2.5, which rounds logits to steps of 0.3.
REFERENCE_LOGITS = {132: 4.0, 149: -0.9, 148: -0.9, 147: -1.2, 133: -2.2, 273: -4.9}
REFERENCE_EMBEDDING = {750: 1.26, 151: 1.26, 667: 1.21, 63: 1.19}


@pytest.fixture(scope="module")
def network(yamnet_path):
    return Yamnet().load(yamnet_path)


def synthesize_windows(style):
    return resample_poly(synthesize_track(style, 0, 8), SAMPLE_RATE, SYNTHESIS_RATE)[
        : 8 * PATCH_SAMPLES
    ]


def test_the_spectrogram_agrees_with_librosa():
    wave = np.float32(CHORD + NOISE / 100)
    # librosa centers the window of 400 samples in the frame of 512.
    spectra = librosa.stft(
        np.pad(wave, 56), n_fft=512, hop_length=160, win_length=400, center=False
    )
    filters = librosa.filters.mel(
        sr=16_000, n_fft=512, n_mels=64, fmin=125, fmax=7500, htk=True, norm=None
    )
    expected = np.log(filters @ np.abs(spectra) + 0.001).T
    # librosa's filters are triangular in Hz, and YAMNet's in mels.
    assert compute_log_mel(wave[None])[0] == pytest.approx(expected, abs=0.03)


def test_the_converted_network_agrees_with_litert(network):
    embedding, logits = np.split(network.predict(compute_log_mel(CHORD[None]))[0], [EMBEDDING_SIZE])
    top_logits = {index: logits[index] for index in np.argsort(-logits)[:6].tolist()}
    assert top_logits == pytest.approx(REFERENCE_LOGITS, abs=0.3)
    actual = {index: embedding[index] for index in REFERENCE_EMBEDDING}
    assert actual == pytest.approx(REFERENCE_EMBEDDING, abs=0.05)


@pytest.mark.parametrize("gain", [1, 0.01])
@pytest.mark.parametrize(
    ("samples", "expected_tags"),
    [
        (CHORD, {"music", "piano"}),
        (NOISE, {"white noise"}),
        (WHISTLE, {"whistling"}),
        (synthesize_windows("techno"), {"music", "drum machine"}),
        (synthesize_windows("chiptune"), {"music", "video game"}),
    ],
)
def test_known_sounds_get_their_tags_at_any_gain(network, samples, expected_tags, gain):
    windows = np.float32(gain * samples).reshape(-1, PATCH_SAMPLES)
    probabilities = Yamnet().embed(windows, network)[:, EMBEDDING_SIZE:].mean(axis=0)
    assert expected_tags <= {Yamnet.tags[index] for index in np.argsort(-probabilities)[:3]}


def test_a_damaged_file_is_rejected(tmp_path):
    (tmp_path / "model").write_bytes(b"TFL3")
    with pytest.raises(ValueError, match="is damaged; run `timbreld fetch`"):
        Yamnet().load(tmp_path / "model")


def test_onnx_runtime_creates_no_telemetry_files(tmp_path):
    script = """from timbrel_plugins.onnx_graph import INPUT, GraphBuilder
(graph := GraphBuilder()).build((1,), graph.add_node("Relu", INPUT))"""
    environment = {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    assert not list(tmp_path.iterdir())
