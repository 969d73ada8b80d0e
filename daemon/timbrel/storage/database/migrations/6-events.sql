-- All user data is one log of events. `events_conversion` fills it.

CREATE TABLE events (
    time INTEGER NOT NULL,      -- when the user did it, in microseconds since 1970
    type TEXT NOT NULL,
    key TEXT NOT NULL,
    value BLOB NOT NULL,        -- msgpack
    undone_by INTEGER,          -- NULL while it counts; 0 if undone here, or the importing change
    recording INTEGER,
    path BLOB NOT NULL,
    revision INTEGER NOT NULL,  -- when this row last changed in this database
    change INTEGER,
    is_merged INTEGER NOT NULL  -- whether it came from an export, with its original time
);
CREATE INDEX events_by_key ON events (type, key, time);
CREATE INDEX events_by_recording ON events (recording, type, key) WHERE recording IS NOT NULL;
CREATE INDEX events_by_revision ON events (revision);
CREATE INDEX events_by_change ON events (change) WHERE change IS NOT NULL;
CREATE INDEX events_by_undo ON events (undone_by) WHERE undone_by IS NOT NULL;

-- Events that earlier formats stored for a file that had not been probed.
CREATE TABLE unattached_events (
    time INTEGER NOT NULL,
    type TEXT NOT NULL,
    key TEXT NOT NULL,
    path BLOB,     -- NULL if the file has left its path
    file_id TEXT,  -- as in tracks
    start REAL     -- which part of the file, or NULL for all of it
);
CREATE INDEX unattached_events_by_path ON unattached_events (path);
CREATE INDEX unattached_events_by_file ON unattached_events (file_id);

ALTER TABLE changes ADD COLUMN time INTEGER NOT NULL DEFAULT 0;
UPDATE changes SET time = coalesce(
    (SELECT min(time) FROM statements WHERE change = changes.id),
    (SELECT min(time) FROM tag_edits WHERE change = changes.id),
    0
);

-- Playlist files now carry their own checksum. These are the hashes of those that do not.
CREATE TABLE playlist_file_hashes (hash INTEGER PRIMARY KEY);

DELETE FROM labels WHERE track IN (SELECT id FROM tracks WHERE recording IS NULL);
DELETE FROM settings WHERE key = 'exported';
