"""The event log, its exports and its playlist entries, in process."""

import csv
import io
import random
from contextlib import ExitStack, closing
from itertools import count

import pytest

from timbrel.common.errors import TimbrelError
from timbrel.formats.exports import write_export
from timbrel.formats.label_files import parse_label_file
from timbrel.formats.user_events import (
    Label,
    PlaylistDefinition,
    TagEdit,
    create_label_event,
    create_tag_edit_event,
)
from timbrel.playlists.entry_editor import EntryEditor
from timbrel.storage.catalog import track_queries
from timbrel.storage.database.connections import Database
from timbrel.storage.user_data import (
    automatic_exports,
    changes,
    export_rows,
    importing,
    stored_playlists,
)

TRACK_IDS = range(1, 6)
TAGS = ("a", "b", "c")


@pytest.fixture
def create_database(tmp_path):
    """Makes databases that hold the same five recordings."""
    numbers = count()
    with ExitStack() as stack:

        def create_populated_database():
            (directory := tmp_path / str(next(numbers))).mkdir()
            db = stack.enter_context(closing(Database(directory / "library.sqlite"))).db
            db.execute("PRAGMA synchronous = OFF")
            for track_id in TRACK_IDS:
                db.execute(
                    """INSERT INTO recordings (id, partial_hash, content_hash, start, duration)
                    VALUES (?1, ?2, ?2, 0, 9)""",
                    (track_id, bytes([track_id])),
                )
                db.execute(
                    """INSERT INTO tracks (id, recording, folder, path, stat_signature, sheets)
                    VALUES (?1, ?1, 1, ?2, 0, 0)""",
                    (track_id, b"/music/%d" % track_id),
                )
            return db

        yield create_populated_database


def set_label(db, track_id, tag, answer=True):
    changes.record_events(db, [create_label_event(Label(tag, answer), track_id, b"")])


def edit_tag(db, name, new_name):
    events = [create_tag_edit_event(TagEdit(name, new_name))]
    changes.record_events(db, events, changes.begin_change(db, "edit"))


def commit_entries(db, editor, name="list"):
    definition = stored_playlists.create_definition_event(1, PlaylistDefinition(name))
    changes.record_events(db, [definition, *editor.get_events()], changes.begin_change(db, "list"))


def export_data(db):
    return write_export(export_rows.get_export_rows(db))


def import_data(db, data):
    return importing.import_rows(db, parse_label_file(data), lambda row: [])


def get_labels(db):
    return set(db.execute("SELECT track, tag, value FROM labels"))


def get_state(db):
    entries = stored_playlists.get_entries(db, 1)
    names = [saved.name for saved in stored_playlists.list_playlists(db)]
    return get_labels(db), names, stored_playlists.find_entry_tracks(db, entries)


def make_random_change(db, rng):
    choice, editor = rng.random(), EntryEditor(db, 1)
    entry_ids = list(map(stored_playlists.get_entry_id, stored_playlists.get_entries(db, 1)))
    if choice < 0.4:
        set_label(db, rng.choice(TRACK_IDS), rng.choice(TAGS), rng.choice([True, False, None]))
    elif choice < 0.55:
        edit_tag(db, rng.choice(TAGS), rng.choice([*TAGS, None]))
    elif choice < 0.65:
        for change in changes.list_changes(db, 1):
            changes.undo_change(db, change.id)
    elif choice < 0.75 and entry_ids:
        editor.remove_entry(rng.choice(entry_ids))
        commit_entries(db, editor)
    else:
        subjects = track_queries.get_subjects(db, [rng.choice(TRACK_IDS)])
        editor.insert_entries(subjects, rng.choice([None, *entry_ids]))
        commit_entries(db, editor, rng.choice(["x", "y"]))


