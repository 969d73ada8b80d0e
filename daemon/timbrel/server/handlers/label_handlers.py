"""The operations that label tracks, correct kinds, edit tags and undo changes."""

from collections.abc import Callable
from typing import Annotated, Any

import msgspec

from timbrel.common.errors import RequestError
from timbrel.common.validation import format_suggestions
from timbrel.formats.tag_names import MAX_TAG_LENGTH
from timbrel.formats.text_normalization import get_match_key, normalize_text
from timbrel.formats.user_events import (
    Event,
    Label,
    TagEdit,
    create_label_event,
    create_tag_edit_event,
)
from timbrel.protocol import MAX_LABELS, Kind
from timbrel.search.request_types import Count, Id, Text
from timbrel.search.search_context import Reply
from timbrel.search.track_resolver import format_reference
from timbrel.server.request_context import RequestContext
from timbrel.server.serializers import serialize_tracks
from timbrel.server.subject_resolver import resolve_subjects
from timbrel.storage.catalog import name_index, tag_queries
from timbrel.storage.database import Connection
from timbrel.storage.user_data import changes, event_log, stored_playlists

_MAX_TAGS_TO_REFIT = 1000


class _LabelItem(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    track: Any
    tag: Text
    value: bool | None = True


class LabelRequest(msgspec.Struct, frozen=True):
    """A `label` request."""

    labels: Annotated[list[_LabelItem], msgspec.Meta(max_length=MAX_LABELS)]
    single: bool = False


class SetKindRequest(msgspec.Struct, frozen=True):
    """A `set_kind` request."""

    track: Any
    kind: Kind | None


class AnswersRequest(msgspec.Struct, frozen=True):
    """An `answers` request."""

    tag: Text
    offset: Id = 0
    count: Count = 100


class EditTagsRequest(msgspec.Struct, frozen=True):
    """An `edit_tags` request."""

    tags: Annotated[list[Text], msgspec.Meta(min_length=1, max_length=1000)]
    into: Text | None = None


class UndoRequest(msgspec.Struct, frozen=True):
    """An `undo` request."""

    change: Id | None = None
    edit: Id | None = None


class ChangesRequest(msgspec.Struct, frozen=True):
    """A `changes` request."""

    count: Count = 100


def label_tracks(context: RequestContext, request: LabelRequest) -> Reply:
    """Record all of `request.labels`, or none."""
    references = {repr(item.track): item.track for item in request.labels}
    resolved = resolve_subjects(context, list(references.values()))
    subjects_by_reference = dict(zip(references, resolved, strict=True))
    track_ids, events = [], []
    for item in request.labels:
        subjects = subjects_by_reference[repr(item.track)]
        if request.single and len(subjects) > 1:
            name = format_reference(item.track)
            message = f"{name} holds {len(subjects)} tracks; give ids, as --json has"
            raise RequestError("ambiguous", message, choices=[s.track_id for s in subjects])
        label = Label(normalize_tag_name(item.tag), item.value)
        track_ids += [subject.track_id for subject in subjects]
        events += [create_label_event(label, s.recording, s.path) for s in subjects]
        if len(events) > MAX_LABELS:
            raise RequestError("too_large", f"one request may set {MAX_LABELS:,} labels")

    def record_labels(db: Connection) -> list[bool | None]:
        pairs = zip(track_ids, events, strict=True)
        previous = [
            tag_queries.get_personal_answer(db, track_id, event.key) for track_id, event in pairs
        ]
        changes.record_events(db, events)
        return previous

    return {"labelled": len(events), "previous": write_labels(context, record_labels)}


def set_kind(context: RequestContext, request: SetKindRequest) -> Reply:
    """Correct the detected kind of `request.track`."""
    (subjects,) = resolve_subjects(context, [request.track])
    events = [Event(0, "kind", "", request.kind, False, s.recording, s.path) for s in subjects]
    context.daemon.write(lambda db: changes.record_events(db, events))
    return {"corrected": len(events)}


def list_answers(context: RequestContext, request: AnswersRequest) -> Reply:
    """Return a page of the tracks on which the user has answered yes or no to `request.tag`."""
    answers = tag_queries.get_personal_answers(context.db, get_match_key(request.tag))
    page = list(answers)[request.offset : request.offset + request.count]
    tracks = serialize_tracks(
        context, page, [{"value": bool(answers[track_id])} for track_id in page]
    )
    accepted = sum(answers.values())
    return {"tracks": tracks, "accepted": accepted, "rejected": len(answers) - accepted}


def edit_tags(context: RequestContext, request: EditTagsRequest) -> Reply:
    """Rename, merge or delete `request.tags`, also where they come from files."""
    new_name = None if request.into is None else normalize_tag_name(request.into)
    edits = [TagEdit(_get_tag_name(context, name), new_name) for name in request.tags]

    def record_edits(db: Connection) -> Reply:
        label_count = tag_queries.count_labels(db, (get_match_key(edit.name) for edit in edits))
        change = changes.begin_change(db, _describe_edits(edits))
        changes.record_events(db, [create_tag_edit_event(edit) for edit in edits], change)
        return {"change": change, "labels": label_count}

    return write_labels(context, record_edits)


def undo_change(context: RequestContext, request: UndoRequest) -> Reply:
    """Take back `request.change`, `request.edit`, or else the latest change."""
    if request.change is not None and request.edit is not None:
        raise RequestError("bad_request", "give either `change` or `edit`")

    def undo(db: Connection) -> Reply:
        if request.edit is None:
            for change in changes.list_changes(db, 1, request.change):
                if playlist := stored_playlists.find_playlist_lost_by_undo(db, change.id):
                    message = f"`{playlist.name}` stays, because it was edited after it was created"
                    raise RequestError("conflict", message)
                changes.undo_change(db, change.id)
                return {"undone": change.description}
        for edit in event_log.get_tag_edits(db):
            if edit.time == request.edit:
                changes.undo_tag_edit(db, edit)
                return {"undone": _describe_edits([edit.value])}
        raise RequestError("bad_request", "there is no such change left to undo")

    return write_labels(context, undo)


def list_changes(context: RequestContext, request: ChangesRequest) -> Reply:
    """Return the changes and tag edits that can be undone, newest first."""
    return {
        "changes": [
            {"change": change.id, "time": change.time / 1e6, "description": change.description}
            for change in changes.list_changes(context.db, request.count)
        ],
        "edits": [
            {"edit": e.time, "time": e.time / 1e6, "tag": e.value.name, "into": e.value.new_name}
            for e in reversed(event_log.get_tag_edits(context.db))
        ],
    }


def write_labels[T](context: RequestContext, transaction: Callable[[Connection], T]) -> T:
    """Commit `transaction`. If it changes many labels, refit all tags, which share negatives."""
    result, db = context.daemon.write(transaction), context.db
    try:
        old = context.daemon.get_snapshot()
    except RequestError:
        return result
    version = old.tags.version
    if (
        tag_queries.get_label_counts(db)[0] - version.edits > version.labels / 5
        and tag_queries.count_tags(db) <= _MAX_TAGS_TO_REFIT
    ):
        new = old.with_tags(old.tags.refit_all(db, old.index, select=False))
        context.daemon.update_snapshot_cache(
            old, lambda current: new.with_index(current.index)
        ).result()
    return result


def normalize_tag_name(text: str) -> str:
    """Return the tag `text` as it is stored. Raise if it is empty or too long."""
    name = normalize_text(text)
    if not 0 < len(name) <= MAX_TAG_LENGTH:
        raise RequestError("bad_request", f"a tag needs between 1 and {MAX_TAG_LENGTH} characters")
    return name


def _describe_edits(edits: list[TagEdit]) -> str:
    old_names, new_name = ", ".join(f"`{edit.name}`" for edit in edits), edits[0].new_name
    return f"renaming {old_names} to `{new_name}`" if new_name else f"deleting {old_names}"


def _get_tag_name(context: RequestContext, text: str) -> str:
    if name := tag_queries.get_tag_name(context.db, get_match_key(text)):
        return name
    suggestions = name_index.find_similar_names(
        normalize_text(text), [tag.name for tag in tag_queries.list_tags(context.db)]
    )
    raise RequestError(
        "unknown_tag",
        f"no track has a label `{text}`{format_suggestions(suggestions)}",
        suggestions=suggestions,
    )
