"""What a handler receives and returns."""

from collections.abc import Callable
from typing import NamedTuple

import msgspec

from timbrel.common.errors import RequestError
from timbrel.search.planner import QueryPlanner
from timbrel.search.search_context import Reply, SearchContext
from timbrel.service.daemon import Daemon


class RequestContext(SearchContext):
    """One request's view of the whole daemon."""

    daemon: Daemon

    def require_local(self, action: str) -> None:
        """Refuse `action` unless the client uses the ipc socket."""
        if not self.is_local:
            message = f"only a client of the daemon's own ipc socket may {action}"
            raise RequestError("denied", message)


class EmptyRequest(msgspec.Struct, frozen=True):
    """A request that has no fields."""


class Continuation(NamedTuple):
    """The rest of a request, which decodes audio and so runs in the queue for that."""

    resume: Callable[[], Reply]


class EventWait(NamedTuple):
    """A reply that the transport holds until an event follows `cursor`, or `timeout` ends."""

    cursor: int
    timeout: float


def run_after_analysis(planner: QueryPlanner, execute: Callable[[], Reply]) -> Reply | Continuation:
    """Call `execute` now, or defer it if `planner` has seeds to analyze."""

    def create_reply() -> Reply:
        return execute() | planner.reply_fields

    return Continuation(create_reply) if planner.needs_analysis else create_reply()
