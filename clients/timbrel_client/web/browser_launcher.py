"""Opens the page through a private redirect file, since process arguments are public."""

import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

_PREFIX = "timbrel-web-"


@contextmanager
def launch_browser(url: str) -> Iterator[None]:
    """Start the user's browser on a file that redirects to `url`. Delete the file on exit."""
    try:
        # A browser that is packaged as a snap can read neither /tmp nor hidden directories.
        directory = TemporaryDirectory(prefix=_PREFIX, dir=Path.home(), ignore_cleanup_errors=True)
    except OSError:
        directory = TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True)
    with directory:
        path = Path(directory.name, "open.html")
        path.touch(0o600)
        path.write_text(f'<!doctype html><meta http-equiv="refresh" content="0;url={url}">')
        # With some browsers, `webbrowser.open` blocks until they exit.
        threading.Thread(target=webbrowser.open, args=[path.as_uri()], daemon=True).start()
        yield
