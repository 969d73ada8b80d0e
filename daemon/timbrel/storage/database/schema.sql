-- The current schema. A new database is created from this file, and an older one is brought to the
-- same schema by `migrations/`. A change needs both; tests/storage/test_schema.py compares them.
--
-- Paths are bytes. Durations and offsets are in seconds. A "match key" is a name as normalized by
-- `get_match_key`. A column named after a table, such as `track` or `recording`, holds its ID.

CREATE TABLE settings (key TEXT PRIMARY KEY, value) WITHOUT ROWID;


-- The catalog ------------------------------------------------------------------------------------

CREATE TABLE folders (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    path BLOB NOT NULL UNIQUE,
    real BLOB NOT NULL,  -- the path with symbolic links resolved
    device INTEGER NOT NULL,
    inode INTEGER NOT NULL,
    signature INTEGER    -- hash of the last listing; NULL while the directory is unavailable
);
CREATE INDEX folders_by_real ON folders (real);

-- One span of audio, however many files contain it.
CREATE TABLE recordings (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    partial_hash BLOB NOT NULL,  -- hash of a sample of the file's audio
    content_hash BLOB,           -- hash of all of it; NULL until the whole file has been read
    start REAL NOT NULL,
    stop REAL,                   -- NULL at the end of the file
    duration REAL,               -- as the file states it, until it has been decoded to its end
    problem TEXT,                -- why it cannot be analyzed
    detected TEXT,               -- the kind according to the classifier: music, speech or noise
    corrected TEXT,              -- the kind according to the user
    decoder TEXT,                -- the name and version of the decoder that read it
    finished INTEGER             -- hash of a set of required results, all of which it has
);
CREATE INDEX recordings_by_sketch ON recordings (partial_hash);

-- Pairs of recordings that are the same music, in both orders.
CREATE TABLE copies (
    recording INTEGER NOT NULL,
    other INTEGER NOT NULL,
    PRIMARY KEY (recording, other)
) WITHOUT ROWID;

-- A file, or one part of a file that a CUE sheet or chapters divide.
CREATE TABLE tracks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    folder INTEGER NOT NULL,
    path BLOB NOT NULL,
    stat_signature INTEGER NOT NULL,     -- hash of the file's size and times in the last listing
    sheets INTEGER NOT NULL,             -- the same for the CUE sheets in its directory
    settled INTEGER NOT NULL DEFAULT 1,  -- 0 while the file may still be being written
    probed INTEGER NOT NULL DEFAULT 0,   -- whether the columns below match `stat_signature`
    size INTEGER,
    mtime INTEGER,
    inode INTEGER,
    recording INTEGER,
    -- Visible to clients: pending, indexed, skipped, unavailable. Hidden: ignored, deleted, pruned.
    state TEXT NOT NULL DEFAULT 'pending',
    reason TEXT,                         -- why the file cannot be read
    artist TEXT,
    album TEXT,
    title TEXT,
    year INTEGER,
    duration REAL,
    album_key TEXT,                      -- the match key of `album`
    revision INTEGER NOT NULL DEFAULT 0,   -- when its row in the vector index last changed
    file_id TEXT,                          -- "inode:size:mtime", until the file has been probed
    may_exist INTEGER NOT NULL DEFAULT 0,  -- a missing file was only excluded or unreachable
    album_artist TEXT,
    track_number INTEGER,
    disc_number INTEGER,
    kind TEXT                              -- from the recording's kinds, its tags and its album
);
CREATE INDEX tracks_by_path ON tracks (path);
CREATE INDEX tracks_by_folder ON tracks (folder);
CREATE INDEX tracks_by_recording ON tracks (recording, state);
CREATE INDEX tracks_by_revision ON tracks (revision);
CREATE INDEX tracks_by_state ON tracks (state);
CREATE INDEX tracks_by_album ON tracks (album_key);
CREATE INDEX tracks_by_year ON tracks (year);
CREATE INDEX tracks_by_duration ON tracks (duration);
CREATE INDEX tracks_to_probe ON tracks (file_id) WHERE NOT probed;

-- The vector index is updated by reading the tracks whose revision is later than its own.
-- To give a track a new revision for any other reason, set its revision to -1.
CREATE TRIGGER revise AFTER UPDATE OF state, recording, kind, revision ON tracks
WHEN new.revision < 0 OR (old.state = 'indexed') != (new.state = 'indexed') OR (
    new.state = 'indexed' AND (old.recording != new.recording OR old.kind IS NOT new.kind)
) BEGIN
    UPDATE tracks SET revision = max(old.revision, (SELECT max(revision) FROM tracks)) + 1
    WHERE id = new.id;
END;

