-- Playlists that the daemon keeps.

CREATE TABLE playlists (
    key TEXT PRIMARY KEY,     -- its name, in lower case
    definition BLOB NOT NULL  -- msgpack: its name, what it holds, and where it is written
) WITHOUT ROWID;

-- A hash of each file that was written. No other file is ever replaced.
CREATE TABLE playlist_files (path BLOB PRIMARY KEY, hashes BLOB NOT NULL) WITHOUT ROWID;
