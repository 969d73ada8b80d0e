"""The in-memory vector index, its Annoy forest, and their files."""
