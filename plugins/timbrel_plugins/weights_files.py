"""Installs files of pretrained weights, which are pinned by their SHA-256."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple

from timbrel.api import get_weights_directory

_TIMEOUT_SECONDS = 5


class WeightsFile(NamedTuple):
    """A file of weights, and how to get it."""

    name: str
    sha256: str
    download: Callable[[Path], None]
    """Writes the file to a path, or raises `ConnectionError`."""

    @property
    def path(self) -> Path:
        """Where the file is installed."""
        return get_weights_directory() / self.name

    def install(self, source: Path | None) -> None:
        """Copy the file from `source`, a file or directory, or download it if `source` is None.

        Raise `FileNotFoundError` if `source` does not have it, and `OSError` for a corrupt copy.
        """
        if source is None and self._is_valid(self.path):
            return
        if source is not None:
            source = source / self.name if source.is_dir() else source
            if not (source.is_file() if source.name == self.name else self._is_valid(source)):
                raise FileNotFoundError(f"{source} is not {self.name}")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.path.parent, prefix=".fetching-") as directory:
            temporary_path = Path(directory) / self.name
            if source is None:
                self.download(temporary_path)
            else:
                shutil.copyfile(source, temporary_path)
            if not self._is_valid(temporary_path):
                raise OSError(f"{source or 'the download'} is not {self.name}: its SHA-256 differs")
            with temporary_path.open("rb") as file:
                os.fsync(file.fileno())
            temporary_path.replace(self.path)

    def read(self, path: Path | None) -> bytes:
        """Return the contents of the copy at `path`, or else of the installed file."""
        data = (path := path or self.path).read_bytes()
        if hashlib.sha256(data).hexdigest() != self.sha256:
            raise ValueError(f"{path} is damaged; run `timbreld fetch` again")
        return data

    def _is_valid(self, path: Path) -> bool:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == self.sha256


def download_url(url: str, path: Path) -> None:
    """Write `url` to `path` with a progress bar. Raise `ConnectionError` if it is unreachable."""
    from urllib.request import urlopen

    from rich.console import Console
    from rich.progress import wrap_file

    try:
        with urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            console = Console(stderr=True)
            with wrap_file(
                response, response.length or 0, description=path.name, console=console
            ) as body:
                data = body.read()
    except (OSError, HTTPException) as error:
        raise ConnectionError(f"cannot download {url}: {error}") from None
    path.write_bytes(data)
