"""Finds a track's cover art: embedded in its file, or else an image in its directory."""

import os
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import NamedTuple

import av
from av.stream import Disposition

from timbrel.common.containers import open_container

# Only raster formats, since an SVG file can contain a script.
_MEDIA_TYPE_BY_CODEC = {
    "mjpeg": "image/jpeg",
    "png": "image/png",
    "webp": "image/webp",
    "gif": "image/gif",
}
_MEDIA_TYPE_BY_EXTENSION = {
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".png": "image/png",
    ".webp": "image/webp",
}
_FILE_STEMS = ("cover", "folder", "front", "album", "albumart")
_MAX_IMAGE_BYTES = 32 * 2**20


class Cover(NamedTuple):
    """An encoded image and its media type."""

    data: bytes
    media_type: str


def find_cover(path: str) -> Cover | None:
    """Return the cover art of the music file at `path`, if it has any."""
    return _read_embedded_cover(path) or _read_directory_cover(Path(path).parent)


def _read_embedded_cover(path: str) -> Cover | None:
    with suppress(av.FFmpegError), open_container(path) as container:
        pictures = [
            stream
            for stream in container.streams.video
            if stream.disposition & Disposition.attached_pic
            and stream.codec_context is not None
            and stream.codec_context.name in _MEDIA_TYPE_BY_CODEC
        ]
        if pictures:
            front = max(
                pictures, key=lambda stream: stream.metadata.get("comment") == "Cover (front)"
            )
            media_type = _MEDIA_TYPE_BY_CODEC[front.codec_context.name]
            return Cover(bytes(next(container.demux(front))), media_type)
    return None


def _read_directory_cover(directory: Path) -> Cover | None:
    with suppress(OSError):
        paths_by_name = {name.lower(): directory / name for name in os.listdir(directory)}
        for stem, extension in product(_FILE_STEMS, _MEDIA_TYPE_BY_EXTENSION):
            path = paths_by_name.get(stem + extension)
            if path and path.is_file() and path.stat().st_size <= _MAX_IMAGE_BYTES:
                return Cover(path.read_bytes(), _MEDIA_TYPE_BY_EXTENSION[extension])
    return None
