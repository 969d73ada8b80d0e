"""The operations on saved playlists."""

import os
from collections.abc import Callable
from copy import replace
from typing import Annotated, Any

import msgspec

from timbrel.common.errors import RequestError, TimbrelError
from timbrel.common.escaping import describe_error, format_count
from timbrel.common.validation import find_unknown_fields, format_suggestions
from timbrel.formats.text_normalization import clean_text
from timbrel.formats.user_events import Event, PlaylistDefinition
from timbrel.playlists import m3u_files, playlist_contents
from timbrel.playlists.entry_editor import EntryEditor
from timbrel.playlists.playlist_planner import PlaylistRequest
from timbrel.playlists.relocation import sample_anchors, update_definition
from timbrel.protocol import MAX_COUNT, to_wire_path
from timbrel.search.request_types import Id, Text
from timbrel.search.search_context import Reply
from timbrel.search.track_resolver import is_absolute_path, require_path
from timbrel.server.request_context import RequestContext
from timbrel.server.serializers import add_missing_fields
from timbrel.server.subject_resolver import resolve_subjects, split_request
from timbrel.storage.catalog import name_index
from timbrel.storage.database import Connection
from timbrel.storage.user_data import changes, event_log, stored_playlists
from timbrel.storage.user_data.stored_playlists import SavedPlaylist, create_definition_event

_MAX_PLAYLISTS = 1000
_MAX_DEFINITION_BYTES = 90_000
"""A definition must fit in one CSV cell of an export."""

Name = Annotated[str, msgspec.Meta(max_length=200, pattern=r"\S")]
References = Annotated[list[Any], msgspec.Meta(max_length=MAX_COUNT)]


class PlaylistsRequest(msgspec.Struct, frozen=True):
    """A `playlists` request, and the fields by which other requests name a playlist."""

    name: Text | None = None
    playlist: Id | None = None


class DeletePlaylistRequest(PlaylistsRequest, frozen=True):
    """A `delete_playlist` request."""

    revision: Id | None = None


