"""Transcodes a track to a WAV file while it is read.

Each byte offset of PCM maps to a time, so any range can be produced without the preceding ones.
A browser therefore seeks in it as in any file, and nothing is stored.
"""

import struct
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import chain, groupby, repeat

import av

from timbrel.common.containers import open_container

_HEADER = struct.Struct("<4sI4s4sIHHIIHH4sI")
_BYTES_PER_SAMPLE = 4  # two channels of 16 bits
_MAX_DATA_BYTES = 2**32 - 2**10
_MAX_SAMPLE_RATE = 48_000
_CHUNK_BYTES = 2**17
_PREROLL_SECONDS = 0.5  # a lossy decoder's first frames after a seek are incomplete


class UndecodableError(Exception):
    """The file has no audio stream that FFmpeg can decode."""


class WavTranscoder:
    """A virtual WAV file of `size` bytes. Read one range from it, and then close it."""

    def __init__(self, path: str, start: float, duration: float) -> None:
        """Cover `duration` seconds of the file at `path`, from `start` seconds."""
        self._path, self._start = path, start
        self._open_stream()
        with closing(self):
            first_frame = next(self._decode_frames(), None)
        if first_frame is None:
            raise UndecodableError
        # WAV counts bytes in 32 bits, so audio of over six hours gets a lower sample rate.
        max_rate_for_duration = int(_MAX_DATA_BYTES / _BYTES_PER_SAMPLE / max(duration, 1))
        self._sample_rate = min(first_frame.sample_rate, _MAX_SAMPLE_RATE, max_rate_for_duration)
        self._first_timestamp = first_frame.time or 0.0
        self.size = _HEADER.size + self._convert_to_bytes(duration)

    def read_range(self, start: int, stop: int) -> Iterator[bytes]:
        """Yield the bytes from offset `start` up to `stop`, with silence for missing audio."""
        remaining_bytes = stop - start
        pcm = self._read_pcm(max(0, start - _HEADER.size))
        for chunk in chain([self._pack_header()[start:]], pcm, repeat(bytes(_CHUNK_BYTES))):
            yield chunk[:remaining_bytes]
            if (remaining_bytes := remaining_bytes - len(chunk)) <= 0:
                return

    def close(self) -> None:
        """Close the source file."""
        self._container.close()

    def _open_stream(self) -> None:
        try:
            self._container = open_container(self._path)
        except av.FFmpegError:
            raise UndecodableError from None
        stream = self._container.streams.best("audio")
        if not isinstance(stream, av.AudioStream) or stream.codec_context is None:
            self.close()
            raise UndecodableError
        self._stream = stream

    def _convert_to_bytes(self, seconds: float) -> int:
        return _BYTES_PER_SAMPLE * round(seconds * self._sample_rate)

    def _pack_header(self) -> bytes:
        format_chunk = (
            16,
            1,
            2,
            self._sample_rate,
            self._convert_to_bytes(1),
            _BYTES_PER_SAMPLE,
            16,
        )
        data_size = self.size - _HEADER.size
        return _HEADER.pack(
            b"RIFF", self.size - 8, b"WAVE", b"fmt ", *format_chunk, b"data", data_size
        )

    def _read_pcm(self, offset: int) -> Iterator[bytes]:
        """Yield PCM from the byte `offset` in the track to the end of the source file."""
        offset += self._convert_to_bytes(self._start)
        try:
            seconds, frames = self._seek_before(offset / self._convert_to_bytes(1))
        except UndecodableError:  # the file has changed since `size` was sent
            return
        bytes_to_skip = offset - self._convert_to_bytes(seconds)
        chunk = bytearray()
        for frame in self._resample_frames(frames):
            pcm = bytes(frame.planes[0])[: _BYTES_PER_SAMPLE * frame.samples]
            chunk += pcm[bytes_to_skip:]
            bytes_to_skip = max(0, bytes_to_skip - len(pcm))
            if len(chunk) >= _CHUNK_BYTES:
                yield bytes(chunk)
                chunk.clear()
        yield bytes(chunk)

    def _seek_before(self, seconds: float) -> tuple[float, Iterator[av.AudioFrame]]:
        """Return a time in the source no later than `seconds`, and the frames from that time."""
        preroll = _PREROLL_SECONDS
        while seconds > preroll:
            self._open_stream()
            target = (self._first_timestamp + seconds - preroll) / (self._stream.time_base or 1)
            try:
                self._container.seek(int(target), stream=self._stream)
            except av.FFmpegError:
                preroll = seconds
            else:
                frames = self._decode_frames()
                frame = next(frames, None)
                if (
                    frame
                    and frame.time is not None
                    and frame.time - self._first_timestamp <= seconds
                ):
                    return frame.time - self._first_timestamp, chain([frame], frames)
                preroll *= 8  # some demuxers seek past the target
            self.close()
        self._open_stream()
        return 0.0, self._decode_frames()

    def _decode_frames(self) -> Iterator[av.AudioFrame]:
        """Yield frames from the current position, skipping corrupt packets."""
        with suppress(av.FFmpegError, IndexError):  # IndexError: a stream that starts mid-file
            for packet in self._container.demux(self._stream):
                with suppress(av.FFmpegError):
                    yield from packet.decode()

    def _resample_frames(self, frames: Iterator[av.AudioFrame]) -> Iterator[av.AudioFrame]:
        """Yield 16-bit stereo frames. A resampler accepts only one input format."""
        for _, uniform_frames in groupby(
            frames, lambda frame: (frame.format.name, frame.layout.name, frame.sample_rate)
        ):
            resampler = av.AudioResampler("s16", "stereo", self._sample_rate)
            for frame in uniform_frames:
                frame.pts = None
                yield from resampler.resample(frame)
            yield from resampler.resample(None)
