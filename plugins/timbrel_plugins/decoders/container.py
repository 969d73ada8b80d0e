"""Opens a file with FFmpeg, without letting it open any other file or URL."""

import os
import re

import av
from av.container import InputContainer

from timbrel.api import UnreadableError

# These demuxers open other files, devices or the network, regardless of the file name.
_INDIRECT_FORMATS = frozenset(
    {"avisynth", "concat", "dash", "hls", "image2", "imf", "lavfi", "mlv", "rtp", "rtsp", "sap"}
    | {"sdp", "tty", "vapoursynth", "vobsub"}
)
_FORMAT_WHITELIST = ",".join(
    sorted(set(",".join(av.formats_available).split(",")) - _INDIRECT_FORMATS)
)
_PROBE_BYTES = 2**20
_SIGNATURE_BY_UNSUPPORTED_FORMAT = {
    "tracker module": rb"Extended Module: |IMPM|MTM\x10|MMD[0-3]|OKTASONG|MO3|.{44}SCRM"
    rb"|.{1080}(?:M[.!]K[.!]|FLT[48]|[1-9]CHN|[1-3][0-9]C[HN])",
    "MIDI": rb"MThd|RIFF....RMID",
    "chiptune": rb"[PR]SID|NESM\x1a|NSFE|SNES-SPC700|Vgm |GBS\x01",
    "OptimFROG": rb"OFR ",
}


def open_container(path: bytes, offset: int = 0) -> InputContainer:
    """Open `path` at byte `offset`. Raise `UnreadableError` if FFmpeg cannot parse it."""
    options = {
        "format_whitelist": _FORMAT_WHITELIST,
        "protocol_whitelist": "file",
        "skip_initial_bytes": str(offset),
    }
    try:
        url = "file:" + os.fsdecode(path)
        return av.open(url, container_options=options)
    except av.FFmpegError as error:
        raise UnreadableError(_get_failure_reason(path, offset)) from error


def _get_failure_reason(path: bytes, offset: int) -> str:
    """Return why FFmpeg rejects the data of `path` at `offset`."""
    header = read_probe_bytes(path, offset)
    for name, signature in _SIGNATURE_BY_UNSUPPORTED_FORMAT.items():
        if re.match(signature, header, re.DOTALL):
            return f"unsupported format ({name})"
    return "not audio, or damaged"


def read_probe_bytes(path: bytes, offset: int) -> bytes:
    """Return the first bytes of `path` from `offset`, or raise `OSError`.

    FFmpeg reports many malformed files as EIO or EPERM, so its error codes do not distinguish an
    I/O error from invalid content.
    """
    with open(path, "rb") as file:
        file.seek(offset)
        return file.read(_PROBE_BYTES)


def read_id3_size(path: bytes) -> int:
    """Return the size in bytes of the ID3v2 tag at the start of `path`, or 0 without one."""
    with open(path, "rb") as file:
        header = file.read(10)
    if len(header) < 10 or not header.startswith(b"ID3"):
        return 0
    has_footer = bool(header[5] & 0x10)
    body_size = sum((byte & 127) << 7 * index for index, byte in enumerate(header[:5:-1]))
    return 10 * (1 + has_footer) + body_size
