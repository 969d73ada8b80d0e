"""The base classes of the analysis plugins: feature, embedding, encoder, pooling and fact."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import msgspec
import numpy as np

from timbrel.api._block import SAMPLE_RATE, Block
from timbrel.api._plugin import Plugin
from timbrel.common.arrays import Floats, Learned

if TYPE_CHECKING:  # SciPy takes a tenth of a second to import, and the daemon has no use for it
    from scipy import sparse

type Codes = Floats | sparse.csr_array
"""(frames, k) codes, dense or sparse."""


def dense(codes: Codes) -> Floats:
    """Return `codes` as a dense array, for a pooling that does not support sparse input."""
    return codes if isinstance(codes, np.ndarray) else np.asarray(codes.toarray())


class Feature(Plugin, frozen=True):
    """Describes each frame, and then optionally each window of `span` frames.

    Timbrel assembles windows across block boundaries, so results do not depend on them. A track
    that is shorter than a window is repeated to fill it.
    """

    kind: ClassVar[str] = "feature"
    columns: ClassVar[tuple[str, ...]] = ()
    """Names for the columns of its vectors, if they have any."""
    words: ClassVar[tuple[tuple[str, str], ...]] = ()
    """For a feature that measures something: a word for low and one for high, for each column.

    In a view with no encoder and mean pooling, they become tags that any query can use.
    """

    @property
    def span(self) -> int:
        """The number of frames in a window."""
        return 1

    @property
    def step(self) -> int:
        """The number of frames from one window to the next, at most `span`."""
        return 1

    def describe(self, block: Block) -> Floats:
        """Return (frames, a) descriptions of `block`. Each must depend only on its own frame."""
        raise NotImplementedError

    def combine(self, windows: Floats) -> Floats:
        """Reduce the read-only (windows, span, a) `windows` to (windows, d) feature vectors."""
        return windows.reshape(len(windows), -1)


@dataclass(frozen=True)
class Training:
    """The input of `Encoder.train`."""

    frames: Floats
    """(n, d) feature vectors of many tracks, shuffled, as `encode` will see them."""
    rng: np.random.Generator
    """The only source of randomness, so that a seed repeats a model."""
    report: Callable[[float], None] = lambda fraction: None
    """Receives the completed fraction of the training, for the progress bar."""


class Encoder(Plugin, frozen=True):
    """Turns feature vectors into codes."""

    kind: ClassVar[str] = "encoder"

    def train(self, training: Training) -> Learned:
        """Return the arrays that `encode` needs. They are stored in the model."""
        return {}

    def training_key(self) -> Hashable:
        """Return a key that is equal for encoders that can share what `train` returned.

        Omit the options that only `encode` reads, so that they can be changed without
        retraining. Its `repr` must be the same in every process.
        """
        return (self.name, self.version, repr(msgspec.structs.asdict(self)))

    def encode(self, frames: Floats, learned: Learned) -> Codes:
        """Encode each row of the (n, d) `frames` independently, and return (n, k) codes.

        `learned` is the result of `train`.
        """
        raise NotImplementedError


class Pooling(Plugin, frozen=True):
    """Reduces the codes of a track to one vector, through summaries that can be merged."""

    kind: ClassVar[str] = "pooling"

    def summarise(self, codes: Codes) -> Floats:
        """Return a summary of the (n, k) `codes`, whose shape does not depend on n."""
        raise NotImplementedError

    def merge(self, first: Floats, second: Floats) -> Floats:
        """Return the combination of the summaries `first` and `second`, without mutating them."""
        return np.asarray(first + second)

    def finish(self, summary: Floats, count: int) -> Floats:
        """Convert `summary`, which covers `count` codes, to a 1-D vector."""
        return summary / count


class _WindowedPlugin(Plugin, frozen=True):
    """A plugin that receives windows of mono audio spread over a track, with full scale at 1."""

    sample_rate: ClassVar[int] = SAMPLE_RATE
    seconds: ClassVar[float] = 3.0
    """The duration of a window in seconds, up to 60."""
    windows: Annotated[int, msgspec.Meta(ge=1, le=64)] = 6
    """The maximum number of windows per track. A short track or a first pass may give fewer."""


class Embedding(_WindowedPlugin, frozen=True):
    """Turns each window into a vector, as a pretrained network does, for a view to pool."""

    kind: ClassVar[str] = "embedding"
    tags: ClassVar[tuple[str, ...]] = ()
    """Names for the last columns of its vectors, which are then probabilities that queries can use.

    Columns of the same name are averaged, also across embeddings. The tags `music` and `speech`
    together keep a track that sounds like music from being hidden as speech or noise.
    """
    output_size: ClassVar[int | None] = None
    """The number of columns before the tags. If it is given, a starter model can be extended."""
    weights_name: ClassVar[str | None] = None
    """What `timbreld fetch` and the status call the weights, if not the plugin's name."""
    weights_purpose: ClassVar[str | None] = None
    """What the weights provide, as a phrase that can follow "It provides"."""

    def weights_file(self) -> Path | None:
        """Return the file that `load` needs, if any. The view is omitted while it is missing."""
        return None

    def fetch(self, source: Path | None) -> None:
        """Install the weights file for `timbreld fetch`, from the local `source` if given.

        Raise `ConnectionError` if the download's server cannot be reached, and `FileNotFoundError`
        if `source`, a file or a directory, does not hold these weights.
        """
        raise NotImplementedError

    def load(self, file: Path | None) -> Any:
        """Load `file`, possibly a copy, once per worker. The result is passed to `embed`."""
        return None

    def embed(self, waves: Floats, weights: Any) -> Floats:
        """Embed each row of the (n, samples) `waves` independently, and return (n, d) vectors."""
        raise NotImplementedError


class Fact(_WindowedPlugin, frozen=True):
    """Measures something about every track. Each field becomes a track field and a filter."""

    kind: ClassVar[str] = "fact"
    fields: ClassVar[Mapping[str, type[float] | type[str]]]

    def measure(self, waves: Sequence[Floats]) -> Mapping[str, float | str | None]:
        """Return a value or None for each of `fields`, from the (samples,) windows `waves`.

        A window may be shorter than `seconds`.
        """
        raise NotImplementedError
