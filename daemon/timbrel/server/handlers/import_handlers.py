"""The operations that import and export user data."""

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import msgspec

from timbrel.common.errors import RequestError, TimbrelError
from timbrel.common.escaping import describe_error
from timbrel.formats.exports import write_export
from timbrel.formats.label_files import LabelRow, parse_label_file, parse_m3u
from timbrel.formats.path_matching import PathSuffixIndex, generate_candidate_paths
from timbrel.protocol import MAX_COUNT, to_wire_path
from timbrel.search.request_types import Count, Id, Text
from timbrel.search.search_context import Reply
from timbrel.search.track_resolver import require_path
from timbrel.server.handlers.label_handlers import normalize_tag_name, write_labels
from timbrel.server.request_context import RequestContext
from timbrel.server.subject_resolver import get_file_subjects
from timbrel.service.daemon import SCAN_TIMEOUT
from timbrel.storage.catalog import track_queries
from timbrel.storage.database import Connection
from timbrel.storage.user_data import export_rows, importing

_START_TOLERANCE_SECONDS = 0.5
_MAX_FILE_BYTES = 2**31


class ImportRequest(msgspec.Struct, frozen=True):
    """An `import_labels` request: a CSV file, or with `tag` a playlist."""

    data: bytes | None = None
    file: Any = None
    tag: Text | None = None
    base: Any = None
    columns: Annotated[list[Text], msgspec.Meta(max_length=100)] = []
    path_column: Text | None = None


class ExportRequest(msgspec.Struct, frozen=True):
    """An `export_labels` request."""

    offset: Id = 0
    count: Count = MAX_COUNT
    csv: bool = False


def import_labels(context: RequestContext, request: ImportRequest) -> Reply:
    """Record or merge the rows of a file, and report those that match no track."""
    bases = [] if request.base is None else [require_path(request.base, "`base`")]
    rows = _read_rows(context, request)
    for definition in (
        row.event.value for row in rows if row.event and row.event.type == "playlist"
    ):
        if definition and definition.output:
            context.require_local("import a playlist that has an `output` file")
    written_paths = {row.path for row in rows if row.needs_recording and not row.audio}
    paths = _find_files(context, written_paths, bases) if written_paths else {}

    def import_rows(db: Connection) -> importing.ImportResult:
        return importing.import_rows(db, rows, partial(_get_row_subjects, db, paths))

    result = write_labels(context, import_rows)
    unmatched = [{"line": row.line, "path": row.path[:4096]} for row in result.unmatched]
    # The rows of an export's playlists and of its history show nothing, and are not counted.
    unmatched_lines = {row.line for row in result.unmatched}
    readable_rows = (row for row in rows if not row.event or row.labels or row.kind)
    matched_count = sum(row.line not in unmatched_lines for row in readable_rows)
    return result._asdict() | {"matched": matched_count, "unmatched": unmatched}


def export_labels(context: RequestContext, request: ExportRequest) -> Reply:
    """Return all user data as a CSV file, or a page of the user's labels."""
    if request.csv:
        return {"data": write_export(export_rows.get_export_rows(context.db))}
    rows = export_rows.get_personal_labels(context.db, request.offset, request.count)
    return {
        "labels": [
            {"path": to_wire_path(path), "start": start}
            | {"tag": tag, "value": bool(answer), "facet": facet}
            for path, start, tag, answer, facet in rows
        ]
    }


def _read_rows(context: RequestContext, request: ImportRequest) -> list[LabelRow]:
    if (data := request.data) is None:
        path = Path(os.fsdecode(require_path(request.file, "without `data`, `file`")))
        context.require_local("name a file")
        if not path.is_file() or path.stat().st_size > _MAX_FILE_BYTES:
            raise RequestError("bad_request", f"{path} must be a file of at most 2 GiB")
        data = path.read_bytes()
    try:
        if request.tag is not None:
            return parse_m3u(data, normalize_tag_name(request.tag))
        return parse_label_file(data, request.columns, request.path_column)
    except TimbrelError as error:
        raise RequestError("bad_request", describe_error(error)) from None


def _find_files(
    context: RequestContext, written_paths: set[str], bases: list[bytes]
) -> dict[str, bytes]:
    """Return the library's path for each of `written_paths` that it has, with the files probed."""
    daemon, db = context.daemon, context.db
    if not daemon.scanner.wait_for_scan(False, SCAN_TIMEOUT):
        raise RequestError("not_ready", "the folders are still being listed; nothing was imported")
    bases = [*bases, *daemon.roots]
    path_ends = PathSuffixIndex(partial(track_queries.list_paths, db), daemon.roots)
    paths = {}
    for written in written_paths:
        subjects = track_queries.get_subjects(
            db, track_queries.find_by_paths(db, generate_candidate_paths(written, bases))
        )
        if path := subjects[0].path if subjects else path_ends.find_path(written):
            paths[written] = path
    daemon.identify_files(set(paths.values()))
    return paths


def _get_row_subjects(
    db: Connection, paths: Mapping[str, bytes], row: LabelRow
) -> list[track_queries.TrackSubject]:
    """Return the tracks that `row` names by its path and start. An unreadable file has none."""
    with suppress(KeyError, RequestError):
        subjects = get_file_subjects(db, paths[row.path])
        if row.start is None or len(subjects) == 1:
            return subjects
        return [s for s in subjects if abs(s.start - row.start) < _START_TOLERANCE_SECONDS]
    return []
