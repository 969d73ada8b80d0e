"""Directories, tracks and recordings, with their names, facts and tags."""
