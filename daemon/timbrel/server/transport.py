"""The thread that owns the ROUTER socket."""

import logging
import queue
import socket
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import NamedTuple

import zmq

from timbrel.common.errors import RequestError
from timbrel.protocol import MAX_REQUEST_BYTES
from timbrel.server import wire_format
from timbrel.server.curve_keys import CurveKeys
from timbrel.server.dispatcher import Dispatcher, Outcome
from timbrel.server.endpoint import bind_endpoint
from timbrel.server.memory_guard import MemoryGuard
from timbrel.server.request_context import EventWait
from timbrel.server.request_queues import Queue

logger = logging.getLogger(__name__)

_MAX_FRAMES = 4
_MAX_ENVELOPE_FRAME_BYTES = 255
_MAX_SMALL_MESSAGE_BYTES = 8192
_MAX_UNREAD_BYTES = 32 * 2**20
"""For each client. One that leaves more unread gets `busy` in place of large replies."""
_MAX_WAITERS = 256
_RECEIVE_HIGH_WATER_MARK = 4
_MAX_REQUESTS_PER_POLL = 4
"""Replies from other threads wait until these have been received."""
_DONTWAIT, _MORE = int(zmq.DONTWAIT), int(zmq.SNDMORE)  # enums take microseconds to combine

type Envelope = list[bytes]


class _Waiter(NamedTuple):
    envelope: Envelope
    request_id: object
    cursor: int
    deadline: float


