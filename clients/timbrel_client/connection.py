"""The request-reply exchange, as generators that the blocking and the asyncio client both run."""

import json
import os
import time
import warnings
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any, NamedTuple, cast

import msgpack
import zmq

from timbrel.common.escaping import to_printable
from timbrel.protocol import KEY_VARIABLE, MAX_REQUEST_BYTES, get_default_endpoint
from timbrel_client.calls import Call
from timbrel_client.errors import (
    ClientError,
    NoReplyError,
    NotRunningError,
    RefusedError,
    TimbrelWarning,
)
from timbrel_client.shapes import ReplyWarning

_CONNECT_TIMEOUT_SECONDS = {"ipc": 1.0, "tcp": 3.0}
_EVENTS, _POLLIN, _POLLOUT = int(zmq.EVENTS), int(zmq.POLLIN), int(zmq.POLLOUT)  # enums are slow
_LIVENESS_INTERVAL_SECONDS = 0.25
_PACKAGE_PATHS = (os.path.dirname(__file__),)


class Poll(NamedTuple):
    """An instruction to wait until `socket` is ready for `flags`, or for `timeout_ms`."""

    socket: zmq.Socket[bytes]
    flags: int
    timeout_ms: int


class Connection:
    """A pool of sockets to one daemon. A request has its own socket, so requests may overlap."""

    def __init__(
        self,
        endpoint: str | None = None,
        *,
        timeout: float = 60.0,
        key: str | os.PathLike[str] | None = None,
        on_warning: Callable[[ReplyWarning], None] | None = None,
    ) -> None:
        """`timeout` is in seconds, and `key` is a file from `timbreld keys`, for TCP.

        `on_warning` is called with each warning of each reply. Without it, a method that returns
        only a part of the result issues a `TimbrelWarning`.
        """
        if not timeout >= 0:
            raise ClientError(f"timeout must be 0 or more seconds, not {timeout}")
        self.endpoint = endpoint or get_default_endpoint()
        self.timeout = timeout
        self._key = key or os.environ.get(KEY_VARIABLE)
        self._on_warning = on_warning
        self._context = zmq.Context()
        self._idle_sockets: list[zmq.Socket[bytes]] = []

    def close(self) -> None:
        """Close the sockets."""
        self._context.destroy(linger=0)

    def _execute_call[T](self, call: Call[T]) -> Generator[Poll, None, T]:
        requests = call.generate_requests()
        request = next(requests)
        while True:
            result = yield from self._exchange_messages(request)
            for warning in result.get("warnings", []):
                if self._on_warning:
                    self._on_warning(warning)
                elif call.result_path:
                    message = to_printable(warning["message"])
                    warnings.warn(
                        TimbrelWarning(warning["code"], message), skip_file_prefixes=_PACKAGE_PATHS
                    )
            try:
                request = requests.send(result)
            except StopIteration as stop:
                return cast(T, stop.value)

    def _exchange_messages(self, request: dict[str, Any]) -> Generator[Poll, None, Any]:
        try:
            body = msgpack.packb(request) or b""
        except (UnicodeEncodeError, OverflowError) as error:
            raise ClientError(f"the request cannot be sent: {error}") from None
        if len(body) > MAX_REQUEST_BYTES:
            message = f"the request has {len(body):,} bytes; the limit is {MAX_REQUEST_BYTES:,}"
            raise RefusedError({"code": "too_large", "message": message})
        deadline = time.monotonic() + self.timeout + request.get("wait", 0)
        socket = self._acquire_socket()
        try:
            if not _is_ready(socket, _POLLOUT):
                connect_timeout = min(
                    self.timeout, _CONNECT_TIMEOUT_SECONDS.get(self.endpoint[:3], 1.0)
                )
                yield Poll(socket, _POLLOUT, round(1000 * connect_timeout))
            try:
                socket.send(body, zmq.DONTWAIT)
            except zmq.Again:
                raise self._build_not_running_error() from None
            while True:
                remaining_seconds = deadline - time.monotonic()
                yield Poll(
                    socket,
                    _POLLIN,
                    round(1000 * max(0, min(remaining_seconds, _LIVENESS_INTERVAL_SECONDS))),
                )
                if _is_ready(socket, _POLLIN):
                    break
                if not _is_ready(socket, _POLLIN | _POLLOUT):
                    raise self._build_not_running_error()
                if remaining_seconds <= 0:
                    raise NoReplyError(f"the daemon did not reply within {self.timeout:g} seconds")
            reply = msgpack.unpackb(socket.recv())
        except BaseException:
            socket.close()  # or a late reply could be read as the reply to the next request
            raise
        self._idle_sockets.append(socket)
        if not reply["ok"]:
            raise RefusedError(reply["error"])
        return reply["result"]

    def _acquire_socket(self) -> zmq.Socket[bytes]:
        with suppress(IndexError):  # testing for an empty list would race with other threads
            while not _is_ready(socket := self._idle_sockets.pop(), _POLLOUT):
                socket.close()
            return socket
        return self._connect_socket()

    def _connect_socket(self) -> zmq.Socket[bytes]:
        if self.endpoint.startswith("ipc://") and not os.path.exists(self.endpoint[6:]):
            raise self._build_not_running_error()
        socket = self._context.socket(zmq.DEALER)
        # With these options, a socket is writable only while connected, and queues nothing.
        socket.linger, socket.immediate, socket.reconnect_ivl = 0, 1, -1
        try:
            socket.ipv6 = "[" in self.endpoint
            if self._key and self.endpoint.startswith("tcp://"):
                with open(self._key, "rb") as file:
                    key = json.load(file)
                socket.curve_serverkey = key["server"].encode()
                socket.curve_publickey = key["public"].encode()
                socket.curve_secretkey = key["secret"].encode()
            socket.connect(self.endpoint)
        except (zmq.ZMQError, OSError, ValueError, KeyError) as error:
            socket.close()
            key_description = f" with the key {self._key}" if self._key else ""
            raise ClientError(
                f"cannot connect to {self.endpoint}{key_description}: {error}"
            ) from None
        return socket

    def _build_not_running_error(self) -> NotRunningError:
        key_hint = ", or does not accept this client's key" if self.endpoint[:3] == "tcp" else ""
        return NotRunningError(
            f"the daemon is not running at {self.endpoint}{key_hint}; start it with `timbreld run`"
        )


def _is_ready(socket: zmq.Socket[bytes], flags: int) -> bool:
    return bool(int(socket.get(_EVENTS)) & flags)
