"""Finding the recordings that a write is about."""

import os
from collections.abc import Sequence
from typing import Any

from timbrel.common.errors import RequestError
from timbrel.common.file_paths import is_within
from timbrel.common.validation import convert_value
from timbrel.playlists.playlist_contents import REQUEST_ROLES
from timbrel.playlists.playlist_planner import PlaylistRequest
from timbrel.protocol import to_wire_path
from timbrel.search.track_resolver import (
    create_no_match_error,
    find_tracks,
    format_reference,
    is_absolute_path,
    require_tracks,
)
from timbrel.server.request_context import RequestContext
from timbrel.storage.catalog import track_queries
from timbrel.storage.catalog.track_queries import TrackSubject
from timbrel.storage.database import Connection

_GROUP_FIELDS = frozenset({"artist", "album", "folder"})
_SCAN_TIMEOUT_SECONDS = 8.0


def resolve_subjects(
    context: RequestContext, references: Sequence[object]
) -> list[list[TrackSubject]]:
    """Return the tracks that each of `references` names, each with its recording.

    An ID that has a recording means that recording, even if its file is gone. Anything else means
    the audio that is in the file now, so a file that is new or has changed is probed first.
    """
    db = context.db
    if any(_is_unscanned_file(context, reference) for reference in references):
        context.daemon.scanner.wait_for_scan(True, _SCAN_TIMEOUT_SECONDS)
    candidates = [
        track_queries.get_subjects(db, [reference])
        if type(reference) is int and 0 < reference < 2**53
        else track_queries.get_subjects(db, require_tracks(context, reference))
        for reference in references
    ]
    paths_to_check = [
        None
        if type(reference) is int and all(subject.recording for subject in subjects)
        else dict.fromkeys(subject.path for subject in subjects)
        for reference, subjects in zip(references, candidates, strict=True)
    ]
    context.daemon.identify_files({path for paths in paths_to_check for path in paths or ()})
    resolved = []
    for reference, subjects, paths in zip(references, candidates, paths_to_check, strict=True):
        if paths:
            current = [subject for path in paths for subject in get_file_subjects(db, path)]
            # A description may name one part of a file. If that part is unchanged, it alone counts.
            is_unchanged = isinstance(reference, dict) and set(subjects) <= set(current)
            subjects = subjects if is_unchanged else current
        if not subjects:
            raise create_no_match_error(context, reference)
        resolved.append(subjects)
    return resolved


def get_file_subjects(db: Connection, path: bytes) -> list[TrackSubject]:
    """Return the tracks of the file at `path`. Raise unless its audio has been identified."""
    subjects = track_queries.get_subjects(
        db, [track_id for track_id, _ in track_queries.get_file_tracks(db, path)]
    )
    name = format_reference(os.fsdecode(path))
    for subject in subjects:
        if subject.skip_reason:
            message = f"{name} was skipped: {subject.skip_reason}; nothing was saved"
            raise RequestError("unreadable", message)
        if not subject.is_identified:
            raise RequestError("not_ready", f"{name} cannot be read yet; nothing was saved")
    return subjects


def split_request(
    context: RequestContext, request: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, list[TrackSubject]]]:
    """Return a `playlist` request without the tracks that it names, and those tracks by role."""
    checked = convert_value(request, PlaylistRequest, "`request`")
    remainder, subjects = dict(request), {}
    for role in REQUEST_ROLES[:3]:
        references = [_describe_directory(context, item) for item in getattr(checked, role)]
        remainder[role] = [r for r in references if isinstance(r, dict) and set(r) <= _GROUP_FIELDS]
        singles = [reference for reference in references if reference not in remainder[role]]
        if role == "history":
            singles = [reference for reference in singles if find_tracks(context.db, reference)]
        elif any(isinstance(item, dict) and "audio" in item for item in singles):
            raise RequestError("unknown_track", "a saved playlist's seeds must be in the library")
        subjects[role] = [s for group in resolve_subjects(context, singles) for s in group]
    remainder["filter"] = dict(checked.filter)
    excluded = convert_value(remainder["filter"].pop("exclude", None) or [], list[int], "`exclude`")
    groups = resolve_subjects(context, track_queries.filter_visible(context.db, excluded))
    return remainder, subjects | {"exclude": [subject for group in groups for subject in group]}


def _is_unscanned_file(context: RequestContext, reference: Any) -> bool:
    """Return whether `reference` is the path of a file in a music root that has no track yet."""
    if not is_absolute_path(reference) or find_tracks(context.db, reference):
        return False
    path = os.path.normpath(os.fsencode(reference))
    return any(is_within(path, root) for root in context.daemon.roots) and os.path.isfile(path)


def _describe_directory(context: RequestContext, reference: Any) -> Any:
    """Return a seed, as a `folder` map if it is the path of a directory of the library."""
    if is_absolute_path(reference) and not find_tracks(context.db, reference):
        directory = {"folder": to_wire_path(os.path.normpath(reference))}
        return directory if find_tracks(context.db, directory) else reference
    return reference
