"""The jobs that identify a file without analyzing it: its metadata, tracks and audio hashes."""

import math
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress

from timbrel.api import Source
from timbrel.common.encoding import decode_text
from timbrel.common.errors import UnreadableError
from timbrel.common.file_paths import is_cue_sheet
from timbrel.common.file_version import FileVersion, InodeInfo
from timbrel.formats.cue_sheets import (
    MAX_SHEET_BYTES,
    CueTrack,
    fits_duration,
    parse_cue_sheet,
    select_tracks_for_file,
)
from timbrel.formats.probe_result import AudioEncoding, ProbeResult, TrackSpan
from timbrel.formats.track_description import Metadata, parse_metadata
from timbrel.scanning.file_filters import has_audio_extension
from timbrel.workers.worker_context import WorkerContext, require_unchanged

_MAX_SHEETS = 50
_PER_TRACK_FIELDS = frozenset(
    {"title", "artists", "tracknumber", "track", "bpm", "tempo", "initialkey", "initial_key", "key"}
    | {"rating", "fmpsrating", "fmps_rating", "playcount", "fmpsplaycount", "fmps_playcount"}
)
"""The metadata fields that the tracks of a divided file do not inherit."""


class VideoError(UnreadableError):
    """The file has audio, but is a video."""


def probe_file(
    context: WorkerContext, file: FileVersion, has_cue_sheets: bool, allow_videos: bool = False
) -> ProbeResult:
    """Read the tracks of `file`. `has_cue_sheets` is whether its directory has CUE sheets."""
    with require_unchanged(file) as stat_result, context.open_file(file.path) as audio_file:
        if audio_file.source.is_video and not allow_videos:
            raise VideoError("a video; set `videos = true` to index its sound")
        metadata, claimed = audio_file.read_metadata(), audio_file.source.duration
        encoding = audio_file.guard.call(audio_file.decoder, _read_encoding, audio_file.source)
        duration = claimed if claimed and 0 < claimed < math.inf else None
        spans = [TrackSpan(0.0, None, duration, parse_metadata(metadata))]
        chapters = [CueTrack(start=start) for start in audio_file.source.track_starts]
        for tracks in (*_read_cue_sheets(file.path, metadata, has_cue_sheets), chapters):
            if (
                fits_duration(tracks, duration)
                and len(track_spans := _build_spans(tracks, metadata, duration)) > 1
            ):
                spans = track_spans
                break
        return ProbeResult(
            InodeInfo.from_stat(stat_result),
            audio_file.compute_partial_hash(),
            # No analysis decodes a divided file to its end, so its content hash is computed now.
            audio_file.compute_content_hash() if len(spans) > 1 else None,
            spans,
            encoding,
        )


def compute_content_hash(context: WorkerContext, file: FileVersion) -> bytes:
    """Hash all the audio of `file`."""
    with require_unchanged(file), context.open_file(file.path) as audio_file:
        return audio_file.compute_content_hash()


def hash_file_prefix(context: WorkerContext, file: FileVersion, size: int) -> tuple[bytes, bytes]:
    """Return the partial hash and the content hash of the first `size` bytes of `file`."""
    with (
        require_unchanged(file),
        open(file.path, "rb") as source,
        tempfile.NamedTemporaryFile() as prefix_file,
    ):
        while chunk := source.read(min(2**20, size - prefix_file.tell())):
            prefix_file.write(chunk)
        prefix_file.flush()
        with context.open_file(os.fsencode(prefix_file.name)) as audio_file:
            return audio_file.compute_partial_hash(), audio_file.compute_content_hash()


def find_moved_from_paths(
    _: WorkerContext, had_inode_by_path: Mapping[bytes, bool], inode: int
) -> set[bytes]:
    """Return the paths that are missing, or that had the number `inode` and now have another."""
    moved_from_paths = set()
    for path, had_inode in had_inode_by_path.items():
        try:
            if InodeInfo.from_stat(os.stat(path)).number != inode and had_inode:
                moved_from_paths.add(path)
        except OSError as error:
            if isinstance(error, FileNotFoundError | NotADirectoryError):
                moved_from_paths.add(path)
    return moved_from_paths


def _read_encoding(source: Source) -> AudioEncoding:
    bit_rate = source.bit_rate
    return AudioEncoding(
        source.codec.lower() if source.codec else None,
        round(bit_rate) if bit_rate and 1 <= bit_rate < 2**31 else None,
        None if source.lossless is None else bool(source.lossless),
    )


def _read_cue_sheets(
    path: bytes, metadata: Metadata, has_cue_sheets: bool
) -> Iterator[list[CueTrack]]:
    """Yield the tracks for `path` from each sheet in its directory, then from its embedded one."""
    if has_cue_sheets:
        with os.scandir(os.path.dirname(path)) as entries:
            files = [entry.path for entry in entries if entry.is_file()]
        stem = os.path.splitext(path)[0].lower() + b"."
        sheets = [file for file in files if is_cue_sheet(os.path.basename(file))]
        is_only_pair = list(filter(has_audio_extension, files)) == [path] and len(sheets) == 1
        sheets.sort(key=lambda sheet: (not sheet.lower().startswith(stem), sheet))
        for sheet in sheets[:_MAX_SHEETS]:
            # An unreadable sheet fails only the probe of the file that it is named after.
            ignored_error = FileNotFoundError if sheet.lower().startswith(stem) else OSError
            with suppress(ignored_error), open(sheet, "rb") as stream:
                yield select_tracks_for_file(
                    parse_cue_sheet(decode_text(stream.read(MAX_SHEET_BYTES))),
                    os.fsdecode(os.path.basename(path)),
                    os.fsdecode(os.path.basename(sheet)),
                    is_only_pair,
                )
    embedded = metadata.get("cuesheet", "")
    yield parse_cue_sheet(
        (embedded if isinstance(embedded, str) else "\n".join(embedded))[:MAX_SHEET_BYTES]
    )


def _build_spans(
    tracks: list[CueTrack], metadata: Metadata, duration: float | None
) -> list[TrackSpan]:
    tags_by_start = {
        track.start: track.tags
        for track in tracks
        if track.start is not None and track.start < (duration or math.inf)
    }
    starts = sorted(tags_by_start)
    inherited = {name: value for name, value in metadata.items() if name not in _PER_TRACK_FIELDS}
    spans = []
    for number, (start, stop) in enumerate(zip(starts, [*starts[1:], None], strict=False), 1):
        end = stop or duration
        tags = {"title": f"Track {number}", "tracknumber": str(number), **tags_by_start[start]}
        spans.append(
            TrackSpan(start, stop, end - start if end else None, parse_metadata(inherited | tags))
        )
    return spans
