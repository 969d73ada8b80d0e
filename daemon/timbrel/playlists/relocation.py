"""Making a saved playlist follow moved music roots and renamed tags."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from copy import replace
from pathlib import PurePath
from typing import Any

from timbrel.common.file_paths import is_within
from timbrel.formats.text_normalization import get_match_key
from timbrel.formats.user_events import PlaylistDefinition, apply_tag_edits
from timbrel.protocol import to_wire_path
from timbrel.storage.catalog import tag_queries, track_queries
from timbrel.storage.database import Connection
from timbrel.storage.user_data import event_log

_MAX_TAG_WORDS = 12
_QUERY_WORD = re.compile(r'(?:^|(?<=[\s,;"]))-?([^\s,;"]+)')


def sample_anchors(db: Connection, roots: Sequence[bytes]) -> dict[bytes, list[bytes]]:
    """Return the `anchors` of a definition: each of `roots`, with a few of its files."""
    return {root: track_queries.sample_paths(db, root) for root in roots}


def update_definition(
    db: Connection, definition: PlaylistDefinition, roots: Sequence[bytes]
) -> PlaylistDefinition:
    """Return `definition` with today's paths and tag names. `roots` are today's music roots."""
    moves = _find_moves(db, definition.anchors, roots)
    request = definition.request and _rename_tags(db, definition.request, definition.request_time)
    return replace(
        definition,
        request=request and _move_directories(request, moves),
        output=definition.output and _move_path(definition.output, moves),
        rewrite=definition.rewrite and _move_rewrite(definition.rewrite, moves, roots),
    )


def rewrite_path(path: bytes, directory: bytes, replacement: bytes) -> bytes:
    """Return `path` with `replacement` for the prefix `directory`, in the replacement's style."""
    separator = b"\\" if b"\\" in replacement else b"/"
    relative_path = os.path.relpath(path, directory).replace(b"/", separator)
    return replacement.rstrip(separator) + separator * bool(replacement) + relative_path


def _find_moves(
    db: Connection, anchors: Mapping[bytes, list[bytes]], roots: Sequence[bytes]
) -> dict[bytes, bytes]:
    """Return the new path of each old root that is empty now, and whose files are in a new root.

    The new root may also be above or below the directory that the old one became. If all sampled
    files have since been renamed, a root that is no longer configured became the new root with its
    base name, or else the only new root.
    """
    moves: dict[bytes, bytes] = {}
    new_roots = [root for root in roots if root not in anchors]
    for old_root, paths in anchors.items():
        if track_queries.has_present_files(db, old_root):
            continue
        votes: Counter[tuple[bytes, bytes]] = Counter()
        for path in paths:
            for parent in map(os.fsencode, PurePath(os.fsdecode(path)).parents):
                old_directory = max(parent, old_root, key=len)
                for root in new_roots:
                    if track_queries.get_file_tracks(db, _move_path(path, {parent: root})):
                        votes[old_directory, _move_path(old_directory, {parent: root})] += 1
        moves |= dict(move for move, _ in votes.most_common(1))
        name = os.path.basename(old_root)
        successors = [root for root in new_roots if os.path.basename(root) == name] or new_roots
        if not votes and old_root not in roots and len(successors) == 1:
            moves[old_root] = successors[0]
    return moves


def _move_path(path: bytes, moves: Mapping[bytes, bytes]) -> bytes:
    for old, new in moves.items():
        if is_within(path, old):
            return os.path.normpath(os.path.join(new, os.path.relpath(path, old)))
    return path


def _move_rewrite(
    rewrite: tuple[bytes, bytes], moves: Mapping[bytes, bytes], roots: Sequence[bytes]
) -> tuple[bytes, bytes]:
    directory, replacement = rewrite
    if not any(is_within(root, directory) for root in roots):
        for old, new in moves.items():
            if old != directory and is_within(old, directory):
                return new, rewrite_path(old, directory, replacement)
    return _move_path(directory, moves), replacement


def _move_directories(value: Any, moves: Mapping[bytes, bytes], field: str = "") -> Any:
    """Return a request, or a `value` within one, with its `folder` and `not_folder` moved."""
    if isinstance(value, dict):
        return {name: _move_directories(item, moves, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_move_directories(item, moves, field) for item in value]
    if value and field in ("folder", "not_folder"):
        return to_wire_path(_move_path(os.fsencode(value), moves))
    return value


def _rename_tags(db: Connection, request: dict[str, Any], request_time: int) -> dict[str, Any]:
    """Return `request` with the tag edits since `request_time` applied to its query and filter."""
    edits = [edit for edit in event_log.get_tag_edits(db) if edit.time > request_time]
    new_names = {edit.key: apply_tag_edits(edit.value.name, request_time, edits) for edit in edits}

    def rename(value: Any) -> Any:
        if isinstance(value, list):
            return [rename(item) for item in value]
        return (isinstance(value, str) and new_names.get(get_match_key(value))) or value

    request = dict(request)
    if query := request.get("query"):
        request["query"] = _rename_in_query(db, query, new_names) if edits else query
    if conditions := request.get("filter"):
        tag_fields = conditions.keys() & {"tag", "not_tag", "unlabelled"}
        request["filter"] = conditions | {name: rename(conditions[name]) for name in tag_fields}
    return request


def _rename_in_query(db: Connection, query: str, new_names: Mapping[str, str | None]) -> str:
    """Replace each renamed tag in `query`, unless it is a part of a longer tag."""
    spans = [match.span(1) for match in _QUERY_WORD.finditer(query)]
    pieces, copied_to = [], 0
    for index, (start, _) in enumerate(spans):
        for _, stop in reversed(
            spans[index : index + _MAX_TAG_WORDS] if start >= copied_to else []
        ):
            phrase = query[start:stop]
            key = None if re.search(r'[,;"]|\s-', phrase) else get_match_key(phrase)
            if key and (key in new_names or tag_queries.get_tag_name(db, key)):
                quote = '"' * (query.count('"', 0, start) % 2 == 0)
                name = new_names.get(key)
                pieces += [query[copied_to:start], f"{quote}{name}{quote}" if name else phrase]
                copied_to = stop
                break
    return "".join([*pieces, query[copied_to:]])
