CREATE TABLE settings (key TEXT PRIMARY KEY, value) WITHOUT ROWID;

CREATE TABLE models (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    hash TEXT NOT NULL UNIQUE,
    recipe TEXT NOT NULL,  -- hash of the recipe and its plugins' versions
    data BLOB NOT NULL     -- a model file
);

CREATE TABLE folders (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    path BLOB NOT NULL UNIQUE,
    real BLOB NOT NULL,    -- with symbolic links resolved
    device INTEGER NOT NULL,
    inode INTEGER NOT NULL,
    signature INTEGER      -- hash of the last listing; NULL while the folder is absent
);
CREATE INDEX folders_by_real ON folders (real);

-- One stretch of audio, however many files hold it.
CREATE TABLE recordings (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    sketch BLOB NOT NULL,
    digest BLOB,           -- NULL until the whole file has been read
    start REAL NOT NULL,
    stop REAL,             -- NULL at the end of the file
    duration REAL,         -- counted; NULL until it has been heard whole
    problem TEXT,          -- why it cannot be analysed
    detected TEXT,         -- music, speech or noise
    corrected TEXT,        -- the same, from a person
    kind TEXT AS (coalesce(corrected, detected))
);
CREATE INDEX recordings_by_sketch ON recordings (sketch);

CREATE TABLE tracks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    folder INTEGER NOT NULL,
    path BLOB NOT NULL,
    stamp INTEGER NOT NULL,   -- hash of size and times when last listed
    sheets INTEGER NOT NULL,  -- the same for the CUE sheets beside it
    settled INTEGER NOT NULL DEFAULT 1,
    surveyed INTEGER NOT NULL DEFAULT 0,  -- whether the columns below describe that stamp
    size INTEGER,
    mtime INTEGER,
    inode INTEGER,
    recording INTEGER,
    -- pending, indexed, skipped, unavailable; and, never shown: ignored, deleted, pruned
    state TEXT NOT NULL DEFAULT 'pending',
    reason TEXT,
    artist TEXT,
    album TEXT,
    title TEXT,
    year INTEGER,
    duration REAL,
    artist_key TEXT,          -- folded, for matching
    album_key TEXT,
    revision INTEGER NOT NULL DEFAULT 0  -- when its place in the index last changed
);
CREATE INDEX tracks_by_path ON tracks (path);
CREATE INDEX tracks_by_folder ON tracks (folder);
CREATE INDEX tracks_by_recording ON tracks (recording, state);
CREATE INDEX tracks_by_revision ON tracks (revision);
CREATE INDEX tracks_by_state ON tracks (state);
CREATE INDEX tracks_by_artist ON tracks (artist_key, album_key);
CREATE INDEX tracks_by_album ON tracks (album_key);
CREATE INDEX tracks_by_year ON tracks (year);
CREATE INDEX tracks_by_duration ON tracks (duration);
CREATE INDEX tracks_to_survey ON tracks (id) WHERE NOT surveyed;

-- Folded artist, album, title and file name, under the track's id.
CREATE VIRTUAL TABLE names USING fts5 (words, tokenize = 'unicode61 remove_diacritics 2');

CREATE TABLE vectors (
    model INTEGER NOT NULL,
    recording INTEGER NOT NULL,
    whole INTEGER NOT NULL,  -- 0 if only excerpts were heard
    data BLOB NOT NULL,
    UNIQUE (model, recording)
);
CREATE INDEX vectors_heard ON vectors (model, recording, whole);

-- For a sample of recordings, the first half's vector less the second's.
CREATE TABLE drifts (
    model INTEGER NOT NULL,
    sketch BLOB NOT NULL,
    recording INTEGER NOT NULL,
    data BLOB NOT NULL,
    UNIQUE (model, sketch, recording)
);

-- A coarse spectrogram of each recording, by which copies in other formats are known.
CREATE TABLE contours (recording INTEGER PRIMARY KEY, data BLOB NOT NULL);

CREATE TABLE labels (
    track INTEGER NOT NULL,
    tag TEXT NOT NULL,
    personal INTEGER NOT NULL,  -- 1 from a person, who overrules the file's tags
    facet TEXT NOT NULL,        -- genre, mood, style, grouping, or '' if not said
    value INTEGER NOT NULL,
    PRIMARY KEY (track, tag, personal)
) WITHOUT ROWID;
CREATE INDEX labels_by_tag ON labels (tag, value, personal);

CREATE VIEW given AS SELECT * FROM labels l WHERE personal OR NOT EXISTS (
    SELECT 1 FROM labels o WHERE o.track = l.track AND o.tag = l.tag AND o.personal
);

-- Kept by triggers, so that status costs the same at any size.
CREATE TABLE counts (state TEXT PRIMARY KEY, tracks INTEGER NOT NULL) WITHOUT ROWID;
CREATE TRIGGER count_insert AFTER INSERT ON tracks BEGIN
    INSERT INTO counts VALUES (new.state, 1) ON CONFLICT DO UPDATE SET tracks = tracks + 1;
END;
CREATE TRIGGER count_delete AFTER DELETE ON tracks BEGIN
    UPDATE counts SET tracks = tracks - 1 WHERE state = old.state;
    DELETE FROM labels WHERE track = old.id;
    DELETE FROM names WHERE rowid = old.id;
END;
CREATE TRIGGER count_update AFTER UPDATE OF state ON tracks WHEN old.state != new.state BEGIN
    UPDATE counts SET tracks = tracks - 1 WHERE state = old.state;
    INSERT INTO counts VALUES (new.state, 1) ON CONFLICT DO UPDATE SET tracks = tracks + 1;
END;

-- Whoever holds derived state catches up by asking for the revisions that it has not seen.
CREATE TRIGGER revise AFTER UPDATE OF state, recording ON tracks
WHEN (old.state = 'indexed') != (new.state = 'indexed')
    OR (new.state = 'indexed' AND old.recording != new.recording) BEGIN
    UPDATE tracks SET revision = (SELECT max(revision) + 1 FROM tracks) WHERE id = new.id;
END;

-- `edits` counts changes to a tag's labels, and `taught` those by a person. A tag's model is
-- current if it was fitted at these counts.
CREATE TABLE tags (
    name TEXT PRIMARY KEY,
    labels INTEGER NOT NULL,
    edits INTEGER NOT NULL,
    taught INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TRIGGER tag_insert AFTER INSERT ON labels BEGIN
    INSERT INTO tags VALUES (new.tag, 1, 1, new.personal) ON CONFLICT DO UPDATE
    SET labels = labels + 1, edits = edits + 1, taught = taught + new.personal;
END;
CREATE TRIGGER tag_delete AFTER DELETE ON labels BEGIN
    UPDATE tags SET labels = labels - 1, edits = edits + 1, taught = taught + old.personal
    WHERE name = old.tag;
END;
