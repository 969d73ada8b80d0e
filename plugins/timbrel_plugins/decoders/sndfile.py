"""Decoding with libsndfile."""

import os
from collections.abc import Iterator

import soundfile

from timbrel.api import Audio, Source, UnreadableError

_CHUNK_SAMPLES = 2**16
_CODEC_BY_SUBTYPE_PREFIX = {"float": "pcm", "double": "pcm", "mpeg": "mp3", "ulaw": "mulaw"}
_LOSSLESS_CODECS = frozenset({"pcm", "flac", "alac", "dwvw", "dpcm"})


class SndfileSource(Source):
    """A file that is open in libsndfile."""

    def __init__(self, path: bytes) -> None:
        # A file object, so that an I/O error is raised as OSError. Given a descriptor,
        # some versions of libsndfile close it when they fail.
        self._binary_file = open(path, "rb")  # noqa: SIM115
        try:
            self._sound_file = soundfile.SoundFile(self._binary_file)
        except (soundfile.LibsndfileError, TypeError) as error:  # TypeError: a .raw extension
            self._binary_file.close()
            raise UnreadableError("not audio, or damaged") from error
        self.tags = self._sound_file.copy_metadata()
        self.duration = self._sound_file.frames / self._sound_file.samplerate
        subtype = self._sound_file.subtype.lower()
        prefix = "adpcm" if "adpcm" in subtype else subtype.partition("_")[0]
        is_flac = self._sound_file.format == "FLAC"
        self.codec = "flac" if is_flac else _CODEC_BY_SUBTYPE_PREFIX.get(prefix, prefix)
        self.lossless = self.codec in _LOSSLESS_CODECS
        self.bit_rate = round(8 * os.path.getsize(path) / self.duration) if self.duration else None

    def read(self, start: float = 0.0, stop: float | None = None) -> Iterator[Audio]:
        rate = self._sound_file.samplerate
        position = round(start * rate)
        end = self._sound_file.frames if stop is None else round(stop * rate)
        try:
            self._sound_file.seek(position)
            while position < end:
                samples = self._sound_file.read(
                    min(_CHUNK_SAMPLES, end - position), "float32", always_2d=True
                )
                if not len(samples):
                    return
                position += len(samples)
                yield Audio(list(samples.T), rate)
        except soundfile.LibsndfileError as error:
            raise UnreadableError(error.error_string) from error

    def close(self) -> None:
        self._sound_file.close()
        self._binary_file.close()
