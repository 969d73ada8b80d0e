"""The main loop of a worker process, which runs one job at a time."""

import gc
import pickle
import time
import traceback
from multiprocessing.connection import Connection

from timbrel.common.errors import TimbrelError
from timbrel.pipeline.model_file import Model
from timbrel.storage.database import DatabaseError
from timbrel.workers.worker_context import WorkerContext

_MIN_MESSAGE_INTERVAL_SECONDS = 0.25


class _StatusSender:
    """Sends the pool rate-limited status messages. With `is_tracing`, it sends every heartbeat."""

    def __init__(self, connection: Connection) -> None:
        self.is_tracing = False
        self._connection = connection
        self._next_send_times = {"heartbeat": 0.0, "report": 0.0}

    def send_heartbeat(self, plugin: str) -> None:
        self._send_throttled("heartbeat", plugin, force=self.is_tracing)

    def send_opened_path(self, path: bytes) -> None:
        if self.is_tracing:
            self._connection.send(("opened", path))

    def send_progress(self, step: str, fraction: float) -> None:
        self._send_throttled("report", (step, fraction), force=fraction == 1)

    def _send_throttled(self, message_type: str, payload: object, force: bool) -> None:
        if (now := time.monotonic()) >= self._next_send_times[message_type] or force:
            self._next_send_times[message_type] = now + _MIN_MESSAGE_INTERVAL_SECONDS
            self._connection.send((message_type, payload))


def serve_jobs(connection: Connection) -> None:
    """Run the jobs that arrive on `connection`, until it closes."""
    sender = _StatusSender(connection)
    plugin_files, weights_files = connection.recv()
    context = WorkerContext(
        plugin_files,
        sender.send_heartbeat,
        sender.send_progress,
        weights_files,
        sender.send_opened_path,
    )
    if plugin_files:
        _ = context.registry  # their classes must be imported before a job is unpickled
    connection.send(("result", None))
    while True:
        request = connection.recv_bytes()
        try:
            job, arguments, model_data, sender.is_tracing = pickle.loads(request)
            if model_data is not None:
                context.set_model(Model(model_data))
            reply = ("result", job(context, *arguments))
        except Exception as error:
            picklable_error = error
            if not isinstance(error, TimbrelError | OSError | DatabaseError):
                picklable_error = TimbrelError(f"{type(error).__name__}: {error}")
            picklable_error.add_note(traceback.format_exc())  # a traceback cannot be pickled
            reply = ("error", picklable_error)
        connection.send(reply)
        del reply
        gc.collect(1)  # reference cycles keep a closed file's buffers alive