class Transport:
    """Receives requests on `endpoint` for `dispatcher`, and sends the replies."""

    def __init__(self, dispatcher: Dispatcher, endpoint: str, keys: CurveKeys) -> None:
        self._dispatcher, self._endpoint, self._keys = dispatcher, endpoint, keys
        self._events = dispatcher.daemon.events
        self._replies: queue.SimpleQueue[tuple[Envelope, object, bytes]] = queue.SimpleQueue()
        self._waiters: deque[_Waiter] = deque()
        self._unread_replies: dict[bytes, list[tuple[zmq.MessageTracker, int]]] = {}
        self._wake_writer, self._wake_reader = socket.socketpair()
        self._wake_writer.setblocking(False)
        self._thread = threading.Thread(target=self._run_poll_loop, name="socket")
        self._is_stopping = False

    @contextmanager
    def serve_requests(self) -> Iterator[None]:
        """Serve for as long as the block lasts."""
        with (
            self._wake_writer,
            self._wake_reader,
            zmq.Context() as context,
            context.socket(zmq.ROUTER) as self._router,
        ):
            self._router.linger = 200
            # Somewhat over the limit, so that a near miss is told why; beyond it, libzmq hangs up.
            self._router.maxmsgsize = MAX_REQUEST_BYTES + 2**20
            self._router.rcvhwm = _RECEIVE_HIGH_WATER_MARK
            with (
                bind_endpoint(self._router, self._endpoint, self._keys),
                ExitStack() as self._stack,
            ):
                self._requires_keys = bool(self._router.curve_server)
                self._events.on_publish = lambda: self._wake_thread() if self._waiters else None
                self._thread.start()
                try:
                    yield
                finally:
                    self._is_stopping = True
                    self._wake_thread()
                    self._thread.join()

    def _run_poll_loop(self) -> None:
        poller = zmq.Poller()
        poller.register(self._router, zmq.POLLIN)
        poller.register(self._wake_reader.fileno(), zmq.POLLIN)
        guard = MemoryGuard(self._dispatcher)
        while not self._is_stopping:
            if guard.is_exceeded():
                logger.warning("dropping all connections, since one's message does not end")
                self._drop_all_clients()
            ready_sockets = poller.poll(round(1000 * guard.check_interval))
            is_open_tcp = not self._requires_keys and self._endpoint.startswith("tcp://")
            if is_open_tcp and self._keys.has_server_key():
                logger.info("keys exist now, so only clients with an allowed key are served")
                self._requires_keys = True
                self._drop_all_clients()
            for ready, _ in ready_sockets:
                if ready is self._router:
                    with suppress(zmq.Again):
                        for _ in range(_MAX_REQUESTS_PER_POLL):
                            self._receive_request()
                else:
                    self._wake_reader.recv(4096)
            while not self._replies.empty():
                self._send_reply(*self._replies.get())
            self._release_waiters()

    def _drop_all_clients(self) -> None:
        """Bind the endpoint again, with CURVE if keys are required. Until then, serve no one."""
        endpoint = self._router.getsockopt_string(zmq.LAST_ENDPOINT)
        self._router.unbind(endpoint)
        while not self._is_stopping:
            try:
                if self._requires_keys and not self._router.curve_server:
                    self._stack.enter_context(self._keys.secure_socket(self._router))
                self._router.bind(endpoint)
                return
            except zmq.ZMQError, OSError:
                # The old listener closes in the background, or the key is still being written.
                time.sleep(0.01)

    def _receive_request(self) -> None:
        frames = [frame := self._router.recv(_DONTWAIT, copy=False)]
        is_malformed = False
        while frame.more:
            frame = self._router.recv(copy=False)
            is_long_envelope = frame.more and len(frame) > _MAX_ENVELOPE_FRAME_BYTES
            is_malformed = is_malformed or is_long_envelope or len(frames) > _MAX_FRAMES
            if not is_malformed:
                frames.append(frame)
        envelope, body = [frame.bytes for frame in frames[:-1]], frames[-1].buffer
        try:
            if is_malformed:
                envelope = [frames[0].bytes, *(b"" for frame in frames[1:2] if not len(frame))]
                message = f"a request is one frame, after at most {_MAX_FRAMES - 1} short ones"
                raise RequestError("too_large", message)
            # A key is checked when a client connects, but may have been revoked since.
            if self._requires_keys and not self._has_allowed_key(frames[-1]):
                raise RequestError("denied", "this client has no key, or its key has been revoked")
            # Decoding a large body would hold up other clients.
            name = Queue.IMMEDIATE if len(body) <= _MAX_SMALL_MESSAGE_BYTES else Queue.BULK
            job = partial(self._decode_request, envelope, body)
            self._dispatcher.queues.submit_job(name, job, len(body))
        except RequestError as error:
            self._respond(envelope, None, error)

    def _has_allowed_key(self, frame: zmq.Frame) -> bool:
        try:
            return self._keys.is_allowed(str(frame.get("User-Id")).encode())
        except zmq.ZMQError:  # the frame was queued before CURVE was enabled
            return False

    def _decode_request(self, envelope: Envelope, body: memoryview) -> None:
        try:
            request = wire_format.decode_request(body)
        except RequestError as error:
            return self._respond(envelope, None, error)
        respond = partial(self._respond, envelope, request.get("id"))
        return self._dispatcher.dispatch_request(request, len(body), respond)

    def _respond(self, envelope: Envelope, request_id: object, outcome: Outcome) -> None:
        """Send or hold the reply for `outcome`. Any thread may call this."""
        if isinstance(outcome, EventWait):
            deadline = time.monotonic() + outcome.timeout
            self._waiters.append(_Waiter(envelope, request_id, outcome.cursor, deadline))
            return self._wake_thread()
        reply = (envelope, request_id, wire_format.encode_reply(request_id, outcome))
        if threading.current_thread() is self._thread:
            return self._send_reply(*reply)
        self._replies.put(reply)
        return self._wake_thread()

    def _send_reply(self, envelope: Envelope, request_id: object, body: bytes) -> None:
        """Send `body`. A ROUTER never blocks: it drops replies to a client that is far behind."""
        if len(body) <= _MAX_SMALL_MESSAGE_BYTES:
            for part in envelope:
                self._router.send(part, _MORE)
            self._router.send(body)
            return
        # libzmq limits the number of queued replies, but not their size.
        self._unread_replies = {
            peer: unread
            for peer, replies in self._unread_replies.items()
            if (unread := [reply for reply in replies if not reply[0].done])
        }
        replies = self._unread_replies.setdefault(envelope[0], [])
        if sum(size for _, size in replies) > _MAX_UNREAD_BYTES:
            self._respond(
                envelope, request_id, RequestError("busy", "read the earlier replies first")
            )
            return
        frame = zmq.Frame(body, copy=False, track=True)
        self._router.send_multipart([*envelope, frame], copy=False)
        if frame.tracker is not None:
            replies.append((frame.tracker, len(body)))

    def _release_waiters(self) -> None:
        now = time.monotonic()
        for _ in range(len(self._waiters)):
            is_over_limit = len(self._waiters) > _MAX_WAITERS
            waiter = self._waiters.popleft()
            if is_over_limit or waiter.cursor != self._events.cursor or now >= waiter.deadline:
                result = self._events.get_events_after(waiter.cursor)
                self._respond(waiter.envelope, waiter.request_id, result)
            else:
                self._waiters.append(waiter)

    def _wake_thread(self) -> None:
        with suppress(OSError):  # full, and so awake already; or closed
            self._wake_writer.send(b"\0")
