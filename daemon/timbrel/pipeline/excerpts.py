"""Selection of the excerpts of a track to analyze. Times are in seconds from the track's start."""

from enum import IntEnum
from typing import NamedTuple

EXCERPT_SECONDS = 8.0
FIRST_PASS_EXCERPT_COUNT = 4
EXCERPT_COUNT = 10
"""Chosen from the curve of quality against analysis time in docs/performance.md."""
_LONG_TRACK_SECONDS = 20 * 60
_LONG_TRACK_EXCERPT_COUNT = 30
_SLOT_ORDER = (1, 4, 7, 10, 3, 8, 5, 2, 9, 6, 0, 11)
_EXCERPT_POSITIONS = [
    *((slot + 0.5) / 12 for slot in _SLOT_ORDER),
    *((slot + offset) / 12 for offset in (1 / 6, 5 / 6) for slot in _SLOT_ORDER),
]
"""The excerpts' centers, as fractions of the duration. Every prefix is spread over the track."""


class Coverage(IntEnum):
    """The portion of a track from which a result was computed. The values are stored."""

    FIRST = 1
    """The first four excerpts."""
    EXCERPTS = 2
    WHOLE = 3


class Window(NamedTuple):
    """A time interval in a track."""

    start: float
    seconds: float

    def contains(self, other: Window) -> bool:
        """Return whether `other` lies entirely within this window."""
        offset = other.start - self.start
        return -1e-6 <= offset <= self.seconds - other.seconds + 1e-6


class ExcerptPlan(NamedTuple):
    """The excerpts that one analysis pass decodes from a track of `duration` seconds."""

    duration: float
    excerpt_count: int = 0
    """The number of excerpts in all passes together, or 0 if the track is decoded whole."""
    excerpt_indices: range = range(0)
    """The indices of the excerpts that this pass decodes."""

    @classmethod
    def for_pass(
        cls, duration: float, coverage: Coverage, final_coverage: Coverage, resume: bool
    ) -> ExcerptPlan:
        """Plan the pass that reaches `coverage`, on the way to `final_coverage`.

        With `resume`, the excerpts of the first pass are skipped.
        """
        excerpt_count = (
            _LONG_TRACK_EXCERPT_COUNT if duration >= _LONG_TRACK_SECONDS else EXCERPT_COUNT
        )
        excerpt_count = (
            excerpt_count if final_coverage == Coverage.EXCERPTS else FIRST_PASS_EXCERPT_COUNT
        )
        # Seeks and excerpt boundaries cost about as much as decoding four more excerpts.
        if coverage == Coverage.WHOLE or duration < EXCERPT_SECONDS * (excerpt_count + 4):
            return cls(duration)
        stop = FIRST_PASS_EXCERPT_COUNT if coverage == Coverage.FIRST else excerpt_count
        return cls(duration, excerpt_count, range(FIRST_PASS_EXCERPT_COUNT * resume, stop))

    @property
    def analyzed_seconds(self) -> float:
        """The duration of the audio that this pass gives to the views."""
        return len(self.excerpt_indices) * EXCERPT_SECONDS if self.excerpt_count else self.duration

    def get_excerpt(self, index: int, seconds: float = EXCERPT_SECONDS) -> Window:
        """Return a window of `seconds`, centered on the excerpt at `index`."""
        return self._center_window(_EXCERPT_POSITIONS[index], seconds)

    def get_pass_windows(self, count: int, seconds: float) -> list[Window]:
        """Spread up to `count` windows of `seconds` over all passes, and return this pass's."""
        if not self.excerpt_count:
            return self._spread_windows(count, seconds)
        count = min(count, self.excerpt_count)
        indices = (index * self.excerpt_count // count for index in range(count))
        return sorted(
            self.get_excerpt(index, seconds) for index in indices if index in self.excerpt_indices
        )

    def get_final_windows(self, count: int, seconds: float) -> list[Window]:
        """Return up to `count` windows of `seconds`, centered on the highest-indexed excerpts."""
        if not self.excerpt_count:
            return self._spread_windows(count, seconds)
        return sorted(
            self.get_excerpt(index, seconds) for index in range(self.excerpt_count)[-count:]
        )

    def _spread_windows(self, count: int, seconds: float) -> list[Window]:
        count = min(count, max(1, round(self.duration / seconds)))
        return [self._center_window((index + 0.5) / count, seconds) for index in range(count)]

    def _center_window(self, position: float, seconds: float) -> Window:
        return Window(
            max(0.0, min(self.duration * position - seconds / 2, self.duration - seconds)), seconds
        )
