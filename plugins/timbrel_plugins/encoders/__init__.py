"""Built-in encoders."""

from timbrel.api import Codes, Encoder, Floats, Learned, Register, hookimpl
from timbrel_plugins.encoders.dictionary_encoders import VQ, Cosine, Lasso


class NoEncoding(Encoder, frozen=True):
    """Passes feature vectors to the pooling unchanged."""

    name = "none"

    def encode(self, frames: Floats, learned: Learned) -> Codes:
        return frames


@hookimpl
def register_plugins(register: Register) -> None:
    """Register the built-in encoders."""
    for encoder in (VQ, Cosine, Lasso, NoEncoding):
        register(encoder)
