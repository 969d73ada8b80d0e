-- Several artists to a track, albums, and names that are found in any script.

ALTER TABLE tracks ADD COLUMN album_artist TEXT;
ALTER TABLE tracks ADD COLUMN track_number INTEGER;
ALTER TABLE tracks ADD COLUMN disc_number INTEGER;
DROP INDEX tracks_by_artist;
ALTER TABLE tracks DROP COLUMN artist_key;

CREATE TABLE credits (
    track INTEGER NOT NULL,
    position INTEGER NOT NULL,  -- from 1 for its artists, and 0 for its album artist
    artist TEXT NOT NULL,       -- a key
    name TEXT NOT NULL,
    PRIMARY KEY (track, position)
) WITHOUT ROWID;
CREATE INDEX credits_by_artist ON credits (artist);

-- The tokens of a track's names, under its id. Timbrel splits the words, and FTS5 only at spaces.
DROP TABLE names;
CREATE VIRTUAL TABLE names USING fts5 (artist, album, title, tokenize = 'ascii');
CREATE VIRTUAL TABLE name_words USING fts5vocab (names, 'row');

-- Every file's tags are read again.
UPDATE tracks SET probed = 0, file_id = inode || ':' || size || ':' || mtime,
album_key = iif(album IS NULL, NULL, key_of(album)) WHERE state != 'pruned';
