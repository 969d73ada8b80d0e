"""Helpers for the tests of the clients."""

import threading
from contextlib import contextmanager
from types import SimpleNamespace

import msgpack
import zmq
from click.testing import CliRunner

from timbrel_client import RefusedError
from timbrel_client.cli import main

WARNING = {"code": "test", "message": "a warning from the daemon"}


def invoke_cli(daemon, *arguments, **options):
    """Run `timbrel` in this process."""
    arguments = ["--endpoint", daemon.endpoint, *map(str, arguments)]
    return CliRunner().invoke(main, arguments, catch_exceptions=False, **options)


def add_warning(request, forward):
    return forward() | {"warnings": [WARNING]}


@contextmanager
def run_relay(daemon, handle_request):
    """Serve a socket in front of `daemon`, and yield an object with its `endpoint`.

    `handle_request(request, forward)` returns the result or raises `RefusedError`. Calling
    `forward()` returns the daemon's result.
    """
    stop_event, endpoint = threading.Event(), f"ipc://{daemon.home}/relay"

    def serve_request(socket):
        *envelope, body = socket.recv_multipart()
        request = msgpack.unpackb(body)
        fields = {name: value for name, value in request.items() if name != "op"}
        try:
            result = handle_request(request, lambda: daemon.client.request(request["op"], **fields))
            reply = {"ok": True, "result": result}
        except RefusedError as error:
            reply = {"ok": False, "error": error.details}
        socket.send_multipart([*envelope, msgpack.packb(reply)])

    def serve_requests(socket):
        while not stop_event.is_set():
            if socket.poll(50):
                serve_request(socket)

    with zmq.Context() as context, context.socket(zmq.ROUTER) as socket:
        socket.linger = 0
        socket.bind(endpoint)
        (thread := threading.Thread(target=serve_requests, args=[socket])).start()
        try:
            yield SimpleNamespace(endpoint=endpoint)
        finally:
            stop_event.set()
            thread.join()
