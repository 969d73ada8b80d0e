"""Reads a file's tags with mutagen, and maps them to Vorbis comment names."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import mutagen
from mutagen.apev2 import TEXT, APEv2
from mutagen.id3 import ID3
from mutagen.mp4 import MP4Tags

from timbrel.api import decode_text

TagFields = dict[str, list[str]]

_ALIASES_BY_FIELD = {
    "artist": "tpe1 ©art",
    "albumartist": "tpe2 aart",
    "album": "talb ©alb albumtitle",
    "title": "tit2 ©nam",
    "composer": "tcom ©wrt",
    "work": "©wrk",
    "rating": "rate",
    "playcount": "playcounter",
    "genre": "tcon ©gen",
    "mood": "tmoo",
    "grouping": "tit1 grp1 ©grp contentgroup contentgroupdescription",
    "date": "tdrc ©day datereleased daterecorded",
    "originaldate": "tdor originalreleasetime origdate",
    "originalyear": "originalreleaseyear origyear",
    "tracknumber": "trck trkn",
    "discnumber": "tpos disk partofset",
    "compilation": "tcmp cpil iscompilation itunescompilation",
    "bpm": "tbpm tmpo beatsperminute",
    "initialkey": "tkey",
    "track": "partnumber",
}
"""Other formats' names for each field, in lower case and without separators."""
_FIELD_BY_ALIAS = {
    alias: name for name, aliases in _ALIASES_BY_FIELD.items() for alias in aliases.split()
}
_PICTURE_FIELDS = frozenset({"covr", "picture", "metadatablockpicture", "coverart"})


class FileMetadata(NamedTuple):
    """What mutagen reads from a file. A field is None if it is absent or cannot be parsed."""

    tags: TagFields | None = None
    bit_rate: int | None = None


def read_file_metadata(path: bytes) -> FileMetadata:
    """Return the tags of `path`, and the bit rate of its audio."""
    with open(path, "rb") as file:
        try:
            audio_file = mutagen.File(file)
        except Exception:  # malformed files raise more than MutagenError
            return FileMetadata()
        tags = None if audio_file is None else audio_file.tags
        fields = _group_by_field(_iterate_tag_pairs(tags)) if tags else {}
        if type(audio_file).__name__ in ("MP3", "AAC", "AC3", "TrueAudio"):
            with suppress(Exception):  # these may have APEv2 as well, or instead
                fields = _group_by_field(_iterate_tag_pairs(APEv2(file))) | fields
    return FileMetadata(fields or None, _get_bit_rate(audio_file, path))


def _get_bit_rate(audio_file: Any, path: bytes) -> int | None:
    if audio_file is None:
        return None
    bit_rate = getattr(audio_file.info, "bitrate", None)
    if not bit_rate and isinstance(audio_file.tags, APEv2) and audio_file.info.length:
        tag_size = sum(len(value.value) for value in audio_file.tags.values())
        bit_rate = round(8 * (os.path.getsize(path) - tag_size) / audio_file.info.length)
    return bit_rate


def convert_ffmpeg_metadata(metadata: Iterable[Mapping[str, str]]) -> TagFields:
    """Convert FFmpeg's `metadata`, for WAV INFO chunks and containers that mutagen lacks."""
    pairs = [pair for dictionary in metadata for pair in dictionary.items()]
    # The values share one undeclared encoding, which a single short value rarely identifies.
    data = "\0".join(value for _, value in pairs).encode(errors="surrogateescape")
    return _group_by_field(
        zip((name for name, _ in pairs), decode_text(data).split("\0"), strict=False)
    )


def _group_by_field(pairs: Iterable[tuple[str, str]]) -> TagFields:
    fields = defaultdict(list)
    for name, value in pairs:
        if value.strip():
            fields[_normalize_field_name(name)].append(value)
    return dict(fields)


def _normalize_field_name(name: str) -> str:
    normalized = re.sub(r"^(txxx:|wm/|----:[^:]*:)|[ _/-]", "", name.lower())
    # Picard and Quod Libet append a user's address, and rate from 0 to 1.
    normalized = re.sub(r"^rating:.*", "fmpsrating", normalized)
    normalized = re.sub(r"^playcount:.*", "playcount", normalized)
    return _FIELD_BY_ALIAS.get(normalized, normalized)


def _iterate_tag_pairs(tags: Any) -> Iterator[tuple[str, str]]:
    """Yield (name, value) for each text value in mutagen's `tags`."""
    if isinstance(tags, ID3):
        yield from _iterate_id3_pairs(tags)
        return
    for name, values in tags.items():
        if _normalize_field_name(name) in _PICTURE_FIELDS or (
            isinstance(tags, APEv2) and values.kind != TEXT
        ):
            continue
        for value in [values] if isinstance(values, bool) else values:
            if isinstance(tags, MP4Tags) and isinstance(value, tuple):
                value = value[0]  # the number, without the total
            if name == "WM/SharedUserRating" and str(value).isdecimal():
                # Stars are stored as 1, 25, 50, 75 and 99.
                yield "rating", str(int(value) and min(5, round(int(value) / 25) + 1))
            yield name, value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _iterate_id3_pairs(tags: Any) -> Iterator[tuple[str, str]]:
    # iTunes stores a work in TIT1 since it has had frames for grouping and movements.
    has_work = any(name in tags for name in ("GRP1", "MVNM", "MVIN"))
    for frame in tags.values():
        if frame.FrameID == "POPM":
            yield "rating", str(_convert_popm_rating(frame.rating))
        if frame.FrameID in ("POPM", "PCNT"):
            yield "playcount", str(getattr(frame, "count", 0))
        name = "work" if has_work and frame.FrameID == "TIT1" else frame.HashKey
        texts = frame.genres if frame.FrameID == "TCON" else getattr(frame, "text", [])
        yield from ((name, str(text)) for text in (texts if isinstance(texts, list) else []))


def _convert_popm_rating(rating: int) -> int:
    """Return 0 to 5 stars for `rating`: 1, 64, 128, 196 and 255, steps of 51, or the stars."""
    if rating <= 5:
        return rating
    return rating // 51 if rating % 51 == 0 else (rating + 32) // 64 + 1
