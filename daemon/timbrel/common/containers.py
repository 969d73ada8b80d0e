"""Opens a media file with FFmpeg, which may then open no other file, device or URL."""

import os

import av
from av.container import InputContainer

# These demuxers follow references in the file's contents, whatever its extension.
_INDIRECT_FORMATS = frozenset(
    {"avisynth", "concat", "dash", "hls", "image2", "imf", "lavfi", "mlv", "rtp", "rtsp", "sap"}
    | {"sdp", "tty", "vapoursynth", "vobsub"}
)
_ALLOWED_FORMATS = ",".join(
    {name for names in av.formats_available for name in names.split(",")} - _INDIRECT_FORMATS
)


def open_container(path: str | bytes, offset: int = 0) -> InputContainer:
    """Open `path` for reading from the byte `offset`, or raise `av.FFmpegError`."""
    options = {
        "format_whitelist": _ALLOWED_FORMATS,
        "protocol_whitelist": "file",
        "skip_initial_bytes": str(offset),
    }
    return av.open(f"file:{os.fsdecode(path)}", container_options=options)
