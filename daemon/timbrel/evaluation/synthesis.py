"""A small synthesizer of test music, for the demo, the plugin checks and the tests."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

import av
import numpy as np

from timbrel.common.arrays import Floats

SYNTHESIS_RATE = 22_050
_CODECS = {".mp3": "libmp3lame", ".m4a": "aac", ".opus": "libopus", ".wma": "wmav2"}
_CODECS |= {".flac": "flac", ".wav": "pcm_s16le", ".aiff": "pcm_s16be", ".wv": "wavpack"}
_TRACKS_PER_STYLE, _LABELED_TRACKS_PER_STYLE = 6, 3
_PENTATONIC = np.array([0, 3, 5, 7, 10, 12, 15])


class _Score:
    """A sample buffer to which notes are added, with a seeded key, tempo and timbre."""

    def __init__(self, seed: int, seconds: float, tempo: float) -> None:
        self.rng = np.random.default_rng(seed)
        self.samples = np.zeros(round(seconds * SYNTHESIS_RATE))
        self.beat_seconds = 60 / (tempo * self.rng.uniform(0.92, 1.08))
        self._root_hertz = 110 * 2 ** (self.rng.uniform(0, 7) / 12)
        self._damping = self.rng.uniform(0.8, 1.25)

    def get_onsets(self, beats: float, first_beat: float = 0.0) -> list[float]:
        """Return the times in seconds of every `beats` beats, starting at `first_beat`."""
        return list(
            np.arange(
                first_beat * self.beat_seconds,
                len(self.samples) / SYNTHESIS_RATE,
                beats * self.beat_seconds,
            )
        )

    def add_note(
        self,
        onset: float,
        beats: float,
        octave: int,
        partials: Floats,
        decay: float,
        attack: float = 0.003,
    ) -> None:
        pitch = self._root_hertz * 2 ** (octave + self.rng.choice(_PENTATONIC) / 12)
        time = np.arange(round(beats * self.beat_seconds * SYNTHESIS_RATE)) / SYNTHESIS_RATE
        levels = partials[: int(SYNTHESIS_RATE / 2 / pitch)] ** self._damping
        cycle = np.fft.irfft(np.append(0, -1j * levels), 1024) * 512
        wave = cycle[(time * pitch * 1024).astype(int) % 1024]
        ramp = np.minimum(time, time[::-1]) / attack
        self._mix_in(onset, wave * np.exp(-decay * time) * np.minimum(ramp, 1))

    def add_drum_hit(self, onset: float, pitch: float, noise_level: float, decay: float) -> None:
        time = np.arange(SYNTHESIS_RATE // 4) / SYNTHESIS_RATE
        body = np.sin(2 * np.pi * pitch * (time + 0.03 * (1 - np.exp(-40 * time))))
        noise = np.diff(self.rng.normal(0, noise_level, len(time) + 1))
        self._mix_in(onset, (2 * body + noise) * np.exp(-decay * self._damping * time))

    def _mix_in(self, onset: float, samples: Floats) -> None:
        target = self.samples[round(onset * SYNTHESIS_RATE) :][: len(samples)]
        target += samples[: len(target)]


def _compose_ambient(score: _Score) -> None:
    for onset in score.get_onsets(1):
        score.add_note(
            onset, 4, int(score.rng.integers(2)), 1 / np.arange(1, 6) ** 2, 0, attack=1.5
        )


def _compose_piano(score: _Score) -> None:
    for onset in score.get_onsets(0.5):
        score.add_note(onset, 2, int(score.rng.integers(3)), 1 / np.arange(1, 12) ** 1.7, 4)


def _compose_techno(score: _Score) -> None:
    for onset in score.get_onsets(1):
        score.add_drum_hit(onset, 50, 0, 12)
    for onset in score.get_onsets(1, first_beat=0.5):
        score.add_drum_hit(onset, 0, 0.5, 60)
        score.add_note(onset, 0.4, -1, 0.7 / np.arange(1, 20), 8)


def _compose_metal(score: _Score) -> None:
    for onset in score.get_onsets(0.5) * 2:
        score.add_note(onset, 0.5, 0, 1 / np.arange(1, 40), 1)
    score.samples = np.tanh(6 * score.samples)
    for index, onset in enumerate(score.get_onsets(1)):
        score.add_drum_hit(onset, 180 if index % 2 else 60, 0.8 if index % 2 else 0.2, 18)


def _compose_chiptune(score: _Score) -> None:
    square = np.arange(1, 30) % 2 / np.arange(1, 30)
    for onset in score.get_onsets(0.25):
        score.add_note(onset, 0.2, 2, square, 0)
    for onset in score.get_onsets(1):
        score.add_note(onset, 0.8, 0, square**2, 0)


_COMPOSERS_AND_TEMPOS: Mapping[str, tuple[Callable[[_Score], None], float]] = {
    "ambient": (_compose_ambient, 60),
    "piano": (_compose_piano, 84),
    "techno": (_compose_techno, 128),
    "metal": (_compose_metal, 170),
    "chiptune": (_compose_chiptune, 140),
}
STYLES = tuple(_COMPOSERS_AND_TEMPOS)


def synthesize_track(style: str, seed: int, seconds: float = 12.0) -> Floats:
    """Return (samples,) audio at `SYNTHESIS_RATE`, determined by `style` and `seed`."""
    compose_style, tempo = _COMPOSERS_AND_TEMPOS[style]
    score = _Score(seed, seconds, tempo)
    compose_style(score)
    return np.asarray(0.7 * score.samples / np.abs(score.samples).max(), np.float32)


def write_audio(
    path: Path,
    samples: Floats,
    tags: Mapping[str, str] | None = None,
    *,
    rate: int = 44_100,
    codec: str | None = None,
    bit_rate: int = 96_000,
) -> Path:
    """Encode (samples,) or (channels, samples) audio at `SYNTHESIS_RATE`, and return `path`.

    The suffix of `path` selects the container and the default `codec`. The file has sample rate
    `rate`.
    """
    channels = np.ascontiguousarray(np.atleast_2d(samples), np.float32)
    layout = {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1"}[len(channels)]
    codec = codec or _CODECS[path.suffix]
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(f"file:{os.fspath(path)}", "w") as container:
        container.metadata.update(tags or {})
        # At a constant bit rate, LAME buffers more frames than FFmpeg's flush has room for.
        options = {"abr": "1"} if codec == "libmp3lame" else {}
        rate = 48_000 if codec == "libopus" else rate
        stream = container.add_stream(codec, rate, options, layout=layout)
        assert isinstance(stream, av.AudioStream)
        stream.cctx.bit_rate = bit_rate
        for start in range(0, channels.shape[1], 4096):
            chunk = np.ascontiguousarray(channels[:, start : start + 4096])
            frame = av.AudioFrame.from_ndarray(chunk, "fltp", layout)
            frame.sample_rate, frame.pts = SYNTHESIS_RATE, start
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def write_library(directory: Path) -> list[Path]:
    """Write six tracks of each style under `directory`. The first three have a genre tag."""
    suffixes = (".flac", ".mp3", ".m4a")
    return [
        write_audio(
            directory / style / f"{style}-{index + 1}{suffixes[index % len(suffixes)]}",
            synthesize_track(style, seed=100 * style_index + index),
            {
                "artist": f"{style.title()} Generator {index // 2 + 1}",
                "album": f"{style.title()} Studies",
                "title": f"{style.title()} No. {index + 1}",
            }
            | ({"genre": style.title()} if index < _LABELED_TRACKS_PER_STYLE else {}),
        )
        for style_index, style in enumerate(STYLES)
        for index in range(_TRACKS_PER_STYLE)
    ]
