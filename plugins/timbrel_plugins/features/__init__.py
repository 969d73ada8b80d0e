"""Built-in features. Kernels and SciPy are imported lazily, so that listing plugins is fast."""

from timbrel.api import Register, hookimpl
from timbrel_plugins.features.descriptors import Descriptors
from timbrel_plugins.features.harmony import Chords, Contrast, Harmony, Ripple
from timbrel_plugins.features.mel_features import MFCC, MFS
from timbrel_plugins.features.pitch import Pitch
from timbrel_plugins.features.rhythm import Beat, Dynamics, Waveform
from timbrel_plugins.features.timbre import Texture, Timbre
from timbrel_plugins.features.voicing import Voicing


@hookimpl
def register_plugins(register: Register) -> None:
    """Register the built-in features."""
    for feature in (
        *(MFS, MFCC, Timbre, Texture),
        *(Harmony, Chords, Contrast, Ripple),
        *(Waveform, Dynamics, Beat, Descriptors),
        *(Pitch, Voicing),
    ):
        register(feature)
