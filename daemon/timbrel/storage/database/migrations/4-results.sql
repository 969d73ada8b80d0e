-- Results are stored for each extractor, and no longer as one vector for a whole recipe.

-- `coverage` is 1 for the first excerpts, 2 for all excerpts, 3 for the whole track, and 0 for a
-- result that is out of date but still in use.
CREATE TABLE results (
    recording INTEGER NOT NULL,
    extractor INTEGER NOT NULL,
    coverage INTEGER NOT NULL,
    data BLOB NOT NULL
);
CREATE UNIQUE INDEX results_by_recording ON results (recording, extractor, coverage);

CREATE TABLE extractors (
    key INTEGER PRIMARY KEY,
    serving INTEGER NOT NULL,  -- whether a track needs its result to be searchable
    unwanted_since INTEGER     -- seconds since 1970, or NULL while it is wanted
);

-- What the first pass made of its excerpts, until the second has added to it.
CREATE TABLE summaries (recording INTEGER PRIMARY KEY, data BLOB NOT NULL);

-- For a sample of recordings, a view's vector of the first half less that of the second.
CREATE TABLE differences (
    extractor INTEGER NOT NULL,
    partial_hash BLOB NOT NULL,
    recording INTEGER NOT NULL,
    data BLOB NOT NULL,
    UNIQUE (extractor, partial_hash, recording)
);
CREATE INDEX differences_by_recording ON differences (recording);

-- A short hash of each fingerprint. It is NULL until the fingerprint has been compared.
CREATE TABLE signatures (
    recording INTEGER NOT NULL,
    extractor INTEGER NOT NULL,
    signature BLOB,
    PRIMARY KEY (recording, extractor)
) WITHOUT ROWID;
CREATE INDEX signatures_to_compare ON signatures (recording) WHERE signature IS NULL;

-- Facts that were measured on a recording, and facts that a track's file states, which overrule them.
CREATE TABLE measured_facts (
    recording INTEGER NOT NULL,
    name TEXT NOT NULL,
    value NOT NULL,
    PRIMARY KEY (recording, name)
) WITHOUT ROWID;
CREATE TABLE facts (
    track INTEGER NOT NULL,
    name TEXT NOT NULL,
    value NOT NULL,
    stated INTEGER NOT NULL,
    PRIMARY KEY (track, name)
) WITHOUT ROWID;
CREATE INDEX facts_by_value ON facts (name, value);

-- The name and version of the decoder that read it.
ALTER TABLE recordings ADD COLUMN decoder TEXT;
UPDATE recordings SET decoder = 'pyav 1' WHERE detected IS NOT NULL;
-- A hash of the wanted results, if it was found to have them all.
ALTER TABLE recordings ADD COLUMN finished INTEGER;

-- A kind is judged for each track, since its tags and its album count too.
ALTER TABLE tracks ADD COLUMN kind TEXT;
UPDATE tracks SET kind = (SELECT kind FROM recordings WHERE id = recording);
ALTER TABLE recordings DROP COLUMN kind;

-- Whoever holds derived state catches up by asking for the revisions that it has not seen.
-- To give a track a new revision for any other reason, set its revision to -1.
DROP TRIGGER revise;
CREATE TRIGGER revise AFTER UPDATE OF state, recording, kind, revision ON tracks
WHEN new.revision < 0 OR (old.state = 'indexed') != (new.state = 'indexed') OR (
    new.state = 'indexed' AND (old.recording != new.recording OR old.kind IS NOT new.kind)
) BEGIN
    UPDATE tracks SET revision = max(old.revision, (SELECT max(revision) FROM tracks)) + 1
    WHERE id = new.id;
END;

CREATE TRIGGER count_delete BEFORE DELETE ON tracks BEGIN
    UPDATE counts SET tracks = tracks - 1 WHERE state = old.state;
    DELETE FROM labels WHERE track = old.id;
    DELETE FROM names WHERE rowid = old.id;
END;
