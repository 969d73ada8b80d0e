"""Matching of the paths in playlists and CSV files to the library's files."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import takewhile
from operator import eq
from urllib.parse import unquote_to_bytes

from timbrel.formats.text_normalization import normalize_text

_GENERIC_NAME_PATTERN = re.compile(r"(?:[\W\d_]|audio|track|cd|dis[ck]|intro|untitled|image)*\.\w+")


def generate_candidate_paths(text: str, base_directories: Sequence[bytes]) -> Iterator[bytes]:
    """Yield the absolute paths that `text` may mean: a POSIX or Windows path, or a file URL.

    A relative path is resolved against each of `base_directories`.
    """
    paths = (
        os.path.normpath(os.path.join(directory, os.path.expanduser(variant)))
        for variant in _decode_path_variants(text)
        for directory in base_directories
    )
    return iter(dict.fromkeys(path for path in paths if text and b"\0" not in path))


class PathSuffixIndex:
    """Finds a file by the last components of a path from another machine, ignoring case."""

    def __init__(
        self, load_paths: Callable[[], Iterable[bytes]], roots: Sequence[bytes] = ()
    ) -> None:
        """`load_paths` returns the library's files. It is called lazily, and at most once."""
        self._load_paths, self._roots = load_paths, roots

    @cached_property
    def _paths_by_suffix(self) -> dict[tuple[str, ...], list[bytes]]:
        paths_by_suffix = defaultdict(list)
        for path in self._load_paths():
            components = _split_reversed(path)
            for length in range(1, min(len(components), 2) + 1):
                paths_by_suffix[components[:length]].append(path)
        return paths_by_suffix

    def find_path(self, text: str) -> bytes | None:
        """Return the file that shares the longest suffix with `text`, if it is unique.

        Two components must match, or three for a generic name such as "Greatest Hits/01.mp3".
        Fewer suffice if they are all that `text` has, or all that the file has below a root.
        """
        for components in map(_split_reversed, _decode_path_variants(text)):
            paths_by_length = defaultdict(list)
            for path in self._paths_by_suffix.get(components[:2], [])[:1000]:
                matches = takewhile(bool, map(eq, components, _split_reversed(path), strict=False))
                paths_by_length[sum(matches)].append(path)
            if paths_by_length and len(paths := paths_by_length[max(paths_by_length)]) == 1:
                min_length = min(
                    3 if _GENERIC_NAME_PATTERN.fullmatch(components[0]) else 2,
                    len(components),
                    *(
                        len(_split_reversed(paths[0].removeprefix(root)))
                        for root in self._roots
                        if paths[0].startswith(root + b"/")
                    ),
                )
                return paths[0] if max(paths_by_length) >= min_length else None
        return None


def _decode_path_variants(text: str) -> list[bytes]:
    if url_match := re.match(r"file://(?:localhost)?(/.*)", text, re.IGNORECASE):
        return [unquote_to_bytes(url_match[1])]
    posix_text = text.replace("\\", "/")
    return list(
        dict.fromkeys([os.fsencode(text), os.fsencode(posix_text), unquote_to_bytes(posix_text)])
    )


def _split_reversed(path: bytes) -> tuple[str, ...]:
    """Return the normalized components of `path`, last first, without a drive letter."""
    components = normalize_text(path.decode(errors="replace")).split("/")
    return tuple(name for name in reversed(components) if not re.fullmatch(r"\.{0,2}|[a-z]:", name))
