"""Sequencing, paths, mixes and saved playlists."""
