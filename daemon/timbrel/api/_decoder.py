"""Decoders turn files into samples."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from timbrel.api._plugin import Plugin

_SKETCH_SECONDS = 5.0


class Audio(NamedTuple):
    """A few seconds of samples, at the file's own rate. Timbrel mixes and resamples them."""

    channels: Sequence[NDArray[Any]]
    """One 1-D array for each channel: floats, or signed integers that span their type."""
    rate: int


class Source:
    """An open audio file. Subclasses need only implement `read`.

    Methods raise `UnreadableError` for an invalid file, and `OSError` for an I/O or system error.
    """

    tags: Mapping[str, str | Sequence[str]] = {}
    """By lower-case Vorbis comment name. Several values are listed, or joined by ";"."""
    track_starts: Sequence[float] = ()
    """The seconds at which tracks begin, if the file's metadata lists several."""
    is_video: bool = False
    duration: float | None = None
    """The length in seconds according to the file's header."""
    codec: str | None = None
    """A short lower-case name, such as "flac", "mp3" or "pcm"."""
    bit_rate: int | None = None
    """The mean bits per second of the audio, without tags and cover art."""
    lossless: bool | None = None
    """Whether the codec preserves every sample."""

    def read(self, start: float = 0.0, stop: float | None = None) -> Iterator[Audio]:
        """Yield the audio from `start` to `stop` seconds. This may be called more than once."""
        raise NotImplementedError

    def excerpt(self, start: float, seconds: float) -> Iterator[Audio]:
        """Yield `seconds` of audio from about `start`. Seeking may be inexact, for speed."""
        return self.read(start, start + seconds)

    def sketch(self) -> bytes:
        """Return a cheap hash, which is equal for equal audio whatever the file's tags."""
        return _hash_samples(self.read(0.0, _SKETCH_SECONDS))

    def digest(self) -> bytes:
        """Return a hash of all the audio, which distinguishes files with the same `sketch`."""
        return _hash_samples(self.read())

    def close(self) -> None:
        """Release the file."""


class Decoder(Plugin, frozen=True):
    """Opens files. Decoders are tried in order of `priority` until one accepts the file."""

    kind: ClassVar[str] = "decoder"
    priority: ClassVar[int] = 0
    """Higher goes first. The built-in decoders have 100 and 50."""

    def open(self, path: bytes) -> Source:
        """Open the regular file at `path`, or decline it by raising `UnreadableError`."""
        raise NotImplementedError


def _hash_samples(chunks: Iterable[Audio]) -> bytes:
    hasher = xxhash.xxh3_128()
    for audio in chunks:
        hasher.update(np.stack(audio.channels, axis=1).tobytes())
    return hasher.digest()
