-- Composers, which queries can name.
CREATE TABLE composers (
    track INTEGER NOT NULL,
    composer TEXT NOT NULL,  -- the match key of `name`
    name TEXT NOT NULL,
    PRIMARY KEY (track, composer)
) WITHOUT ROWID;
CREATE INDEX composers_by_key ON composers (composer);

-- The files' tags are read again in the background. Their analyses stay.
UPDATE tracks SET probed = 0, file_id = inode || ':' || size || ':' || mtime WHERE state = 'indexed';
