"""Decoding with FFmpeg's libraries."""

import math
import mmap
import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import av
import numpy as np
import xxhash
from av.container import Flags
from av.stream import Disposition

from timbrel.api import Audio, Source, UnreadableError
from timbrel_plugins.decoders.codec_info import get_codec_name, is_lossless
from timbrel_plugins.decoders.container import open_container, read_id3_size, read_probe_bytes

if TYPE_CHECKING:
    from timbrel_plugins.decoders.file_tags import FileMetadata

_CHUNK_SAMPLES = 2**16
_SKETCH_BYTES = 2**16
_MAX_DEMUX_FAILURES = 100
_SAMPLE_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}
_PROTECTED_CODECS = frozenset({"drms", "enca", "aavd"})
_OGG_FIRST_PAGE_MARKER = b"OggS\x00\x02"

type Packet = av.Packet[av.AudioStream]


class PyAVSource(Source):
    """A file that is open in FFmpeg."""

    def __init__(self, path: bytes) -> None:
        self._path = path
        self._digest: bytes | None = None
        self._start_offset = 0
        try:
            self._open_stream(0)
        except UnreadableError:
            # FFmpeg skips a leading ID3v2 tag only for formats that are meant to have one.
            if not (id3_size := read_id3_size(path)):
                raise
            self._start_offset = id3_size
            self._open_stream(id3_size)
        container = self._container
        self._ffmpeg_metadata = [self._stream.metadata, container.metadata]
        self._format = container.format.name
        is_picture = (
            video.disposition & Disposition.attached_pic for video in container.streams.video
        )
        self.is_video = not all(is_picture)
        self.codec = get_codec_name(self._stream)
        self.lossless = is_lossless(self._stream, path)
        self._stream_bit_rate = self._stream.codec_context.bit_rate
        self._container_bit_rate = None if self.is_video else container.bit_rate
        if self._format == "flac":  # its CUESHEET block
            self.track_starts = [
                float(chapter["start"] * chapter["time_base"])
                for chapter in container.chapters()
                if chapter["time_base"]
            ]
        if self._stream.duration and self._stream.time_base:
            self.duration = float(self._stream.duration * self._stream.time_base)
        elif self._container.duration:
            self.duration = self._container.duration / av.time_base

    @cached_property
    def _file_metadata(self) -> FileMetadata:
        from timbrel_plugins.decoders.file_tags import read_file_metadata

        return read_file_metadata(self._path)

    @cached_property
    def bit_rate(self) -> int | None:  # type: ignore[override]
        # The container's bit rate includes cover art.
        return self._stream_bit_rate or self._file_metadata.bit_rate or self._container_bit_rate

    @cached_property
    def tags(self) -> dict[str, list[str]]:  # type: ignore[override]
        from timbrel_plugins.decoders.file_tags import convert_ffmpeg_metadata

        file_tags = self._file_metadata.tags
        # mutagen reads only the ID3 chunk of these, which takes precedence over the INFO chunk.
        if file_tags is None or self._format in ("wav", "aiff"):
            return convert_ffmpeg_metadata(self._ffmpeg_metadata) | (file_tags or {})
        return file_tags

    def read(self, start: float = 0.0, stop: float | None = None) -> Iterator[Audio]:
        if start == 0 and stop is None:
            return _slice_audio(self._decode_packets(self._demux_and_hash()), 0.0, math.inf)
        skip_seconds, packets = self._seek_packets(start)
        duration = math.inf if stop is None else stop - start
        return _slice_audio(self._decode_packets(packets), skip_seconds, duration)

    def excerpt(self, start: float, seconds: float) -> Iterator[Audio]:
        # Without this, FFmpeg reads all of an MP3 up to the seek target.
        self._container.flags |= Flags.fast_seek.value
        _, packets = self._seek_packets(start)
        yield from _slice_audio(self._decode_packets(packets), 0.0, seconds)
        start_fraction = start / self.duration if self.duration else 0.0
        if (
            start_fraction > 0.8
            and 0 < self._byte_position < 0.7 * start_fraction * os.path.getsize(self._path)
        ):
            raise UnreadableError("the file goes on past the duration that it claims")

    def sketch(self) -> bytes:
        hasher = xxhash.xxh3_128()
        hashed_bytes, previous = 0, b""
        for packet in self._demux_from_start():
            # Digital silence repeats one packet, which does not identify the recording.
            if (data := bytes(packet)) != previous:
                hasher.update(previous)
                hashed_bytes, previous = hashed_bytes + len(data), data
            if hashed_bytes > _SKETCH_BYTES:
                break
        return hasher.digest()

    def digest(self) -> bytes:
        if self._digest is None:
            for _ in self._demux_and_hash():
                pass
        assert self._digest is not None
        return self._digest

    def close(self) -> None:
        self._container.close()

    def _open_stream(self, offset: int) -> None:
        self._container = open_container(self._path, offset)
        self._byte_position = offset
        self._is_at_start = offset == self._start_offset
        stream = self._container.streams.best("audio")
        if not isinstance(stream, av.AudioStream):
            reason = "no audio stream"
        elif stream.codec_context is None:
            reason = "no decoder for its audio; it may be protected by DRM"
        elif _is_protected(stream):
            reason = "protected by DRM"
        else:
            self._stream = stream
            stream.codec_context.thread_count = 1
            return
        self.close()
        raise UnreadableError(reason)

    def _demux_from_start(self) -> Iterator[Packet]:
        """Return all packets. The file is reopened, because not every format can seek."""
        if not self._is_at_start:
            self.close()
            self._open_stream(self._start_offset)
        return self._demux_packets()

    def _demux_and_hash(self) -> Iterator[Packet]:
        """Yield all packets and cache their digest, so that `digest` needs no second pass."""
        hasher = xxhash.xxh3_128()
        # In these formats a tag at the end of the file may come as part of the last packet.
        may_end_in_tag = self._container.format.name in {"mp3", "aac", "flac"}
        last_packet: Any = b""
        for packet in self._demux_from_start():
            hasher.update(last_packet)
            last_packet = packet
            yield packet
        hasher.update(bytes(last_packet)[:4] if may_end_in_tag else last_packet)
        self._digest = hasher.digest()

    def _demux_packets(self) -> Iterator[Packet]:
        """Yield packets from the current position, skipping corrupt data."""
        self._is_at_start = False
        failure_count = 0
        while failure_count < _MAX_DEMUX_FAILURES:
            packet = None
            try:
                for packet in self._container.demux(self._stream):
                    if packet.size:
                        yield packet
                return
            except av.FFmpegError, IndexError:  # IndexError: a stream that appears midway
                failure_count = failure_count + 1 if packet is None else 0
            finally:
                self._byte_position = (packet is not None and packet.pos) or self._byte_position
            read_probe_bytes(self._path, self._byte_position)
            if (
                self._container.format.name == "ogg"
                and (link_offset := self._find_next_ogg_link()) > 0
            ):
                self.close()
                self._open_stream(link_offset)

    def _find_next_ogg_link(self) -> int:
        """Return the byte offset of a chained Ogg file's next link, or -1.

        FFmpeg stops at a link that has another sample rate or codec.
        """
        with (
            open(self._path, "rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        ):
            return data.find(_OGG_FIRST_PAGE_MARKER, self._byte_position + 1)

    def _seek_packets(self, start: float) -> tuple[float, Iterator[Packet]]:
        """Seek to `start` seconds. Return the seconds left to skip, and the packets."""
        if start == 0:
            return 0.0, self._demux_from_start()
        time_base = self._stream.time_base or 1
        target_pts = (self._stream.start_time or 0) + round(start / time_base)
        try:
            self._container.seek(target_pts, stream=self._stream)
        except av.FFmpegError:
            return start, self._demux_from_start()
        packets = self._demux_packets()
        first_packet = next(packets, None)
        if first_packet is None:
            return 0.0, packets
        if first_packet.pts is None:
            return start, self._demux_from_start()
        return max(0.0, float((target_pts - first_packet.pts) * time_base)), _prepend_packet(
            first_packet, packets
        )

    def _decode_packets(self, packets: Iterable[Packet]) -> Iterator[av.AudioFrame]:
        decoded_count = failed_count = 0
        for packet in packets:
            try:
                yield from packet.decode()
                decoded_count += 1
            except av.FFmpegError:
                failed_count += 1
        if failed_count > 4 * decoded_count:
            raise UnreadableError("its audio is damaged, or protected by DRM")
        try:
            yield from self._stream.codec_context.decode(None)
        except av.FFmpegError:
            return


def _prepend_packet(first: Packet, rest: Iterator[Packet]) -> Iterator[Packet]:
    # Unlike itertools.chain, this closes `rest` as soon as it is dropped.
    yield first
    yield from rest


def _is_protected(stream: av.AudioStream) -> bool:
    try:
        return stream.codec_context.codec_tag in _PROTECTED_CODECS
    except UnicodeDecodeError:  # the tag of a WAV codec is a number
        return False


def _slice_audio(
    frames: Iterable[av.AudioFrame], skip_seconds: float, duration: float
) -> Iterator[Audio]:
    """Yield `duration` seconds of `frames`, after the first `skip_seconds`."""
    for frame in _concatenate_frames(frames, skip_seconds + duration):
        rate = frame.sample_rate
        start = max(0, round(skip_seconds * rate))
        stop = round(min(frame.samples, (skip_seconds + duration) * rate))
        skip_seconds -= frame.samples / rate
        if start < stop:
            yield Audio([channel[start:stop] for channel in _split_channels(frame)], rate)


def _concatenate_frames(frames: Iterable[av.AudioFrame], seconds: float) -> Iterator[av.AudioFrame]:
    """Concatenate the first `seconds` of `frames` into chunks, to reduce per-frame overhead."""
    fifo = av.AudioFifo()
    buffered_samples = chunk_samples = 0
    for frame in frames:
        frame.pts = None
        try:
            fifo.write(frame)
        except ValueError:  # the rate, layout or sample format has changed
            if chunk := fifo.read():
                seconds -= chunk.samples / chunk.sample_rate
                yield chunk
            fifo = av.AudioFifo()
            fifo.write(frame)
            buffered_samples = 0
        if not buffered_samples:
            chunk_samples = math.ceil(min(_CHUNK_SAMPLES, seconds * frame.sample_rate))
        buffered_samples += frame.samples
        if buffered_samples >= chunk_samples and (chunk := fifo.read()):
            seconds -= buffered_samples / chunk.sample_rate
            buffered_samples = 0
            yield chunk
            if seconds <= 0:
                return
    if chunk := fifo.read():
        yield chunk


def _split_channels(frame: av.AudioFrame) -> list[np.ndarray[Any, Any]]:
    """Return one 1-D array of samples for each channel of `frame`."""
    dtype = _SAMPLE_TYPES[frame.format.name.removesuffix("p")]
    buffers: tuple[Any, ...] = frame.planes
    if frame.format.is_planar:
        planes = [np.frombuffer(buffer, dtype, frame.samples) for buffer in buffers]
    else:
        sample_count = frame.samples * frame.layout.nb_channels
        planes = list(np.frombuffer(buffers[0], dtype, sample_count).reshape(frame.samples, -1).T)
    return [(plane ^ 128).view(np.int8) for plane in planes] if dtype == "u1" else planes
