"""YAMNet, Google's classifier of AudioSet (Apache 2.0 license), as an embedding with tags."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from timbrel.api import Count, Embedding, Floats, Register, hookimpl
from timbrel_plugins.weights_files import WeightsFile, download_url
from timbrel_plugins.yamnet.classes import TAG_BY_CLASS_INDEX
from timbrel_plugins.yamnet.spectrogram import PATCH_SAMPLES, SAMPLE_RATE, compute_log_mel

if TYPE_CHECKING:
    from timbrel_plugins.onnx_graph import Network

_URL = (
    "https://raw.githubusercontent.com/google-coral/coralmicro/"
    "c9f665b0a8b973d35cb9d383b3e92e9f14b4dd72/models/yamnet_spectra_in.tflite"
)
MODEL_FILE = WeightsFile(
    "yamnet_spectra_in.tflite",
    "0a266465c46718f3fcc4137366be82882a8c93bfcc4f0278581a11d11dddcdf9",
    partial(download_url, _URL),
)
EMBEDDING_SIZE = 1024
_TARGET_RMS = 0.1
_TEMPERATURE = 2
"""Divides the logits. Otherwise 40% of the probabilities are below the smallest that is stored."""


class Yamnet(Embedding, frozen=True):
    """The 1,024 outputs of the last hidden layer, and tags for instruments, genres and moods."""

    name = "yamnet"
    sample_rate = SAMPLE_RATE
    seconds = PATCH_SAMPLES / SAMPLE_RATE
    tags = tuple(TAG_BY_CLASS_INDEX.values())
    output_size = EMBEDDING_SIZE
    weights_purpose = "more instruments, genres and moods, and a second check of speech and noise"
    windows: Count = 16

    def weights_file(self) -> Path:
        return MODEL_FILE.path

    def fetch(self, source: Path | None) -> None:
        MODEL_FILE.install(source)

    def load(self, file: Path | None) -> Network:
        # Imported lazily, so that listing plugins does not load ONNX Runtime.
        from timbrel_plugins.yamnet.network import build_network

        return build_network(MODEL_FILE.read(file))

    def embed(self, waves: Floats, weights: Network) -> Floats:
        from scipy.special import expit

        gains = _TARGET_RMS / (waves.std(axis=1, keepdims=True) + 1e-9)
        outputs = weights.predict(compute_log_mel(waves * gains))
        embedding, logits = np.split(outputs, [EMBEDDING_SIZE], axis=1)
        probabilities = expit(logits[:, list(TAG_BY_CLASS_INDEX)] / _TEMPERATURE)
        return np.hstack([embedding, probabilities])


@hookimpl
def register_plugins(register: Register) -> None:
    """Register the model."""
    register(Yamnet)
