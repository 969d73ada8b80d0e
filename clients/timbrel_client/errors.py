"""The exceptions and the warning of the Python client."""

from typing import Any


class ClientError(Exception):
    """The base class of the client's exceptions."""


class NotRunningError(ClientError):
    """Nothing answers at the endpoint, or the daemon stopped before it replied."""


class NoReplyError(ClientError, TimeoutError):
    """The daemon did not reply before the timeout. It may still execute the request."""


class RefusedError(ClientError):
    """The daemon replied with an error. docs/protocol.md lists the codes."""

    def __init__(self, error: dict[str, Any]) -> None:
        super().__init__(error["message"])
        self.code: str = error["code"]
        self.details = error


class TimbrelWarning(UserWarning):
    """The daemon answered with a warning. docs/protocol.md lists the codes."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
