"""The records in which a worker reports a probed file to storage."""

from typing import NamedTuple

from timbrel.common.file_version import InodeInfo
from timbrel.formats.track_description import TrackDescription


class TrackSpan(NamedTuple):
    """A track within a file. Times are in seconds, and `stop` is None at the end of the file."""

    start: float
    stop: float | None
    duration: float | None
    description: TrackDescription


class AudioEncoding(NamedTuple):
    """How a file's audio is encoded. See the attributes of `Source` with the same names."""

    codec: str | None = None
    bit_rate: int | None = None
    lossless: bool | None = None


class ProbeResult(NamedTuple):
    """A file's identity and tracks."""

    inode: InodeInfo
    partial_hash: bytes
    """The hash of the start of its audio."""
    content_hash: bytes | None
    """The hash of all its audio, if that was computed."""
    spans: list[TrackSpan]
    encoding: AudioEncoding = AudioEncoding()

    @property
    def claimed_duration(self) -> float | None:
        """The file's duration in seconds, according to its header."""
        last_span = self.spans[-1]
        return last_span.duration and last_span.start + last_span.duration
