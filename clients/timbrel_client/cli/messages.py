"""Messages for the user, including the daemon's warnings."""

from collections.abc import Iterator
from contextlib import contextmanager

import click

from timbrel.common.escaping import to_printable
from timbrel_client.shapes import ReplyWarning

_SUPPRESSION_KEY = f"{__name__}.is_suppressed"


def print_message(text: str, *, err: bool = False) -> None:
    """Print `text` as one line without control characters, on standard error if `err`."""
    click.echo(to_printable(text), err=err)


def get_warnings() -> list[ReplyWarning]:
    """Return the distinct warnings that the current command has received."""
    warnings: list[ReplyWarning] = click.get_current_context().meta.setdefault(__name__, [])
    return warnings


@contextmanager
def suppress_warnings() -> Iterator[None]:
    """Discard the warnings of the requests in the `with` block."""
    meta = click.get_current_context().meta
    meta[_SUPPRESSION_KEY] = True
    try:
        yield
    finally:
        del meta[_SUPPRESSION_KEY]


def report_warning(warning: ReplyWarning) -> None:
    """Print `warning` on standard error, unless the current command has printed it already."""
    if click.get_current_context().meta.get(_SUPPRESSION_KEY):
        return
    if warning not in (warnings := get_warnings()):
        warnings.append(warning)
        print_message(f"Warning: {warning['message']}", err=True)
