"""Validating a request, queueing it once, and turning its outcome into a reply."""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from timbrel.common.errors import RequestError, TimbrelError
from timbrel.common.validation import (
    ValidationError,
    convert_value,
    find_unknown_fields,
    suggest_nearest,
)
from timbrel.search.search_context import Reply
from timbrel.server.operations import OPERATIONS
from timbrel.server.request_context import Continuation, EventWait, RequestContext
from timbrel.server.request_queues import Queue, RequestQueues
from timbrel.service.daemon import Daemon
from timbrel.storage.database import DatabaseError

logger = logging.getLogger(__name__)

type Outcome = Reply | RequestError | EventWait
type Responder = Callable[[Outcome], None]


class Dispatcher:
    """Answers requests, which are maps with an `op`, from `daemon`. It knows no transport."""

    def __init__(self, daemon: Daemon, *, is_local: bool) -> None:
        self.daemon, self.queues, self._is_local = daemon, RequestQueues(), is_local

    def dispatch_request(self, request: Mapping[Any, Any], size: int, respond: Responder) -> None:
        """Answer `request`, of `size` bytes, by one call of `respond` from any thread."""
        context = RequestContext(self.daemon, self._is_local)
        try:
            if not isinstance(name := request.get("op"), str):
                raise RequestError("bad_request", "the request needs an `op`, as text")
            if name not in OPERATIONS:
                hint = suggest_nearest(name, OPERATIONS)
                raise RequestError("unknown_op", f"no op `{name[:50]}`{hint}")
            request_type, handler, queue, is_write = OPERATIONS[name]
            for message in find_unknown_fields(request, request_type):
                if is_write:
                    raise RequestError("bad_request", f"`{name}` has {message}")
                context.add_warning("unknown_field", f"`{name}` has {message}")
            fields = convert_value(request, request_type, name)
            queue = queue if isinstance(queue, Queue) else queue(context, fields)
            job = partial(
                self._run_handler, context, partial(handler, context, fields), size, respond
            )
            self.queues.submit_job(queue, job, size)
        except Exception as error:
            respond(self._convert_error(error))

    def _run_handler(
        self,
        context: RequestContext,
        handle: Callable[[], Reply | Continuation | EventWait],
        size: int,
        respond: Responder,
    ) -> None:
        try:
            result = handle()
            if isinstance(result, Continuation):
                job = partial(self._run_handler, context, result.resume, size, respond)
                return self.queues.submit_job(Queue.AUDIO, job, size)
        except Exception as error:
            return respond(self._convert_error(error))
        has_warnings = context.warnings and isinstance(result, dict)
        return respond({**result, "warnings": context.warnings} if has_warnings else result)  # type: ignore[dict-item]

    def _convert_error(self, error: Exception) -> RequestError:
        if isinstance(error, RequestError):
            return error
        if isinstance(error, ValidationError):
            return RequestError("bad_request", str(error))
        if isinstance(error, TimbrelError | OSError | DatabaseError):
            self.daemon.database.record_damage(error)
            logger.warning("a request failed: %s", error)
            return RequestError("failed", str(error))
        logger.error("a request failed", exc_info=error)
        return RequestError("failed", "an internal error; the daemon's log has the details")
