"""Parsing of a file's metadata into a track's names, position on its album, labels and facts."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from timbrel.common.musical_keys import parse_key_tag
from timbrel.formats.rating_tags import parse_fractional_rating, parse_play_count, parse_rating
from timbrel.formats.song_titles import is_work_title
from timbrel.formats.tag_names import FACETS, split_tags
from timbrel.formats.text_normalization import clean_text, get_match_key

VARIOUS_ARTISTS = "Various Artists"
_MAX_NAME_LENGTH = 500
_MAX_VALUES = 100
_FEATURING_PATTERN = re.compile(
    r"[\s(\[]+(?:feat\.|ft\.|feat(?=\s)|ft(?=\s)|featuring\b)\s*", re.IGNORECASE
)
_FEATURING_IN_TITLE_PATTERN = re.compile(
    r"[(\[](?:feat\.?|ft\.?|featuring)\s([^()\[\]]+)", re.IGNORECASE
)
_VARIOUS_ARTISTS_KEYS = frozenset({"variousartists", "various", "va"})

Metadata = Mapping[str, str | Sequence[str]]
"""Fields by lower-case Vorbis comment name. Multiple values are a list, or joined by ";"."""


class TrackDescription(NamedTuple):
    """The parsed metadata of one track."""

    artist: str | None = None
    """The unsplit artist field, such as "A feat. B"."""
    artists: tuple[str, ...] = ()
    album: str | None = None
    album_artist: str | None = None
    title: str | None = None
    year: int | None = None
    track_number: int | None = None
    disc_number: int | None = None
    labels: tuple[tuple[str, str], ...] = ()
    """Pairs of tag and facet."""
    facts: tuple[tuple[str, float | str], ...] = ()
    """Pairs of name and value, for the facts that the metadata has, such as `bpm`."""
    composer: str | None = None
    """Several composers are joined by "; "."""
    rating: int | None = None
    """From 1 to 5 stars."""
    play_count: int | None = None


def parse_metadata(metadata: Metadata) -> TrackDescription:
    """Parse `metadata`. Where a field has several names, the first that has a value is used."""

    def get_values(*names: str) -> list[str]:
        for name in names:
            field = metadata.get(name, ())
            texts = field.split("\0") if isinstance(field, str) else field
            values = [clean_text(str(text)[:10_000]) for text in texts[:_MAX_VALUES]]
            if any(values):
                return list(dict.fromkeys(filter(None, values)))
        return []

    def get_text(*names: str) -> str | None:
        return "; ".join(get_values(*names))[:_MAX_NAME_LENGTH] or None

    def get_number(pattern: str, *names: str) -> int | None:
        matches = (re.search(pattern, get_text(name) or "") for name in names)
        return next((int(match[0]) for match in matches if match), None)

    def parse_first[T](parse: Callable[[str], T], *names: str) -> T | None:
        texts = (text for name in names for value in get_values(name) for text in value.split(";"))
        return next(filter(None, (parse(text.strip()) for text in texts)), None)

    def is_work(grouping: str) -> bool:
        """Return whether `grouping` is a classical work, which iTunes stores in that field."""
        return (
            grouping in get_values("work")
            or (title or "").startswith((f"{grouping}: ", f"{grouping} - ", f"{grouping}, "))
            or is_work_title(grouping[:_MAX_NAME_LENGTH])
        )

    album_artist = get_text("albumartist", "album_artist")
    is_compilation = (get_text("compilation") or "").lower() in ("1", "true", "yes")
    if get_match_key(album_artist or "") in _VARIOUS_ARTISTS_KEYS or (
        is_compilation and not album_artist
    ):
        album_artist = VARIOUS_ARTISTS
    artist, title = get_text("artist", "author", "albumartist", "album_artist"), get_text("title")
    facet_by_tag = {
        tag: facet
        for facet in reversed(FACETS)
        for value in get_values(facet)
        if not (facet == "grouping" and is_work(value))
        for tag in split_tags(value)
    }
    return TrackDescription(
        artist,
        split_artists(artist or "", get_values("artists"), title or ""),
        get_text("album"),
        album_artist,
        title,
        get_number(r"[12][0-9]{3}", "originaldate", "originalyear", "date", "year"),
        get_number(r"^[0-9]{1,4}\b", "tracknumber", "track") or None,
        get_number(r"^[0-9]{1,4}\b", "discnumber", "disc") or None,
        tuple(facet_by_tag.items())[:_MAX_VALUES],
        (
            *(parse_first(_parse_tempo, "bpm", "tempo") or {}).items(),
            *(parse_first(parse_key_tag, "initialkey", "initial_key", "key") or {}).items(),
        ),
        get_text("composer"),
        parse_first(parse_fractional_rating, "fmpsrating", "fmps_rating")
        or parse_first(parse_rating, "rating"),
        parse_first(parse_play_count, "fmpsplaycount", "fmps_playcount", "playcount"),
    )


def split_artists(
    artist_field: str, artists_field: Sequence[str] = (), title: str = ""
) -> tuple[str, ...]:
    """Return a track's artists. "Salt & Pepper" and "AC/DC" are each one artist.

    `artists_field` has priority, since taggers fill it from a database. Without it, `artist_field`
    is split, and the featured artists in `title` are added.
    """
    names = [name for value in artists_field for name in value.split(";")]
    if len(names) == 1 and artist_field:
        names = _split_id3_values(names[0], artist_field)
    if not names:
        credits = [*re.split(r";| / ", artist_field), *_FEATURING_IN_TITLE_PATTERN.findall(title)]
        names = [name for credit in credits for name in _split_featured_artists(credit)]
    stripped = (name.strip()[:_MAX_NAME_LENGTH] for name in names)
    return tuple({get_match_key(name): name for name in stripped if name}.values())[:_MAX_VALUES]


def _parse_tempo(text: str) -> dict[str, float]:
    """Return the `bpm` fact if `text` is from 20 to 400. Taggers write 0 for an unknown tempo."""
    match = re.match(r"(?i)(?:bpm|~)?[ :=]*([0-9]+(?:[.,][0-9]+)?)", text)
    bpm = float(match[1].replace(",", ".")) if match else 0.0
    return {"bpm": bpm} if 20 <= bpm <= 400 else {}


def _split_featured_artists(credit: str) -> list[str]:
    main_artist, *featured_artists = _FEATURING_PATTERN.split(credit)
    return [main_artist, *(name.strip().rstrip(")]") for name in featured_artists)]


def _split_id3_values(joined: str, artist_field: str) -> list[str]:
    """Split `joined` at ID3v2.3's separator "/", except where `artist_field` has that "/" too."""
    first_part, *other_parts = joined.split("/")
    names = [first_part]
    for part in other_parts:
        if f"{names[-1]}/{part}" in artist_field:
            names[-1] += f"/{part}"
        else:
            names.append(part)
    return names
