"""Errors that are meant for a person, sorted by who is at fault."""


class TimbrelError(Exception):
    """Something that a person can put right; the message says what."""


class UnreadableError(TimbrelError):
    """The file is at fault: it is not audio, or not audio that can be analysed."""


class PluginError(TimbrelError):
    """A plugin is at fault. The message names it."""


class RequestError(TimbrelError):
    """A request cannot be met. `code` is one of those in docs/protocol.md."""

    def __init__(self, code: str, message: str, **details: object) -> None:
        super().__init__(message)
        self.code = code
        self.details = details
