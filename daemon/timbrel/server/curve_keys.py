"""CURVE keys, and the list of clients that may connect over TCP."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import zmq

from timbrel.common.errors import TimbrelError

_DOMAIN = "timbrel"


class CurveKeys:
    """The keys in the `keys` directory of a state directory."""

    def __init__(self, state_directory: Path) -> None:
        self._directory = state_directory / "keys"
        self._server_key_path = self._directory / "server.secret"
        self._allowed_directory = self._directory / "allowed"

    def has_server_key(self) -> bool:
        """Return whether the server has a key."""
        return self._server_key_path.exists()

    def add_client(self, name: str) -> Path:
        """Write and allow a key file for the client `name`, and make the server's key if needed."""
        if not re.fullmatch(r"\w[\w.-]{0,63}", name):
            raise TimbrelError("a client's name may have letters, digits, `_`, `.` and `-`")
        for directory in (self._directory, self._allowed_directory):
            directory.mkdir(mode=0o700, exist_ok=True)
        if not self.has_server_key():
            _write_private_file(self._server_key_path, zmq.curve_keypair()[1].decode())
        path = self._directory / f"{name}.key"
        if path.exists() or (self._allowed_directory / name).exists():
            raise TimbrelError(
                f"`{name}` has a key already; delete {path} and allowed/{name} first"
            )
        public, secret = (key.decode() for key in zmq.curve_keypair())
        server = zmq.curve_public(self._server_key_path.read_bytes()).decode()
        _write_private_file(
            path, json.dumps({"server": server, "public": public, "secret": secret})
        )
        _write_private_file(self._allowed_directory / name, public)
        return path

    @contextmanager
    def secure_socket(self, router: zmq.Socket[bytes]) -> Iterator[None]:
        """Encrypt what `router` binds from now on, and admit only allowed clients."""
        from zmq.auth.thread import ThreadAuthenticator

        router.curve_secretkey = self._server_key_path.read_bytes()
        authenticator = ThreadAuthenticator(router.context)
        authenticator.start()
        try:
            authenticator.configure_curve_callback(_DOMAIN, self)
            router.curve_server = True
            # Without a domain, CURVE would admit anyone who knows the server's public key.
            router.zap_domain = _DOMAIN.encode()
            yield
        finally:
            authenticator.stop()

    def callback(self, domain: str, key: bytes) -> bool:
        """Tell the authenticator, which calls this name, whether `key` is allowed."""
        return self.is_allowed(key)

    def is_allowed(self, key: bytes) -> bool:
        """Return whether the public `key` is allowed now; the files are read each time."""
        for path in self._allowed_directory.glob("*"):
            with suppress(OSError):
                if path.read_bytes().strip() == key:
                    return True
        return False


def _write_private_file(path: Path, text: str) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(text)
