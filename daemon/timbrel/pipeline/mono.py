"""Downmixing a decoder's channels to mono, and resampling them."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import numpy as np

from timbrel.api import SAMPLE_RATE, Audio, Floats

_MIN_DOWNMIX_ENERGY_RATIO = 1e-2
"""A downmix with less than this fraction of the first channel's energy has phase cancellation."""
_PROBE_STEP = 17
_MAX_AMPLITUDE = 1e6
# Flat to 8 kHz, with aliases 50 dB down there, in two thirds of the default's time.
_RESAMPLER_OPTIONS = {"filter_size": "16", "kaiser_beta": "5"}


def convert_to_mono(chunks: Iterable[Audio], target_rate: int = SAMPLE_RATE) -> Iterator[Floats]:
    """Yield `chunks` as (samples,) arrays at `target_rate`. Their rate and layout may vary."""
    for rate, run in groupby(chunks, key=lambda audio: audio.rate):
        mono_chunks = (_downmix_channels(audio) for audio in run if len(audio.channels[0]))
        yield from (
            mono_chunks if rate == target_rate else _resample_chunks(mono_chunks, rate, target_rate)
        )


def _downmix_channels(audio: Audio) -> Floats:
    """Return the mean of the channels of `audio`, with full scale at 1 and finite samples."""
    first_channel, *other_channels = audio.channels
    with np.errstate(all="ignore"):
        mono = np.add(first_channel, other_channels[0] if other_channels else 0, dtype=np.float32)
        for channel in other_channels[1:]:
            mono += channel
        energy, probe = mono @ mono, first_channel[::_PROBE_STEP].astype(np.float32)
        scale = 1 / len(audio.channels)
        if energy < _MIN_DOWNMIX_ENERGY_RATIO * _PROBE_STEP * (probe @ probe) and other_channels:
            mono, scale = first_channel.astype(np.float32), 1.0
        if first_channel.dtype.kind == "i":
            scale /= -np.iinfo(first_channel.dtype).min
        mono *= np.float32(scale)
        if not energy * scale**2 < _MAX_AMPLITUDE**2:
            mono = np.nan_to_num(mono, nan=0, posinf=0, neginf=0).clip(
                -_MAX_AMPLITUDE, _MAX_AMPLITUDE
            )
    return np.asarray(mono)


def _resample_chunks(
    chunks: Iterable[Floats], source_rate: int, target_rate: int
) -> Iterator[Floats]:
    import av  # imported lazily, since only workers need it

    options = _RESAMPLER_OPTIONS if target_rate == SAMPLE_RATE else {}
    resampler = av.AudioResampler("fltp", "mono", target_rate, options=options, threads=1)
    for chunk in chunks:
        frame = av.AudioFrame("fltp", "mono", len(chunk))
        frame.sample_rate = source_rate
        _get_frame_samples(frame)[:] = chunk
        yield from map(_get_frame_samples, resampler.resample(frame))
    yield from map(_get_frame_samples, resampler.resample(None))


def _get_frame_samples(frame: Any) -> Floats:
    return np.frombuffer(frame.planes[0], np.float32, frame.samples)
