"""Discovery of the files in the music directories. Events only trigger scans, which decide."""