class _Edit(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    insert: References | None = None
    move: Id | None = None
    remove: Id | None = None
    rename: Name | None = None
    before: Id | None = None

    def __post_init__(self) -> None:
        if [self.insert, self.move, self.remove, self.rename].count(None) != 3:
            raise ValueError("an edit needs exactly one of `insert`, `move`, `remove` and `rename`")


class EditPlaylistRequest(DeletePlaylistRequest, frozen=True):
    """An `edit_playlist` request."""

    edits: Annotated[list[_Edit], msgspec.Meta(max_length=MAX_COUNT)] = []
    create: bool = False


class SavePlaylistRequest(msgspec.Struct, frozen=True):
    """A `save_playlist` request."""

    name: Name
    tracks: References | None = None
    request: dict[str, Any] | None = None
    replace: bool = True
    revision: Id | None = None
    daily: bool = False
    output: Any = None
    relative: bool = False
    rewrite: Annotated[list[Any], msgspec.Meta(min_length=2, max_length=2)] | None = None


def list_playlists(context: RequestContext, request: PlaylistsRequest) -> Reply:
    """List the playlists, or return the one that `request` names with its tracks."""
    if request.name is None and request.playlist is None:
        playlists = stored_playlists.list_playlists(context.db)
        return {"playlists": [_serialize_playlist(context, saved) for saved in playlists]}
    saved = _get_playlist(context.db, request)
    definition = playlist_contents.get_current_definition(context, saved)
    contents = playlist_contents.get_contents(context, saved.id, definition)
    if missing_count := len(contents["missing"]):
        context.add_warning(
            "missing_tracks",
            f"`{saved.name}` also holds {format_count(missing_count, 'track')} whose music is not "
            "in the library now",
        )
    contents |= {
        "tracks": add_missing_fields(context, contents["tracks"]),
        "count": len(contents["tracks"]),
    }
    return {"playlists": [_serialize_playlist(context, saved) | contents]}


def save_playlist(context: RequestContext, request: SavePlaylistRequest) -> Reply:
    """Create or replace the playlist `request.name`, and write its file."""
    if (request.tracks is None) == (request.request is None):
        raise RequestError("bad_request", "a playlist needs either `tracks` or a `request`")
    for message in find_unknown_fields(request.request or {}, PlaylistRequest):
        raise RequestError("bad_request", f"`request` has {message}")
    name, db = _clean_name(request.name), context.db
    definition = PlaylistDefinition(name)
    if old := stored_playlists.find_playlist(db, name):  # it keeps its file unless given another
        definition = update_definition(db, old.definition, context.daemon.roots)
    if request.output is not None:
        definition = _set_output(context, definition, request, old)
    elif request.relative or request.rewrite:
        raise RequestError("bad_request", "`relative` and `rewrite` need an `output`")
    groups = resolve_subjects(context, request.tracks or [])
    subjects, fields = {"tracks": [subject for group in groups for subject in group]}, None
    track_count = len(subjects["tracks"])
    if request.request is not None:
        fields, subjects = split_request(context, request.request)
        track_ids = {role: [s.track_id for s in group] for role, group in subjects.items()}
        joined = playlist_contents.join_request(fields, track_ids)
        track_count = len(playlist_contents.answer_request(context, joined, is_daily=request.daily))
    is_anchored = fields is not None or definition.output is not None
    anchors = sample_anchors(db, context.daemon.roots) if is_anchored else {}
    definition = replace(
        definition, name=name, request=fields, daily=request.daily, anchors=anchors
    )
    if len(msgspec.msgpack.encode(definition)) > _MAX_DEFINITION_BYTES:
        raise RequestError("too_large", f"`request` may have {_MAX_DEFINITION_BYTES:,} bytes")

    def create_events(db: Connection) -> tuple[int, str, list[Event]]:
        if (current := stored_playlists.find_playlist(db, name)) and not request.replace:
            raise RequestError("exists", f"there is already a playlist `{current.name}`")
        _check_revision(db, current, request.revision)
        playlist_id = current.id if current else _allocate_playlist_id(db)
        timed = replace(definition, request_time=event_log.get_next_time(db))
        events = [create_definition_event(playlist_id, timed)]
        for role in ("tracks", *playlist_contents.REQUEST_ROLES):
            (editor := EntryEditor(db, playlist_id, role)).replace_entries(subjects.get(role, []))
            events += editor.get_events()
        return playlist_id, f"{'replacing' if current else 'saving'} the playlist `{name}`", events

    return _commit_change(context, create_events) | {"count": track_count, "replaced": bool(old)}


def edit_playlist(context: RequestContext, request: EditPlaylistRequest) -> Reply:
    """Apply all of `request.edits`, or none."""
    if sum(len(edit.insert or ()) for edit in request.edits) > MAX_COUNT:
        raise RequestError("too_large", f"a playlist may have {MAX_COUNT:,} tracks")
    subjects = [
        [subject for group in resolve_subjects(context, edit.insert or []) for subject in group]
        for edit in request.edits
    ]
    inserted_ids: list[int] = []

    def create_events(db: Connection) -> tuple[int, str, list[Event]]:
        events = []
        if request.create and request.name and not stored_playlists.find_playlist(db, request.name):
            name = _clean_name(request.name)
            saved = SavedPlaylist(_allocate_playlist_id(db), name, PlaylistDefinition(name))
            events.append(create_definition_event(saved.id, saved.definition))
        else:
            saved = _get_playlist(db, request)
        editor = EntryEditor(db, saved.id)
        for edit, edit_subjects in zip(request.edits, subjects, strict=True):
            if edit.rename is not None:
                other = stored_playlists.find_playlist(db, name := _clean_name(edit.rename))
                if other and other.id != saved.id:
                    raise RequestError("exists", f"there is already a playlist `{other.name}`")
                events.append(
                    create_definition_event(saved.id, replace(saved.definition, name=name))
                )
            elif saved.definition.request is not None:
                message = f"`{saved.name}` is made from a request, so its tracks cannot be edited"
                raise RequestError("bad_request", message)
            elif edit.move is not None:
                editor.move_entry(edit.move, edit.before, request.revision)
            elif edit.remove is not None:
                editor.remove_entry(edit.remove)
            else:
                inserted_ids.extend(editor.insert_entries(edit_subjects, edit.before))
        return saved.id, f"editing the playlist `{saved.name}`", events + editor.get_events()

    return _commit_change(context, create_events) | {"inserted": inserted_ids}


def delete_playlist(context: RequestContext, request: DeletePlaylistRequest) -> Reply:
    """Delete a playlist but not its file, and return it as it was."""
    saved = _get_playlist(context.db, request)
    result = _serialize_playlist(context, saved) | {"tracks": None}
    if saved.definition.request is None:
        contents = playlist_contents.get_contents(context, saved.id, saved.definition)
        result["tracks"] = [track["id"] for track in contents["tracks"]]

    def create_events(db: Connection) -> tuple[int, str, list[Event]]:
        _check_revision(db, saved, request.revision)
        description = f"deleting the playlist `{saved.name}`"
        return saved.id, description, [create_definition_event(saved.id, None)]

    return result | _commit_change(context, create_events)


def _commit_change(
    context: RequestContext, create_events: Callable[[Connection], tuple[int, str, list[Event]]]
) -> Reply:
    """Record a change to one playlist, update its file, and return the playlist and the change.

    `create_events` runs in the transaction, and returns the playlist's ID, a description of the
    change, and its events.
    """

    def record_change(db: Connection) -> tuple[int, int]:
        playlist_id, description, events = create_events(db)
        change = changes.begin_change(db, description)
        changes.record_events(db, events, change)
        return playlist_id, change

    playlist_id, change = context.daemon.write(record_change)
    if (saved := stored_playlists.find_playlist(context.db, playlist_id)) is None:
        return {"change": change}
    if saved.definition.output:
        try:
            definition = playlist_contents.get_current_definition(context, saved)
            tracks = playlist_contents.get_contents(context, saved.id, definition)["tracks"]
            m3u_files.write_playlist_file(context.db, definition, tracks)
        except (TimbrelError, OSError) as error:
            context.add_warning("playlist_file", describe_error(error))
    return _serialize_playlist(context, saved) | {"change": change}


def _set_output(
    context: RequestContext,
    definition: PlaylistDefinition,
    request: SavePlaylistRequest,
    old: SavedPlaylist | None,
) -> PlaylistDefinition:
    """Return `definition` with the file fields of `request`. Raise if that file is not free."""
    context.require_local("name a file")
    directory, file_name = os.path.split(require_path(request.output, "`output`"))
    output = os.path.join(os.path.realpath(directory), file_name)
    try:
        m3u_files.read_owned_file(context.db, output)
    except TimbrelError as error:
        raise RequestError("bad_request", str(error)) from None
    for other in stored_playlists.list_playlists(context.db):
        other_output = update_definition(context.db, other.definition, context.daemon.roots).output
        if other_output == output and other != old:
            message = f"the playlist `{other.name}` is written to that file"
            raise RequestError("bad_request", message)
    rewrite = None
    if request.rewrite is not None:
        prefix, replacement = request.rewrite
        if (
            request.relative
            or not is_absolute_path(prefix)
            or not isinstance(replacement, str | bytes)
        ):
            message = "`rewrite` takes a folder and its replacement, without `relative`"
            raise RequestError("bad_request", message)
        rewrite = (os.path.realpath(os.fsencode(prefix)), os.fsencode(replacement))
    return replace(definition, output=output, relative=request.relative, rewrite=rewrite)


def _serialize_playlist(context: RequestContext, saved: SavedPlaylist) -> Reply:
    definition = playlist_contents.get_current_definition(context, saved)
    is_fixed = definition.request is None
    return {
        "id": saved.id,
        "name": saved.name,
        "revision": stored_playlists.get_playlist_revision(context.db, saved.id),
        "count": len(stored_playlists.get_entries(context.db, saved.id)) if is_fixed else None,
        "request": definition.request,
        "daily": definition.daily,
        "output": definition.output and to_wire_path(definition.output),
    }


def _get_playlist(db: Connection, request: PlaylistsRequest) -> SavedPlaylist:
    if (reference := request.name if request.playlist is None else request.playlist) is None:
        raise RequestError("bad_request", "the request needs a `name` or a `playlist`")
    if saved := stored_playlists.find_playlist(db, reference):
        return saved
    suggestions = name_index.find_similar_names(
        str(reference), [p.name for p in stored_playlists.list_playlists(db)]
    )
    raise RequestError(
        "unknown_playlist",
        f"no playlist `{reference}`{format_suggestions(suggestions)}",
        suggestions=suggestions,
    )


def _check_revision(db: Connection, saved: SavedPlaylist | None, revision: int | None) -> None:
    current = saved and stored_playlists.get_playlist_revision(db, saved.id)
    if revision not in (None, current):
        message = f"the playlist has changed since revision {revision}; nothing was changed"
        raise RequestError("conflict", message)


def _allocate_playlist_id(db: Connection) -> int:
    if len(stored_playlists.list_playlists(db)) >= _MAX_PLAYLISTS:
        raise RequestError("too_large", f"there may be {_MAX_PLAYLISTS:,} playlists")
    return event_log.get_next_time(db)


def _clean_name(text: str) -> str:
    if not 0 < len(name := clean_text(text)) <= 200:
        raise RequestError("bad_request", "a playlist's name needs between 1 and 200 characters")
    return name
