"""Running extractors over a track's audio, with one shared decode and STFT."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from timbrel.api import FRAME_RATE, SAMPLE_RATE, Audio
from timbrel.common.errors import UnreadableError
from timbrel.pipeline.excerpts import Window
from timbrel.pipeline.extractors import Extractor, ExtractorResult
from timbrel.pipeline.framing import BLOCK_FRAMES, iter_blocks
from timbrel.pipeline.mono import convert_to_mono

_MIN_FRAMES = 19
"""The number of frames in one second of audio, minus one for codec padding."""


class NoSoundError(UnreadableError):
    """The audio contains too little sound to analyze."""


class AudioSegment(NamedTuple):
    """Contiguous audio: a whole track, or one excerpt."""

    chunks: Iterable[Audio]
    window: Window = Window(0.0, np.inf)
    is_framed: bool = True
    """False if the segment is decoded only for the extractor windows that it contains."""
    min_sound_seconds: float = 0.0
    """The minimum duration of non-silent audio in a framed segment."""


def run_extractors(
    extractors: Sequence[Extractor],
    segments: Iterable[AudioSegment],
    block_frames: int = BLOCK_FRAMES,
) -> list[ExtractorResult]:
    """Return the result of each of `extractors` for `segments`, in bounded memory."""
    block_readers = [extractor for extractor in extractors if extractor.reads_blocks]
    # Keyed by whether a window needs the file's rate. The others reuse the resampled audio.
    window_chunks: dict[bool, dict[Window, list[Audio]]] = {False: {}, True: {}}
    for extractor in extractors:
        window_chunks[extractor.sample_rate > SAMPLE_RATE] |= {
            window: [] for window in extractor.windows
        }
    frame_count = 0
    for segment in segments:
        chunks = _capture_windows(segment.chunks, segment.window, window_chunks[True])
        chunks = (Audio([samples], SAMPLE_RATE) for samples in convert_to_mono(chunks))
        mono_chunks = (
            audio.channels[0]
            for audio in _capture_windows(chunks, segment.window, window_chunks[False])
        )
        previous_frame_count = frame_count
        for block in (
            iter_blocks(mono_chunks, block_frames) if block_readers and segment.is_framed else ()
        ):
            frame_count += len(block.waves)
            for extractor in block_readers:
                extractor.push_block(block)
        for _ in mono_chunks:
            pass
        if (
            block_readers
            and frame_count - previous_frame_count < segment.min_sound_seconds * FRAME_RATE
        ):
            raise NoSoundError("an excerpt is silent")
        for extractor in block_readers:
            extractor.mark_discontinuity()
    if block_readers and frame_count < _MIN_FRAMES:
        raise NoSoundError("less than one second of sound" if frame_count else "silent")
    return [
        _finish_extractor(extractor, window_chunks[extractor.sample_rate > SAMPLE_RATE])
        for extractor in extractors
    ]


def _finish_extractor(
    extractor: Extractor, window_chunks: dict[Window, list[Audio]]
) -> ExtractorResult:
    resampled = (
        (window, list(convert_to_mono(window_chunks[window], extractor.sample_rate)))
        for window in extractor.windows
    )
    return extractor.compute_result(
        [(window, np.concatenate(chunks)) for window, chunks in resampled if chunks]
    )


def _capture_windows(
    chunks: Iterable[Audio], segment_window: Window, window_chunks: dict[Window, list[Audio]]
) -> Iterator[Audio]:
    """Yield `chunks` unchanged, and copy samples into the empty lists of `window_chunks`.

    Only the windows that `segment_window` contains are filled.
    """
    pending = [
        (window, captured)
        for window, captured in window_chunks.items()
        if not captured and segment_window.contains(window)
    ]
    position = segment_window.start
    for audio in chunks:
        sample_count = len(audio.channels[0])
        for (start, seconds), captured in pending:
            start_index = round((start - position) * audio.rate)
            stop_index = start_index + round(seconds * audio.rate)
            if start_index < sample_count and stop_index > 0:
                channels = [
                    channel[max(0, start_index) : stop_index].copy() for channel in audio.channels
                ]
                captured.append(Audio(channels, audio.rate))
        position += sample_count / audio.rate
        yield audio