-- The number of tracks in each state, so that `status` takes constant time.
CREATE TABLE counts (state TEXT PRIMARY KEY, tracks INTEGER NOT NULL) WITHOUT ROWID;
CREATE TRIGGER count_insert AFTER INSERT ON tracks BEGIN
    INSERT INTO counts VALUES (new.state, 1) ON CONFLICT DO UPDATE SET tracks = tracks + 1;
END;
CREATE TRIGGER count_update AFTER UPDATE OF state ON tracks WHEN old.state != new.state BEGIN
    UPDATE counts SET tracks = tracks - 1 WHERE state = old.state;
    INSERT INTO counts VALUES (new.state, 1) ON CONFLICT DO UPDATE SET tracks = tracks + 1;
END;
CREATE TRIGGER count_delete BEFORE DELETE ON tracks BEGIN
    UPDATE counts SET tracks = tracks - 1 WHERE state = old.state;
    DELETE FROM labels WHERE track = old.id;
    DELETE FROM names WHERE rowid = old.id;
END;

CREATE TABLE credits (
    track INTEGER NOT NULL,
    position INTEGER NOT NULL,  -- from 1 for its artists, and 0 for its album artist
    artist TEXT NOT NULL,       -- the match key of `name`
    name TEXT NOT NULL,
    PRIMARY KEY (track, position)
) WITHOUT ROWID;
CREATE INDEX credits_by_artist ON credits (artist);

CREATE TABLE composers (
    track INTEGER NOT NULL,
    composer TEXT NOT NULL,  -- the match key of `name`
    name TEXT NOT NULL,
    PRIMARY KEY (track, composer)
) WITHOUT ROWID;
CREATE INDEX composers_by_key ON composers (composer);

-- The tokens of each track's names, with its ID as rowid. `tokenize_name` separates them by spaces.
CREATE VIRTUAL TABLE names USING fts5 (artist, album, title, tokenize = 'ascii');
CREATE VIRTUAL TABLE name_words USING fts5vocab (names, 'row');

-- Facts, such as tempo, that were measured on a recording.
CREATE TABLE measured_facts (
    recording INTEGER NOT NULL,
    name TEXT NOT NULL,
    value NOT NULL,
    PRIMARY KEY (recording, name)
) WITHOUT ROWID;

-- Each track's facts: those that its file states, and otherwise the measured ones.
CREATE TABLE facts (
    track INTEGER NOT NULL,
    name TEXT NOT NULL,
    value NOT NULL,
    stated INTEGER NOT NULL,  -- 1 if it is from the file's tags
    PRIMARY KEY (track, name)
) WITHOUT ROWID;
CREATE INDEX facts_by_value ON facts (name, value);


-- Analysis ---------------------------------------------------------------------------------------

CREATE TABLE models (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    hash TEXT NOT NULL UNIQUE,
    recipe TEXT NOT NULL,  -- hash of the recipe and its plugins' versions
    data BLOB NOT NULL     -- a model file
);

CREATE TABLE extractors (
    key INTEGER PRIMARY KEY,
    serving INTEGER NOT NULL,  -- whether a track needs its result to be indexed
    unwanted_since INTEGER     -- seconds since 1970, or NULL while its results are required
);

CREATE TABLE results (
    recording INTEGER NOT NULL,
    extractor INTEGER NOT NULL,
    -- 1 for the first excerpts, 2 for all excerpts, 3 for the whole track; 0 if outdated but in use
    coverage INTEGER NOT NULL,
    data BLOB NOT NULL
);
CREATE UNIQUE INDEX results_by_recording ON results (recording, extractor, coverage);

-- The intermediate state of the first analysis pass, until the second pass has completed it.
CREATE TABLE summaries (recording INTEGER PRIMARY KEY, data BLOB NOT NULL);

-- For a sample of recordings, a view's vector of the first half minus that of the second half.
CREATE TABLE differences (
    extractor INTEGER NOT NULL,
    partial_hash BLOB NOT NULL,
    recording INTEGER NOT NULL,
    data BLOB NOT NULL,
    UNIQUE (extractor, partial_hash, recording)
);
CREATE INDEX differences_by_recording ON differences (recording);

CREATE TABLE signatures (
    recording INTEGER NOT NULL,
    extractor INTEGER NOT NULL,
    signature BLOB,  -- a short hash of the fingerprint; NULL until that has been compared
    PRIMARY KEY (recording, extractor)
) WITHOUT ROWID;
CREATE INDEX signatures_to_compare ON signatures (recording) WHERE signature IS NULL;


-- User data --------------------------------------------------------------------------------------

-- The log of all user data: labels, kind corrections, tag edits, playlists and their entries.
CREATE TABLE events (
    time INTEGER NOT NULL,      -- when the user did it, in microseconds since 1970
    type TEXT NOT NULL,
    key TEXT NOT NULL,
    value BLOB NOT NULL,        -- msgpack
    undone_by INTEGER,          -- NULL while in force; 0 if undone here, or the importing change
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

-- Groups of events that can be undone together.
CREATE TABLE changes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    description TEXT NOT NULL,
    time INTEGER NOT NULL DEFAULT 0
);

