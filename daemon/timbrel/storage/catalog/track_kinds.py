"""Classifying a track as music, speech or noise, from its audio and its metadata.

Hiding a song is the worse error. So a track that is detected as speech or noise still counts as
music if it has a music genre, a personal label that is mostly on music, or an album of music.
"""

from collections.abc import Iterable
from sqlite3 import Connection

from timbrel.formats.text_normalization import get_match_key
from timbrel.storage.database.sql import JSON_VALUES_SQL, fetch_column, fetch_scalar, to_json_array

_GENRES = """rock, pop, rap, hip hop, trap, grime, drill, folk, country, bluegrass, americana,
blues, jazz, swing, soul, funk, r&b, rnb, gospel, reggae, dub, dancehall, ska, punk, metal,
hardcore, indie, alternative, electronic, electronica, dance, house, techno, trance, disco, dubstep,
industrial, ambient, drone, classical, baroque, opera, choral, chanson, schlager, latin, salsa,
soundtrack, score, songwriter, acoustic, instrumental, a cappella, easy listening"""
_GENRE_KEYS = to_json_array(map(get_match_key, _GENRES.split(",")))
_SAMPLE_SIZE = 50
_MIN_MUSIC_FRACTION = 2 / 3
_TRACK_RECORDINGS_SQL = "tracks t CROSS JOIN recordings r ON r.id = t.recording"
_ALBUM_SIBLINGS_SQL = f"""tracks subject CROSS JOIN {_TRACK_RECORDINGS_SQL}
    WHERE subject.id = ? AND t.id != subject.id AND t.album_key = subject.album_key
    AND +t.folder = subject.folder AND +t.state = 'indexed'"""
"""The other indexed tracks of the album of the track whose ID is the parameter."""
_IS_DETECTED_NON_MUSIC_SQL = "detected != 'music' AND corrected IS NULL"


def update_track_kind(db: Connection, track_id: int) -> None:
    """Recompute the kind of the track `track_id`."""
    query = f"SELECT corrected, detected FROM {_TRACK_RECORDINGS_SQL} WHERE t.id = ?"
    corrected, kind = db.execute(query, (track_id,)).fetchone() or (None, None)
    if kind not in (None, "music") and not corrected and _has_music_metadata(db, track_id):
        kind = "music"
    query = "UPDATE tracks SET kind = ?1 WHERE id = ?2 AND kind IS NOT ?1"
    db.execute(query, (corrected or kind, track_id))


def update_album_kinds(db: Connection, track_id: int) -> None:
    """If `track_id` was detected as music, reclassify the tracks of its album that were not."""
    query = f"SELECT detected FROM {_TRACK_RECORDINGS_SQL} WHERE t.id = ?"
    if fetch_scalar(db, query, track_id) == "music":
        _update_non_music_kinds(db, _ALBUM_SIBLINGS_SQL, track_id)


def update_labeled_kinds(db: Connection, tag_keys: Iterable[str]) -> None:
    """Reclassify the tracks detected as non-music that the user labeled with any of `tag_keys`."""
    tracks_sql = f"""labels CROSS JOIN {_TRACK_RECORDINGS_SQL}
        WHERE tag IN {JSON_VALUES_SQL} AND value = 1 AND personal = 1 AND t.id = track"""
    _update_non_music_kinds(db, tracks_sql, to_json_array(tag_keys))


def _update_non_music_kinds(db: Connection, tracks_sql: str, parameter: object) -> None:
    query = f"SELECT DISTINCT t.id FROM {tracks_sql} AND {_IS_DETECTED_NON_MUSIC_SQL}"
    for track_id in fetch_column(db, query, parameter):
        update_track_kind(db, track_id)


def _has_music_metadata(db: Connection, track_id: int) -> bool:
    """Return whether the genre, album or personal labels of `track_id` indicate music."""
    genre_query = f"""SELECT 1 FROM labels l CROSS JOIN tag_parts p
        WHERE track = ? AND value AND p.part IN {JSON_VALUES_SQL} AND p.tag = l.tag"""
    tags_query = "SELECT tag FROM labels WHERE track = ? AND personal AND value"
    same_tag_sql = f"""labels CROSS JOIN {_TRACK_RECORDINGS_SQL}
        WHERE tag = ? AND value = 1 AND t.id = track AND track != ?"""
    return (
        bool(fetch_scalar(db, genre_query, track_id, _GENRE_KEYS))
        or _is_mostly_music(db, _ALBUM_SIBLINGS_SQL, track_id, min_count=2)
        or any(
            _is_mostly_music(db, same_tag_sql, tag_key, track_id)
            for tag_key in fetch_column(db, tags_query, track_id)
        )
    )


def _is_mostly_music(
    db: Connection, tracks_sql: str, *parameters: object, min_count: int = 1
) -> bool:
    """Return whether most of a sample of `tracks_sql`, and at least `min_count`, are music."""
    query = f"SELECT coalesce(corrected, detected) FROM {tracks_sql} LIMIT {_SAMPLE_SIZE}"
    kinds = list(filter(None, fetch_column(db, query, *parameters)))
    return kinds.count("music") >= max(min_count, _MIN_MUSIC_FRACTION * len(kinds))
