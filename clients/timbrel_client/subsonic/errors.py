"""The bridge's errors. No message contains a URL, since a URL may contain credentials."""

from typing import Any

GENERIC_ERROR = 0
MISSING_PARAMETER = 10
NOT_AUTHORIZED = 50
NOT_FOUND = 70


class SubsonicError(Exception):
    """A failure with one of Subsonic's error codes, from the server or from the bridge."""

    def __init__(self, code: int, message: str, **details: Any) -> None:
        super().__init__(message)
        self.code = code
        error_fields = {"code": code, "message": message, **details}
        self.response_fields: dict[str, Any] = {"status": "failed", "error": error_fields}

    @property
    def is_item_error(self) -> bool:
        """Whether the same credentials could succeed with another ID or method."""
        return self.code in (GENERIC_ERROR, NOT_AUTHORIZED, NOT_FOUND)


class NoMatchError(SubsonicError):
    """The seed resolves to no track of the daemon, or the catalog is not built yet."""


class InvalidResponseError(Exception):
    """The server's response does not follow the Subsonic API."""
