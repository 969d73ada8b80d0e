"""Predicates on paths. They do not access the file system."""


def is_cue_sheet(name: bytes) -> bool:
    """Return whether the file name `name` is that of a CUE sheet, and not an AppleDouble file."""
    return name[-4:].lower() == b".cue" and not name.startswith(b"._")


def is_within(path: bytes, directory: bytes) -> bool:
    """Return whether `path` is `directory` or one of its descendants."""
    return path == directory or path.startswith(directory.rstrip(b"/") + b"/")