-- Events that earlier formats stored for a file that had not been probed.
CREATE TABLE unattached_events (
    time INTEGER NOT NULL,
    type TEXT NOT NULL,
    key TEXT NOT NULL,
    path BLOB,     -- NULL if the file has left its path
    file_id TEXT,  -- as in `tracks`
    start REAL     -- which part of the file, or NULL for all of it
);
CREATE INDEX unattached_events_by_path ON unattached_events (path);
CREATE INDEX unattached_events_by_file ON unattached_events (file_id);

-- The hashes of playlist files that format 5 wrote, which contain no checksum.
CREATE TABLE playlist_file_hashes (hash INTEGER PRIMARY KEY);


-- Labels and tags. A `tag` column holds the match key of the tag's name. ---------------------------

-- The labels in each file's tags.
CREATE TABLE file_labels (
    track INTEGER NOT NULL,
    tag TEXT NOT NULL,
    spelling TEXT NOT NULL,
    facet TEXT NOT NULL,
    PRIMARY KEY (track, tag)
) WITHOUT ROWID;

-- The labels in force, which `resolved_labels` computes from `file_labels` and `events`.
CREATE TABLE labels (
    track INTEGER NOT NULL,
    tag TEXT NOT NULL,
    spelling TEXT NOT NULL,
    facet TEXT NOT NULL,        -- genre, mood, style, grouping, or '' if unspecified
    value INTEGER NOT NULL,     -- 1 for yes, 0 for no
    personal INTEGER NOT NULL,  -- 1 if it is from the user, which overrides the file's tags
    PRIMARY KEY (track, tag)
) WITHOUT ROWID;
CREATE INDEX labels_by_tag ON labels (tag, value, personal);

-- The keys that select a tag: its own, and those of its words.
CREATE TABLE tag_parts (
    part TEXT NOT NULL,
    tag TEXT NOT NULL,
    PRIMARY KEY (part, tag)
) WITHOUT ROWID;

-- The triggers below maintain `tags` and `spellings`.
CREATE TABLE tags (
    tag TEXT PRIMARY KEY,
    name TEXT NOT NULL,                   -- its most common spelling
    labels INTEGER NOT NULL DEFAULT 0,    -- the number of its labels
    examples INTEGER NOT NULL DEFAULT 0,  -- the number of its positive labels on indexed tracks
    edits INTEGER NOT NULL DEFAULT 0,     -- the number of changes to its labels
    -- Twice the number of changes that a query must reflect at once. `get_tag_revision` adds 1 if
    -- the tag has any example.
    taught INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;

CREATE TABLE spellings (
    tag TEXT NOT NULL,
    spelling TEXT NOT NULL,
    labels INTEGER NOT NULL,  -- the number of labels with this spelling
    PRIMARY KEY (tag, spelling)
) WITHOUT ROWID;

CREATE TRIGGER label_insert AFTER INSERT ON labels BEGIN
    INSERT INTO tags (tag, name) VALUES (new.tag, new.spelling) ON CONFLICT DO NOTHING;
    INSERT INTO spellings VALUES (new.tag, new.spelling, 1)
    ON CONFLICT DO UPDATE SET labels = labels + 1;
    UPDATE tags SET labels = labels + 1, edits = edits + 1, taught = taught + 2 * new.personal,
    examples = examples + new.value * (SELECT state = 'indexed' FROM tracks WHERE id = new.track),
    name = (SELECT spelling FROM spellings WHERE tag = new.tag ORDER BY labels DESC, spelling)
    WHERE tag = new.tag;
END;
CREATE TRIGGER label_delete AFTER DELETE ON labels BEGIN
    UPDATE spellings SET labels = labels - 1 WHERE tag = old.tag AND spelling = old.spelling;
    UPDATE tags SET labels = labels - 1, edits = edits + 1, taught = taught + 2 * old.personal,
    examples = examples - old.value * (SELECT state = 'indexed' FROM tracks WHERE id = old.track),
    name = (SELECT spelling FROM spellings WHERE tag = old.tag ORDER BY labels DESC, spelling)
    WHERE tag = old.tag;
END;
CREATE TRIGGER examples_change AFTER UPDATE OF state ON tracks
WHEN (old.state = 'indexed') != (new.state = 'indexed') BEGIN
    UPDATE tags SET (examples, taught) = (
        SELECT examples + iif(new.state = 'indexed', value, -value), taught + 2 * personal
        FROM labels WHERE track = new.id AND tag = tags.tag
    ) WHERE tag IN (SELECT tag FROM labels WHERE track = new.id);
END;
