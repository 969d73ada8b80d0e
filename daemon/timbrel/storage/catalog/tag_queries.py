"""Reading labels and tags, for queries and for fitting. A `tag_key` is from `get_match_key`.

A tag's family is the tag and those that contain it as a word. A positive label for "indie rock"
applies to "rock" too, unless the track has a label for "rock" itself.
"""

from collections.abc import Iterable
from sqlite3 import Connection
from typing import NamedTuple

from timbrel.storage.catalog.track_states import IS_MUSIC_SQL
from timbrel.storage.database.sql import (
    JSON_VALUES_SQL,
    fetch_column,
    fetch_column_unordered,
    fetch_scalar,
    to_json_array,
)

_FAMILY_LABELS_SQL = "tag_parts p CROSS JOIN labels l ON l.tag = p.tag AND part = :tag"
_REVISION_SQL = "coalesce(sum(taught + (examples > 0)), 0) FROM tag_parts JOIN tags USING (tag)"
_APPLIES_TO_TAG_SQL = """(l.tag = :tag OR l.value AND NOT EXISTS (
    SELECT 1 FROM labels exact WHERE exact.track = l.track AND exact.tag = :tag
))"""


class Tag(NamedTuple):
    """A tag that has labels."""

    key: str
    name: str
    examples: int
    """The number of indexed tracks with a positive label for it."""


def list_tags(db: Connection) -> list[Tag]:
    """Return the tags that have any label."""
    rows = db.execute("SELECT tag, name, examples FROM tags WHERE labels")
    return list(map(Tag._make, rows.fetchall()))


def list_common_tags(db: Connection) -> list[Tag]:
    """Return the tags that have examples, the most common first."""
    return sorted((tag for tag in list_tags(db) if tag.examples), key=lambda tag: -tag.examples)


def count_tags(db: Connection) -> int:
    """Return the number of tags that have any label."""
    return int(fetch_scalar(db, "SELECT count(*) FROM tags WHERE labels"))


def count_labels(db: Connection, tag_keys: Iterable[str]) -> int:
    """Return the total number of labels for `tag_keys`."""
    query = f"SELECT total(labels) FROM tags WHERE tag IN {JSON_VALUES_SQL}"
    return int(fetch_scalar(db, query, to_json_array(tag_keys)))


def has_personal_example(db: Connection, tag_key: str) -> bool:
    """Return whether the user has given `tag_key` to any track that is not deleted."""
    query = """SELECT 1 FROM labels CROSS JOIN tracks ON id = track
        WHERE tag = ? AND value = 1 AND personal = 1 AND state != 'deleted' LIMIT 1"""
    return bool(fetch_scalar(db, query, tag_key))


def count_rejections(db: Connection) -> dict[str, int]:
    """Return, by tag key, the number of visible tracks on which the user has answered no."""
    query = """SELECT l.tag, count(*) FROM tags CROSS JOIN labels l USING (tag)
        CROSS JOIN tracks ON id = track
        WHERE labels AND value = 0 AND state != 'deleted' GROUP BY 1"""
    return dict(db.execute(query).fetchall())


def get_genre_keys(db: Connection) -> set[str]:
    """Return the keys of the tags whose first positive label has the facet `genre`."""
    facet_query = "SELECT facet FROM labels l WHERE l.tag = tags.tag AND value = 1 LIMIT 1"
    return set(
        fetch_column(db, f"SELECT tag FROM tags WHERE examples AND ({facet_query}) = 'genre'")
    )


def get_tag_name(db: Connection, tag_key: str) -> str | None:
    """Return the most common spelling of `tag_key`, or None if it has no labels."""
    name: str | None = fetch_scalar(db, "SELECT name FROM tags WHERE tag = ? AND labels", tag_key)
    return name


def get_tag_family(db: Connection, tag_key: str) -> list[str]:
    """Return the keys of the tags in the family of `tag_key` that have labels."""
    return fetch_column(
        db, "SELECT tag FROM tag_parts JOIN tags USING (tag) WHERE part = ? AND labels", tag_key
    )


def get_label_counts(db: Connection) -> tuple[int, int]:
    """Return the number of changes ever made to labels, and the number of labels."""
    ((edit_count, label_count),) = db.execute(
        "SELECT total(edits), total(labels) FROM tags"
    ).fetchall()
    return int(edit_count), int(label_count)


def get_tag_revision(db: Connection, tag_key: str) -> int:
    """Return a counter that increases whenever the model of `tag_key` must be refitted."""
    return int(fetch_scalar(db, f"SELECT {_REVISION_SQL} WHERE part = ?", tag_key))


