"""Built-in decoders."""

from timbrel.api import Decoder, Register, Source, hookimpl


class PyAV(Decoder, frozen=True):
    """Decodes every format that FFmpeg's libraries support."""

    name = "pyav"
    priority = 100

    def open(self, path: bytes) -> Source:
        # Imported lazily: the daemon lists plugins, but only its workers decode.
        from timbrel_plugins.decoders.pyav import PyAVSource

        return PyAVSource(path)


class Sndfile(Decoder, frozen=True):
    """Decodes with libsndfile, which supports some files that FFmpeg rejects."""

    name = "sndfile"
    priority = 50

    def open(self, path: bytes) -> Source:
        from timbrel_plugins.decoders.sndfile import SndfileSource

        return SndfileSource(path)


@hookimpl
def register_plugins(register: Register) -> None:
    """Register the built-in decoders."""
    register(PyAV)
    register(Sndfile)
