"""The two musicnn models of Pons and Serra (2019), as embeddings with tag outputs."""

from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from timbrel.api import Count, Embedding, Floats, Register, hookimpl
from timbrel_plugins.musicnn import release
from timbrel_plugins.musicnn.spectrogram import PATCH_SAMPLES, SAMPLE_RATE, compute_log_mel

if TYPE_CHECKING:
    from timbrel_plugins.onnx_graph import Network

# In the order of each model's outputs. Outputs that mean the same have one name. MTT's `loud` and
# `quiet` describe a playing style, so they are renamed: those words mean the measured level.
_MSD_TAGS = """rock, pop, alternative, indie, electronic, female vocal, dance, 00s,
alternative rock, jazz, beautiful, metal, chillout, male vocal, classic rock, soul, indie rock,
mellow, electronica, 80s, folk, 90s, chillout, instrumental, punk, oldies, blues, hard rock,
ambient, acoustic, experimental, female vocal, guitar, hip-hop, 70s, party, country, easy listening,
sexy, catchy, funk, electro, heavy metal, progressive rock, 60s, rnb, indie pop, sad,
house, happy"""
_MTT_TAGS = """guitar, classical, slow, techno, strings, drums, electronic, rock, fast, piano,
ambient, beat, violin, vocal, synth, female vocal, indian, opera, male vocal, vocal, vocal,
instrumental, harpsichord, intense, gentle, flute, female vocal, male vocal, instrumental, pop,
soft, sitar, solo, male vocal, classical, choir, vocal, new age, dance, male vocal, female vocal,
beat, harp, cello, instrumental, weird, country, metal, female vocal, choir"""
_RECTIFIED_WEIGHT = 3


class Musicnn(Embedding, frozen=True):
    """The 200 outputs of the last hidden layer before its ReLU, and 50 tags."""

    sample_rate = SAMPLE_RATE
    seconds = PATCH_SAMPLES / SAMPLE_RATE
    weights_name = "musicnn"
    weights_purpose = "genres, moods and decades without labels, and much better similarity"
    checkpoint_name: ClassVar[str]
    target_rms: ClassVar[float]
    """The RMS at which music has the mean spectrogram of the model's training data."""

    def weights_file(self) -> Path:
        return release.WHEEL.path

    def fetch(self, source: Path | None) -> None:
        release.WHEEL.install(source)

    def load(self, file: Path | None) -> Network:
        # Imported lazily, so that listing plugins does not load ONNX Runtime.
        from timbrel_plugins.musicnn.network import build_network

        return build_network(release.read_checkpoint(file, self.checkpoint_name))

    def embed(self, waves: Floats, weights: Network) -> Floats:
        gains = self.target_rms / (waves.std(axis=1, keepdims=True) + 1e-9)
        return weights.predict(compute_log_mel(waves * gains))


class MillionSong(Musicnn, frozen=True):
    """Trained on the Million Song Dataset: genres, moods and decades.

    The hidden layer's outputs after its ReLU follow those before it. They have a higher weight,
    because their mean over patches separates genres better.
    """

    name = "musicnn-msd"
    checkpoint_name = "MSD"
    output_size = 2 * release.HIDDEN_SIZE
    target_rms = 0.16
    tags = tuple(tag.strip() for tag in _MSD_TAGS.split(","))
    windows: Count = 8

    def embed(self, waves: Floats, weights: Network) -> Floats:
        hidden, tags = np.split(super().embed(waves, weights), [-len(self.tags)], axis=1)
        return np.hstack([hidden, _RECTIFIED_WEIGHT * np.maximum(hidden, 0), tags])


class MagnaTagATune(Musicnn, frozen=True):
    """Trained on MagnaTagATune: instruments, voices and classical music."""

    name = "musicnn-mtt"
    checkpoint_name = "MTT"
    output_size = release.HIDDEN_SIZE
    target_rms = 0.07
    tags = tuple(tag.strip() for tag in _MTT_TAGS.split(","))
    windows: Count = 4


@hookimpl
def register_plugins(register: Register) -> None:
    """Register both models."""
    register(MillionSong)
    register(MagnaTagATune)
