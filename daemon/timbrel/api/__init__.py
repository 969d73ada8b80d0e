"""The public plugin API: everything that a plugin may import from Timbrel.

    file ─► Decoder ─► Block ─► Feature ─► Encoder ─► Pooling ─► vector
                  ├─► windows ─► Embedding ─┘
                  └─► windows ─► Fact ─► track fields

A plugin is a class whose annotated attributes are its options. It keeps no state: Timbrel
holds the state that is needed between blocks. See docs/plugins.md.
"""

from timbrel.api._block import FRAME, FRAME_RATE, HOP, SAMPLE_RATE, Block, band_weights, mel_edges
from timbrel.api._decoder import Audio, Decoder, Source
from timbrel.api._plugin import Count, Plugin, Register, hookimpl
from timbrel.api._stages import Codes, Embedding, Encoder, Fact, Feature, Pooling, Training, dense
from timbrel.api._weights import get_weights_directory
from timbrel.common.arrays import Floats, Ints, Learned
from timbrel.common.encoding import decode_text
from timbrel.common.errors import UnreadableError
from timbrel.common.musical_keys import key_fields

__all__ = [
    "FRAME",
    "FRAME_RATE",
    "HOP",
    "SAMPLE_RATE",
    "Audio",
    "Block",
    "Codes",
    "Count",
    "Decoder",
    "Embedding",
    "Encoder",
    "Fact",
    "Feature",
    "Floats",
    "Ints",
    "Learned",
    "Plugin",
    "Pooling",
    "Register",
    "Source",
    "Training",
    "UnreadableError",
    "band_weights",
    "decode_text",
    "dense",
    "get_weights_directory",
    "hookimpl",
    "key_fields",
    "mel_edges",
]
