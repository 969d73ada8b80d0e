"""The text that people bring: CUE sheets, tables, playlists and file tags."""
