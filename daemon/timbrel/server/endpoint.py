"""Binding the socket so that only those who should can reach it."""

import ipaddress
import os
import socket
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import zmq

from timbrel.common.errors import TimbrelError
from timbrel.common.locking import acquire_exclusive_lock
from timbrel.server.curve_keys import CurveKeys


@contextmanager
def bind_endpoint(router: zmq.Socket[bytes], endpoint: str, keys: CurveKeys) -> Iterator[None]:
    """Bind `router` to `endpoint` for as long as the block lasts."""
    with ExitStack() as stack:
        if endpoint.startswith("ipc://"):
            stack.enter_context(_claim_socket_path(Path(endpoint.removeprefix("ipc://"))))
        elif not endpoint.startswith("tcp://"):
            raise TimbrelError(f"the endpoint `{endpoint}` must begin with ipc:// or tcp://")
        elif keys.has_server_key():
            stack.enter_context(keys.secure_socket(router))
        elif not _is_loopback(endpoint):
            raise TimbrelError(
                f"{endpoint} can be reached from other machines, so it needs CURVE keys: "
                "run `timbreld keys NAME` for each client"
            )
        try:
            router.ipv6 = "[" in endpoint
            router.bind(endpoint.replace("tcp://localhost:", "tcp://127.0.0.1:"))
        except zmq.ZMQError as error:
            raise TimbrelError(f"cannot listen on {endpoint}: {error.strerror}") from None
        yield


@contextmanager
def _claim_socket_path(path: Path) -> Iterator[None]:
    """Raise if `path` is in use, since libzmq deletes whatever is there when it binds."""
    if str(path).startswith("@") or str(path) == "*":
        raise TimbrelError(
            "an ipc endpoint must be a file, since any user can reach an abstract one"
        )
    if len(os.fsencode(path)) > zmq.IPC_PATH_MAX_LEN:
        raise TimbrelError(f"the socket path {path} is over {zmq.IPC_PATH_MAX_LEN} bytes long")
    if os.path.lexists(path) and not stat.S_ISSOCK(path.lstat().st_mode):
        raise TimbrelError(f"{path} exists and is not a socket")
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with acquire_exclusive_lock(Path(f"{path}.lock"), f"the socket {path}"):
        with socket.socket(socket.AF_UNIX) as test_socket:
            test_socket.settimeout(1)
            if test_socket.connect_ex(str(path)) == 0:
                raise TimbrelError(f"another program is already listening on {path}")
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def _is_loopback(endpoint: str) -> bool:
    try:
        host = urlsplit(endpoint).hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
