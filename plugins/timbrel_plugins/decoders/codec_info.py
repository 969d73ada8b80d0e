"""Short names for FFmpeg's codecs, and whether they are lossless."""

import re

import av

_FAMILY_PATTERN = re.compile(r"pcm(?=_[suf][0-9]|_dvd|_bluray)|adpcm|dsd|aac|amr|musepack|wma(?=v)")
_WAVPACK_FLAGS_OFFSET = 24
_WAVPACK_HYBRID_FLAG = 8


def get_codec_name(stream: av.AudioStream) -> str:
    """Return the name of the codec of `stream`, without its sample format or revision."""
    name = stream.codec_context.codec.canonical_name
    match = _FAMILY_PATTERN.match(name)
    return match[0] if match else name.removeprefix("pcm_")


def is_lossless(stream: av.AudioStream, path: bytes) -> bool:
    """Return whether `stream`, of the file at `path`, is encoded without loss."""
    match get_codec_name(stream):
        case "dsd" | "dst":  # FFmpeg calls these lossy, because it converts them to PCM
            return True
        case "dts":
            return (stream.codec_context.profile or "").startswith("DTS-HD MA")
        case "wavpack":
            with open(path, "rb") as file:
                header = file.read(_WAVPACK_FLAGS_OFFSET + 1)
            return not (header.startswith(b"wvpk") and header[-1] & _WAVPACK_HYBRID_FLAG)
    return stream.codec_context.codec.lossless
