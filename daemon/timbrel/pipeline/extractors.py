"""Extractors: each computes one result from a track's audio, which is stored under its key."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, override

import msgspec
import numpy as np

from timbrel.api import SAMPLE_RATE, Block, Fact, Floats
from timbrel.common.errors import PluginError
from timbrel.common.hashing import hash_bytes
from timbrel.pipeline.excerpts import (
    EXCERPT_SECONDS,
    FIRST_PASS_EXCERPT_COUNT,
    Coverage,
    ExcerptPlan,
    Window,
)
from timbrel.pipeline.fingerprint import compute_fingerprint
from timbrel.pipeline.framing import compute_spectrum
from timbrel.pipeline.outline import OutlineBuilder
from timbrel.pipeline.plugin_guard import PluginGuard, describe_plugin

FINGERPRINT_KEY, OUTLINE_KEY = 1, 2
"""The keys of the two extractors that have no options. Stored data depends on them."""
KIND_OVERRIDE_KEY = 3
"""The key of a result that changes the kind which an earlier analysis stored."""

type PassSummary = list[Floats]
"""The intermediate state of an extractor after the first pass, from which the second resumes."""
type WindowSamples = Sequence[tuple[Window, Floats]]
"""Windows, each with its (samples,) audio."""


class ExtractorResult(NamedTuple):
    """The output of one extractor for one track."""

    value: Any
    """A vector, named facts, or bytes."""
    difference: Floats | None = None
    """For a view: the first half's vector less the second's, if both halves had sound."""
    summary: PassSummary | None = None
    seconds: float = 0.0
    """For a view: the time spent in its encoder and pooling."""


class TrackAnalysis(NamedTuple):
    """The results of one pass over a track, by extractor key."""

    results: dict[int, ExtractorResult]
    coverage: Coverage
    decoder: str
    """The decoder's name and version."""
    duration: float | None = None
    """The decoded duration in seconds, or None if only excerpts were decoded."""
    content_hash: bytes | None = None
    summaries: bytes | None = None


class Extractor:
    """Computes one result for one track, from blocks, from `windows` of samples, or from both."""

    reads_blocks = False
    windows: Sequence[Window] = ()
    sample_rate = SAMPLE_RATE

    def push_block(self, block: Block) -> None:
        """Process the next `block`. Called only if `reads_blocks` is set."""

    def mark_discontinuity(self) -> None:
        """Record that the next block does not follow on from the previous one."""

    def compute_result(self, window_samples: WindowSamples) -> ExtractorResult:
        """Return the result. `window_samples` omits the windows that contain no audio."""
        raise NotImplementedError


def compute_extractor_key(*dependencies: object) -> int:
    """Return an extractor's key: a hash of `dependencies`, which determine its results."""
    return hash_bytes(msgspec.json.encode(dependencies, order="sorted")) >> 16


def compute_fact_key(fact: Fact) -> int:
    """Return the key of the extractor that runs `fact`."""
    return compute_extractor_key(fact.kind, fact.name, fact.version, fact)


class FingerprintExtractor(Extractor):
    """Computes the fingerprint, from windows that do not depend on the coverage."""

    def __init__(self, plan: ExcerptPlan) -> None:
        self.windows = [Window(0.0, plan.duration)]
        if plan.duration > FIRST_PASS_EXCERPT_COUNT * EXCERPT_SECONDS:
            self.windows = [plan.get_excerpt(index) for index in range(FIRST_PASS_EXCERPT_COUNT)]

    @override
    def compute_result(self, window_samples: WindowSamples) -> ExtractorResult:
        return ExtractorResult(
            compute_fingerprint(
                [(window.start, compute_spectrum(samples)) for window, samples in window_samples]
            )
        )


class OutlineExtractor(Extractor):
    """Computes the outline of a whole track."""

    reads_blocks = True

    def __init__(self) -> None:
        self._builder = OutlineBuilder()

    @override
    def push_block(self, block: Block) -> None:
        self._builder.add_block(block)

    @override
    def compute_result(self, window_samples: WindowSamples) -> ExtractorResult:
        return ExtractorResult(self._builder.build_outline())


class FactExtractor(Extractor):
    """Runs a `Fact` plugin."""

    def __init__(self, fact: Fact, plan: ExcerptPlan, guard: PluginGuard) -> None:
        self._fact, self._guard = fact, guard
        self.windows = plan.get_final_windows(fact.windows, fact.seconds)
        self.sample_rate = fact.sample_rate

    @override
    def compute_result(self, window_samples: WindowSamples) -> ExtractorResult:
        fact = self._fact
        if not window_samples:
            return ExtractorResult(dict.fromkeys(fact.fields))
        values = self._guard.call(fact, fact.measure, [samples for _, samples in window_samples])
        if not isinstance(values, Mapping) or values.keys() != fact.fields.keys():
            raise PluginError(f"{describe_plugin(fact)} must return a dict of {list(fact.fields)}")
        return ExtractorResult(
            {name: self._validate_field(name, value) for name, value in values.items()}
        )

    def _validate_field(self, name: str, value: object) -> float | str | None:
        expected_type = self._fact.fields[name]
        if value is None or (expected_type is str and isinstance(value, str) and len(value) <= 200):
            return value and str(value)
        if (
            expected_type is float
            and isinstance(value, int | float | np.number)
            and math.isfinite(value)
        ):
            return float(
                f"{value:.7g}"
            )  # a filter on the displayed value must match the stored one
        expected = "a finite number" if expected_type is float else "text of up to 200 characters"
        raise PluginError(
            f"{describe_plugin(self._fact)} returned {value!r:.50} for `{name}`, "
            f"which must be None or {expected}"
        )