def get_tag_revisions(db: Connection) -> dict[str, int]:
    """Return a mapping from tag key to the counter of `get_tag_revision`."""
    return dict(db.execute(f"SELECT part, {_REVISION_SQL} GROUP BY part").fetchall())


def get_examples(db: Connection, tag_key: str, answer: bool, count: int) -> list[tuple[int, str]]:
    """Return the (ID, facet) of up to `count` indexed tracks with `answer` for `tag_key`.

    Personal labels come first.
    """
    facets: dict[int, str] = {}
    for is_personal in (1, 0):
        facets |= db.execute(
            f"""SELECT track, facet FROM {_FAMILY_LABELS_SQL} CROSS JOIN tracks ON id = track
            WHERE value = :answer AND personal = :personal AND {_APPLIES_TO_TAG_SQL}
            AND +state = 'indexed' LIMIT :count""",
            {
                "tag": tag_key,
                "answer": answer,
                "personal": is_personal,
                "count": count - len(facets),
            },
        ).fetchall()
    return list(facets.items())


def get_answers(
    db: Connection, tag_key: str, track_ids: Iterable[int] | None = None
) -> dict[int, int]:
    """Map track ID to the answer (1 or 0) for `tag_key`, among `track_ids` or all tracks."""
    query = f"SELECT track, value FROM {_FAMILY_LABELS_SQL} WHERE {_APPLIES_TO_TAG_SQL}"
    if track_ids is None:
        return dict(db.execute(query, {"tag": tag_key}).fetchall())
    query = f"""SELECT track, l.value FROM json_each(:tracks) t
        CROSS JOIN labels l ON track = t.value
        CROSS JOIN tag_parts p ON p.tag = l.tag AND part = :tag WHERE {_APPLIES_TO_TAG_SQL}"""
    return dict(db.execute(query, {"tag": tag_key, "tracks": to_json_array(track_ids)}).fetchall())


def get_personal_answers(db: Connection, tag_key: str) -> dict[int, int]:
    """Map the ID of each undeleted track to the user's answer for exactly `tag_key`."""
    query = """SELECT track, value FROM labels CROSS JOIN tracks ON id = track
        WHERE tag = ? AND personal AND state NOT IN ('deleted', 'pruned') ORDER BY track"""
    return dict(db.execute(query, (tag_key,)).fetchall())


def get_personal_answer(db: Connection, track_id: int, tag_key: str) -> bool | None:
    """Return the user's answer for `tag_key` on `track_id`, or None."""
    answer = fetch_scalar(
        db, "SELECT value FROM labels WHERE track = ? AND tag = ? AND personal", track_id, tag_key
    )
    return None if answer is None else bool(answer)


def get_track_labels(db: Connection, track_id: int) -> dict[str, int]:
    """Map tag key to answer (1 or 0) for the labels of `track_id`."""
    return dict(db.execute("SELECT tag, value FROM labels WHERE track = ?", (track_id,)).fetchall())


def get_track_facets(db: Connection, track_ids: Iterable[int]) -> list[tuple[int, str]]:
    """Return the distinct (track ID, facet) pairs of the positive labels of `track_ids`."""
    query = f"SELECT DISTINCT track, facet FROM labels WHERE track IN {JSON_VALUES_SQL} AND +value"
    return db.execute(query, (to_json_array(track_ids),)).fetchall()


def group_tracks_by_tag(db: Connection, track_ids: Iterable[int]) -> dict[str, list[int]]:
    """Map tag key to those of `track_ids` that have a positive label for exactly that tag."""
    tracks_by_tag: dict[str, list[int]] = {}
    query = f"SELECT tag, track FROM labels WHERE track IN {JSON_VALUES_SQL} AND +value"
    for tag_key, track_id in db.execute(query, (to_json_array(track_ids),)).fetchall():
        tracks_by_tag.setdefault(tag_key, []).append(track_id)
    return tracks_by_tag


def sample_labeled_tracks(db: Connection, count: int) -> list[int]:
    """Return a deterministic sample of up to `count` tracks of music with a positive label."""
    return fetch_column_unordered(
        db,
        f"""SELECT t.id FROM recordings r CROSS JOIN tracks t ON recording = r.id
        WHERE state = 'indexed' AND EXISTS (SELECT 1 FROM labels WHERE track = t.id AND +value)
        AND {IS_MUSIC_SQL} ORDER BY partial_hash LIMIT ?""",
        count,
    )
