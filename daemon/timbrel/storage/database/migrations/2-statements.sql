-- What a person says is stored once, on a recording. A track's labels follow from it.

ALTER TABLE recordings RENAME COLUMN sketch TO partial_hash;
ALTER TABLE recordings RENAME COLUMN digest TO content_hash;
ALTER TABLE tracks RENAME COLUMN stamp TO stat_signature;
ALTER TABLE tracks RENAME COLUMN surveyed TO probed;

-- "inode:size:mtime" as last listed, by which a file that has yet to be probed is followed.
ALTER TABLE tracks ADD COLUMN file_id TEXT;
-- For a deleted track: its file was only left out of the library, or is on a disk that is away.
ALTER TABLE tracks ADD COLUMN may_exist INTEGER NOT NULL DEFAULT 0;
DROP INDEX tracks_to_survey;
CREATE INDEX tracks_to_probe ON tracks (file_id) WHERE NOT probed;

-- Until a recording has been decoded to its end, its duration is the one that its file claims.
UPDATE recordings SET duration = (SELECT max(duration) FROM tracks WHERE recording = recordings.id)
WHERE duration IS NULL;

-- Imports, and edits of tags. The latest can be undone.
CREATE TABLE changes (id INTEGER PRIMARY KEY AUTOINCREMENT, description TEXT NOT NULL);

CREATE TABLE statements (
    time INTEGER PRIMARY KEY,  -- microseconds since 1970, and later than all before it
    recording INTEGER,         -- NULL while it waits for its file to be probed
    path BLOB NOT NULL,        -- the file that it was made about
    file_id TEXT,              -- while it waits: as in tracks
    start REAL,                -- while it waits: which part of the file, or NULL for all
    gone INTEGER NOT NULL DEFAULT 0,  -- while it waits: whether the file has left that path
    tag TEXT NOT NULL,         -- a key, or '' for the kind
    spelling TEXT NOT NULL,
    facet TEXT NOT NULL,
    value,                     -- 1, 0 or a kind; NULL takes earlier statements back
    change INTEGER
);
CREATE INDEX statements_by_recording ON statements (recording, tag);
CREATE INDEX statements_waiting ON statements (path) WHERE recording IS NULL;
CREATE INDEX statements_waiting_by_file ON statements (file_id) WHERE recording IS NULL;

-- An edit renames a tag in all files' tags, and in the statements that were made before it.
CREATE TABLE tag_edits (
    time INTEGER PRIMARY KEY,
    tag TEXT NOT NULL,
    spelling TEXT NOT NULL,
    new_spelling TEXT,         -- NULL deletes the tag
    change INTEGER NOT NULL
);

CREATE TABLE file_labels (
    track INTEGER NOT NULL,
    tag TEXT NOT NULL,
    spelling TEXT NOT NULL,
    facet TEXT NOT NULL,
    PRIMARY KEY (track, tag)
) WITHOUT ROWID;
INSERT OR IGNORE INTO file_labels SELECT track, key_of(tag), tag, facet FROM labels WHERE NOT personal;

-- Format 1 has no times. What is said of a track that is there counts over what is not.
INSERT INTO statements (recording, path, gone, tag, spelling, facet, value)
SELECT recording, path, recording IS NULL AND state = 'deleted', key_of(tag), tag, facet, value
FROM labels JOIN tracks ON id = track WHERE personal ORDER BY state != 'deleted', id, value;

-- Format 1 copied labels to a file that was encoded anew. One that it now lacks was cleared.
INSERT INTO statements (recording, path, tag, spelling, facet, value)
SELECT DISTINCT new.recording, new.path, key_of(l.tag), l.tag, '', NULL
FROM labels l JOIN tracks old ON old.id = l.track JOIN tracks new ON new.path = old.path
WHERE l.personal AND old.state = 'deleted' AND new.state != 'deleted' AND new.id > old.id
AND new.recording IS NOT NULL AND NOT EXISTS (
    SELECT 1 FROM labels o JOIN tracks part ON part.id = o.track
    WHERE part.path = new.path AND part.state != 'deleted' AND o.personal
    AND key_of(o.tag) = key_of(l.tag)
);

INSERT INTO statements (recording, path, tag, spelling, facet, value)
SELECT r.id, max(path), '', '', '', corrected FROM recordings r JOIN tracks ON recording = r.id
WHERE corrected IS NOT NULL GROUP BY r.id;

-- Format 1 did not tell a file that was deleted from one that was left out.
UPDATE tracks SET may_exist = 1
WHERE state = 'unavailable' OR state = 'deleted' AND recording IN (SELECT recording FROM statements);

DROP VIEW given;
DROP TABLE labels;
DROP TABLE tags;
DROP TRIGGER count_delete;

-- The labels that count. They follow from file_labels, statements and tag_edits.
CREATE TABLE labels (
    track INTEGER NOT NULL,
    tag TEXT NOT NULL,
    spelling TEXT NOT NULL,
    facet TEXT NOT NULL,        -- genre, mood, style, grouping, or '' if not said
    value INTEGER NOT NULL,
    personal INTEGER NOT NULL,  -- 1 from a person, who overrules the file's tags
    PRIMARY KEY (track, tag)
) WITHOUT ROWID;
CREATE INDEX labels_by_tag ON labels (tag, value, personal);

-- `edits` counts changes to a tag's labels, and `taught` those that a query must reflect at once.
-- It rises in twos, so that one can be added, without a collision, for having any example.
-- `examples` counts the searchable tracks that have it.
CREATE TABLE tags (
    tag TEXT PRIMARY KEY,
    name TEXT NOT NULL,         -- its commonest spelling
    labels INTEGER NOT NULL DEFAULT 0,
    examples INTEGER NOT NULL DEFAULT 0,
    edits INTEGER NOT NULL DEFAULT 0,
    taught INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;
CREATE TABLE spellings (
    tag TEXT NOT NULL,
    spelling TEXT NOT NULL,
    labels INTEGER NOT NULL,
    PRIMARY KEY (tag, spelling)
) WITHOUT ROWID;

-- The keys that find a tag: its own, and those of its words.
CREATE TABLE tag_parts (part TEXT NOT NULL, tag TEXT NOT NULL, PRIMARY KEY (part, tag)) WITHOUT ROWID;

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

-- Pairs of recordings that are the same music, in both orders.
CREATE TABLE copies (
    recording INTEGER NOT NULL,
    other INTEGER NOT NULL,
    PRIMARY KEY (recording, other)
) WITHOUT ROWID;
