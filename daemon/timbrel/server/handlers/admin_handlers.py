"""The operations that report on the daemon and control it."""

from typing import Annotated, Any

import msgspec

from timbrel.common.errors import RequestError, TimbrelError
from timbrel.search.request_types import Id
from timbrel.search.search_context import Reply
from timbrel.search.track_resolver import require_path
from timbrel.server.request_context import EmptyRequest, EventWait, RequestContext
from timbrel.service.daemon import SCAN_TIMEOUT
from timbrel.storage.catalog import pruning
from timbrel.storage.database import Connection

_Directories = Annotated[list[Any], msgspec.Meta(max_length=100)]


class EventsRequest(msgspec.Struct, frozen=True):
    """An `events` request."""

    after: Id | None = None
    wait: Annotated[float, msgspec.Meta(ge=0, le=60)] = 0.0


class RescanRequest(msgspec.Struct, frozen=True):
    """A `rescan` request."""

    retry: bool = False


class PruneRequest(msgspec.Struct, frozen=True):
    """A `prune` request."""

    unavailable: bool = False
    dry_run: bool = False
    most_labels: Id | None = None


class ReloadRequest(msgspec.Struct, frozen=True):
    """A `reload` request."""

    add: _Directories = []
    remove: _Directories = []


def get_status(context: RequestContext, _: EmptyRequest) -> Reply:
    """Return the daemon's status."""
    return context.daemon.get_status()


def list_events(context: RequestContext, request: EventsRequest) -> Reply | EventWait:
    """Return the events after `request.after`, or wait for one."""
    events = context.daemon.events
    cursor = events.cursor if request.after is None else request.after
    if request.wait and cursor == events.cursor:
        return EventWait(cursor, request.wait)
    return events.get_events_after(cursor)


def pause_analysis(context: RequestContext, _: EmptyRequest) -> Reply:
    """Stop starting analyses."""
    context.daemon.set_paused(True)
    return {}


def resume_analysis(context: RequestContext, _: EmptyRequest) -> Reply:
    """Start analyses again."""
    context.daemon.set_paused(False)
    return {}


def rescan_library(context: RequestContext, request: RescanRequest) -> Reply:
    """Scan all music directories now."""
    context.daemon.rescan_library(retry_skipped=request.retry)
    return {}


def prune_tracks(context: RequestContext, request: PruneRequest) -> Reply:
    """Forget deleted tracks permanently, or with `request.dry_run` count what that would remove."""
    daemon, scanner = context.daemon, context.daemon.scanner
    # A file that has only moved may not have been seen at its new path yet.
    is_scan_complete = scanner.wait_for_scan(True, SCAN_TIMEOUT) and (
        request.unavailable
        or pruning.are_all_files_known(context.db, scanner.find_excluded_files())
    )
    plan = pruning.plan_pruning(context.db, request.unavailable, is_scan_complete)

    def execute_pruning(db: Connection) -> pruning.PrunePlan:
        plan = pruning.plan_pruning(db, request.unavailable, is_scan_complete)
        if request.most_labels is not None and plan.labels > request.most_labels:
            message = f"prune would delete {plan.labels} labels, more than most_labels"
            raise RequestError("not_ready", f"{message}={request.most_labels}")
        pruning.execute_pruning(db, plan)
        return plan

    if not request.dry_run:
        with daemon.file_writer.export_lock:
            if plan.recordings:
                daemon.file_writer.export_user_data()
            plan = daemon.write(execute_pruning)
    return {"pruned": len(plan.tracks), "labels": plan.labels, "kept_labels": plan.kept_labels}


def reload_config(context: RequestContext, request: ReloadRequest) -> Reply:
    """Read the configuration again, and add or remove music directories."""
    context.require_local("reload the configuration")
    added = [require_path(path, "a folder") for path in request.add]
    removed = [require_path(path, "a folder") for path in request.remove]
    try:
        context.daemon.control.reload_config(added, removed)
    except TimbrelError as error:
        raise RequestError("bad_request", str(error)) from None
    return {}


def stop_daemon(context: RequestContext, _: EmptyRequest) -> Reply:
    """Stop the daemon."""
    context.require_local("stop the daemon")
    context.daemon.control.stop_daemon()
    return {}