@pytest.mark.parametrize("seed", range(8))
def test_exports_in_any_order_and_number_give_one_result(create_database, seed):
    rng, origins, exports = random.Random(seed), [create_database(), create_database()], []
    for step in range(80):
        make_random_change(origins[step % 2], rng)
        if step % 9 == 0 or step >= 78:
            exports.append((step % 2, export_data(origins[step % 2])))

    restored = create_database()
    first_origin_exports = [data for origin, data in exports if origin == 0]
    for data in rng.sample(first_origin_exports * 2, 2 * len(first_origin_exports)):
        import_data(restored, data)
    assert get_state(restored) == get_state(origins[0])
    assert import_data(restored, first_origin_exports[-1]).change is None

    states = []
    for db in (*origins, create_database()):
        for _, data in rng.sample(exports, len(exports)):
            import_data(db, data)
        states.append(get_state(db))
    assert states[0] == states[1] == states[2]
    assert any(states[0])


def test_entries_behave_as_a_list(create_database):
    rng, db, expected = random.Random(0), create_database(), []
    for step in range(150):
        editor = EntryEditor(db, 1)
        # Always inserting at one index exhausts the gap between two positions.
        index = min(1, len(expected)) if step < 60 else rng.randrange(len(expected) + 1)
        before = expected[index] if index < len(expected) else None
        if step < 60 or step % 3 == 0:
            expected[index:index] = editor.insert_entries(
                track_queries.get_subjects(db, [1, 2]), before
            )
        elif (entry_id := rng.choice(expected)) != before:
            expected.remove(entry_id)
            if step % 3 == 1:
                editor.remove_entry(entry_id)
            else:
                editor.move_entry(entry_id, before, None)
                expected.insert(expected.index(before) if before else len(expected), entry_id)
        commit_entries(db, editor)
        entries = stored_playlists.get_entries(db, 1)
        assert list(map(stored_playlists.get_entry_id, entries)) == expected


def test_an_old_export_neither_deletes_nor_overrules_newer_labels(create_database):
    db = create_database()
    set_label(db, 1, "jogging")
    edit_tag(db, "jogging", None)
    set_label(db, 2, "calm")
    data, other = export_data(db), create_database()
    set_label(other, 3, "jogging")
    set_label(other, 2, "calm", False)
    assert import_data(other, data).overruled == 1
    assert get_labels(other) == {(3, "jogging", 1), (2, "calm", 0)}


def test_an_undone_import_can_be_repeated_and_removes_nothing_at_its_origin(create_database):
    origin, db = create_database(), create_database()
    set_label(origin, 1, "calm")
    changes.undo_change(db, import_data(db, export_data(origin)).change)
    import_data(origin, export_data(db))
    assert (get_labels(db), get_labels(origin)) == (set(), {(1, "calm", 1)})
    import_data(db, export_data(origin))
    assert get_labels(db) == {(1, "calm", 1)}


def test_an_export_survives_a_spreadsheet_and_a_hand_edit_counts(create_database):
    db = create_database()
    set_label(db, 1, "old")
    set_label(db, 2, "=1+1")
    edit_tag(db, "old", "new")
    rows = list(csv.DictReader(io.StringIO(export_data(db).decode())))
    assert [row["tag"] for row in rows if row["path"]] == ["new", "'=1+1"]
    rows[-1]["value"] = "no"
    writer = csv.DictWriter(text := io.StringIO(), rows[0], delimiter=";")
    writer.writeheader()
    writer.writerows(row | {"time": "1/2/27", "value": row["value"].upper()} for row in rows[::-1])
    for target in (db, create_database()):
        import_data(target, text.getvalue().encode("utf-8-sig"))
        assert get_labels(target) == {(1, "new", 1), (2, "11", 0)}
    with pytest.raises(TimbrelError, match="line 2: its `event` is damaged"):
        parse_label_file(export_data(db).replace(b",v3:", b",v3:AAAA", 1))


def test_rotation_deletes_only_exports_that_the_database_supersedes(create_database, tmp_path):
    def export_label(db, tag):
        set_label(db, 1, tag)
        automatic_exports.export_if_changed(db, tmp_path, lambda transaction: transaction(db))
        return automatic_exports.find_latest_export(tmp_path)

    lost_library, db = create_database(), create_database()
    only_copies = [export_label(lost_library, "lost"), export_label(db, "pruned")]
    automatic_exports.keep_latest_export(db)
    later_exports = [export_label(db, str(number)) for number in range(12)]
    assert all(path.exists() for path in (*only_copies, *later_exports[-5:]))
    assert sum(path.exists() for path in later_exports) <= 6  # one more if midnight has passed
