"""Turning seeds into points of the search space."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from timbrel.common.arrays import Floats, Ints
from timbrel.common.errors import RequestError, UnreadableError
from timbrel.common.validation import convert_value
from timbrel.pipeline import fingerprint
from timbrel.protocol import KINDS, Kind
from timbrel.search.executor import SearchExecutor
from timbrel.search.rankings import SimilarityRanking
from timbrel.search.search_context import SearchContext
from timbrel.search.track_resolver import create_no_match_error, find_tracks, format_reference
from timbrel.storage.analysis import analysis_results
from timbrel.storage.catalog import track_queries

_MAX_SEEDS_TO_ANALYZE = 16
_MAX_COPY_CANDIDATES = 10


class ResolvedSeeds:
    """Validated seeds. Those that have no stored vector are analyzed by `compute_points`.

    Each of `named_groups` holds the track IDs of one more seed, which a query's text names.
    """

    def __init__(
        self,
        context: SearchContext,
        references: Sequence[Any],
        named_groups: Sequence[list[int]] = (),
    ) -> None:
        self.track_ids: list[int] = []
        self.is_music = True
        """False if any seed is speech or noise."""
        self.row: int | None = None
        """The seed's row in the index, if there is one seed and it is one indexed track."""
        self.unanalyzed: dict[int, tuple[bytes, object]] = {}
        """By position: a path and its reference, or a file's contents and None."""
        self._context = context
        self._points: dict[int, Floats] = {}
        for position, reference in enumerate(references):
            if isinstance(reference, dict) and (audio := reference.get("audio")) is not None:
                self.unanalyzed[position] = (convert_value(audio, bytes, "`audio`"), None)
            else:
                self._add_reference(
                    position, reference, is_only_seed=len(references) == 1 and not named_groups
                )
            if len(self.unanalyzed) > _MAX_SEEDS_TO_ANALYZE:
                message = f"at most {_MAX_SEEDS_TO_ANALYZE} seeds may need analysing"
                raise RequestError("too_large", message)
        for position, track_ids in enumerate(named_groups, len(references)):
            self.track_ids += track_ids
            if len(rows := context.index.find_live_rows(track_ids)):
                self._add_rows(position, rows)

    def compute_points(self) -> Floats:
        """Return (seeds, DIMENSIONS) points. An album, an artist or a directory is one point."""
        for position, (audio, reference) in self.unanalyzed.items():
            self._points[position], kind = self._analyze_audio(audio, reference)
            self.is_music &= kind == "music"
        return np.array([self._points[position] for position in sorted(self._points)], np.float32)

    def _add_reference(self, position: int, reference: Any, *, is_only_seed: bool) -> None:
        db, index = self._context.db, self._context.index
        track_ids = find_tracks(db, reference)
        if not track_ids and isinstance(reference, str | bytes):
            track_ids = find_tracks(db, {"folder": reference})
        self.track_ids += track_ids
        rows = index.find_live_rows(track_ids)
        if is_only_seed and len(track_ids) == len(rows) == 1:
            self.row = int(rows[0])
            self._points[0] = index.table.points[self.row]
            self.is_music = not index.table.kinds[self.row]
        elif len(rows):
            self._add_rows(position, rows)
        else:
            # A track on an unplugged disk still has its vector.
            stored_ids, vectors = analysis_results.load_track_vectors(db, index.model, track_ids)
            if stored_ids:
                self._points[position] = index.space.embed(vectors).mean(axis=0)
                tracks = track_queries.fetch_tracks(db, stored_ids)
                self.is_music &= any(track["kind"] in ("music", None) for track in tracks)
            else:
                self.unanalyzed[position] = (self._get_path(reference, track_ids), reference)

    def _add_rows(self, position: int, rows: Ints) -> None:
        table = self._context.index.table
        self._points[position] = table.points[rows].mean(axis=0)
        self.is_music &= bool(2 * np.count_nonzero(table.kinds[rows]) <= len(rows))

    def _get_path(self, reference: Any, track_ids: list[int]) -> bytes:
        """Return the file to analyze for `reference`, which names `track_ids` or no track."""
        name = format_reference(reference)
        for track in track_queries.fetch_tracks(self._context.db, track_ids[:1]):
            if track["state"] == "skipped":
                raise RequestError("unreadable", f"{name} was skipped: {track['reason']}")
            if track["state"] == "unavailable" or track["start"] or track["stop"]:
                raise RequestError("not_ready", f"{name} has not been analysed")
            return os.fsencode(track["path"])
        may_open = self._context.is_local and isinstance(reference, str | bytes)
        if may_open and os.path.exists(reference) and not os.path.isdir(reference):
            return os.fsencode(reference)
        raise create_no_match_error(self._context, reference)

    def _analyze_audio(self, audio: bytes, reference: object) -> tuple[Floats, Kind]:
        index, seed_cache = self._context.index, self._context.daemon.seed_cache
        try:
            analysis = seed_cache.get_analysis(audio, reference is not None, index.model)
        except (UnreadableError, OSError) as error:
            name = "the audio" if reference is None else format_reference(reference)
            raise RequestError("unreadable", f"cannot use {name}: {error}") from None
        vector, kind, seed_fingerprint = analysis
        points = index.space.embed(vector[None])
        # A copy of a track has slightly different excerpts, but must give the track's results.
        ranking = SimilarityRanking(index, points)
        hits = SearchExecutor(index).find_top_k(ranking, _MAX_COPY_CANDIDATES)
        for track_id, row in zip(hits.tracks.tolist(), hits.rows.tolist(), strict=True):
            stored = analysis_results.get_track_fingerprint(self._context.db, track_id)
            if stored and fingerprint.is_same_recording(seed_fingerprint, stored):
                return index.table.points[row], KINDS[index.table.kinds[row]]
        return points[0], kind
