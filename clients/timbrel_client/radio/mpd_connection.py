"""A connection to MPD: its addresses, and the commands that python-mpd2 cannot send."""

import os
import select
import socket
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import NamedTuple

import mpd
from mpd import FailureResponseCode as Code

_TIMEOUT_SECONDS = 30


class Address(NamedTuple):
    """A host name, a socket's path, or "@" and the name of an abstract socket."""

    host: str
    port: int
    password: str | None

    def __str__(self) -> str:
        return self.host if self.host.startswith(("/", "@")) else f"{self.host}:{self.port}"


def resolve_addresses(
    host: str | None, port: int | None, environment: Mapping[str, str]
) -> list[Address]:
    """Return the addresses to try, in order, for a `host` of the form [PASSWORD@]HOST."""
    password, host = None, host or ""
    if "@" in host and not host.startswith(("@", "/")):
        password, _, host = host.partition("@")
    hosts = [os.path.expanduser(host) or "localhost"]
    if not host and port is None:
        directories = filter(None, [environment.get("XDG_RUNTIME_DIR"), "/run"])
        hosts[:0] = [os.path.join(directory, "mpd/socket") for directory in directories]
    return [Address(name, port or 6600, password) for name in hosts]


def is_permission_error(error: Exception) -> bool:
    """Return whether `error` means that the password is missing, wrong or insufficient."""
    return isinstance(error, mpd.CommandError) and error.errno in (Code.PASSWORD, Code.PERMISSION)


class MpdConnection:
    """python-mpd2's `client`, connected to the first of `addresses` that accepts.

    python-mpd2 fails on a file name that is not UTF-8, which MPD passes on as it is, and cannot
    end an `idle` early. `run_command` and `wait_for_changes` use its socket directly.
    """

    def __init__(self, addresses: list[Address]) -> None:
        self.client = mpd.MPDClient()
        self.client.timeout = _TIMEOUT_SECONDS
        with ExitStack() as stack:
            stack.callback(self.client.disconnect)
            self.address = self._connect_to_first(addresses)
            if self.address.password:
                self.client.password(self.address.password)
            self._socket = stack.enter_context(socket.socket(fileno=os.dup(self.client.fileno())))
            self._socket.settimeout(_TIMEOUT_SECONDS)
            self._reader = stack.enter_context(self._socket.makefile("rb"))
            self._exit_stack = stack.pop_all()

    def close(self) -> None:
        """Disconnect, even if a command is still unsent."""
        with suppress(OSError):
            self._exit_stack.close()

    def run_command(self, command: str, *arguments: str) -> list[tuple[str, str]]:
        """Send `command` with `arguments`, which may be file names. Return key-value pairs."""
        quoted = (
            '"' + argument.replace("\\", "\\\\").replace('"', '\\"') + '"' for argument in arguments
        )
        self._socket.sendall(f"{' '.join([command, *quoted])}\n".encode(errors="surrogateescape"))
        return self._read_reply()

    def wait_for_changes(self, timeout: float) -> list[str]:
        """Return the changed subsystems as soon as there are any, or after `timeout` seconds."""
        self._socket.sendall(b"idle player playlist options database\n")
        if not select.select([self._socket], [], [], timeout)[0]:
            self._socket.sendall(b"noidle\n")
        return [subsystem for _, subsystem in self._read_reply()]

    def _connect_to_first(self, addresses: list[Address]) -> Address:
        for address in addresses[:-1]:
            with suppress(OSError):
                self.client.connect(address.host, address.port)
                return address
        self.client.connect(addresses[-1].host, addresses[-1].port)
        return addresses[-1]

    def _read_reply(self) -> list[tuple[str, str]]:
        pairs = []
        while (line := self._reader.readline().decode(errors="surrogateescape")) != "OK\n":
            if not line.endswith("\n"):
                raise mpd.ConnectionError("it closed the connection")
            if line.startswith("ACK "):
                raise mpd.CommandError(line.removeprefix("ACK ").strip())
            key, _, value = line.removesuffix("\n").partition(": ")
            pairs.append((key, value))
        return pairs
