"""Traversal of the music directories, and comparison with their stored state."""

import marshal
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from timbrel.common.file_paths import is_within
from timbrel.common.hashing import hash_bytes, truncate_to_63_bits
from timbrel.formats.directory_listing import (
    DirectoryListing,
    DirectoryState,
    MissingDirectory,
    MissingReason,
)
from timbrel.scanning.directory_reader import DirectoryContents, WriteDebouncer, read_directory
from timbrel.scanning.file_filters import IgnorePatterns

DirectoryChange = DirectoryListing | MissingDirectory


class DirectoryTree:
    """The directories under the roots. Each is walked once, however many links lead to it."""

    def __init__(
        self,
        roots: Iterable[bytes],
        state_directory: bytes,
        ignore: IgnorePatterns,
        debouncer: WriteDebouncer,
        get_open_file_names: Callable[[bytes], set[bytes]],
    ) -> None:
        """`get_open_file_names` returns the files in a directory that are open for writing."""
        self.roots = list(dict.fromkeys(roots))
        self.stored_states: dict[bytes, DirectoryState] = {}
        self.unsettled_directories: set[bytes] = set()
        """The directories with files that may still be being written."""
        self.faults: dict[bytes, str] = {}
        self.excluded_paths: dict[bytes, list[bytes]] = {}
        """By directory, the paths that were excluded or unreadable."""
        self._state_directory, self._ignore = state_directory, ignore
        self._debouncer, self._get_open_file_names = debouncer, get_open_file_names
        self._children: dict[bytes, list[bytes]] = {}
        self._unmounted: set[bytes] = set()
        self._link_by_target: dict[bytes, bytes] = {}

    @property
    def watch_targets(self) -> dict[bytes, bytes]:
        """The real paths to watch recursively, each with its path in the library."""
        return {root: root for root in self.roots} | self._link_by_target

    def walk_all(self) -> Iterator[DirectoryChange]:
        """Yield the changes under all roots."""
        self._children, self._link_by_target, self.faults = {}, {}, {}
        self.unsettled_directories.clear()
        # First, so that a library under a new mount point is recognized without hashing it.
        prefixes = tuple(os.path.join(root, b"") for root in self.roots)
        yield from self._classify_missing(
            path for path in self.stored_states if not (path + b"/").startswith(prefixes)
        )
        yield from self._walk_stack([(root, root, True) for root in reversed(self.roots)], [])
        yield from self._classify_missing(self.stored_states)

    def walk_hinted(self, hints: Mapping[bytes, bool]) -> Iterator[DirectoryChange]:
        """Yield the changes in the directories of `hints`, recursively where the value is True."""
        known_hints: dict[bytes, bool] = {}
        for path, is_recursive in hints.items():
            while path not in self._children and path not in self.roots and path != b"/":
                path, is_recursive = os.path.dirname(path), False
            if path in self._children or path in self.roots:
                known_hints[path] = known_hints.get(path, False) or is_recursive

        def has_recursive_ancestor(path: bytes) -> bool:
            while path not in self.roots and path != b"/":
                if known_hints.get(path := os.path.dirname(path)):
                    return True
            return False

        # A tree that is copied in gives a hint for every directory, but needs only one walk.
        stack = [
            (path, os.path.realpath(path), known_hints[path])
            for path in sorted(known_hints, reverse=True)
            if not has_recursive_ancestor(path)
        ]
        removed_paths: list[bytes] = []
        yield from self._walk_stack(stack, removed_paths)
        yield from self._classify_missing(removed_paths)

    def mark_stored(self, change: DirectoryChange) -> None:
        """Update `stored_states` after `change` was committed."""
        states = self.stored_states
        if isinstance(change, DirectoryListing):
            states[change.path] = change.state
        elif change.reason is not MissingReason.UNAVAILABLE:
            states.pop(change.path, None)
        else:
            states[change.path] = states[change.path]._replace(signature=None)

    def _walk_stack(
        self, stack: list[tuple[bytes, bytes, bool]], removed_paths: list[bytes]
    ) -> Iterator[DirectoryListing]:
        """Yield the changed listings of `stack`: (path, real path, whether recursive), depth first.

        The directories that no longer exist are appended to `removed_paths`.
        """
        while stack:
            path, real_path, is_recursive = stack.pop()
            if path not in self.roots and os.path.dirname(path) not in self._children:
                continue  # its parent has just been removed
            self.faults.pop(path, None)
            try:
                contents = read_directory(path, self._ignore, self._debouncer.settle_seconds)
            except OSError as error:
                if path in self.roots or not isinstance(
                    error, FileNotFoundError | NotADirectoryError
                ):
                    self.faults[path] = error.strerror or "cannot be read"
                    self.excluded_paths[path] = [path]
                removed_paths += self._remove_subtree(path)
                continue
            if (names := contents.excluded_names) is None:
                self.excluded_paths[path] = [path]
            elif names:
                self.excluded_paths[path] = [os.path.join(path, name) for name in names]
            else:
                self.excluded_paths.pop(path, None)
            children = dict(self._list_children(path, real_path, contents))
            for child in self._children.get(path, []):
                if child not in children:
                    removed_paths += self._remove_subtree(child)
            self._children[path] = list(children)
            stack += (
                (child, real_child, True)
                for child, real_child in reversed(children.items())
                if is_recursive or child not in self._children
            )
            listing = self._build_listing(path, real_path, contents)
            if listing.state != self.stored_states.get(path):
                yield listing

    def _list_children(
        self, path: bytes, real_path: bytes, contents: DirectoryContents
    ) -> Iterator[tuple[bytes, bytes]]:
        """Yield the path and the real path of each subdirectory that is not walked elsewhere."""
        links = self._link_by_target
        for name in sorted(contents.subdirectories):
            target = os.path.join(real_path, name)
            if target != self._state_directory and target not in self.roots and target not in links:
                yield os.path.join(path, name), target
        for name in sorted(contents.symlinks):
            target = os.path.realpath(link := os.path.join(path, name))
            if os.path.isdir(target) and (links.get(target) == link or self._is_new_target(target)):
                links[target] = link
                yield link, target

    def _is_new_target(self, target: bytes) -> bool:
        """Return whether `target` is outside every walked tree, and is no ancestor of a root."""
        directories = [*self.roots, *self._link_by_target, self._state_directory]
        return not any(is_within(target, directory) for directory in directories) and not any(
            is_within(root, target) for root in self.roots
        )

    def _build_listing(
        self, path: bytes, real_path: bytes, contents: DirectoryContents
    ) -> DirectoryListing:
        stat_result, stored = contents.directory_stat, self.stored_states.get(path)
        inode = (truncate_to_63_bits(stat_result.st_dev), truncate_to_63_bits(stat_result.st_ino))
        # Deleting a directory's files keeps its inode; unmounting exposes another one.
        is_unmounted = contents.is_empty and (
            path in self.roots or (stored is not None and stored[:2] != inode)
        )
        if is_unmounted and stored is not None:
            inode = stored[:2]
        (self._unmounted.add if is_unmounted else self._unmounted.discard)(path)
        signatures, cue_signatures = contents.stat_signatures, contents.cue_signatures
        unsettled = self._debouncer.find_unsettled(path, contents.recently_modified)
        unsettled |= signatures.keys() & self._get_open_file_names(path)
        if not unsettled.isdisjoint(cue_signatures):
            unsettled = set(signatures)
        (self.unsettled_directories.add if unsettled else self.unsettled_directories.discard)(path)
        cue_signature = _hash_values(sorted(cue_signatures.items())) if cue_signatures else 0
        signature = _hash_values(
            [real_path, sorted(signatures.items()), sorted(unsettled), cue_signature, is_unmounted]
        )
        return DirectoryListing(
            path,
            real_path,
            DirectoryState(*inode, signature),
            signatures,
            contents.stat_results,
            unsettled,
            cue_signature,
            is_unmounted,
            contents.excluded_names,
        )

    def _remove_subtree(self, directory: bytes) -> list[bytes]:
        """Forget `directory` and its descendants, and return their paths."""
        paths = [directory]
        for path in paths:
            paths += self._children.pop(path, [])
        self.unsettled_directories.difference_update(paths)
        self._link_by_target = {
            target: link
            for target, link in self._link_by_target.items()
            if not is_within(link, directory)
        }
        return paths

    def _classify_missing(self, paths: Iterable[bytes]) -> list[MissingDirectory]:
        """Return those `paths` that are stored but not walked, unless stored as unavailable."""
        return [
            MissingDirectory(path, reason)
            for path in dict.fromkeys(paths)
            if path in self.stored_states and path not in self._children
            if (reason := self._get_missing_reason(path)) is not MissingReason.UNAVAILABLE
            or self.stored_states[path].signature
        ]

    def _get_missing_reason(self, path: bytes) -> MissingReason:
        """Return why `path` is missing, judging by its nearest ancestor that was walked."""
        ancestor = path
        while (parent := os.path.dirname(ancestor)) not in self._children:
            if parent == ancestor or ancestor in self.roots:
                return MissingReason.UNAVAILABLE
            ancestor = parent
        try:
            device = truncate_to_63_bits(os.stat(parent).st_dev)
        except OSError:
            return MissingReason.UNAVAILABLE
        if (
            device != self.stored_states[path].device
            or (os.path.islink(ancestor) and not os.path.exists(ancestor))
            or parent in self._unmounted
            or ancestor in self.faults
        ):
            return MissingReason.UNAVAILABLE
        return MissingReason.EXCLUDED if os.path.isdir(ancestor) else MissingReason.DELETED


def _hash_values(values: list[Any]) -> int:
    # Version 2 of the format does not depend on object identity.
    return hash_bytes(marshal.dumps(values, 2))
